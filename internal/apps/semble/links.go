package semble

import (
	"cmp"
	"iter"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// The absences that Semble adds.
const (
	Waiting      index.Absence = "waiting" // its card or collection has not been seen
	Removed      index.Absence = "removed" // by a removal record
	NotPermitted index.Absence = "not_permitted"
	Superseded   index.Absence = "superseded" // an older link joins the same card and collection
)

// A library is an environment's records in one snapshot.
type library struct{ cards, collections, links, removals *index.Table }

func (env environment) at(s index.Snapshot) library {
	return library{s.Table(env.card), s.Table(env.collection), s.Table(env.link), s.Table(env.removal)}
}

// target returns the record that another hangs from, or what its want means for that one.
func target(among *index.Table, uri string) (*index.Entry, index.Absence) {
	if e := among.Get(uri); e != nil {
		return e, ""
	}
	if among.Holds(uri) {
		return nil, index.Cascade
	}
	return nil, Waiting
}

// urlCard is target for a card, since nothing may hang from a note.
func urlCard(cards *index.Table, uri string) (*index.Entry, index.Absence) {
	card, absence := target(cards, uri)
	if card != nil && card.Text("type") != "URL" {
		return nil, index.Invalid
	}
	return card, absence
}

func (env environment) noteAbsence(s index.Snapshot, card *index.Entry) index.Absence {
	parent := card.Link(parentCard)
	if parent == "" || !isNote(card) {
		return ""
	}
	_, absence := urlCard(s.Table(env.card), parent)
	return absence
}

// linkAbsence serves, of twin links, the one with the lowest key. Keys are times,
// and unlike sortAt they do not depend on which link came here first.
func (l library) linkAbsence(link *index.Entry) index.Absence {
	if absence := l.linkFault(link); absence != "" {
		return absence
	}
	for twin := range l.links.Linking(ofCard, link.Link(ofCard)) {
		if index.ByURI(twin, link) < 0 && twin.Link(inCollection) == link.Link(inCollection) && l.linkFault(twin) == "" {
			return Superseded
		}
	}
	return ""
}

// servedLinks is linkAbsence for many links: it reads each card's links once.
func (l library) servedLinks() func(*index.Entry) bool {
	served := map[*index.Entry]bool{} // of the cards with several links
	var ofOneCard []*index.Entry
	return func(link *index.Entry) bool {
		if verdict, judged := served[link]; judged {
			return verdict
		}
		ofOneCard = slices.AppendSeq(ofOneCard[:0], l.links.Linking(ofCard, link.Link(ofCard)))
		if len(ofOneCard) <= 1 {
			return l.linkFault(link) == ""
		}
		slices.SortFunc(ofOneCard, func(a, b *index.Entry) int {
			return cmp.Or(cmp.Compare(a.Link(inCollection), b.Link(inCollection)), index.ByURI(a, b))
		})
		taken := "" // the last collection for which a link is served
		for _, each := range ofOneCard {
			served[each] = each.Link(inCollection) != taken && l.linkFault(each) == ""
			if served[each] {
				taken = each.Link(inCollection)
			}
		}
		return served[link]
	}
}

func (l library) linkFault(link *index.Entry) index.Absence {
	card, cardAbsence := urlCard(l.cards, link.Link(ofCard))
	collection, collectionAbsence := target(l.collections, link.Link(inCollection))
	switch {
	case collectionAbsence == index.Cascade:
		return index.Cascade
	case card == nil || collection == nil:
		return cmp.Or(cardAbsence, collectionAbsence)
	case card.DID() != link.DID() || !isOpen(collection) && !l.manages(link.DID(), collection):
		return NotPermitted
	}
	// A removal's tombstone still counts.
	for removal := range l.removals.AllLinking(removedLink, link.URI()) {
		if l.manages(removal.DID(), collection) || isOpen(collection) && removal.DID() == link.DID() {
			return Removed
		}
	}
	return ""
}

func isOpen(collection *index.Entry) bool { return collection.Text("accessType") == "OPEN" }

// manages reports whether an account is the collection's owner, or a collaborator of a closed one.
func (l library) manages(did string, collection *index.Entry) bool {
	return did == collection.DID() || !isOpen(collection) && l.collections.Links(collection, collaborator, did)
}

// across finds the records of a collection that are at the other end of sound links.
func (env environment) across(from, to record.Path, nsid syntax.NSID) func(index.Snapshot, []string) iter.Seq[*index.Entry] {
	return func(s index.Snapshot, uris []string) iter.Seq[*index.Entry] {
		l, ends := env.at(s), s.Table(nsid)
		return func(yield func(*index.Entry) bool) {
			for _, uri := range uris {
				for link := range l.links.Linking(from, uri) {
					if l.linkFault(link) == "" && !yield(ends.Get(link.Link(to))) {
						return
					}
				}
			}
		}
	}
}
