package index

import (
	"cmp"
	"container/heap"
	"iter"
	"sort"
	"strings"
	"sync"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/index/segment"
)

// A moment is a place in a lane.
type moment struct {
	at    int64
	entry Entry
}

// momentOf places an ID, in a table that is not a collection's.
func (t *Table) momentOf(at int64, id string) *moment {
	return &moment{at, Entry{table: t, doc: segment.Named(id)}}
}

// A direction is the sign that puts moments in the order in which they are read.
type direction int

const (
	oldestFirst direction = +1
	newestFirst direction = -1
)

// A source is the entries of a table that are in among, and in also unless that is nil.
type source struct {
	table       *Table
	among, also *bitset.BitSet
}

func (s *source) has(slot uint32) bool {
	return s.among.Test(uint(slot)) && (s.also == nil || s.also.Test(uint(slot)))
}

// A head is the unread part of one lane of one segment.
type head struct {
	at     int64 // of its next entry
	doc    uint32
	known  string // that entry's name, once a tie has needed it
	left   segment.Lane
	part   *part
	source *source
}

// lanes reads many lanes as one. It is a heap, with the head that comes next on top.
type lanes struct {
	heads []head
	direction
}

// spareLanes saves each merge its largest allocation.
var spareLanes = sync.Pool{New: func() any { return new(lanes) }}

func newLanes(d direction) *lanes {
	l := spareLanes.Get().(*lanes)
	l.direction = d
	return l
}

// rising yields, earliest first, the entries in some lanes that have a flag. It begins beyond a moment, unless that is nil.
func (t *Table) rising(flag Flag, after *moment, keys ...segment.Key) iter.Seq2[int64, Entry] {
	lanes, from := newLanes(oldestFirst), &source{table: t, among: t.flag(flag)}
	lanes.open(from, after, keys...)
	return lanes.all
}

// open adds the lanes under some keys, from beyond a moment if that is not nil.
func (l *lanes) open(s *source, after *moment, keys ...segment.Key) {
	found := make([]segment.Lane, 0, len(keys))
	for i := range s.table.parts {
		p := &s.table.parts[i]
		for _, lane := range p.AppendLanes(found, keys) {
			h := head{left: lane, part: p, source: s}
			if after != nil {
				h.left = l.beyond(&h, *after)
			}
			hasNext := l.seek(&h, l.next(&h))
			if hasNext {
				l.heads = append(l.heads, h)
			}
		}
	}
}

func (l *lanes) beyond(h *head, after moment) segment.Lane {
	compare := func(i int) int {
		at, doc := h.left.At(i)
		if at != after.at {
			return cmp.Compare(at, after.at)
		}
		return ByURI(h.source.table.entry(h.part, doc), after.entry)
	}
	size := h.left.Len()
	if l.direction == oldestFirst {
		return h.left.Slice(sort.Search(size, func(i int) bool { return compare(i) > 0 }), size)
	}
	return h.left.Slice(0, sort.Search(size, func(i int) bool { return compare(i) >= 0 }))
}

func (h *head) entry() Entry { return h.source.table.entry(h.part, h.doc) }

func (h *head) name() string {
	if h.known == "" {
		h.known = h.part.Doc(h.doc).Name()
	}
	return h.known
}

// seek moves a head to its first entry from a place on that is in its source, if there is one.
func (l *lanes) seek(h *head, i int) (found bool) {
	step, size := int(l.direction), h.left.Len()
	h.known = ""
	for ; ; i += step {
		i = h.left.Find(i, step, h.part.within(h.source.among))
		if i < 0 || i >= size {
			return false
		}
		h.at, h.doc = h.left.At(i)
		if h.source.has(h.part.base + h.doc) {
			break
		}
	}
	if l.direction == oldestFirst {
		h.left = h.left.Slice(i, size)
	} else {
		h.left = h.left.Slice(0, i+1)
	}
	return true
}

// next returns the place in a head that is read next.
func (l *lanes) next(h *head) int {
	if l.direction == oldestFirst {
		return 0
	}
	return h.left.Len() - 1
}

// all yields each entry once, with its time. It reads only as far as it is asked to, and ends the use of l.
func (l *lanes) all(yield func(int64, Entry) bool) { l.from(0, yield) }

// from is all, less the first few. It counts those wrong if two lanes share one.
func (l *lanes) from(skip int, yield func(int64, Entry) bool) {
	defer l.release()
	stops := 0
	for i := range l.heads {
		stops += l.heads[i].left.Len()
	}
	if stops <= skip {
		return
	}
	heap.Init(l)
	for ; skip > 0 && len(l.heads) > 0; skip-- {
		l.advance(&l.heads[0])
	}
	var last Entry
	for len(l.heads) > 0 {
		top := &l.heads[0]
		e := top.entry()
		if e != last && !yield(top.at, e) { // two lanes may share an entry
			return
		}
		last = e
		l.advance(top)
	}
}

// advance moves the top head to its next entry.
func (l *lanes) advance(top *head) {
	found := l.seek(top, l.next(top)+int(l.direction))
	if last := len(l.heads) - 1; !found {
		*top, l.heads[last] = l.heads[last], head{}
		l.heads = l.heads[:last]
	}
	if len(l.heads) > 0 {
		heap.Fix(l, 0)
	}
}

// count counts what all would yield, if no two lanes share an entry. It ends the use of l.
func (l *lanes) count() (count int) {
	defer l.release()
	for _, h := range l.heads {
		for i := range h.left.Len() {
			if _, doc := h.left.At(i); h.source.has(h.part.base + doc) {
				count++
			}
		}
	}
	return count
}

func (l *lanes) release() {
	clear(l.heads) // or the pool would keep their snapshot alive
	l.heads = l.heads[:0]
	spareLanes.Put(l)
}

func (l *lanes) Len() int      { return len(l.heads) }
func (l *lanes) Swap(i, j int) { l.heads[i], l.heads[j] = l.heads[j], l.heads[i] }
func (l *lanes) Less(i, j int) bool {
	a, b := &l.heads[i], &l.heads[j]
	if a.at != b.at {
		return a.at < b.at == (l.direction == oldestFirst)
	}
	if a.source == b.source {
		return int(l.direction)*strings.Compare(a.name(), b.name()) < 0
	}
	return int(l.direction)*ByURI(a.entry(), b.entry()) < 0
}

// Push and Pop complete heap.Interface; Init and Fix call neither.
func (*lanes) Push(any) {}
func (*lanes) Pop() any { return nil }
