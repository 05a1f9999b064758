// Package semble indexes Semble's records, and those of Margin that Semble reads.
//
// A card saves a URL or a note, and a link puts a card into a collection. The three may be in
// different repos and come in any order, so every record is stored, and a note or a link is
// served only while the records that it hangs from allow it. The rules for that are Semble's own.
package semble

import (
	"cmp"
	"embed"
	"errors"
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
			Type: "card", Served: served, Reflag: env.reflagging(index.Entry.URI, reflagger.card),
			Absence: func(e index.Entry) index.Absence { return env.at(e.Snapshot()).cardAbsence(e) },
			Filters: []index.Filter{
				{
					Name: "cardUrl", Description: "The URL that the card saves or annotates, in any spelling.", Type: index.ByKey, Paths: []record.Path{cardURL},
					Key: func(url string) (string, error) { return normalize.URL(url), nil },
				},
				env.across(inCollection, ofCard, env.card, "collectionUri", "A collection that it is linked into."),
			},
		},
		env.collection: {
			Type: "collection", Reflag: env.reflagging(index.Entry.URI, reflagger.collection),
			Filters: []index.Filter{env.across(ofCard, inCollection, env.collection, "cardUri", "A card that is linked into it.")},
		},
		env.link: {
			Type: "collection_link", Served: served, Reflag: env.reflagging(linked(pair), reflagger.pair),
			Absence:   func(e index.Entry) index.Absence { return env.at(e.Snapshot()).linkAbsence(e) },
			Withdrawn: env.withdrawn(inCollection),
			Ends:      []index.End{{Name: "collectionUri", Path: inCollection}, {Name: "cardUri", Path: ofCard}},
			Filters: []index.Filter{
				{Name: "cardUri", Description: "The linked card.", Type: index.ByKey, Paths: []record.Path{ofCard}},
				{Name: "collectionUri", Description: "The collection that it links into.", Type: index.ByKey, Paths: []record.Path{inCollection}},
			},
		},
		env.removal: {Reflag: env.reflagging(linked(removedLink), reflagger.removal)},

		marginNote:       {Reflag: env.reflagging(index.Entry.URI, reflagger.card)},
		marginBookmark:   {Reflag: env.reflagging(index.Entry.URI, reflagger.card)},
		marginCollection: {Reflag: env.reflagging(index.Entry.URI, reflagger.collection)},
		marginItem: {
			Served: served, Reflag: env.reflagging(index.Entry.URI, reflagger.item),
			Absence: itemAbsence, Withdrawn: env.withdrawn(itemCollection),
		},
	}
}

// addLists lets cards and their collections list each other.
func (env environment) addLists(b *graphql.Builder) {
	b.Extend(env.collection, func(c *graphql.Collection) {
		c.AddList(graphql.List{Name: "cards", Description: "Semble's cards that are linked into it.", Of: env.card, Filter: "collectionUri"})
	})
	b.Extend(env.card, func(c *graphql.Collection) {
		c.AddList(graphql.List{Name: "collections", Description: "Semble's collections that it is linked into.", Of: env.collection, Filter: "cardUri"})
	})
	forURL := graphql.List{Name: "cardsForUrl", Description: "The cards that save or annotate a URL.", Of: env.card, Filter: "cardUrl"}
	b.RootList(forURL, "url", "The URL, in any of its spellings.")
}

func (env environment) traits() map[syntax.NSID]record.Traits {
	linkEnds := []record.Path{ofCard, inCollection}
	itemEnds := []record.Path{itemAnnotation, itemCollection}
	return map[syntax.NSID]record.Traits{
		env.card: {
			Search: []string{"content.text", "content.metadata.title", "content.metadata.description"},
			Relies: []record.Path{parentCard}, Read: readCard, Needs: noteNeeds, Parents: []record.Path{notedCard},
		},
		env.collection: {Search: []string{"name", "description"}, Read: readCollaborators},
		env.link:       {Relies: linkEnds, Read: readPair, Needs: always(linkEnds...), Parents: linkEnds},
		// Deleting a removal restores nothing.
		env.removal: {
			Relies: []record.Path{removedLink}, Needs: always(removedLink), Parents: []record.Path{removedLink}, Outlasts: removedLink,
		},
		env.follow: {Read: readFollowed, Parents: []record.Path{followed}},
		// Semble looks up neither end of a connection, so it has no parent.
		env.connection: {Search: []string{"note"}},

		marginNote:       {Search: []string{"body.value", "target.title", "target.selector.exact", "tags"}},
		marginBookmark:   {Search: []string{"title", "description", "tags"}},
		marginCollection: {Search: []string{"name", "description"}},
		marginItem:       {Relies: itemEnds, Parents: itemEnds},
	}
}

var errNoParent = errors.New(`property "parentCard" is missing or not a valid strongRef, and a note needs it`)

func readCard(r *record.Reading) {
	r.Add(cardURL, normalize.URL(cmp.Or(r.Get("content.url").Str, r.Get("url").Str)))
	if !isNote(r) {
		return
	}
	parent := r.Link(parentCard)
	r.Add(notedCard, parent)
	if parent == "" {
		r.Violation = errNoParent
	}
}

func readFollowed(r *record.Reading) {
	if subject := r.Get("subject").Str; strings.HasPrefix(subject, "at://") {
		r.Add(followed, subject)
	}
}

func readCollaborators(r *record.Reading) {
	r.Each("collaborators", func(did string) { r.Add(collaborator, did) })
}

// readPair passes over a link to someone else's card, which is never served.
func readPair(r *record.Reading) {
	if card := r.Link(ofCard); (record.Ref{URI: card}).DID() == r.Ref.DID() {
		r.Add(pair, pairOf(card, r.Link(inCollection)))
	}
}

func isNote(card record.Summary) bool { return card.Text("type") == "NOTE" }

func noteNeeds(card record.Summary) []record.Path {
	if isNote(card) {
		return []record.Path{parentCard}
	}
	return nil
}

func always(paths ...record.Path) func(record.Summary) []record.Path {
	return func(record.Summary) []record.Path { return paths }
}
