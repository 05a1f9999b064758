package api_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/tidwall/gjson"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

const (
	initMessage = `{"type":"connection_init"}`
	anyEvent    = `subscription { recordEvents { type uri } }`
)

// A client is one end of a WebSocket.
type client struct {
	*websocket.Conn
	t testing.TB
}

// tryDial returns the status of a refusal, or else a client.
func (r *rig) tryDial(header http.Header, protocols ...string) (*client, int) {
	r.t.Helper()
	dialer := websocket.Dialer{Subprotocols: protocols}
	conn, response, err := dialer.Dial("ws"+strings.TrimPrefix(r.url, "http")+"/graphql/ws", header) //nolint:bodyclose // it has none to close
	if errors.Is(err, websocket.ErrBadHandshake) {
		return nil, response.StatusCode
	}
	testkit.Must(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetReadDeadline(time.Now().Add(20 * time.Second)) // so that silence fails a test
	return &client{conn, r.t}, response.StatusCode
}

func (r *rig) dial() *client {
	r.t.Helper()
	c, status := r.tryDial(http.Header{"Origin": {"https://elsewhere.example"}}, "graphql-transport-ws")
	if c == nil {
		r.t.Fatalf("the socket was refused with %d", status)
	}
	return c
}

func (r *rig) connect() *client {
	r.t.Helper()
	c := r.dial()
	c.say(initMessage)
	c.hears(`{"type":"connection_ack"}`)
	return c
}

func (c *client) say(text string) {
	c.t.Helper()
	testkit.Must(c.t, c.WriteMessage(websocket.TextMessage, []byte(text)))
}

func subscribing(id, query string) string {
	return fmt.Sprintf(`{"type":"subscribe","id":%q,"payload":{"query":%q}}`, id, query)
}

// subscribe returns once the server has handled the message.
func (c *client) subscribe(id, query string) *client {
	c.t.Helper()
	c.say(subscribing(id, query))
	c.isQuiet()
	return c
}

func (c *client) isQuiet() {
	c.t.Helper()
	c.say(`{"type":"ping"}`)
	c.hears(`{"type":"pong"}`)
}

func (c *client) next() gjson.Result {
	c.t.Helper()
	_, data, err := c.ReadMessage()
	testkit.Must(c.t, err)
	return gjson.ParseBytes(data)
}

func (c *client) hears(format string, args ...any) {
	c.t.Helper()
	if got, want := c.next().Raw, fmt.Sprintf(format, args...); got != want {
		c.t.Fatalf("got %.600s\nwant %.600s", got, want)
	}
}

// gets expects a next message with this payload.
func (c *client) gets(id, format string, args ...any) {
	c.t.Helper()
	c.hears(`{"type":"next","id":%q,"payload":%s}`, id, fmt.Sprintf(format, args...))
}

func (c *client) fails(id, code, says string) {
	c.t.Helper()
	got := c.next()
	if got.Get("type").Str != "error" || got.Get("id").Str != id || got.Get("payload.0.extensions.code").Str != code || !strings.Contains(got.Raw, says) {
		c.t.Fatalf("got %.400s, want %s with %q for %s", got.Raw, code, says, id)
	}
}

// closeCode reads to the end of the socket.
func (c *client) closeCode() int {
	c.t.Helper()
	for {
		_, _, err := c.ReadMessage()
		if closed, ok := errors.AsType[*websocket.CloseError](err); ok {
			return closed.Code
		}
		if errors.Is(err, io.EOF) { // within a message that was left half read
			return websocket.CloseAbnormalClosure
		}
		testkit.Must(c.t, err)
	}
}

// stall subscribes to more than a socket takes, and reads only the start of it.
// The server then waits for this client until resume is called.
func (r *rig) stall(c *client) (resume func()) {
	r.t.Helper()
	const records = 2
	c.subscribe("bulk", `subscription { recordEvents(collection: "`+collections+`") {
		a: record b: record c: record d: record e: record f: record g: record h: record } }`)
	var frames [][]byte
	for i := range records {
		body := `{"name":"Bulk","accessType":"OPEN","padding":"` + strings.Repeat("x", 900_000) + `"}`
		frames = append(frames, simnet.Create(second(0), didC, collections, fmt.Sprint("bulk", i), body))
	}
	r.Feed(frames...)
	_, first, err := c.NextReader()
	testkit.Must(r.t, err)
	return func() {
		r.t.Helper()
		_, err := io.Copy(io.Discard, first)
		testkit.Must(r.t, err)
		c.say(`{"type":"complete","id":"bulk"}`)
	}
}

// afterBulk returns the first message that is not for stall's subscription.
func (c *client) afterBulk() gjson.Result {
	c.t.Helper()
	for {
		if m := c.next(); m.Get("id").Str != "bulk" {
			return m
		}
	}
}
