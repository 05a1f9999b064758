// Package bsky keeps the Bluesky profiles of known authors, and shows accounts by them.
package bsky

import (
	"embed"
	"iter"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/app"
	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

// Name is the app's name in --apps.
const Name = "bsky"

// Profile is its one collection. The whole network writes it.
const Profile syntax.NSID = "app.bsky.actor.profile"

//go:embed lexicons
var lexicons embed.FS

// App describes the app.
func App() app.App {
	return app.App{
		Name: Name, Lexicons: lexicons,
		Traits: map[syntax.NSID]record.Traits{Profile: {
			KnownOnly: true, Single: true, Typeahead: true, Search: []string{"displayName", "description"},
			Derived: []record.Derived{
				{Name: index.AvatarCID, Read: record.At("avatar.ref")},
				{Name: index.BannerCID, Read: record.At("banner.ref")},
			},
		}},
		Rules:   map[syntax.NSID]index.Rules{Profile: {Profile: 1}},
		Keys:    []*index.KeyKind{actorKeys},
		GraphQL: graphql.Extension{Fields: defineProfiles},
	}
}

func defineProfiles(b *graphql.Builder) {
	lookUp := func(field, argument, description string) {
		b.Root(field+": Issuer", "The Bluesky profile, or else the Certified one. Null for an unknown or inactive account.",
			func(c *engine.Call) engine.Value {
				if found, ok := graphql.Snapshot(c).ActorProfile(c.Args.Text(argument)); ok {
					return engine.Of(&found)
				}
				return engine.Null
			}, engine.Declare(argument+": String!", description))
	}
	lookUp("actorProfile", "did", "The account's DID.")
	lookUp("actorProfileByHandle", "handle", "The account's handle.")
}

// actorKeys has a hash for each account, of the fields of its actorProfile that have a value.
var actorKeys = &index.KeyKind{
	Word: "actor", Type: record.Hash, Checked: true,
	Names: (*index.Snapshot).Accounts, Holds: profileFields, Touched: touchActors,
}

func profileFields(s *index.Snapshot, did string) iter.Seq[record.Member] {
	p, _ := s.ActorProfile(did)
	if p.DID != did { // it is no DID, but a handle
		p = index.Profile{}
	}
	fields := []record.Member{
		{Name: "handle", Value: p.Handle}, {Name: "pds", Value: p.PDS},
		{Name: "displayName", Value: p.DisplayName}, {Name: "description", Value: p.Description},
		{Name: "avatarCid", Value: p.AvatarCID}, {Name: "bannerCid", Value: p.BannerCID},
	}
	return slices.Values(slices.DeleteFunc(fields, func(field record.Member) bool { return field.Value == "" }))
}

func touchActors(delta *index.Delta, touch index.Touch) {
	for _, did := range delta.Accounts {
		touch(did, "", did)
	}
	for _, changed := range delta.Records {
		if changed.DescribesAccount() {
			touch(changed.DID(), "", changed.Cause)
		}
	}
}
