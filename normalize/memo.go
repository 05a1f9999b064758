package normalize

import (
	"math/rand/v2"
	"sync/atomic"
)

// A memo has the one term, or zero for none, of some texts, by their hashes.
// Stemming costs fifty times a look-up, and most words are common ones.
type memo [1 << 15][2]memoSlot

// In a memoSlot, check is the hash XOR the term, so a half-written one fits no text.
type memoSlot struct{ check, term atomic.Uint64 }

func (m *memo) get(hash uint64) (_ Term, found bool) {
	bucket := &m[hash%uint64(len(m))]
	for i := range bucket {
		if term := bucket[i].term.Load(); bucket[i].check.Load()^term == hash {
			return Term(term), true
		}
	}
	return 0, false
}

func (m *memo) put(hash uint64, term Term) {
	bucket := &m[hash%uint64(len(m))]
	slot := &bucket[0] // while it is free, which keeps get's branch predictable
	if slot.check.Load() != 0 {
		slot = &bucket[rand.IntN(len(bucket))]
	}
	slot.check.Store(hash ^ uint64(term))
	slot.term.Store(uint64(term))
}
