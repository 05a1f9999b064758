package index

import (
	"iter"
	"math"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/google/btree"

	"endorsed/internal/record"
)

// A Table holds one collection. Each entry has a slot, and a set of entries is
// a bitset of slots: filters are set algebra, and a count is a popcount.
type Table struct {
	collection *record.Collection
	rules      Rules
	path       string // its part of a URI
	directory  directory
	slots      []*Entry // nil where an entry was removed
	shown      *bitset.BitSet
	// order has the conforming entries, by age.
	order   *btree.BTreeG[moment]
	authors *postings
	links   map[record.Path]*postings
	terms   termLists
	// labelled and authorLabelled have the entries under each active label value.
	labelled, authorLabelled labelSets
	// held and freed weigh the entries in the slots, and those removed from them.
	held, freed int
}

// slotWeight gives an entry without a body a weight too.
const slotWeight = 256

// pathPostings is about what a new path costs, in postings. A lexicon that nests itself has endless paths.
const pathPostings = 4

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
	return ByURI(m.entry, other.entry) < 0
}

// moment places a cursor of an order by time.
func (c Cursor) moment() moment { return moment{c.Number, standIn(c.URI)} }

func pathOf(collection syntax.NSID) string { return string(collection) + "/" }

func newTable(collection *record.Collection, rules Rules) *Table {
	const degree = 32
	return &Table{
		collection: collection, rules: rules, path: pathOf(collection.NSID), directory: directory{}, shown: bitset.New(0),
		order: btree.NewG(degree, moment.before), authors: newPostings(""), links: map[record.Path]*postings{}, terms: termLists{},
		labelled: labelSets{}, authorLabelled: labelSets{},
	}
}

func (t *Table) add(e *Entry, facts record.Facts) {
	t.seat(e)
	t.shown.SetTo(uint(e.slot), e.shown())
	t.authors.add(e.DID(), e.slot)
	terms := len(t.terms)
	for _, term := range facts.Terms {
		t.terms[term] = t.terms[term].with(e.slot)
	}
	coined := len(t.terms) - terms + t.addLinks(e, facts.Links)
	e.coined = uint16(min(coined, math.MaxUint16))
	t.held += slotWeight + e.weight()
	if e.conforms {
		t.order.ReplaceOrInsert(moment{e.sortAt, e})
	}
}

// addLinks returns how many postings it had to make.
func (t *Table) addLinks(e *Entry, links []record.Link) (coined int) {
	e.links = make([]*posting, len(links))
	for i, link := range links {
		atPath := t.links[link.Path]
		if atPath == nil {
			atPath = newPostings(link.Path)
			t.links[link.Path] = atPath
			coined += pathPostings
		}
		p, isNew := atPath.add(link.Target, e.slot)
		e.links[i] = p
		if isNew {
			coined++
		}
	}
	return coined
}

func (t *Table) remove(e *Entry) {
	t.slots[e.slot] = nil
	t.shown.Clear(uint(e.slot))
	t.held, t.freed = t.held-slotWeight-e.weight(), t.freed+slotWeight+e.weight()
	if e.conforms {
		t.order.Delete(moment{e.sortAt, e})
	}
}

// compact closes up the empty slots once they weigh a third of all, which keeps
// the cost of a removal in step with its size, on average, and lets memory return.
func (t *Table) compact() {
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
	for path, links := range t.links {
		links.renumber(old)
		if len(links.byTarget) == 0 {
			delete(t.links, path)
		}
	}
	t.authors.renumber(old)
	t.terms, t.shown = t.terms.renumbered(old), renumbered(t.shown, old)
	for _, sets := range []labelSets{t.labelled, t.authorLabelled} {
		for value, bits := range sets {
			sets[value] = renumbered(bits, old)
			if sets[value].None() {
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

// holding yields the entries in some slots, hidden ones and tombstones included.
func (t *Table) holding(slots slotList) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for slot := range slots.all() {
			if e := t.slots[slot]; e != nil && !yield(e) {
				return
			}
		}
	}
}

// showing yields the shown entries in some slots.
func (t *Table) showing(slots slotList) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for slot := range slots.all() {
			if t.shown.Test(uint(slot)) && !yield(t.slots[slot]) {
				return
			}
		}
	}
}
