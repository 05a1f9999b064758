package table

import (
	"cmp"
	"container/heap"
	"sort"
	"strings"
	"sync"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/index/segment"
)

// A Direction is the sign that puts times in the order in which they are read.
type Direction int

// The directions. Rows that share a time go by their names, in the same direction.
const (
	OldestFirst Direction = +1
	NewestFirst Direction = -1
)

// A Position is a point in the order of a sorted posting. No row need be there.
type Position struct {
	At   int64
	Name string
}

// A Source is the rows of a table that are in Among, and in Also unless that is nil.
type Source struct {
	// ID is the caller's number for the source, which its hits carry.
	ID          int
	Table       *Table
	Among, Also *bitset.BitSet
}

// Has reports whether a row is one of those.
func (s *Source) Has(ord uint32) bool {
	return s.Among.Test(uint(ord)) && (s.Also == nil || s.Also.Test(uint(ord)))
}

// A Hit is a row in a sorted posting.
type Hit struct {
	Source int
	At     int64
	Ord    uint32
	Doc    segment.Doc
}

// A Reader reads many sorted postings as one: those of each segment, under any keys, in any tables. It keeps
// a heap of their next rows, so a page costs by its own length and by the number of postings, however long those are.
type Reader struct {
	heads     []head
	direction Direction
	tie       func(a, b Hit) int
}

// A head is the unread part of one sorted posting of one segment.
type head struct {
	left   segment.Sorted
	part   *part
	source *Source
	// These are of its next row. row is empty until it is needed, since to read it may cost a page of the disk.
	at  int64
	doc uint32
	row segment.Doc
}

func (h *head) hit() Hit {
	if h.row == "" {
		h.row = h.part.segment.Doc(h.doc)
	}
	return Hit{h.source.ID, h.at, h.part.base + h.doc, h.row}
}

// spareReaders saves a feed of hundreds of accounts its largest allocation, and a sixth of its time.
var spareReaders = sync.Pool{New: func() any { return new(Reader) }}

// NewReader returns a reader of nothing yet. tie orders, ascending, two rows of different sources that share a time.
func NewReader(direction Direction, tie func(a, b Hit) int) *Reader {
	r := spareReaders.Get().(*Reader)
	r.direction, r.tie = direction, tie
	return r
}

// Open adds a source's sorted postings under some keys, from beyond a position unless that is nil.
func (r *Reader) Open(s *Source, after *Position, keys ...segment.Key) {
	room := make([]segment.Sorted, 0, len(keys))
	for i := range s.Table.parts {
		p := &s.Table.parts[i]
		for _, list := range p.segment.AppendSorted(room, keys) {
			h := head{left: list, part: p, source: s}
			if after != nil {
				h.left = r.beyond(&h, *after)
			}
			if r.seek(&h, 0) {
				r.heads = append(r.heads, h)
			}
		}
	}
}

func (r *Reader) beyond(h *head, after Position) segment.Sorted {
	compare := func(i int) int {
		at, doc := h.left.At(i)
		if at != after.At {
			return cmp.Compare(at, after.At)
		}
		return strings.Compare(h.part.segment.Doc(doc).Name(), after.Name)
	}
	size := h.left.Len()
	if r.direction == OldestFirst {
		return h.left.Slice(sort.Search(size, func(i int) bool { return compare(i) > 0 }), size)
	}
	return h.left.Slice(0, sort.Search(size, func(i int) bool { return compare(i) >= 0 }))
}

// seek passes over some of a head's items, and then goes on to the first that is in its source, if there is one.
func (r *Reader) seek(h *head, skip int) (found bool) {
	i, step, size := skip, int(r.direction), h.left.Len()
	if r.direction == NewestFirst {
		i = size - 1 - skip
	}
	for h.row = ""; ; i += step {
		i = h.left.Find(i, step, h.part.within(h.source.Among))
		if i < 0 || i >= size {
			return false
		}
		h.at, h.doc = h.left.At(i)
		if h.source.Has(h.part.base + h.doc) {
			break
		}
	}
	if r.direction == OldestFirst {
		h.left = h.left.Slice(i, size)
	} else {
		h.left = h.left.Slice(0, i+1)
	}
	return true
}

// Read yields each row once, less the first few, which it counts wrong if two postings share one.
// It reads only as far as it is asked to, and ends the use of r.
func (r *Reader) Read(skip int, yield func(Hit) bool) {
	defer r.release()
	items := 0
	for i := range r.heads {
		items += r.heads[i].left.Len()
	}
	if items <= skip {
		return
	}
	heap.Init((*byNextRow)(r))
	for ; skip > 0 && len(r.heads) > 0; skip-- {
		r.advance()
	}
	for last := (Hit{Source: -1}); len(r.heads) > 0; r.advance() {
		hit := r.heads[0].hit()
		if (hit.Source != last.Source || hit.Ord != last.Ord) && !yield(hit) {
			return
		}
		last = hit
	}
}

// advance moves the top head to its next row.
func (r *Reader) advance() {
	if last := len(r.heads) - 1; !r.seek(&r.heads[0], 1) {
		r.heads[0], r.heads[last] = r.heads[last], head{}
		r.heads = r.heads[:last]
	}
	if len(r.heads) > 0 {
		heap.Fix((*byNextRow)(r), 0)
	}
}

// Count counts the rows, if no two postings share one, and reads none of them. It ends the use of r.
func (r *Reader) Count() (count int) {
	defer r.release()
	for _, h := range r.heads {
		for i := range h.left.Len() {
			if _, doc := h.left.At(i); h.source.Has(h.part.base + doc) {
				count++
			}
		}
	}
	return count
}

func (r *Reader) release() {
	clear(r.heads) // or the pool would keep their tables alive
	r.heads, r.tie = r.heads[:0], nil
	spareReaders.Put(r)
}

// byNextRow is a reader as a heap.Interface. Init and Fix call neither Push nor Pop.
type byNextRow Reader

func (*byNextRow) Push(any)        {}
func (*byNextRow) Pop() any        { return nil }
func (r *byNextRow) Len() int      { return len(r.heads) }
func (r *byNextRow) Swap(i, j int) { r.heads[i], r.heads[j] = r.heads[j], r.heads[i] }

func (r *byNextRow) Less(i, j int) bool {
	a, b := &r.heads[i], &r.heads[j]
	if a.at != b.at {
		return a.at < b.at == (r.direction == OldestFirst)
	}
	if a.source == b.source {
		return int(r.direction)*strings.Compare(a.hit().Doc.Name(), b.hit().Doc.Name()) < 0
	}
	return int(r.direction)*r.tie(a.hit(), b.hit()) < 0
}
