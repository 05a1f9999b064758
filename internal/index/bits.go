package index

import (
	"sync"

	"github.com/bits-and-blooms/bitset"
)

// spareSets lends the sets that each query needs for a moment.
var spareSets = sync.Pool{New: func() any { return new(bitset.BitSet) }}

// all returns a copy of the set of shown entries.
func (t *Table) all() *bitset.BitSet {
	bits := spareSets.Get().(*bitset.BitSet)
	t.shown.CopyFull(bits)
	return bits
}

// none returns an empty set with room for the shown entries.
func (t *Table) none() *bitset.BitSet { return t.all().ClearAll() }

// intersect narrows bits, and ends the use of other.
func intersect(bits, other *bitset.BitSet) {
	bits.InPlaceIntersection(other)
	release(other)
}

// release clears a set first, since its next user may grow into the old words.
func release(bits *bitset.BitSet) { spareSets.Put(bits.ClearAll()) }

// by returns the entries of some authors, and some empty slots.
func (t *Table) by(dids ...string) *bitset.BitSet {
	bits := t.none()
	t.authors.addTo(bits, dids)
	return bits
}

// keep removes from bits the entries that fail a test.
func (t *Table) keep(bits *bitset.BitSet, test func(*Entry) bool) {
	for slot, ok := bits.NextSet(0); ok; slot, ok = bits.NextSet(slot + 1) {
		if !test(t.slots[slot]) {
			bits.Clear(slot)
		}
	}
}
