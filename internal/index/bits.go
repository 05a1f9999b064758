package index

import (
	"iter"
	"math/bits"
	"slices"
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

// borrow is none for a set that its user does not release. A metered snapshot lends the first
// few megabytes, and takes them back with its own release. Any other is left to the garbage collector.
func (t *Table) borrow() (set *bitset.BitSet, lent bool) {
	const mostSlots = 8 * (4 << 20)
	s, set := t.snapshot, t.none()
	if s.meter == nil || s.borrowedSlots >= mostSlots {
		return set, false
	}
	s.borrowed, s.borrowedSlots = append(s.borrowed, set), s.borrowedSlots+int(t.size())
	return set, true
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
	t.addAll(set, t.snapshot.seed.keys(in, texts))
}

// addAll is addPosted for many keys.
func (t *Table) addAll(set *bitset.BitSet, keys []segment.Key) {
	for i := range t.parts {
		t.parts[i].AddPostings(t.parts[i].within(set), keys)
	}
}

// each yields the entries of a set, from the last slot back.
func (t *Table) each(set *bitset.BitSet) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		t.whole(set).entries(func(_ uint, e Entry) bool { return yield(e) })
	}
}

// A subset is some records of a table, which a query narrows. It has a bit for each slot of the table, so that
// a filter takes 64 records at a step. If it began with only a few, it has a bit for each of those instead.
type subset struct {
	table *Table
	run   *run // if it is a selection's
	bits  *bitset.BitSet
	slots []uint32 // that the bits stand for, if they are few
}

func (t *Table) whole(bits *bitset.BitSet) subset { return subset{table: t, bits: bits} }

// fewest is the number of records from which it is quicker to have a bit for each slot.
func (t *Table) fewest() int { return 8 + int(t.size()/1024) }

// few takes slots in rising order, in a slice that is not nil.
func (r *run) few(slots []uint32) subset {
	return subset{r.Table, r, bitset.New(uint(len(slots))).SetAll(), slots}
}

// listing is the records that a collection's lists show.
func (t *Table) listing() source {
	if t.rules.Served != "" {
		return source{t, t.flag(shown), t.flag(t.rules.Served)}
	}
	return source{table: t, among: t.flag(shown)}
}

// addListed fills an empty set with those.
func (t *Table) addListed(set *bitset.BitSet) {
	listed := t.listing()
	copy(set.Words(), listed.among.Words())
	if listed.also != nil {
		set.InPlaceIntersection(listed.also)
	}
}

func (r *run) listed() subset {
	bits, _ := r.borrow()
	r.addListed(bits)
	return subset{table: r.Table, run: r, bits: bits}
}

func (s subset) count() int { return int(s.bits.Count()) }

// clone returns a subset whose bits should be released.
func (s subset) clone() subset {
	bits := spareSets.Get().(*bitset.BitSet)
	bits.SetBitsetFrom(append(bits.Words()[:0], s.bits.Words()...))
	s.bits = bits
	return s
}

func (s subset) intersect(slots *bitset.BitSet) {
	if s.slots == nil {
		s.bits.InPlaceIntersection(slots)
	}
	for bit, slot := range s.slots {
		if !slots.Test(uint(slot)) {
			s.bits.Clear(uint(bit))
		}
	}
}

func (s subset) slot(bit uint) uint32 {
	if s.slots != nil {
		return s.slots[bit]
	}
	return uint32(bit)
}

func (s subset) place(bit uint) (p *part, doc uint32) {
	slot := s.slot(bit)
	p = s.table.partOf(slot)
	return p, slot - p.base
}

func (s subset) entryAt(bit uint) Entry { return s.table.entry(s.place(bit)) }

// sortAt is a record's rank, so it reads no row, where each might be a page of the disk.
func (s subset) sortAt(bit uint) int64 {
	p, doc := s.place(bit)
	return p.Rank(doc)
}

// entries yields the records with their bits, from the last back. Those may be cleared meanwhile.
func (s subset) entries(yield func(uint, Entry) bool) {
	var p *part
	for i, word := range slices.Backward(s.bits.Words()) {
		for word != 0 {
			last := bits.Len64(word) - 1
			word &^= 1 << last
			bit := uint(i*64 + last)
			slot := s.slot(bit)
			if p == nil || slot < p.base {
				p = s.table.partOf(slot)
			}
			if !yield(bit, s.table.entry(p, slot-p.base)) {
				return
			}
		}
	}
}
