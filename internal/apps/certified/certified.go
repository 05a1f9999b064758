// Package certified indexes Certified's profiles, badges, follows, likes and locations.
// Over them and Hypercerts it answers for the feed, the endorsement graph and notifications.
//
// None of those is stored. Each is read from a snapshot, so a delete or an inactive account
// leaves nothing behind. Only the time up to which an account has seen its notifications is kept.
package certified

import (
	"embed"
	"iter"
	"maps"
	"strconv"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"

	"endorsed/internal/app"
	"endorsed/internal/app/seq"
	"endorsed/internal/apps/bsky"
	"endorsed/internal/apps/hypercerts"
	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

// The collections.
const (
	profile      syntax.NSID = "app.certified.actor.profile"
	organization syntax.NSID = "app.certified.actor.organization"
	definition   syntax.NSID = "app.certified.badge.definition"
	award        syntax.NSID = "app.certified.badge.award"
	response     syntax.NSID = "app.certified.badge.response"
	follow       syntax.NSID = "app.certified.graph.follow"
	like         syntax.NSID = "app.certified.feed.like"
	legacy       syntax.NSID = "app.certified.temp.graph.endorsement"
)

// The links that the joins read.
const (
	allowedIssuer record.Path = "allowedIssuers.did"
	bareIssuer    record.Path = "allowedIssuers" // under a replacing lexicon that lists plain DIDs
	badge         record.Path = "badge.uri"
	subjectDID    record.Path = "subject.did"
	subjectURI    record.Path = "subject.uri"
	answered      record.Path = "badgeAward.uri"
	followed      record.Path = "subject"
	legacyURI     record.Path = "#record" // outside the lexicon, but notifications group by it
)

//go:embed lexicons
var lexicons embed.FS

//go:embed openapi.json
var openAPI []byte

// App describes the app.
func App() app.App {
	return app.App{
		Name: "certified", With: []string{hypercerts.Name, bsky.Name}, Lexicons: lexicons,
		Traits: traits, Rules: rules,
		Timelines: []*index.Timeline{BySortAt.timeline, ByCreatedAt.timeline, answers, aboutAccount, aboutRecords},
		Keys:      []*index.KeyKind{feedKeys},
		// The brief's dialect has a String for the feed's sortBy, a flat closure and a bare badge.
		GraphQL: graphql.Extension{Fields: addFields, BriefDialect: true},
		Routes:  routes, OpenAPI: openAPI,
	}
}

var traits = map[syntax.NSID]record.Traits{
	profile: {
		Typeahead: true, Search: []string{"displayName", "description"},
		Derived: []record.Derived{
			{Name: index.AvatarCID, Read: record.At("avatar.image.ref")},
			{Name: index.BannerCID, Read: record.At("banner.image.ref")},
		},
	},
	organization: {Search: []string{"longDescription.value", "organizationType"}},
	definition:   {Relies: []record.Path{allowedIssuer, bareIssuer}, Derived: []record.Derived{{Name: restricted, Read: readRestricted}}},
	follow:       {Relies: []record.Path{followed}},
	like:         {Relies: []record.Path{subjectURI}},
	award:        {Relies: []record.Path{badge, subjectDID, subjectURI}, Read: func(r *record.Reading) { r.AddOwners(subjectURI) }},
	response:     {Relies: []record.Path{answered}, Read: func(r *record.Reading) { r.AddOwners(answered) }},
	legacy: {Relies: []record.Path{subjectDID}, Read: func(r *record.Reading) {
		if ref, err := record.ParseRef(gjson.Get(r.Raw, "subject.uri").Str); err == nil {
			r.Add(legacyURI, ref.URI)
		}
	}},
}

var rules = map[syntax.NSID]index.Rules{
	profile: {Profile: 2, Reflag: reflagProfiles, Filters: []index.Filter{{
		Name: "isOrganization", Description: "Whether the account has an organization record.",
		Type: index.ByBoolean, Argument: true, Flags: map[string]index.Flag{"true": ofOrganization, "false": ofPerson},
		Join: func(e index.Entry) (string, bool) { return strconv.FormatBool(e.Has(ofOrganization)), true },
	}}},
	organization: {AccountLabels: true, Reflag: reflagProfiles},
	definition:   {Reflag: reflagByDefinitions},
	response:     {Reflag: reflagByResponses},
	award: {Reflag: reflagAwards, Watches: subjectDID, Filters: []index.Filter{
		bySubject(subjectDID, record.Owner),
		{
			Name: "badgeType", Description: "The type of its badge's definition.",
			Type: index.ByText, Join: badgeType, Flags: map[string]index.Flag{endorsementType: ofEndorsement},
		},
	}},
	follow: {Filters: []index.Filter{bySubject(followed)}},
	legacy: {Filters: []index.Filter{bySubject(subjectDID)}},
	like: {Filters: []index.Filter{{
		Name: "subject", Description: "The record that it likes. Of one account's likes of a record, only the first matches.",
		Type: index.ByKey, Find: likesOf,
	}}},
}

func bySubject(paths ...record.Path) index.Filter {
	return index.Filter{Name: "subject", Description: "The account that it is about, or whose record it is about.", Type: index.ByDID, Paths: paths}
}

// The flags of a profile.
const ofOrganization, ofPerson index.Flag = "ofOrganization", "ofPerson"

func reflagProfiles(s *index.Snapshot, changed []index.Entry, set index.SetFlag) {
	for _, did := range index.Distinct(changed, index.Entry.DID) {
		isOrganization := s.Table(organization).Self(did).Exists()
		for e := range s.Table(profile).By(did) {
			set(e, ofOrganization, isOrganization)
			set(e, ofPerson, !isOrganization)
		}
	}
}

func addFields(b *graphql.Builder) {
	addAwardFields(b)
	b.AddToAll("certifiedProfileData: AppCertifiedActorProfile", "Its author's Certified profile.", func(e index.Entry) engine.Value {
		return graphql.Self(e.Snapshot(), profile, e.DID())
	})
	defineFeed(b)
	defineClosure(b)
}

// likesOf yields one like for each account that likes one of some records. The app
// shows their count as a number of accounts, and nothing stops one from liking twice.
// The lowest record key wins, since that does not depend on which came here first.
func likesOf(s *index.Snapshot, uris []string) iter.Seq[index.Entry] {
	return seq.Each(uris, func(uri string) iter.Seq[index.Entry] {
		first := map[string]index.Entry{}
		for e := range s.Table(like).Linking(subjectURI, uri) {
			if did := e.DID(); !first[did].Exists() || index.ByURI(e, first[did]) < 0 {
				first[did] = e
			}
		}
		return maps.Values(first)
	})
}
