package record

import (
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"
)

// Certified's profiles, badges and follows.
var certifiedFamily = map[syntax.NSID]traits{
	"app.certified.actor.profile": {
		kind: CertifiedProfile, search: profileSearch,
		derived: []derived{{AvatarCID, at("avatar.image.ref")}, {BannerCID, at("banner.image.ref")}},
	},
	"app.certified.actor.organization": {kind: Organization, search: []string{"longDescription.value", "organizationType"}},
	"app.certified.badge.definition": {kind: Definition, links: func(r *reading) {
		r.linkPermits("allowedIssuers.#.did")
	}},
	"app.certified.badge.award": {kind: Award, links: func(r *reading) {
		r.linkAll(Badge, "badge.uri")
		r.linkAll(Subject, "subject.did")
		r.linkAbout("subject.uri")
	}},
	"app.certified.badge.response": {kind: Response, links: func(r *reading) {
		r.linkAbout("badgeAward.uri")
	}},
	"app.certified.graph.follow": {kind: Follow, links: func(r *reading) {
		r.linkAll(Subject, "subject")
	}},
	"app.certified.temp.graph.endorsement": {kind: LegacyEndorsement, links: func(r *reading) {
		r.linkAll(Subject, "subject.did")
		// Outside the lexicon, but notifications group by it.
		if ref, err := ParseRef(gjson.Get(r.raw, "subject.uri").Str); err == nil {
			r.link(About, ref.URI)
		}
	}},
}
