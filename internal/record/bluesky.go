package record

import "github.com/bluesky-social/indigo/atproto/syntax"

// Bluesky's collections. Follows are read on demand, and not indexed.
const (
	BlueskyProfile syntax.NSID = "app.bsky.actor.profile"
	BlueskyFollow  syntax.NSID = "app.bsky.graph.follow"
)

// The derived values of both kinds of profile: bare CIDs.
const (
	AvatarCID = "#avatar"
	BannerCID = "#banner"
)

var profileSearch = []string{"displayName", "description"}

var blueskyFamily = map[syntax.NSID]traits{
	BlueskyProfile: {
		kind: Companion, search: profileSearch,
		derived: []derived{{AvatarCID, at("avatar.ref")}, {BannerCID, at("banner.ref")}},
	},
}
