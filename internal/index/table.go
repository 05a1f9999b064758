package index

import (
	"iter"
	"math"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/google/btree"

	"endorsed/internal/record"
)

// A table holds one collection. Each entry has a slot, and a set of entries is
// a bitset of slots: filters are set algebra, and a count is a popcount.
type table struct {
	*record.Collection
	path      string // its part of a URI
	directory directory
	slots     []*Entry // nil where an entry was removed
	shown     *bitset.BitSet
	// order has the conforming entries, by age.
	order *btree.BTreeG[moment]
	links [record.Facets]postings
	terms termLists
	// labelled and authorLabelled have the entries under each active label value.
	labelled, authorLabelled labelSets
	// held and freed weigh the entries in the slots, and those removed from them.
	held, freed int
}

// slotWeight gives an entry without a body a weight too.
const slotWeight = 256

// A moment places an entry in time. The time sits beside the pointer so that
// comparing two rarely has to follow it.
type moment struct {
	at    int64
	entry *Entry
}

func (m moment) before(other moment) bool {
	if m.at != other.at {
		return m.at < other.at
	}
	return byURI(m.entry, other.entry) < 0
}

// moment places a cursor of an order by time.
func (c Cursor) moment() moment { return moment{c.Number, standIn(c.URI)} }

func pathOf(collection syntax.NSID) string { return string(collection) + "/" }

func newTable(collection *record.Collection) *table {
	const degree = 32
	t := &table{
		Collection: collection, path: pathOf(collection.NSID), directory: directory{}, shown: bitset.New(0),
		order: btree.NewG(degree, moment.before), terms: termLists{},
		labelled: labelSets{}, authorLabelled: labelSets{},
	}
	for facet := range t.links {
		t.links[facet] = postings{}
	}
	return t
}

func (t *table) add(e *Entry, facts record.Facts) {
	t.seat(e)
	t.shown.SetTo(uint(e.slot), e.shown())
	t.links[record.Author].add(record.Author, e.DID(), e.slot)
	before := t.postings()
	e.links = make([]*posting, len(facts.Links))
	for i, link := range facts.Links {
		e.links[i] = t.links[link.Facet].add(link.Facet, link.Value, e.slot)
	}
	for _, term := range facts.Terms {
		t.terms[term] = t.terms[term].with(e.slot)
	}
	e.coined = uint16(min(t.postings()-before, math.MaxUint16))
	t.held += slotWeight + e.weight()
	if e.conforms {
		t.order.ReplaceOrInsert(moment{e.sortAt, e})
	}
}

func (t *table) postings() int {
	count := len(t.terms)
	for _, links := range t.links {
		count += len(links)
	}
	return count
}

func (t *table) remove(e *Entry) {
	t.slots[e.slot] = nil
	t.shown.Clear(uint(e.slot))
	t.held, t.freed = t.held-slotWeight-e.weight(), t.freed+slotWeight+e.weight()
	if e.conforms {
		t.order.Delete(moment{e.sortAt, e})
	}
}

// compact closes up the empty slots once they weigh a third of all, which keeps
// the cost of a removal in step with its size, on average, and lets memory return.
func (t *table) compact() {
	if 2*t.freed <= t.held {
		return
	}
	t.freed = 0
	old := t.slots
	t.slots, t.directory = nil, directory{}
	for _, e := range old {
		if e != nil {
			t.seat(e)
		}
	}
	for facet, links := range t.links {
		t.links[facet] = links.renumbered(old)
	}
	t.terms, t.shown = t.terms.renumbered(old), renumbered(t.shown, old)
	for _, sets := range []labelSets{t.labelled, t.authorLabelled} {
		for value, bits := range sets {
			if sets[value] = renumbered(bits, old); sets[value].None() {
				delete(sets, value)
			}
		}
	}
}

func renumbered(bits *bitset.BitSet, old []*Entry) *bitset.BitSet {
	moved := bitset.New(0)
	for slot := range bits.EachSet() {
		if e := old[slot]; e != nil {
			moved.Set(uint(e.slot))
		}
	}
	return moved
}

// holding yields every entry that links a value, hidden ones and tombstones included.
func (t *table) holding(facet record.Facet, value string) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for slot := range t.links[facet].slots(value).all() {
			if e := t.slots[slot]; e != nil && !yield(e) {
				return
			}
		}
	}
}

// showing yields the shown entries that link a value.
func (t *table) showing(facet record.Facet, value string) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for slot := range t.links[facet].slots(value).all() {
			if t.shown.Test(uint(slot)) && !yield(t.slots[slot]) {
				return
			}
		}
	}
}

// get returns the shown entry at a URI, or nil.
func (t *table) get(uri string) *Entry {
	if e := t.find(uri); e.shown() {
		return e
	}
	return nil
}
