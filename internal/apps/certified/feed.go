package certified

import (
	"maps"
	"slices"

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

// feedSources has the flag that each collection's records need, if any.
var feedSources = map[syntax.NSID]index.Flag{
	hypercerts.Activity: hypercerts.Unwrapped, award: inFeed,
	hypercerts.Project: "", hypercerts.Evaluation: "", hypercerts.Measurement: "", hypercerts.Board: "", hypercerts.Attachment: "",
}

// A FeedOrder is the time that a feed is read by.
type FeedOrder struct {
	At       func(index.Entry) int64
	mode     string          // its name in cursors, and for earlier clients
	timeline *index.Timeline // of each author's records
}

// The orders of a feed.
var (
	BySortAt    = feedBy("feed-lw", index.Entry.SortAt)
	ByCreatedAt = feedBy("created_at", index.Entry.CreatedAt)
)

func feedBy(mode string, at func(index.Entry) int64) *FeedOrder {
	place := func(e index.Entry, on func(owner string, at int64)) {
		if mayBeEvent(e) {
			on(e.DID(), at(e))
		}
	}
	return &FeedOrder{at, mode, &index.Timeline{Name: "feed by " + mode, Of: slices.Collect(maps.Keys(feedKinds)), Post: place}}
}

func mayBeEvent(e index.Entry) bool {
	switch {
	case e.Is(award):
		return e.Link(subjectURI) == ""
	case e.Is(hypercerts.Attachment):
		return e.Text("contentType") == "update"
	}
	return true
}

// A FeedQuery asks for the events of some authors, newest first.
type FeedQuery struct {
	Authors []string
	Kinds   []FeedKind // all when empty; an unknown one matches nothing
	Order   *FeedOrder
	After   *index.Cursor
	First   int
}

func (q FeedQuery) wants(kind FeedKind) bool {
	return len(q.Kinds) == 0 || slices.Contains(q.Kinds, kind)
}

// A FeedEvent is a live record, as the feed shows it.
type FeedEvent struct {
	Kind  FeedKind
	Entry index.Entry
}

// Feed returns a page of events, and whether more follow.
func Feed(s *index.Snapshot, q FeedQuery) (events []FeedEvent, more bool) {
	timeline := index.TimelineQuery{Timeline: q.Order.timeline, Owners: q.Authors, After: q.After, Sources: maps.Clone(feedSources)}
	maps.DeleteFunc(timeline.Sources, func(nsid syntax.NSID, _ index.Flag) bool { return !slices.ContainsFunc(feedKinds[nsid], q.wants) })
	events = make([]FeedEvent, 0, q.First)
	for _, e := range s.Timeline(timeline) {
		kind := feedKind(e)
		if !q.wants(kind) {
			continue
		}
		if len(events) == q.First {
			return events, true
		}
		events = append(events, FeedEvent{kind, e})
	}
	return events, false
}

func feedKind(e index.Entry) FeedKind {
	if e.Has(hypercerts.Wrapping) {
		return projectWithCert
	}
	return feedKinds[e.Collection().NSID][0]
}
