package index

import (
	"iter"
	"math/bits"
	"sync"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/index/segment"
)

// spareSets lends the sets that each query needs for a moment.
var spareSets = sync.Pool{New: func() any { return new(bitset.BitSet) }}

// none returns an empty set with room for every slot.
func (t *Table) none() *bitset.BitSet {
	set := spareSets.Get().(*bitset.BitSet)
	set.SetBitsetFrom(append(set.Words()[:0], make([]uint64, t.size()/64)...))
	return set
}

// all returns the set of shown entries, with room for every slot.
func (t *Table) all() *bitset.BitSet {
	set := t.none()
	copy(set.Words(), t.flag(shown).Words())
	return set
}

// invert turns a set from none into the slots that it lacks.
func (t *Table) invert(set *bitset.BitSet) { set.FlipRange(0, uint(t.size())) }

// intersect narrows set, and ends the use of other.
func intersect(set, other *bitset.BitSet) {
	set.InPlaceIntersection(other)
	release(other)
}

func release(set *bitset.BitSet) { spareSets.Put(set) }

// addPosted adds to a set from all or none the slots under a key, held or not.
func (t *Table) addPosted(set *bitset.BitSet, key segment.Key) {
	for i := range t.parts {
		if p := &t.parts[i]; p.MayHave(key) {
			p.Posting(key).AddTo(p.within(set))
		}
	}
}

// having returns the slots under a key, held or not.
func (t *Table) having(key segment.Key) *bitset.BitSet {
	set := t.none()
	t.addPosted(set, key)
	return set
}

// writtenBy returns the slots of some authors, held or not.
func (t *Table) writtenBy(dids []string) *bitset.BitSet {
	set := t.none()
	t.addUnder(set, authors, dids)
	return set
}

func (t *Table) addUnder(set *bitset.BitSet, in space, texts []string) {
	for _, text := range texts {
		t.addPosted(set, t.key(in, text))
	}
}

// each yields the entries of a set, from the last slot back. It may be cleared meanwhile.
func (t *Table) each(set *bitset.BitSet) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		words := set.Words()
		for i := min(len(words), int(t.size()/64)) - 1; i >= 0; i-- {
			if words[i] == 0 {
				continue
			}
			p := t.partOf(uint32(i * 64))
			for word := words[i]; word != 0; {
				bit := bits.Len64(word) - 1
				word &^= 1 << bit
				if !yield(t.entry(p, uint32(i*64+bit)-p.base)) {
					return
				}
			}
		}
	}
}
