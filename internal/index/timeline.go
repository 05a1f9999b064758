package index

import (
	"cmp"
	"slices"
	"sort"
	"strings"
)

// A TimeOrder is the time that a timeline is read by.
type TimeOrder uint8

// The orders of a timeline.
const (
	BySortAt TimeOrder = iota
	ByCreatedAt
)

// At returns e's time in an order.
func (o TimeOrder) At(e *Entry) int64 {
	if o == ByCreatedAt {
		return e.CreatedAt()
	}
	return e.sortAt
}

// A timeline has one author's records in one lane of a collection, oldest first, in each order.
type timeline struct {
	table   *Table
	lane    string
	moments [2][]moment
	// newest repeats the last moments' times, so that a reader opens only the timelines that reach its page.
	newest [2]int64
}

func (t *timeline) set(order int, moments []moment) {
	t.moments[order] = moments
	if len(moments) > 0 {
		t.newest[order] = moments[len(moments)-1].at
	}
}

// before returns the part that is older than end, which may be nil. It is empty if none is.
func (t *timeline) before(order TimeOrder, end *moment) head {
	h := head{t.newest[order], t.moments[order]}
	if end != nil && h.at >= end.at {
		h.left = h.left[:countBefore(h.left, *end)]
		if len(h.left) > 0 {
			h.at = h.left[len(h.left)-1].at
		}
	}
	return h
}

// timeline finds or makes the timeline of an entry, and returns its place.
func (a *actor) timeline(e *Entry) (place int, onTimeline bool) {
	if !e.conforms || e.table.rules.Lane == nil {
		return 0, false
	}
	lane, onTimeline := e.table.rules.Lane(e)
	if !onTimeline {
		return 0, false
	}
	line := timeline{table: e.table, lane: lane}
	i, found := slices.BinarySearchFunc(a.timelines, line, func(a, b timeline) int {
		return cmp.Or(strings.Compare(a.table.path, b.table.path), strings.Compare(a.lane, b.lane))
	})
	if !found {
		a.timelines = slices.Insert(a.timelines, i, line)
	}
	return i, true
}

// countBefore returns how many of moments are before m.
func countBefore(moments []moment, m moment) int {
	return sort.Search(len(moments), func(i int) bool { return !moments[i].before(m) })
}

func (a *actor) addToTimeline(e *Entry) {
	at, onTimeline := a.timeline(e)
	if !onTimeline {
		return
	}
	line := &a.timelines[at]
	for order, moments := range line.moments {
		m := moment{TimeOrder(order).At(e), e}
		line.set(order, slices.Insert(moments, countBefore(moments, m), m))
	}
}

func (a *actor) removeFromTimeline(e *Entry) {
	at, onTimeline := a.timeline(e)
	if !onTimeline {
		return
	}
	line := &a.timelines[at]
	for order, moments := range line.moments {
		i := countBefore(moments, moment{TimeOrder(order).At(e), e})
		line.set(order, slices.Delete(moments, i, i+1))
	}
	if len(line.moments[BySortAt]) == 0 {
		a.timelines = slices.Delete(a.timelines, at, at+1)
	}
}
