package index

import (
	"container/heap"
	"slices"
	"strings"
	"sync"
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

// A FeedQuery asks for the events of some authors, newest first.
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

// spareHeads saves each feed its largest allocation.
var spareHeads = sync.Pool{New: func() any { return new(heads) }}

// Feed merges the authors' timelines, reading only their ends.
func (x *Index) Feed(q FeedQuery) (events []FeedEvent, more bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	wanted := func(kind FeedKind) bool { return len(q.Kinds) == 0 || slices.Contains(q.Kinds, kind) }
	h := spareHeads.Get().(*heads)
	defer spareHeads.Put(h)
	*h = x.feedHeads((*h)[:0], q, wanted)
	heap.Init(h)
	events = make([]FeedEvent, 0, q.First)
	for last := (*Entry)(nil); len(*h) > 0; {
		top := (*h)[0]
		e := top.newest()
		if e.table.Kind == record.Award && !x.isEndorsement(e.Link(record.Badge)) {
			h.keep(0)
			continue
		}
		if h.keep(len(top.left) - 1); e == last { // its author was named twice
			continue
		}
		last = e
		if kind := x.feedKind(e); kind != "" && wanted(kind) {
			if len(events) == q.First {
				return events, true
			}
			events = append(events, FeedEvent{kind, e})
		}
	}
	return events, false
}

func (x *Index) feedHeads(h heads, q FeedQuery, wanted func(FeedKind) bool) heads {
	var skipped uint64 // a bit for each record.Kind
	for kind, kinds := range feedKinds {
		if !slices.ContainsFunc(kinds, wanted) {
			skipped |= 1 << kind
		}
	}
	var end *moment
	if q.After != nil {
		end = new(q.After.moment())
	}
	for _, did := range q.Authors {
		a := x.actors[syntax.DID(did)]
		if a == nil || !a.Visible() {
			continue
		}
		for i := range a.timelines {
			if line := &a.timelines[i]; skipped&(1<<line.kind) == 0 {
				if part := line.before(q.Order, end); len(part.left) > 0 {
					h = append(h, part)
				}
			}
		}
	}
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
