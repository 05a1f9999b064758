package certified

import (
	"log/slog"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/record"
	"endorsed/normalize"
)

const (
	defaultNotifications = 50
	maxNotifications     = 100
	maxUnread            = 50
	notificationOrder    = "notifications"
	writeCost            = 300 // so one write a request
)

type notification struct {
	Notification
	read bool
}

type unread int

// schema has the acting DID as the parent of its top fields.
func (s *inbox) schema() (*engine.Schema, error) {
	b := new(engine.Builder)
	query := engine.Define[syntax.DID](b, "Query", "Reads for the account that issued the service token.")
	query.Field("notifications: NotificationConnection!", "The account's notifications, newest first.", s.listNotifications,
		engine.Declare("first: Int = 50", "The size of the page, from 1 to 100. Any other means 50."),
		engine.Declare("after: String", "The cursor that the page follows."),
		engine.Declare("reasons: [String!]", "Only those with these reasons. Without it, all."))
	query.Field("unreadNotificationCount: UnreadCount!", "How many notifications are newer than the seen mark.", s.countUnread)
	engine.Define[syntax.DID](b, "Mutation", "Writes for the account that issued the service token.").Field("updateNotificationsSeen: Boolean!",
		"Marks as read all up to a time, by default now. The mark never moves back.", s.markSeen,
		engine.Declare("seenAt: String", "A datetime. One in the future means now."))

	o := engine.Define[*notification](b, "Notification", "The live records that share a reason and a subject.")
	o.Get("id: String!", "Names the notification, and stays the same as it gathers records.", func(n *notification) engine.Value {
		return engine.String(n.ID)
	})
	o.Get("reason: String!", "Why it was sent, such as endorsement, follow or reply.", func(n *notification) engine.Value {
		return engine.String(string(n.Reason))
	})
	o.Get("reasonSubject: String", "What it concerns, if that is not just the account.", func(n *notification) engine.Value {
		return engine.Optional(n.Subject)
	})
	o.Get("sortAt: String!", "The time of its newest record.", func(n *notification) engine.Value {
		return engine.String(normalize.Timestamp(n.SortAt))
	})
	o.Get("count: Int!", "How many records it gathers.", func(n *notification) engine.Value { return engine.Int(n.Count()) })
	o.Get("latestRecordUri: String!", "The newest record's AT URI.", func(n *notification) engine.Value { return engine.String(n.Latest.URI()) })
	o.Get("latestRecordCid: String!", "The newest record's CID.", func(n *notification) engine.Value { return engine.String(string(n.Latest.CID())) })
	o.Get("latestAuthor: String!", "The DID of the newest record's author.", func(n *notification) engine.Value {
		return engine.String(n.Latest.DID())
	})
	o.Get("isRead: Boolean!", "Whether the seen mark has reached it.", func(n *notification) engine.Value { return engine.Bool(n.read) })
	graphql.DefineConnection[*notification](b, "NotificationConnection", "NotificationEdge", "Notification")
	graphql.DefinePageInfo(b)

	count := engine.Define[unread](b, "UnreadCount", "A count that stops at 50.")
	count.Get("count: Int!", "How many are unread, up to 50.", func(n unread) engine.Value { return engine.Int(min(int(n), maxUnread)) })
	count.Get("more: Boolean!", "Whether there are more than that.", func(n unread) engine.Value { return engine.Bool(n > maxUnread) })
	return b.Build()
}

// among narrows reasons to those that are asked for, if any are.
func among(reasons []Reason, asked []string) []Reason {
	if len(asked) == 0 {
		return reasons
	}
	return slices.DeleteFunc(slices.Clone(reasons), func(r Reason) bool { return !slices.Contains(asked, string(r)) })
}

func (s *inbox) listNotifications(c *engine.Call, did syntax.DID) engine.Value {
	after, err := graphql.DecodeCursor(c.Args.Text("after"), notificationOrder, func(id string) bool { return id != "" })
	if err != nil {
		return engine.Fail(err)
	}
	if !c.Spend(graphql.ListCost) {
		return engine.Null
	}
	first, reasons := c.Args.Int("first"), among(s.reasons, c.Args.Texts("reasons"))
	if first < 1 || first > maxNotifications {
		first = defaultNotifications
	}
	seen := graphql.Snapshot(c).Meta(record.Seen(did))
	p := &graphql.Page[*notification]{Resumed: after != nil, Cursor: func(n *notification) string { return graphql.EncodeCursor(notificationOrder, n.Cursor()) }}
	for n := range Notifications(graphql.Snapshot(c), string(did), reasons) {
		p.More = len(p.Nodes) == first
		if p.More {
			break
		}
		if after == nil || n.Cursor().Compare(*after) < 0 {
			p.Nodes = append(p.Nodes, &notification{n, n.SortAt <= seen})
		}
	}
	return engine.Of(p)
}

func (s *inbox) countUnread(c *engine.Call, did syntax.DID) engine.Value {
	if !c.Spend(graphql.ListCost) {
		return engine.Null
	}
	seen, count := graphql.Snapshot(c).Meta(record.Seen(did)), unread(0)
	for n := range Notifications(graphql.Snapshot(c), string(did), s.reasons) {
		if n.SortAt <= seen || count > maxUnread {
			break
		}
		count++
	}
	return engine.Of(count)
}

func (s *inbox) markSeen(c *engine.Call, did syntax.DID) engine.Value {
	mark := record.Meta{Name: record.Seen(did), Value: time.Now().UnixMicro()}
	if c.Args.Has("seenAt") {
		at, ok := normalize.Time(c.Args.Text("seenAt"))
		if !ok {
			return engine.Fail(engine.Errorf(engine.BadInput, "seenAt %.60q is not a datetime", c.Args.Text("seenAt")))
		}
		mark.Value = min(mark.Value, at)
	}
	switch {
	case mark.Value <= graphql.Snapshot(c).Meta(mark.Name):
		return engine.Bool(true)
	case s.Sink == nil:
		return engine.Fail(engine.Errorf(readOnly, "this server is a read-only replica"))
	}
	c.EndTurn()
	if !c.Spend(writeCost) {
		return engine.Null
	}
	if err := s.Sink.Commit(c.Context, record.Progress{Meta: mark}); err != nil {
		slog.Debug("a seen mark was not stored", "error", err) // which may hold the store's address
		return engine.Fail(engine.Errorf(storeUnavailable, "the store is unavailable; try again"))
	}
	return engine.Bool(true)
}
