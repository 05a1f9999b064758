package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gorilla/websocket"
	"github.com/labstack/echo/v4"

	"endorsed/internal/base/fair"
	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/node/changes"
	"endorsed/internal/web/reply"
)

const (
	subprotocol     = "graphql-transport-ws"
	maxMessageBytes = 64 << 10
	closeTimeout    = time.Second
	// What one socket's subscriptions may come to.
	maxSubscriptions     = 32
	maxSubscriptionBytes = 64 << 10

	tooManySubscriptions engine.Code = "TOO_MANY_SUBSCRIPTIONS"
	eventsLost           engine.Code = "EVENTS_LOST"
)

var initTimeout = headerTimeout

// A socket speaks graphql-transport-ws with one client. It has two goroutines and no queue.
// listen reads the client's messages and hands them over one by one. run does all else: it
// answers them, pulls from the change feed, and sends at the client's pace. So the fields
// below ctx need no lock, and a client that does not read stops only itself.
type socket struct {
	server   *server
	request  *http.Request
	conn     *websocket.Conn
	incoming chan incoming
	// end ends ctx, and with it the socket. A *closure as its cause is told to the client.
	end context.CancelCauseFunc
	ctx context.Context

	acknowledged  bool
	subscriptions []*subscription // oldest first
	// reader follows the collections that any of them has wanted.
	reader changes.Reader
	wanted map[syntax.NSID]bool
}

type incoming struct {
	data    []byte
	release func() // the room for its data
}

type subscription struct {
	id      string
	request []byte
	follows []syntax.NSID
	since   changes.Cursor
	release func() // the room for its text
}

// A closure is a reason to close a socket.
type closure struct {
	code   int
	reason string
}

func (c *closure) Error() string { return c.reason }

func (s *server) openSocket(c echo.Context) error {
	ctx, err := s.admitReader(c)
	if err != nil {
		return err
	}
	upgrader := websocket.Upgrader{
		Subprotocols: []string{subprotocol}, HandshakeTimeout: slowReader,
		CheckOrigin: func(*http.Request) bool { return true },
		Error: func(_ http.ResponseWriter, _ *http.Request, status int, cause error) {
			c.Error(reply.Problem(status, "this route takes a WebSocket with the protocol %s (%v)", subprotocol, cause))
		},
	}
	conn, err := upgrader.Upgrade(c.Response(), c.Request(), c.Response().Header())
	c.Response().Committed = true // the connection is answered or hijacked
	if err != nil {
		return err
	}
	defer conn.Close()
	ws := &socket{server: s, request: c.Request(), conn: conn, incoming: make(chan incoming)}
	ws.ctx, ws.end = context.WithCancelCause(ctx)
	context.AfterFunc(ws.ctx, ws.close)
	var running sync.WaitGroup
	running.Go(ws.run)
	ws.listen()
	running.Wait()
	return nil
}

// listen reads on after the end, until the client closes too: unread bytes would
// reset the connection, and the client might not learn why it was closed.
func (ws *socket) listen() {
	heard := func(string) error { return ws.conn.SetReadDeadline(time.Now().Add(idleTimeout)) }
	ws.conn.SetPongHandler(heard)
	ws.conn.SetReadLimit(maxMessageBytes)
	for {
		_ = heard("")
		var m incoming
		_, source, err := ws.conn.NextReader()
		if err == nil {
			m.data, m.release, err = fair.Read(ws.ctx, source, maxMessageBytes)
		}
		if err != nil {
			ws.end(err)
			if errors.Is(err, websocket.ErrReadLimit) {
				_, _ = io.Copy(io.Discard, ws.conn.NetConn())
			}
			return
		}
		select {
		case ws.incoming <- m:
		case <-ws.ctx.Done():
			m.release()
		}
	}
}

func (ws *socket) close() {
	why, given := errors.AsType[*closure](context.Cause(ws.ctx))
	if !given {
		why = &closure{websocket.CloseGoingAway, "Reconnect"}
	}
	time.AfterFunc(closeTimeout, func() { _ = ws.conn.Close() })
	_ = ws.conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(why.code, why.reason), time.Now().Add(closeTimeout))
}

func (ws *socket) run() {
	defer func() {
		for _, sub := range ws.subscriptions {
			sub.release()
		}
	}()
	if ws.conn.Subprotocol() != subprotocol {
		ws.end(&closure{4406, "Subprotocol not acceptable"})
	}
	initDue, beats := time.After(initTimeout), time.Tick(heartbeat)
	for ws.ctx.Err() == nil {
		select {
		case <-ws.advance():
		case <-ws.ctx.Done():
		case <-beats:
			if err := ws.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(slowReader)); err != nil {
				ws.end(err)
			}
		case m := <-ws.incoming:
			ws.handle(m.data)
			m.release()
		case <-initDue:
			if !ws.acknowledged {
				ws.end(&closure{4408, "Connection initialisation timeout"})
			}
		}
	}
}

func (ws *socket) handle(data []byte) {
	var m struct {
		Type    string         `json:"type"`
		ID      string         `json:"id"`
		Payload jsontext.Value `json:"payload"`
	}
	switch err := json.Unmarshal(data, &m, asWritten); {
	case err != nil:
		ws.end(&closure{4400, "A message must be a JSON object whose type and id are strings"})
	case m.Type == "connection_init" && ws.acknowledged:
		ws.end(&closure{4429, "Too many initialisation requests"})
	case m.Type == "connection_init":
		ws.acknowledged = true
		ws.send("connection_ack", "", nil)
	case m.Type == "ping":
		ws.send("pong", "", nil)
	case m.Type == "pong":
	case m.Type == "complete" && m.ID != "":
		ws.unsubscribe(m.ID)
	case m.Type != "subscribe" || m.ID == "" || m.Payload.Kind() != '{':
		ws.end(&closure{4400, "The message has an unknown type, or lacks its id or payload"})
	case !ws.acknowledged:
		ws.end(&closure{4401, "Unauthorized"})
	case ws.find(m.ID) >= 0:
		ws.end(&closure{4409, fmt.Sprintf("Subscriber for %.20s already exists", m.ID)}) // a reason has room for 123 bytes
	default:
		ws.begin(m.ID, m.Payload)
	}
}

// send sends one message, and ends the socket if that fails. A payload may be
// megabytes, so it goes out between the other parts and is not copied among them.
func (ws *socket) send(kind, id string, payload []byte) {
	if ws.ctx.Err() != nil {
		return
	}
	head, _ := json.Marshal(struct {
		Type string `json:"type"`
		ID   string `json:"id,omitzero"`
	}{kind, id}, reply.Encoding)
	parts := net.Buffers{head}
	if payload != nil {
		parts = net.Buffers{bytes.TrimSuffix(head, []byte("}")), []byte(`,"payload":`), payload, []byte("}")}
	}
	_ = ws.conn.SetWriteDeadline(time.Now().Add(slowReader))
	w, err := ws.conn.NextWriter(websocket.TextMessage)
	if err == nil {
		_, _ = parts.WriteTo(w) // Close reports it
		err = w.Close()
	}
	if err != nil {
		ws.end(err)
	}
}

// fail ends an operation, and leaves the socket's others running.
func (ws *socket) fail(id string, errs ...*engine.Error) {
	ws.unsubscribe(id)
	payload, _ := json.Marshal(errs, reply.Encoding) // strings and numbers cannot fail
	ws.send("error", id, payload)
}

// begin answers a query, or starts a subscription.
func (ws *socket) begin(id string, request []byte) {
	sub := &subscription{id: id, request: request, since: ws.server.Node.Changes().Now()}
	limit := ws.server.RateLimit
	if wait := ws.server.charge(limit.identify(ws.request)); wait > 0 {
		ws.fail(id, engine.Errorf(graphql.RateLimited, "the limit is %d requests a minute; try again in %d s", limit.PerMinute, wait))
		return
	}
	answered := ws.answer(id, func(turn *fair.Turn) (answer []byte, errs []*engine.Error) {
		answer, sub.follows, errs = ws.server.queries.Begin(turn, request)
		return answer, errs
	})
	switch {
	case !answered:
	case sub.follows == nil:
		ws.send("complete", id, nil)
	default:
		ws.subscribe(sub)
	}
}

// answer sends what some work makes in a turn, if anything. It reports false if that has ended the operation.
func (ws *socket) answer(id string, work func(*fair.Turn) ([]byte, []*engine.Error)) bool {
	var errs []*engine.Error
	err := fair.Answer(ws.ctx, func(turn *fair.Turn) (answer []byte, _ error) {
		answer, errs = work(turn)
		return answer, nil
	}, func(answer []byte) error {
		if answer != nil {
			ws.send("next", id, answer)
		}
		return nil
	})
	if err != nil {
		errs = []*engine.Error{engine.Busy(err)}
	}
	if errs != nil {
		ws.fail(id, errs...)
	}
	return errs == nil
}

func (ws *socket) subscribe(sub *subscription) {
	own := len(sub.id) + len(sub.request)
	all := own
	for _, other := range ws.subscriptions {
		all += len(other.id) + len(other.request)
	}
	if len(ws.subscriptions) == maxSubscriptions || all > maxSubscriptionBytes {
		ws.fail(sub.id, engine.Errorf(tooManySubscriptions, "a socket holds at most %d subscriptions, of %d KiB in all", maxSubscriptions, maxSubscriptionBytes>>10))
		return
	}
	var err error
	if sub.release, err = fair.Take(ws.ctx, fair.Subscriptions, own, false); err != nil {
		ws.fail(sub.id, engine.Busy(err))
		return
	}
	if len(ws.subscriptions) == 0 {
		ws.wanted = map[syntax.NSID]bool{}
		ws.reader = ws.server.Node.Changes().Reader(ws.ctx, sub.since, ws.wanted, false)
		ws.reader.PageBytes = 16 << 10 // a page stays in memory, uncounted, while the client reads
	}
	for _, nsid := range sub.follows {
		ws.wanted[nsid] = true
	}
	ws.subscriptions = append(ws.subscriptions, sub)
}

func (ws *socket) find(id string) int {
	return slices.IndexFunc(ws.subscriptions, func(sub *subscription) bool { return sub.id == id })
}

// unsubscribe makes a new slice, as its caller may be in a loop over the old one.
func (ws *socket) unsubscribe(id string) {
	if i := ws.find(id); i >= 0 {
		ws.subscriptions[i].release()
		ws.subscriptions = slices.Concat(ws.subscriptions[:i], ws.subscriptions[i+1:])
	}
}

// advance delivers the socket's next events. It returns a channel that closes when there may be more.
func (ws *socket) advance() (more <-chan struct{}) {
	if len(ws.subscriptions) == 0 {
		return nil
	}
	var batch []changes.Change
	err := fair.Work(ws.ctx, func(*fair.Turn) (err error) { // which spends nothing, and so is not called twice
		batch, more, err = ws.reader.Next()
		return err
	})
	if err != nil {
		failure := engine.Busy(err)
		if errors.Is(err, changes.ErrTooOld) {
			failure = engine.Errorf(eventsLost, "%v; read the current state again, then follow from now", err)
		}
		for _, sub := range ws.subscriptions {
			ws.fail(sub.id, failure)
		}
		return nil
	}
	for _, event := range batch {
		ws.deliver(event)
	}
	return cmp.Or(more, atOnce)
}

// deliver lets all the subscriptions that follow an event share the limits of one query.
// One that passes them is ended, and what it took does not count against the others.
func (ws *socket) deliver(event changes.Change) {
	var spent engine.Spent
	for _, sub := range ws.subscriptions {
		if !event.Cursor.Beyond(sub.since) || !slices.Contains(sub.follows, event.Collection()) || ws.ctx.Err() != nil {
			continue
		}
		var result engine.Result
		answered := ws.answer(sub.id, func(turn *fair.Turn) ([]byte, []*engine.Error) {
			result = ws.server.queries.Next(turn, sub.request, event.Event, spent)
			if !result.Data {
				return nil, result.Errors
			}
			return result.JSON, nil
		})
		if answered {
			spent = result.Spent
		}
	}
}
