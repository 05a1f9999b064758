package index

import (
	"cmp"
	"container/heap"
	"slices"
	"sort"
	"strings"

	"endorsed/internal/record"
)

// A timeline has one author's feed records of one kind, oldest first, in each order.
// Awards have one for each badge, so that a feed need not read past those that endorse nothing.
type timeline struct {
	kind    record.Kind
	badge   string
	moments [2][]moment
	// newest repeats the last moments' times, so that a feed reads only the timelines that reach its page.
	newest [2]int64
}

func (t *timeline) set(order int, moments []moment) {
	if t.moments[order] = moments; len(moments) > 0 {
		t.newest[order] = moments[len(moments)-1].at
	}
}

// before returns the part that is older than end, which may be nil. It is empty if none is.
func (t *timeline) before(order FeedOrder, end *moment) head {
	h := head{t.newest[order], t.moments[order]}
	if end != nil && h.at >= end.at {
		if h.left = h.left[:countBefore(h.left, *end)]; len(h.left) > 0 {
			h.at = h.left[len(h.left)-1].at
		}
	}
	return h
}

func inFeed(e *Entry) bool {
	switch e.table.Kind {
	case record.Attachment:
		return e.conforms && e.text("contentType") == "update"
	case record.Award:
		return e.conforms && e.Link(record.About) == ""
	}
	return e.conforms && feedKinds[e.table.Kind] != nil
}

// timeline finds or makes the timeline of an entry, and returns its place.
func (a *actor) timeline(e *Entry) int {
	line := timeline{kind: e.table.Kind, badge: e.Link(record.Badge)}
	i, found := slices.BinarySearchFunc(a.timelines, line, func(a, b timeline) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), strings.Compare(a.badge, b.badge))
	})
	if !found {
		a.timelines = slices.Insert(a.timelines, i, line)
	}
	return i
}

// countBefore returns how many of moments are before m.
func countBefore(moments []moment, m moment) int {
	return sort.Search(len(moments), func(i int) bool { return !moments[i].before(m) })
}

func (a *actor) addToFeed(e *Entry) {
	if inFeed(e) {
		at := a.timeline(e)
		line := &a.timelines[at]
		for order, moments := range line.moments {
			m := moment{FeedOrder(order).At(e), e}
			line.set(order, slices.Insert(moments, countBefore(moments, m), m))
		}
	}
}

func (a *actor) removeFromFeed(e *Entry) {
	if inFeed(e) {
		at := a.timeline(e)
		line := &a.timelines[at]
		for order, moments := range line.moments {
			i := countBefore(moments, moment{FeedOrder(order).At(e), e})
			line.set(order, slices.Delete(moments, i, i+1))
		}
		if len(line.moments[BySortAt]) == 0 {
			a.timelines = slices.Delete(a.timelines, at, at+1)
		}
	}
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
	return h[i].at > h[j].at || h[i].at == h[j].at && byURI(h[i].newest(), h[j].newest()) > 0
}

// Push and Pop complete heap.Interface; Init and Fix call neither.
func (heads) Push(any) {}
func (heads) Pop() any { return nil }
