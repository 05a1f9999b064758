package certified

import (
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/internal/app"
	"endorsed/internal/base/fair"
	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/record"
	"endorsed/normalize"
)

// The methods that a service token may be minted for.
const (
	queryMethod    syntax.NSID = "com.hypergoat.notification.query"
	markSeenMethod syntax.NSID = "com.hypergoat.notification.markSeen"
)

const (
	authUnavailable  engine.Code = "AUTH_UNAVAILABLE"
	notificationsOff engine.Code = "NOTIFICATIONS_DISABLED"
	storeUnavailable engine.Code = "STORE_UNAVAILABLE"
	readOnly         engine.Code = "READ_ONLY"
)

// An inbox is the GraphQL endpoint that acts for the issuer of a service token. A token is
// good for one request, and for the methods that it was minted for. So the operation is prepared
// first, to learn whether it is a mutation, and runs only once the token is accepted.
type inbox struct {
	host     app.Host
	reasons  []Reason
	endpoint engine.Endpoint
}

func routes(host app.Host) ([]app.Route, error) {
	s := &inbox{host: host, reasons: among(Reasons, host.Reasons)}
	schema, err := s.schema()
	if err != nil {
		return nil, err
	}
	s.endpoint = engine.Endpoint{Schemas: []*engine.Schema{schema}, Acquire: graphql.Source(host.Index), ErrorStatus: http.StatusBadRequest}
	return []app.Route{{Path: "/notifications/graphql", Handle: echo.WrapHandler(s)}}, nil
}

func (s *inbox) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	switch {
	case s.host.Authenticate == nil:
		engine.Refuse(w, r, http.StatusNotImplemented, engine.Errorf(notificationsOff, "notifications are off: this server has no service DID"))
		return
	case r.Method != http.MethodPost:
		graphql.RefuseMethod(w, r, http.MethodPost)
		return
	case !strings.EqualFold(scheme, "Bearer") || token == "":
		challenge(w)
		return
	}
	request, methods := engine.Read(w, r), []syntax.NSID{queryMethod}
	err := fair.Work(r.Context(), func(turn *fair.Turn) error {
		methods = methods[:1]
		// Where nothing will run, either token may learn why.
		if operation := s.endpoint.Prepare(turn, request); operation.IsMutation() || operation.Errors != nil {
			methods = append(methods, markSeenMethod)
		}
		return nil
	})
	if err != nil {
		engine.Refuse(w, r, http.StatusServiceUnavailable, engine.Busy(err))
		return
	}
	did, err := s.host.Authenticate(r.Context(), token, methods...)
	var outage interface{ Unavailable() bool }
	switch {
	case errors.Is(err, record.ErrOverAllowance):
		engine.Refuse(w, r, http.StatusTooManyRequests, engine.Errorf(graphql.RateLimited, "%v", record.ErrOverAllowance))
	case errors.As(err, &outage) && outage.Unavailable():
		engine.Refuse(w, r, http.StatusServiceUnavailable, engine.Errorf(authUnavailable, "the token cannot be checked just now; try again"))
	case err != nil:
		challenge(w)
	default:
		s.endpoint.Respond(w, r, request, did)
	}
}

func challenge(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	w.WriteHeader(http.StatusUnauthorized)
}

const (
	defaultNotifications = 50
	maxNotifications     = 100
	maxUnread            = 50
	notificationOrder    = "notifications"
	writeCost            = 300 // so one write a request
)

type unread int

// schema has the acting DID as the parent of its top fields.
func (s *inbox) schema() (*engine.Schema, error) {
	b := new(engine.Builder)
	query := engine.Define[syntax.DID](b, "Query", "Reads for the account that issued the service token.")
	query.Field("notifications: NotificationConnection!", "The account's notifications, newest first.", s.listNotifications,
		engine.Declare("first: Int = 50", "The size of the page, from 1 to 100. Any other means 50."),
		engine.Declare("after: String", "The cursor that the page follows."),
		engine.Declare("reasons: [String!]", "Only those with these reasons. Without it, all."))
	query.Field("unreadNotificationCount: UnreadCount!", "How many notifications are unread, up to 50.", s.countUnread)
	engine.Define[syntax.DID](b, "Mutation", "Writes for the account that issued the service token.").Field("updateNotificationsSeen: Boolean!",
		"Marks all notifications up to a time as read. That time never moves back.", s.markSeen,
		engine.Declare("seenAt: String", "A datetime. An absent or future one means now."))

	o := engine.Define[*Notification](b, "Notification", "The records that share a reason and a subject.")
	o.Get("id: String!", "Names the notification, and stays the same as it gathers records.", func(n *Notification) engine.Value {
		return engine.String(n.ID)
	})
	o.Get("reason: String!", "One of endorsement, badge-award, badge-response, activity-contributor, follow and reply.", func(n *Notification) engine.Value {
		return engine.String(string(n.Reason))
	})
	o.Get("reasonSubject: String", "What it concerns, if that is not just the account.", func(n *Notification) engine.Value {
		return engine.Optional(n.Subject)
	})
	o.Get("sortAt: String!", "The time of its newest record.", func(n *Notification) engine.Value {
		return engine.String(normalize.Timestamp(n.SortAt))
	})
	o.Get("count: Int!", "How many records it gathers.", func(n *Notification) engine.Value { return engine.Int(n.Count()) })
	o.Get("latestRecordUri: String!", "The newest record's AT URI.", func(n *Notification) engine.Value { return engine.String(n.Latest.URI()) })
	o.Get("latestRecordCid: String!", "The newest record's CID.", func(n *Notification) engine.Value { return engine.String(string(n.Latest.CID())) })
	o.Get("latestAuthor: String!", "The DID of the newest record's author.", func(n *Notification) engine.Value {
		return engine.String(n.Latest.DID())
	})
	o.Get("isRead: Boolean!", "Whether updateNotificationsSeen has reached its sortAt.", func(n *Notification) engine.Value { return engine.Bool(n.read) })
	graphql.DefineConnection[*Notification](b, "NotificationConnection", "NotificationEdge", "Notification")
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
	p := &graphql.Page[*Notification]{Resumed: after != nil, Cursor: func(n *Notification) string { return graphql.EncodeCursor(notificationOrder, n.Cursor()) }}
	for n := range Notifications(graphql.Snapshot(c), string(did), reasons) {
		p.More = len(p.Nodes) == first
		if p.More {
			break
		}
		if after == nil || n.Cursor().Compare(*after) < 0 {
			n.read = n.SortAt <= seen
			p.Nodes = append(p.Nodes, &n)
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
	seen := record.Meta{Name: record.Seen(did), Value: time.Now().UnixMicro()}
	if c.Args.Has("seenAt") {
		at, ok := normalize.Time(c.Args.Text("seenAt"))
		if !ok {
			return engine.Fail(engine.Errorf(engine.BadInput, "seenAt %.60q is not a datetime", c.Args.Text("seenAt")))
		}
		seen.Value = min(seen.Value, at)
	}
	switch {
	case seen.Value <= graphql.Snapshot(c).Meta(seen.Name):
		return engine.Bool(true)
	case s.host.Sink == nil:
		return engine.Fail(engine.Errorf(readOnly, "this server is a read-only replica"))
	}
	c.EndTurn()
	if !c.Spend(writeCost) {
		return engine.Null
	}
	if err := s.host.Sink.Commit(c.Context, record.Progress{Meta: seen}); err != nil {
		slog.Debug("the time of the last seen notification was not stored", "error", err) // which may hold the store's address
		return engine.Fail(engine.Errorf(storeUnavailable, "the store is unavailable; try again"))
	}
	return engine.Bool(true)
}
