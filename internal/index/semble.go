package index

import (
	"cmp"
	"slices"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/record"
)

func (x *Index) noteAbsence(card *Entry) Absence {
	if card.Link(record.OfCard) == "" {
		return ""
	}
	_, absence := x.target(card, record.OfCard, record.Card)
	return absence
}

// target returns the record that e depends on, or what its want means for e.
func (x *Index) target(e *Entry, facet record.Facet, kind record.Kind) (*Entry, Absence) {
	target := x.ofKind[kind].find(e.Link(facet))
	switch {
	case target == nil:
		return nil, Waiting
	case !target.shown():
		return nil, Cascade
	case kind == record.Card && target.text("type") != "URL":
		return nil, Invalid
	}
	return target, ""
}

// linkAbsence serves, of twin links, the one with the lowest key. Keys are times,
// and unlike sortAt they do not depend on which link came here first.
func (x *Index) linkAbsence(link *Entry) Absence {
	if absence := x.linkFault(link); absence != "" {
		return absence
	}
	for twin := range link.table.showing(record.OfCard, link.Link(record.OfCard)) {
		if byURI(twin, link) < 0 && twin.Link(record.InCollection) == link.Link(record.InCollection) && x.linkFault(twin) == "" {
			return Superseded
		}
	}
	return ""
}

// narrowToServedLinks is linkAbsence for many links: it reads each card's links once.
func (x *Index) narrowToServedLinks(t *table, bits *bitset.BitSet) {
	judged, served := t.none(), t.none()
	var sound []*Entry
	for slot := range bits.EachSet() {
		if judged.Test(slot) {
			continue
		}
		sound = sound[:0]
		for link := range t.showing(record.OfCard, t.slots[slot].Link(record.OfCard)) {
			if judged.Set(uint(link.slot)); x.linkFault(link) == "" {
				sound = append(sound, link)
			}
		}
		slices.SortFunc(sound, func(a, b *Entry) int {
			return cmp.Or(cmp.Compare(a.Link(record.InCollection), b.Link(record.InCollection)), byURI(a, b))
		})
		for i, link := range sound {
			if i == 0 || link.Link(record.InCollection) != sound[i-1].Link(record.InCollection) {
				served.Set(uint(link.slot))
			}
		}
	}
	bits.InPlaceIntersection(served)
}

func (x *Index) linkFault(link *Entry) Absence {
	card, cardAbsence := x.target(link, record.OfCard, record.Card)
	collection, collectionAbsence := x.target(link, record.InCollection, record.CardCollection)
	switch {
	case collectionAbsence == Cascade:
		return Cascade
	case card == nil || collection == nil:
		return cmp.Or(cardAbsence, collectionAbsence)
	case card.author != link.author || !isOpen(collection) && !manages(link.author, collection):
		return NotPermitted
	}
	// A removal's tombstone still counts: deleting one restores nothing.
	for removal := range x.ofKind[record.LinkRemoval].holding(record.Removes, link.URI()) {
		if manages(removal.author, collection) || isOpen(collection) && removal.author == link.author {
			return Removed
		}
	}
	return ""
}

func isOpen(collection *Entry) bool { return collection.text("accessType") == "OPEN" }

// manages reports whether a is the collection's owner, or a collaborator of a closed one.
func manages(a *actor, collection *Entry) bool {
	return a == collection.author || !isOpen(collection) && collection.permits(string(a.DID))
}

// across looks up the records at the other end of served links.
func across(from, to record.Facet) func(*Index, *table, []string) *bitset.BitSet {
	return func(x *Index, t *table, uris []string) *bitset.BitSet {
		bits := t.none()
		for _, uri := range uris {
			for link := range x.ofKind[record.CardLink].showing(from, uri) {
				if x.linkFault(link) == "" {
					bits.Set(uint(t.find(link.Link(to)).slot))
				}
			}
		}
		return bits
	}
}
