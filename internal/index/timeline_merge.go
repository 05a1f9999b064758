package index

import (
	"container/heap"
	"iter"
	"slices"
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// A TimelineQuery asks for the records that Rules.Lane put on some authors' timelines.
type TimelineQuery struct {
	Authors     []string
	Collections []syntax.NSID
	Order       TimeOrder
	After       *Cursor
	// SkipLane, if set, reports whether to pass over a record and the rest of its lane.
	SkipLane func(*Entry) bool
}

// spareHeads saves each merge its largest allocation.
var spareHeads = sync.Pool{New: func() any { return new(heads) }}

// Timeline yields shown records, newest first. It reads only as far as it is asked to.
func (s Snapshot) Timeline(q TimelineQuery) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		h := spareHeads.Get().(*heads)
		defer spareHeads.Put(h)
		*h = s.appendHeads((*h)[:0], q)
		heap.Init(h)
		var last *Entry
		for len(*h) > 0 {
			top := (*h)[0]
			e := top.newest()
			if q.SkipLane != nil && q.SkipLane(e) {
				h.keep(0)
				continue
			}
			h.keep(len(top.left) - 1)
			if e != last && !yield(e) { // an author may be named twice
				return
			}
			last = e
		}
	}
}

func (s Snapshot) appendHeads(h heads, q TimelineQuery) heads {
	tables := make([]*Table, len(q.Collections))
	for i, nsid := range q.Collections {
		tables[i] = s.Table(nsid)
	}
	var end *moment
	if q.After != nil {
		end = new(q.After.moment())
	}
	for _, did := range q.Authors {
		a := s.x.actors[syntax.DID(did)]
		if a == nil || !a.Visible() {
			continue
		}
		for i := range a.timelines {
			if line := &a.timelines[i]; slices.Contains(tables, line.table) {
				if part := line.before(q.Order, end); len(part.left) > 0 {
					h = append(h, part)
				}
			}
		}
	}
	return h
}

// A head is the unread part of a timeline, in one order.
type head struct {
	at   int64 // of its newest moment
	left []moment
}

func (h head) newest() *Entry { return h.left[len(h.left)-1].entry }

// heads is a heap, with the newest moment of all on top.
type heads []head

// keep cuts the top head down to its oldest count moments.
func (h *heads) keep(count int) {
	if top := &(*h)[0]; count > 0 {
		top.at, top.left = top.left[count-1].at, top.left[:count]
	} else {
		last := len(*h) - 1
		*top, *h = (*h)[last], (*h)[:last]
	}
	if len(*h) > 0 {
		heap.Fix(h, 0)
	}
}

func (h heads) Len() int      { return len(h) }
func (h heads) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h heads) Less(i, j int) bool {
	return h[i].at > h[j].at || h[i].at == h[j].at && ByURI(h[i].newest(), h[j].newest()) > 0
}

// Push and Pop complete heap.Interface; Init and Fix call neither.
func (heads) Push(any) {}
func (heads) Pop() any { return nil }
