package certified

import (
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/apps/hypercerts"
	"endorsed/internal/index"
)

// A FeedKind names what happened.
type FeedKind string

const projectWithCert FeedKind = "project.created_with_cert"

// feedKinds has the kinds of event that each collection's records can be, the usual one first.
var feedKinds = map[syntax.NSID][]FeedKind{
	hypercerts.Activity:    {"cert.create"},
	hypercerts.Project:     {"collection.create", projectWithCert},
	hypercerts.Evaluation:  {"evaluation.create"},
	hypercerts.Measurement: {"measurement.create"},
	hypercerts.Board:       {"hyperboard.create"},
	hypercerts.Attachment:  {"update.create"},
	award:                  {"endorsement.award"},
}

// A collection folds with a cert that it wraps less than this far away in time.
const foldWindow = time.Minute

// A FeedQuery asks for the events of some authors, newest first.
type FeedQuery struct {
	Authors []string
	Kinds   []FeedKind // all when empty; an unknown one matches nothing
	Order   index.TimeOrder
	After   *index.Cursor
	First   int
}

func (q FeedQuery) wants(kind FeedKind) bool {
	return len(q.Kinds) == 0 || slices.Contains(q.Kinds, kind)
}

// A FeedEvent is a live record, as the feed shows it.
type FeedEvent struct {
	Kind  FeedKind
	Entry *index.Entry
}

// Feed returns a page of events, and whether more follow.
func Feed(x *index.Index, q FeedQuery) (events []FeedEvent, more bool) {
	s := x.Snapshot()
	defer s.Release()
	b := badgesAt(s)
	timeline := index.TimelineQuery{
		Authors: q.Authors, Order: q.Order, After: q.After,
		SkipLane: func(e *index.Entry) bool { return e.Is(award) && b.endorsement(e) == nil },
	}
	for nsid, kinds := range feedKinds {
		if slices.ContainsFunc(kinds, q.wants) {
			timeline.Collections = append(timeline.Collections, nsid)
		}
	}
	events = make([]FeedEvent, 0, q.First)
	for e := range s.Timeline(timeline) {
		kind := feedKind(b, e)
		if kind == "" || !q.wants(kind) {
			continue
		}
		if len(events) == q.First {
			return events, true
		}
		events = append(events, FeedEvent{kind, e})
	}
	return events, false
}

// feedKind returns "" for a record that the feed leaves out.
func feedKind(b badges, e *index.Entry) FeedKind {
	switch {
	case e.Is(hypercerts.Activity) && hypercerts.Wrapped(b.Snapshot, e, foldWindow):
		return ""
	case e.Is(hypercerts.Project) && hypercerts.Wraps(b.Snapshot, e, foldWindow):
		return projectWithCert
	case e.Is(award) && !b.endorses(e):
		return ""
	}
	return feedKinds[e.Collection().NSID][0]
}
