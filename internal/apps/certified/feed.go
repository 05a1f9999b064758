package certified

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/app/seq"
	"endorsed/internal/apps/hypercerts"
	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/normalize"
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
	mode     string          // its name in cursors, and in the brief's dialect
	timeline *index.Timeline // of each author's records
}

// The orders of a feed.
var (
	BySortAt    = feedBy("feed-lw", index.Entry.SortAt)
	ByCreatedAt = feedBy("created_at", index.Entry.CreatedAt)
)

func feedBy(mode string, at func(index.Entry) int64) *FeedOrder {
	post := func(e index.Entry, on func(owner string, at int64)) {
		if mayBeEvent(e) {
			on(e.DID(), at(e))
		}
	}
	return &FeedOrder{at, mode, &index.Timeline{Name: "feed by " + mode, Of: slices.Collect(maps.Keys(feedKinds)), Post: post}}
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

// A FeedEvent is a served record, as the feed shows it.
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

const (
	maxFeedPage    = 50
	maxFeedAuthors = 500
	maxKinds       = 50
)

// feedOrders has the spellings of both dialects.
var feedOrders = map[string]*FeedOrder{
	"": BySortAt, "SORT_AT": BySortAt, "feed-lw": BySortAt,
	"CREATED_AT": ByCreatedAt, "created_at": ByCreatedAt,
}

func defineFeed(b *graphql.Builder) {
	uri := func(e FeedEvent) engine.Value { return engine.String(e.Entry.URI()) }
	o := engine.Define[FeedEvent](b.Builder, "FeedEvent", "A record, as the feed shows it.")
	o.Get("id: String!", "Names the event: its record's AT URI.", uri)
	o.Get("kind: String!", "What happened: cert.create (an activity), collection.create, project.created_with_cert, "+
		"evaluation.create, measurement.create, hyperboard.create, update.create or endorsement.award.",
		func(e FeedEvent) engine.Value { return engine.String(string(e.Kind)) })
	o.Get("subjectUri: String!", "The record's AT URI.", uri)
	o.Get("uri: String!", "The record's AT URI.", uri)
	o.Get("cid: String!", "The CID of its current version.", func(e FeedEvent) engine.Value { return engine.String(string(e.Entry.CID())) })
	o.Get("did: String!", "Its author's DID.", func(e FeedEvent) engine.Value { return engine.String(e.Entry.DID()) })
	o.Get("sortAt: DateTime!", "createdAt, but no later than five minutes after the record was indexed.", func(e FeedEvent) engine.Value {
		return engine.String(normalize.Timestamp(e.Entry.SortAt()))
	})
	o.Get("createdAt: DateTime!", "As the record has it, or else sortAt.", func(e FeedEvent) engine.Value {
		return engine.String(cmp.Or(e.Entry.Text("createdAt"), normalize.Timestamp(e.Entry.SortAt())))
	})
	o.Get("actor: Issuer!", issuerDescription, func(e FeedEvent) engine.Value { return graphql.Author(e.Entry) })
	graphql.DefineConnection[FeedEvent](b.Builder, "FeedEventConnection", "FeedEventEdge", "FeedEvent")

	sortBy := "sortBy: String"
	if !b.BriefDialect {
		b.Builder.Enum("FollowerEventsSort", "The orders of the feed.",
			engine.Declare("SORT_AT", "By each event's sortAt."), engine.Declare("CREATED_AT", "By each event's createdAt."))
		sortBy = "sortBy: FollowerEventsSort = SORT_AT"
	}
	b.Root("followerEvents: FeedEventConnection", "What some accounts have published, newest first.", resolveFeed,
		engine.Declare("authors: [String!]!", "The DIDs to follow: at most 500 distinct ones."),
		engine.Declare("first: Int = 20", "The size of the page: 20 if absent or not positive, and at most 50."),
		engine.Declare("after: String", "The cursor that the page follows, from the same order."),
		engine.Declare("kinds: [String!]", "Only events of these kinds. Without it, all."),
		engine.Declare(sortBy, "Which time the events are ordered by."))
}

func resolveFeed(c *engine.Call) engine.Value {
	q, err := feedQuery(c.Args)
	if err != nil {
		return engine.Fail(err)
	}
	if !c.Spend(graphql.ListCost) {
		return engine.Null
	}
	events, more := Feed(graphql.Snapshot(c), q)
	return engine.Of(&graphql.Page[FeedEvent]{Nodes: events, More: more, Resumed: q.After != nil, Cursor: func(e FeedEvent) string {
		return encodeFeedCursor(q.Order.mode, index.Cursor{Number: q.Order.At(e.Entry), URI: e.Entry.URI()})
	}})
}

func feedQuery(args engine.Args) (q FeedQuery, err error) {
	order, known := feedOrders[args.Text("sortBy")]
	q = FeedQuery{Authors: args.Texts("authors"), Order: order, First: graphql.PageSize(args.Int("first"), maxFeedPage)}
	for _, kind := range args.Texts("kinds") {
		q.Kinds = append(q.Kinds, FeedKind(kind))
	}
	if len(q.Authors) > maxFeedAuthors { // the limit is on distinct ones
		q.Authors = slices.Compact(slices.Sorted(slices.Values(q.Authors)))
	}
	switch {
	case !known:
		return q, engine.Errorf(engine.BadInput, "sortBy must be feed-lw or created_at")
	case len(q.Authors) > maxFeedAuthors:
		return q, engine.Errorf(graphql.TooManyAuthors, "the feed takes at most %d distinct authors", maxFeedAuthors)
	case len(q.Kinds) > maxKinds:
		return q, engine.Errorf(graphql.FilterTooLarge, "kinds takes at most %d values", maxKinds)
	}
	q.After, err = decodeFeedCursor(args.Text("after"), order.mode)
	return q, err
}

// A feed's cursor shows its mode and time, and ends in an ordinary cursor.
func encodeFeedCursor(mode string, position index.Cursor) string {
	return "v1:" + mode + ":" + normalize.Timestamp(position.Number) + ":" + graphql.EncodeCursor("", position)
}

func decodeFeedCursor(cursor, mode string) (*index.Cursor, error) {
	if cursor == "" {
		return nil, nil
	}
	position, _ := graphql.DecodeCursor(cursor[strings.LastIndexByte(cursor, ':')+1:], "", graphql.IsRecordURI)
	if position == nil || encodeFeedCursor(mode, *position) != cursor {
		return nil, graphql.ErrCursor
	}
	return position, nil
}

// keptEvents is how many of an author's events its key holds.
const keptEvents = 100

// feedKeys has a sorted set for each author, of its newest events. To compare all of those for each
// new one would read many pages of a large index. So a delta reads only its own events, which Finder
// looks up, and those that it may have moved past the end of the key, which Edge gives.
var feedKeys = &index.KeyKind{
	Word: "feed", Type: record.SortedSet, Checked: true,
	Names: (*index.Snapshot).Accounts, Holds: newestEvents, Finder: findEvents, Edge: edgeEvents, Touched: touchFeeds,
}

// eventsOf yields up to count of an author's events, newest first, after skipping some.
func eventsOf(s *index.Snapshot, did string, skip, count int) iter.Seq[index.Entry] {
	return func(yield func(index.Entry) bool) {
		for _, e := range s.Timeline(index.TimelineQuery{Timeline: BySortAt.timeline, Owners: []string{did}, Sources: feedSources, Skip: skip}) {
			count--
			if !yield(e) || count == 0 {
				return
			}
		}
	}
}

func memberOf(kind FeedKind, e index.Entry) string { return string(kind) + " " + e.URI() }

func scoreOf(e index.Entry) string { return strconv.FormatInt(e.SortAt(), 10) }

func newestEvents(s *index.Snapshot, did string) iter.Seq[record.Member] {
	return seq.Map(eventsOf(s, did, 0, keptEvents), func(e index.Entry) record.Member {
		return record.Member{Name: memberOf(feedKind(e), e), Value: scoreOf(e)}
	})
}

func findEvents(s *index.Snapshot, did string) index.Find {
	var newestLeftOut index.Entry
	if s.MayHaveOver(did, keptEvents) {
		for e := range eventsOf(s, did, keptEvents, 1) {
			newestLeftOut = e
		}
	}
	return func(member string) (score string, found bool) {
		kind, uri, _ := strings.Cut(member, " ")
		e := s.Entry(uri)
		if !isEvent(e) || string(feedKind(e)) != kind || e.DID() != did || newestLeftOut.Exists() && index.ByAge(e, newestLeftOut) <= 0 {
			return "", false
		}
		return scoreOf(e), true
	}
}

func isEvent(e index.Entry) bool {
	if !e.Visible() {
		return false
	}
	flag, isSource := feedSources[e.Collection().NSID]
	return isSource && mayBeEvent(e) && (flag == "" || e.Has(flag))
}

// edgeEvents relies on each changed record moving another event by one position at most.
func edgeEvents(s *index.Snapshot, did string, changed int) iter.Seq[string] {
	if !s.MayHaveOver(did, keptEvents) {
		return slices.Values([]string{})
	}
	skip := max(keptEvents-changed, 0)
	return seq.Map(eventsOf(s, did, skip, keptEvents+changed-skip), func(e index.Entry) string { return memberOf(feedKind(e), e) })
}

func touchFeeds(delta *index.Delta, touch index.Touch) {
	for _, changed := range delta.Records {
		for _, kind := range feedKinds[changed.Collection().NSID] {
			touch(changed.DID(), memberOf(kind, changed.Entry), changed.Cause)
		}
	}
}
