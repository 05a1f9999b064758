package index

import (
	"cmp"
	"container/heap"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// A FeedKind names what happened.
type FeedKind string

const (
	certCreated       FeedKind = "cert.create"
	collectionCreated FeedKind = "collection.create"
	projectWithCert   FeedKind = "project.created_with_cert"
)

// feedKinds has the kinds of event that each kind of record can be.
var feedKinds = map[record.Kind][]FeedKind{
	record.Activity:    {certCreated},
	record.Project:     {collectionCreated, projectWithCert},
	record.Evaluation:  {"evaluation.create"},
	record.Measurement: {"measurement.create"},
	record.Board:       {"hyperboard.create"},
	record.Attachment:  {"update.create"},
	record.Award:       {"endorsement.award"},
}

// A collection folds with a cert that it wraps less than this far away in time.
const foldWindow = time.Minute

// A FeedOrder is the time that a feed is sorted by.
type FeedOrder uint8

// The orders of a feed.
const (
	BySortAt FeedOrder = iota
	ByCreatedAt
)

// At returns e's time in an order.
func (o FeedOrder) At(e *Entry) int64 {
	if o == ByCreatedAt {
		return e.CreatedAt()
	}
	return e.sortAt
}

// A timeline has one author's feed records of one kind, oldest first, in each order.
// Awards have one for each badge, so that a feed need not read past those that endorse nothing.
type timeline struct {
	kind    record.Kind
	badge   string
	moments [2][]moment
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
			line.moments[order] = slices.Insert(moments, countBefore(moments, m), m)
		}
	}
}

func (a *actor) removeFromFeed(e *Entry) {
	if inFeed(e) {
		at := a.timeline(e)
		line := &a.timelines[at]
		for order, moments := range line.moments {
			i := countBefore(moments, moment{FeedOrder(order).At(e), e})
			line.moments[order] = slices.Delete(moments, i, i+1)
		}
		if len(line.moments[BySortAt]) == 0 {
			a.timelines = slices.Delete(a.timelines, at, at+1)
		}
	}
}

// A FeedQuery asks for the events of some distinct authors, newest first.
type FeedQuery struct {
	Authors []string
	Kinds   []FeedKind // all when empty; an unknown one matches nothing
	Order   FeedOrder
	After   *Cursor
	First   int
}

// A FeedEvent is a live record, as the feed shows it.
type FeedEvent struct {
	Kind  FeedKind
	Entry *Entry
}

// Feed merges the authors' timelines, reading only their ends.
func (x *Index) Feed(q FeedQuery) (events []FeedEvent, more bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	wanted := func(kind FeedKind) bool { return len(q.Kinds) == 0 || slices.Contains(q.Kinds, kind) }
	for heads := x.feedHeads(q, wanted); len(heads) > 0; {
		e := heads.takeNewest()
		if kind := x.feedKind(e); kind != "" && wanted(kind) {
			if len(events) == q.First {
				return events, true
			}
			events = append(events, FeedEvent{kind, e})
		}
	}
	return events, false
}

func (x *Index) feedHeads(q FeedQuery, wanted func(FeedKind) bool) heads {
	var skipped uint64 // a bit for each record.Kind
	for kind, kinds := range feedKinds {
		if !slices.ContainsFunc(kinds, wanted) {
			skipped |= 1 << kind
		}
	}
	var after moment
	if q.After != nil {
		after = momentOf(q.After.Number, q.After.URI)
	}
	h := make(heads, 0, 2*len(q.Authors))
	for _, did := range q.Authors {
		a := x.actors[syntax.DID(did)]
		if a == nil || !a.Visible() {
			continue
		}
		for i := range a.timelines {
			line := &a.timelines[i]
			if skipped&(1<<line.kind) != 0 || line.kind == record.Award && !x.isEndorsement(line.badge) {
				continue
			}
			moments := line.moments[q.Order]
			if q.After != nil {
				moments = moments[:countBefore(moments, after)]
			}
			if len(moments) > 0 {
				h = append(h, moments)
			}
		}
	}
	heap.Init(&h)
	return h
}

// feedKind returns "" for a record that the feed leaves out.
func (x *Index) feedKind(e *Entry) FeedKind {
	switch e.table.Kind {
	case record.Activity:
		for project := range x.ofKind[record.Project].showing(record.Wraps, record.Version(e.URI(), e.CID())) {
			if folds(project, e) {
				return ""
			}
		}
	case record.Project:
		for version := range e.linked(record.Wraps) {
			uri, cid, _ := strings.Cut(version, " ")
			if cert := x.ofKind[record.Activity].get(uri); cert != nil && string(cert.CID()) == cid && folds(e, cert) {
				return projectWithCert
			}
		}
	case record.Award:
		if !x.endorses(e) {
			return ""
		}
	}
	return feedKinds[e.table.Kind][0]
}

func folds(project, cert *Entry) bool {
	return max(project.sortAt-cert.sortAt, cert.sortAt-project.sortAt) < foldWindow.Microseconds()
}

// heads is a heap of the unread parts of timelines, by their newest moment.
type heads [][]moment

func (h *heads) takeNewest() *Entry {
	top := (*h)[0]
	if (*h)[0] = top[:len(top)-1]; len(top) == 1 {
		last := len(*h) - 1
		(*h)[0], *h = (*h)[last], (*h)[:last]
	}
	if len(*h) > 0 {
		heap.Fix(h, 0)
	}
	return top[len(top)-1].entry
}

func (h heads) Len() int           { return len(h) }
func (h heads) Less(i, j int) bool { return h[j][len(h[j])-1].before(h[i][len(h[i])-1]) }
func (h heads) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }

// Push and Pop complete heap.Interface; Init and Fix call neither.
func (heads) Push(any) {}
func (heads) Pop() any { return nil }
