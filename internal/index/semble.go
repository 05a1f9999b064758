package index

import (
	"cmp"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/record"
)

func (x *Index) noteAbsence(card *Entry) Absence {
	if card.text("type") != "NOTE" {
		return ""
	}
	if card.Link(record.OfCard) == "" {
		return Invalid
	}
	_, absence := x.target(card, record.OfCard, record.Card)
	return absence
}

// target returns the record that e depends on, or what its want means for e.
func (x *Index) target(e *Entry, facet record.Facet, kind record.Kind) (*Entry, Absence) {
	target := x.ofKind[kind].byURI[e.Link(facet)]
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

func (x *Index) linkAbsence(link *Entry) Absence {
	if absence := x.linkFault(link); absence != "" {
		return absence
	}
	for twin := range link.table.showing(record.OfCard, link.Link(record.OfCard)) {
		if byAge(twin, link) < 0 && twin.Link(record.InCollection) == link.Link(record.InCollection) && x.linkFault(twin) == "" {
			return Superseded
		}
	}
	return ""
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
	return a == collection.author || !isOpen(collection) && collection.linksTo(record.Permits, string(a.DID))
}

// across looks up the records at the other end of served links.
func across(from, to record.Facet) func(*Index, *table, []string) *bitset.BitSet {
	return func(x *Index, t *table, uris []string) *bitset.BitSet {
		bits := t.none()
		for _, uri := range uris {
			for link := range x.ofKind[record.CardLink].showing(from, uri) {
				if x.linkFault(link) == "" {
					bits.Set(uint(t.byURI[link.Link(to)].slot))
				}
			}
		}
		return bits
	}
}
