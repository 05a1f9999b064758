package semble

import (
	"cmp"
	"errors"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
	"endorsed/normalize"
)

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
