package certified

import (
	"cmp"
	"slices"
	"strings"

	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/normalize"
)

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
	o := engine.Define[FeedEvent](b.Builder, "FeedEvent", "A live record, as the feed shows it.")
	o.Get("id: String!", "Names the event: its record's AT URI.", uri)
	o.Get("kind: String!", "What happened, such as cert.create or endorsement.award.", func(e FeedEvent) engine.Value {
		return engine.String(string(e.Kind))
	})
	o.Get("subjectUri: String!", "The record's AT URI.", uri)
	o.Get("uri: String!", "The record's AT URI.", uri)
	o.Get("cid: String!", "The CID of its current version.", func(e FeedEvent) engine.Value { return engine.String(string(e.Entry.CID())) })
	o.Get("did: String!", "Its author's DID.", func(e FeedEvent) engine.Value { return engine.String(e.Entry.DID()) })
	o.Get("sortAt: DateTime!", "createdAt, held back to five minutes after the record was indexed.", func(e FeedEvent) engine.Value {
		return engine.String(normalize.Timestamp(e.Entry.SortAt()))
	})
	o.Get("createdAt: DateTime!", "As the record has it, or else sortAt.", func(e FeedEvent) engine.Value {
		return engine.String(cmp.Or(e.Entry.Text("createdAt"), normalize.Timestamp(e.Entry.SortAt())))
	})
	o.Get("actor: Issuer!", issuerDescription, func(e FeedEvent) engine.Value { return graphql.Author(e.Entry) })
	graphql.DefineConnection[FeedEvent](b.Builder, "FeedEventConnection", "FeedEventEdge", "FeedEvent")

	sortBy := "sortBy: String"
	if !b.Earlier {
		b.Enum("FollowerEventsSort", "The orders of the feed.",
			engine.Declare("SORT_AT", "By each event's sortAt."), engine.Declare("CREATED_AT", "By each event's createdAt."))
		sortBy = "sortBy: FollowerEventsSort = SORT_AT"
	}
	b.Root("followerEvents: FeedEventConnection", "What some accounts have published, newest first.", resolveFeed,
		engine.Declare("authors: [String!]!", "The DIDs to follow: at most 500."),
		engine.Declare("first: Int = 20", "The size of the page: at most 50."),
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
func encodeFeedCursor(mode string, place index.Cursor) string {
	return "v1:" + mode + ":" + normalize.Timestamp(place.Number) + ":" + graphql.EncodeCursor("", place)
}

func decodeFeedCursor(cursor, mode string) (*index.Cursor, error) {
	if cursor == "" {
		return nil, nil
	}
	place, _ := graphql.DecodeCursor(cursor[strings.LastIndexByte(cursor, ':')+1:], "", graphql.IsRecordURI)
	if place == nil || encodeFeedCursor(mode, *place) != cursor {
		return nil, graphql.ErrCursor
	}
	return place, nil
}
