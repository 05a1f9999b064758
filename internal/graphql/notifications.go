package graphql

import (
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/normalize"
)

const (
	defaultNotifications = 50
	maxUnread            = 50
	notificationOrder    = "notifications"
	notificationCost     = 25
)

type notification struct {
	index.Notification
	read bool
}

type unread int

// notificationSchema has the acting DID as the parent of its top fields.
func (s *Server) notificationSchema() (*engine.Schema, error) {
	b := new(engine.Builder)
	query := engine.Define[syntax.DID](b, "Query", "")
	query.Field("notifications: NotificationConnection!", "Newest first.", s.listNotifications,
		engine.Input{Signature: "first: Int = 50"}, engine.Input{Signature: "after: String"}, engine.Input{Signature: "reasons: [String!]"})
	query.Field("unreadNotificationCount: UnreadCount!", "", s.countUnread)
	engine.Define[syntax.DID](b, "Mutation", "").Field("updateNotificationsSeen: Boolean!",
		"Marks as read all up to a time, by default now. The mark never moves back.", s.markSeen, engine.Input{Signature: "seenAt: String"})

	o := engine.Define[*notification](b, "Notification", "The live records that share a reason and a subject.")
	o.Get("id: String!", "", func(n *notification) engine.Value { return engine.String(n.ID) })
	o.Get("reason: String!", "", func(n *notification) engine.Value { return engine.String(string(n.Reason)) })
	o.Get("reasonSubject: String", "", func(n *notification) engine.Value { return engine.Optional(n.Subject) })
	o.Get("sortAt: String!", "", func(n *notification) engine.Value { return engine.String(timestamp(n.SortAt)) })
	o.Get("count: Int!", "", func(n *notification) engine.Value { return engine.Int(n.Count) })
	o.Get("latestRecordUri: String!", "", func(n *notification) engine.Value { return engine.String(n.Latest.URI()) })
	o.Get("latestRecordCid: String!", "", func(n *notification) engine.Value { return engine.String(string(n.Latest.CID())) })
	o.Get("latestAuthor: String!", "", func(n *notification) engine.Value { return engine.String(n.Latest.DID()) })
	o.Get("isRead: Boolean!", "", func(n *notification) engine.Value { return engine.Bool(n.read) })
	defineConnection[*notification](b, "NotificationConnection", "NotificationEdge", "Notification")
	definePageInfo(b)

	count := engine.Define[unread](b, "UnreadCount", "")
	count.Get("count: Int!", "At most 50.", func(n unread) engine.Value { return engine.Int(min(int(n), maxUnread)) })
	count.Get("more: Boolean!", "", func(n unread) engine.Value { return engine.Bool(n > maxUnread) })
	return b.Build()
}

func (s *Server) listNotifications(c *engine.Call, did syntax.DID) engine.Value {
	after, err := decodeCursor(c.Args.Text("after"), notificationOrder, func(id string) bool { return id != "" })
	if err != nil {
		return engine.Fail(err)
	}
	if !c.Spend(notificationCost) {
		return engine.Null
	}
	first, reasons := c.Args.Int("first"), s.config.Reasons
	if first < 1 || first > maxPage {
		first = defaultNotifications
	}
	if asked := c.Args.Texts("reasons"); len(asked) > 0 {
		reasons = slices.DeleteFunc(slices.Clone(reasons), func(r index.Reason) bool { return !slices.Contains(asked, string(r)) })
	}
	seen := s.config.View.Mark(record.Seen(did))
	p := &page[*notification]{resumed: after != nil, cursor: func(n *notification) string { return encodeCursor(notificationOrder, n.Cursor()) }}
	for _, n := range s.config.View.Notifications(string(did), reasons) {
		if p.more = len(p.nodes) == first; p.more {
			break
		}
		if after == nil || n.Cursor().Compare(*after) < 0 {
			p.nodes = append(p.nodes, &notification{n, n.SortAt <= seen})
		}
	}
	return engine.Of(p)
}

func (s *Server) countUnread(c *engine.Call, did syntax.DID) engine.Value {
	if !c.Spend(notificationCost) {
		return engine.Null
	}
	seen, count := s.config.View.Mark(record.Seen(did)), unread(0)
	for _, n := range s.config.View.Notifications(string(did), s.config.Reasons) {
		if n.SortAt > seen {
			count++
		}
	}
	return engine.Of(count)
}

func (s *Server) markSeen(c *engine.Call, did syntax.DID) engine.Value {
	mark := record.Mark{Name: record.Seen(did), Value: time.Now().UnixMicro()}
	if c.Args.Has("seenAt") {
		at, ok := normalize.Time(c.Args.Text("seenAt"))
		if !ok {
			return engine.Fail(engine.Errorf(engine.BadInput, "seenAt %.60q is not a datetime", c.Args.Text("seenAt")))
		}
		mark.Value = min(mark.Value, at)
	}
	switch {
	case mark.Value <= s.config.View.Mark(mark.Name):
		return engine.Bool(true)
	case s.config.Sink == nil:
		return engine.Fail(engine.Errorf(readOnly, "this server is a read-only replica"))
	case !c.Spend(writeCost):
		return engine.Null
	}
	if err := s.config.Sink.Commit(c.Context, record.Progress{Mark: mark}); err != nil {
		return engine.Fail(s.outage(c.Context, err))
	}
	return engine.Bool(true)
}
