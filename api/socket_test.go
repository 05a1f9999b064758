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

	"endorsed/api"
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
	return &client{conn, r.t}, response.StatusCode
}

// silence is how long a reader waits for each message. It only ends a hung test.
const silence = 30 * time.Second

func (c *client) expectMore() *client {
	_ = c.SetReadDeadline(time.Now().Add(silence))
	return c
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
	_, data, err := c.expectMore().ReadMessage()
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
		_, _, err := c.expectMore().ReadMessage()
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
	_, first, err := c.expectMore().NextReader()
	testkit.Must(r.t, err)
	return func() {
		r.t.Helper()
		c.expectMore()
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

func TestAFaultInTheProtocolClosesTheSocket(t *testing.T) {
	r := newRig(t, api.Config{})
	long := subscribing(strings.Repeat("𝄞", 200), anyEvent)
	for name, fault := range map[string]struct {
		code     int
		messages []string
	}{
		"no JSON":            {4400, []string{"{"}},
		"no object":          {4400, []string{"null"}},
		"unknown type":       {4400, []string{initMessage, `{"type":"start","id":"1","payload":{}}`}},
		"a server's message": {4400, []string{initMessage, `{"type":"next","id":"1","payload":{}}`}},
		"no ID":              {4400, []string{initMessage, subscribing("", anyEvent)}},
		"a number as ID":     {4400, []string{initMessage, `{"type":"complete","id":1}`}},
		"no payload":         {4400, []string{initMessage, `{"type":"subscribe","id":"1"}`}},
		"no init":            {4401, []string{subscribing("1", anyEvent), initMessage}},
		"an ID in use":       {4409, []string{initMessage, long, long}},
		"two inits":          {4429, []string{initMessage, initMessage}},
		"too large":          {1009, []string{initMessage, padded(`{"type":"ping"}`, 64<<10+1)}},
	} {
		c := r.dial()
		for _, message := range fault.messages {
			c.say(message)
		}
		testkit.Equal(t, name, c.closeCode(), fault.code)
	}
	older, _ := r.tryDial(nil, "graphql-ws")
	testkit.Equal(t, "another protocol", older.closeCode(), 4406)
	r.ask("GET /graphql/ws", "").Says(http.StatusBadRequest, "graphql-transport-ws")
}

func TestOnlyASocketWithNoInitTimesOut(t *testing.T) {
	api.SetInitTimeout(t, 4*time.Second)
	r := newRig(t, api.Config{})
	prompt := r.connect()
	testkit.Equal(t, "code", r.dial().closeCode(), 4408)
	prompt.isQuiet()
}

func TestAQueryOnASocketAnswersOnce(t *testing.T) {
	r := newRig(t, api.Config{})
	c := r.connect()
	for range 2 { // its ID is free again
		c.say(subscribing("q", `{ __schema { subscriptionType { name } } }`))
		c.gets("q", `{"data":{"__schema":{"subscriptionType":{"name":"Subscription"}}}}`)
		c.hears(`{"type":"complete","id":"q"}`)
	}
	r.ask("POST /graphql", fmt.Sprintf(`{"query":%q}`, anyEvent)).Says(http.StatusOK, "/graphql/ws")
}

func TestABadRequestLeavesTheSocketOpen(t *testing.T) {
	c := newRig(t, api.Config{}).connect()
	for _, bad := range []struct{ query, code, says string }{
		{``, "BAD_REQUEST", "no query"},
		{`subscription {`, "GRAPHQL_PARSE_FAILED", ""},
		{`mutation { x }`, "GRAPHQL_VALIDATION_FAILED", ""},
		{`subscription { recordEvents { uri } networkCosmikCardEvents { uri } }`, "GRAPHQL_VALIDATION_FAILED", "only one"},
		{`subscription { recordEvents(collection: "com.example.none") { uri } }`, "BAD_USER_INPUT", "com.example.none"},
		{`subscription { recordEvents @skip(if: true) { uri } }`, "BAD_USER_INPUT", "skips"},
		{`subscription { recordEvents {` + strings.Repeat(" a: uri", 501) + `} }`, "QUERY_TOO_COMPLEX", "aliases"},
	} {
		c.say(subscribing("1", bad.query))
		c.fails("1", bad.code, bad.says)
	}
	c.say(`{"type":"complete","id":"unknown"}`)
	c.say(`{"type":"pong"}`)
	c.isQuiet()
}

func TestASocketsSubscriptionsAreBounded(t *testing.T) {
	r := newRig(t, api.Config{})
	c := r.connect()
	for i := range 32 {
		c.subscribe(fmt.Sprint(i), anyEvent)
	}
	c.say(subscribing("more", anyEvent))
	c.fails("more", "TOO_MANY_SUBSCRIPTIONS", "32")
	c.say(`{"type":"complete","id":"0"}`)
	c.subscribe("more", anyEvent)
	r.Feed(endorsing(1, didA, "fern.example"))
	heard := map[string]bool{}
	for range 32 {
		heard[c.next().Get("id").Str] = true
	}
	c.isQuiet()
	if len(heard) != 32 || heard["0"] {
		t.Errorf("events came for %v", heard)
	}

	large := r.connect().subscribe("1", padded(anyEvent, 40<<10))
	large.say(subscribing("2", padded(anyEvent, 40<<10)))
	large.fails("2", "TOO_MANY_SUBSCRIPTIONS", "64 KiB")
}

func TestEachOperationCountsAgainstTheRateLimit(t *testing.T) {
	r := newRig(t, api.Config{RateLimit: api.RateLimit{PerMinute: 2}})
	c := r.connect().subscribe("1", anyEvent)
	c.say(subscribing("2", `{ __typename }`))
	c.fails("2", "RATE_LIMITED", "2 requests a minute")
	_, status := r.tryDial(nil, "graphql-transport-ws")
	testkit.Equal(t, "status", status, http.StatusTooManyRequests)
}

func TestASlowClientIsDroppedAndHoldsNobodyUp(t *testing.T) {
	api.SetSlowReader(t, 2*time.Second)
	r := newRig(t, api.Config{})
	for range 248 {
		r.follow("collection="+links, "")
	}
	fast := r.connect().subscribe("1", `subscription { recordEvents(collection: "`+cards+`") { type } }`)
	slow := r.connect()
	_, status := r.tryDial(nil, "graphql-transport-ws")
	testkit.Equal(t, "status with no room for a reader", status, http.StatusServiceUnavailable)

	r.stall(slow)
	r.Feed(simnet.Create(second(1), didA, cards, "k", cardBody))
	fast.gets("1", `{"data":{"recordEvents":{"type":"create"}}}`)
	testkit.Eventually(t, func() error {
		if c, _ := r.tryDial(nil, "graphql-transport-ws"); c == nil {
			return errors.New("no reader has left")
		}
		return nil
	})
	testkit.Equal(t, "code", slow.closeCode(), websocket.CloseAbnormalClosure)
	fast.isQuiet()
}

func TestASocketIsPingedAndToldOfAShutdown(t *testing.T) {
	api.SetHeartbeat(t, 50*time.Millisecond)
	r := newRig(t, api.Config{})
	c := r.connect().subscribe("1", anyEvent)
	c.SetPingHandler(func(string) error {
		go r.shutDown()
		return nil
	})
	testkit.Equal(t, "code", c.closeCode(), websocket.CloseGoingAway)
}
