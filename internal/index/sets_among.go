package index

import (
	"container/heap"
	"iter"
	"strings"

	"endorsed/internal/index/segment"
)

// SetsAmong yields, by name, each set that any of some distinct accounts is shown in, with
// the rising places in dids of those who are. The next set overwrites that list.
//
// It reads only those accounts' memberships, and its memory grows with the accounts alone.
func (s *Snapshot) SetsAmong(dids []string) iter.Seq2[string, []int] {
	return func(yield func(string, []int) bool) {
		t := &s.tables[memberTable]
		if !s.allows(len(dids)) {
			return
		}
		readers := t.membershipReaders(dids)
		heap.Init(&readers)
		var places []int
		for len(readers) > 0 {
			set := strings.Clone(readers[0].set)
			places = places[:0]
			for len(readers) > 0 && readers[0].set == set {
				places = append(places, readers[0].place)
				readers.advance(t)
			}
			if !s.allows(len(places)) || !yield(set, places) {
				return
			}
		}
	}
}

// A membershipReader goes through one account's sets in one segment, which has them by name.
type membershipReader struct {
	set   string // a view of the one that it is at
	place int
	left  segment.Lane
	part  *part
}

// next moves to the next shown membership, if there is one.
func (r *membershipReader) next(t *Table) bool {
	visible := t.flag(shown)
	for r.left.Len() > 0 {
		_, doc := r.left.At(0)
		r.left = r.left.Slice(1, r.left.Len())
		if visible.Test(uint(r.part.base + doc)) {
			_, r.set = t.entry(r.part, doc).member()
			return true
		}
	}
	return false
}

// membershipReaders is a heap, with the first set's first account on top.
type membershipReaders []membershipReader

func (t *Table) membershipReaders(dids []string) (readers membershipReaders) {
	for place, key := range t.snapshot.seed.keys(authors, dids) {
		for i := range t.parts {
			p := &t.parts[i]
			if !p.MayHave(key) {
				continue
			}
			r := membershipReader{place: place, left: p.Lane(key), part: p}
			found := r.next(t)
			if found {
				readers = append(readers, r)
			}
		}
	}
	return readers
}

func (h *membershipReaders) advance(t *Table) {
	more := (*h)[0].next(t)
	if more {
		heap.Fix(h, 0)
	} else {
		heap.Pop(h)
	}
}

func (h membershipReaders) Len() int      { return len(h) }
func (h membershipReaders) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h membershipReaders) Less(i, j int) bool {
	if order := strings.Compare(h[i].set, h[j].set); order != 0 {
		return order < 0
	}
	return h[i].place < h[j].place
}

// Push is never called, and nobody reads what Pop returns.
func (*membershipReaders) Push(any) {}
func (h *membershipReaders) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
