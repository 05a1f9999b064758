// Package semble indexes Semble's records, and those of Margin that Semble reads. One of
// Semble's notes or links is served only while the records that it hangs from are.
package semble

import (
	"embed"
	"fmt"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/app"
	"endorsed/internal/graphql"
	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/normalize"
)

// Prefix begins Semble's NSIDs in production. Its other environments add a segment.
const Prefix = "network.cosmik"

// Margin's collections are the same in every environment.
const (
	marginNote       syntax.NSID = "at.margin.note"
	marginBookmark   syntax.NSID = "at.margin.bookmark"
	marginCollection syntax.NSID = "at.margin.collection"
	marginItem       syntax.NSID = "at.margin.collectionItem"
)

// The links that the joins and the change feed read.
const (
	cardURL      record.Path = "#url"
	parentCard   record.Path = "parentCard.uri"
	collaborator record.Path = "#collaborator" // the lexicon takes any text
	ofCard       record.Path = "card.uri"
	inCollection record.Path = "collection.uri"
	pair         record.Path = "#pair" // see pairOf
	removedLink  record.Path = "removedLink.uri"

	notedCard      record.Path = "#noted"    // parentCard, which only a note hangs from
	followed       record.Path = "#followed" // the lexicon takes any text
	itemCollection record.Path = "collection"
	itemAnnotation record.Path = "annotation"
)

//go:embed lexicons
var lexicons embed.FS

// An environment has the NSIDs under one prefix.
type environment struct{ card, collection, link, removal, follow, connection syntax.NSID }

// ParsePrefix checks the prefix of an environment.
func ParsePrefix(text string) (string, error) {
	prefix := strings.TrimSuffix(text, ".")
	if _, err := syntax.ParseNSID(prefix + ".card"); err != nil {
		return "", fmt.Errorf("%q does not begin an NSID, as %s.dev does", prefix, Prefix)
	}
	return prefix, nil
}

// App describes the app in the environment of a prefix.
func App(prefix string) app.App {
	named := func(name string) syntax.NSID { return syntax.NSID(prefix + "." + name) }
	env := environment{
		named("card"), named("collection"), named("collectionLink"), named("collectionLinkRemoval"),
		named("follow"), named("connection"),
	}
	return app.App{
		Name: "semble", Lexicons: lexicons,
		Rename: func(nsid string) string {
			name, ours := strings.CutPrefix(nsid, Prefix+".")
			if ours && !strings.Contains(name, ".") { // with a dot, it is in an environment already
				return string(named(name))
			}
			return nsid
		},
		Traits: env.traits(), Rules: env.rules(),
		GraphQL: graphql.Extension{Fields: env.addLists},
	}
}

func (env environment) rules() map[syntax.NSID]index.Rules {
	linked := func(path record.Path) func(index.Entry) string {
		return func(e index.Entry) string { return e.Link(path) }
	}
	return map[syntax.NSID]index.Rules{
		env.card: {
			Type: "card", Served: served, Reflag: env.judging(index.Entry.URI, judge.card),
			Absence: func(e index.Entry) index.Absence { return env.at(e.Snapshot()).cardAbsence(e) },
			Filters: []index.Filter{
				{
					Name: "cardUrl", Description: "The URL that the card saves or annotates.", Type: index.ByKey, Paths: []record.Path{cardURL},
					Key: func(url string) (string, error) { return normalize.URL(url), nil },
				},
				env.across(inCollection, ofCard, env.card, "collectionUri", "A collection that it is linked into."),
			},
		},
		env.collection: {
			Type: "collection", Reflag: env.judging(index.Entry.URI, judge.collection),
			Filters: []index.Filter{env.across(ofCard, inCollection, env.collection, "cardUri", "A card that is linked into it.")},
		},
		env.link: {
			Type: "collection_link", Served: served, Reflag: env.judging(linked(pair), judge.pair),
			Absence:   func(e index.Entry) index.Absence { return env.at(e.Snapshot()).linkAbsence(e) },
			Withdrawn: env.withdrawn(inCollection),
			Ends:      []index.End{{Name: "collectionUri", Path: inCollection}, {Name: "cardUri", Path: ofCard}},
			Filters: []index.Filter{
				{Name: "cardUri", Description: "The linked card.", Type: index.ByKey, Paths: []record.Path{ofCard}},
				{Name: "collectionUri", Description: "The collection that it links into.", Type: index.ByKey, Paths: []record.Path{inCollection}},
			},
		},
		env.removal: {Reflag: env.judging(linked(removedLink), judge.removal)},

		marginNote:       {Reflag: env.judging(index.Entry.URI, judge.card)},
		marginBookmark:   {Reflag: env.judging(index.Entry.URI, judge.card)},
		marginCollection: {Reflag: env.judging(index.Entry.URI, judge.collection)},
		marginItem: {
			Served: served, Reflag: env.judging(index.Entry.URI, judge.item),
			Absence: itemAbsence, Withdrawn: env.withdrawn(itemCollection),
		},
	}
}

// addLists lets cards and their collections list each other.
func (env environment) addLists(b *graphql.Builder) {
	b.Extend(env.collection, func(c *graphql.Collection) {
		c.AddList(graphql.List{Name: "cards", Description: "The cards that are linked into it.", Of: env.card, Filter: "collectionUri"})
	})
	b.Extend(env.card, func(c *graphql.Collection) {
		c.AddList(graphql.List{Name: "collections", Description: "The collections that it is linked into.", Of: env.collection, Filter: "cardUri"})
	})
	forURL := graphql.List{Name: "cardsForUrl", Description: "The cards that save or annotate a URL.", Of: env.card, Filter: "cardUrl"}
	b.RootList(forURL, "url", "The URL, in any of its spellings.")
}
