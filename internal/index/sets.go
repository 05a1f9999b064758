package index

import (
	"sync"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/record"
)

// spareSets lends the sets that each query needs for a moment.
var spareSets = sync.Pool{New: func() any { return new(bitset.BitSet) }}

// all returns a copy of the set of shown entries.
func (t *table) all() *bitset.BitSet {
	bits := spareSets.Get().(*bitset.BitSet)
	t.shown.CopyFull(bits)
	return bits
}

// none returns an empty set with room for the shown entries.
func (t *table) none() *bitset.BitSet { return t.all().ClearAll() }

// intersect narrows bits, and ends the use of other.
func intersect(bits, other *bitset.BitSet) {
	bits.InPlaceIntersection(other)
	release(other)
}

// release clears a set first, since its next user may grow into the old words.
func release(bits *bitset.BitSet) { spareSets.Put(bits.ClearAll()) }

// linking returns the entries that link any of values, and some empty slots.
func (t *table) linking(facet record.Facet, values []string) *bitset.BitSet {
	bits := t.none()
	for _, value := range values {
		t.links[facet].slots(value).addTo(bits)
	}
	return bits
}

// keep removes from bits the entries that fail a test.
func (t *table) keep(bits *bitset.BitSet, test func(*Entry) bool) {
	for slot, ok := bits.NextSet(0); ok; slot, ok = bits.NextSet(slot + 1) {
		if !test(t.slots[slot]) {
			bits.Clear(slot)
		}
	}
}
