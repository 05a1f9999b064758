package graphql

import (
	"cmp"
	"slices"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
)

const (
	maxFeedPage    = 50
	maxFeedAuthors = 500
	maxKinds       = 50
)

// feedOrders has the spellings of both dialects.
var feedOrders = map[string]index.FeedOrder{
	"": index.BySortAt, "SORT_AT": index.BySortAt, "feed-lw": index.BySortAt,
	"CREATED_AT": index.ByCreatedAt, "created_at": index.ByCreatedAt,
}

// feedModes names each order in cursors.
var feedModes = [...]string{index.BySortAt: "feed-lw", index.ByCreatedAt: "created_at"}

func (b *builder) defineFeed() {
	type event = index.FeedEvent
	uri := func(e event) engine.Value { return engine.String(e.Entry.URI()) }
	o := engine.Define[event](&b.Builder, "FeedEvent", "A live record, as the feed shows it.")
	o.Get("id: String!", "", uri)
	o.Get("kind: String!", "", func(e event) engine.Value { return engine.String(string(e.Kind)) })
	o.Get("subjectUri: String!", "", uri)
	o.Get("uri: String!", "", uri)
	o.Get("cid: String!", "", func(e event) engine.Value { return engine.String(string(e.Entry.CID())) })
	o.Get("did: String!", "", func(e event) engine.Value { return engine.String(e.Entry.DID()) })
	o.Get("sortAt: DateTime!", "createdAt, held back to five minutes after the record was indexed.", func(e event) engine.Value {
		return engine.String(timestamp(e.Entry.SortAt()))
	})
	o.Get("createdAt: DateTime!", "", func(e event) engine.Value {
		return engine.String(cmp.Or(text(e.Entry, "createdAt"), timestamp(e.Entry.SortAt())))
	})
	o.Get("actor: Issuer!", issuerDescription, func(e event) engine.Value { return issuer(b.index, e.Entry.DID()) })
	defineConnection[event](&b.Builder, "FeedEventConnection", "FeedEventEdge", "FeedEvent")

	sortBy := "sortBy: String"
	if b.dialect == current {
		b.Enum("FollowerEventsSort", "", "SORT_AT", "CREATED_AT")
		sortBy = "sortBy: FollowerEventsSort = SORT_AT"
	}
	b.query.Field("followerEvents: FeedEventConnection", "What some accounts have published, newest first.", b.feed,
		engine.Input{Signature: "authors: [String!]!"}, engine.Input{Signature: "first: Int = 20"}, engine.Input{Signature: "after: String"},
		engine.Input{Signature: "kinds: [String!]"}, engine.Input{Signature: sortBy})
}

func (b *builder) feed(c *engine.Call, _ root) engine.Value {
	q, err := feedQuery(c.Args)
	if err != nil {
		return engine.Fail(err)
	}
	if !c.Spend(listCost) {
		return engine.Null
	}
	events, more := b.index.Feed(q)
	return engine.Of(&page[index.FeedEvent]{nodes: events, more: more, resumed: q.After != nil, cursor: func(e index.FeedEvent) string {
		return encodeFeedCursor(feedModes[q.Order], index.Cursor{Number: q.Order.At(e.Entry), URI: e.Entry.URI()})
	}})
}

func feedQuery(args engine.Args) (q index.FeedQuery, err error) {
	order, known := feedOrders[args.Text("sortBy")]
	q = index.FeedQuery{Authors: args.Texts("authors"), Order: order, First: pageSize(args, maxFeedPage)}
	for _, kind := range args.Texts("kinds") {
		q.Kinds = append(q.Kinds, index.FeedKind(kind))
	}
	if len(q.Authors) > maxFeedAuthors { // the limit is on distinct ones
		q.Authors = slices.Compact(slices.Sorted(slices.Values(q.Authors)))
	}
	switch {
	case !known:
		return q, engine.Errorf(engine.BadInput, "sortBy must be feed-lw or created_at")
	case len(q.Authors) > maxFeedAuthors:
		return q, engine.Errorf(tooManyAuthors, "the feed takes at most %d distinct authors", maxFeedAuthors)
	case len(q.Kinds) > maxKinds:
		return q, engine.Errorf(filterTooLarge, "kinds takes at most %d values", maxKinds)
	}
	q.After, err = decodeFeedCursor(args.Text("after"), feedModes[order])
	return q, err
}
