package simnet

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/gorilla/websocket"
)

// A message is a frame and what it can be selected by.
type message struct {
	data       []byte
	position   int64 // time_us or seq; 0 passes every cursor
	collection string

	seq  int64 // on a Jetstream
	v2   []byte
	sync bool
}

// A feed serves a growing list of messages over websockets, and fails on demand.
type feed struct {
	mu        sync.Mutex
	messages  []message
	clients   map[*client]bool
	dials     []url.Values
	refusing  bool
	dropEvery int
}

// Drop cuts every open connection, with no close frame.
func (f *feed) Drop() { f.each(func(c *client) { c.Close() }) }

// DropEvery cuts each later connection after n frames, or never for 0. A client
// that rewinds by n frames or more will not advance.
func (f *feed) DropEvery(n int) { f.locked(func() { f.dropEvery = n }) }

// Silence leaves every open connection open, but sends it no more frames or
// pongs. Later connections are served as usual.
func (f *feed) Silence() { f.each(func(c *client) { c.silent.Store(true) }) }

// Refuse sets whether new connections get a 503.
func (f *feed) Refuse(refuse bool) { f.locked(func() { f.refusing = refuse }) }

// Dials returns the query of each attempt to connect, refused ones too.
func (f *feed) Dials() (queries []url.Values) {
	f.locked(func() { queries = slices.Clone(f.dials) })
	return queries
}

// Connections counts the open connections.
func (f *feed) Connections() (n int) {
	f.each(func(*client) { n++ })
	return n
}

// Pings counts the pings that the open connections have sent.
func (f *feed) Pings() (n int64) {
	f.each(func(c *client) { n += c.pings.Load() })
	return n
}

func (f *feed) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *feed) each(do func(*client)) {
	f.locked(func() {
		for c := range f.clients {
			do(c)
		}
	})
}

func (f *feed) add(messages ...message) {
	f.locked(func() { f.messages = append(f.messages, messages...) })
	f.each(func(c *client) {
		select {
		case c.wake <- struct{}{}:
		default:
		}
	})
}

// start serves handler on loopback until the test ends, and returns its host and port.
func (f *feed) start(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.Close()
		f.Drop()
	})
	return server.Listener.Addr().String()
}

func cursorOf(query url.Values) (int64, error) { return strconv.ParseInt(query.Get("cursor"), 10, 64) }

// reject answers a dial with an XRPC error.
func (f *feed) reject(w http.ResponseWriter, query url.Values, name, text string) {
	f.locked(func() { f.dials = append(f.dials, query) })
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusBadRequest)
	_, _ = w.Write(must(json.Marshal(object{"error": name, "message": text})))
}

// serve upgrades a request and runs talk with the connection and its cursor.
func (f *feed) serve(w http.ResponseWriter, r *http.Request, talk func(c *client, cursor int64)) {
	query := r.URL.Query()
	var refusing bool
	f.locked(func() { f.dials, refusing = append(f.dials, query), f.refusing })
	cursor, err := cursorOf(query)
	switch {
	case refusing:
		http.Error(w, "refused", http.StatusServiceUnavailable)
		return
	case err != nil && query.Has("cursor"):
		http.Error(w, "invalid cursor", http.StatusBadRequest)
		return
	}
	c := &client{wake: make(chan struct{}, 1), pushOnly: r.URL.Path == V2Path}
	var upgrader websocket.Upgrader
	if c.pushOnly {
		upgrader.Subprotocols = []string{"xrpc.v1.json"}
	}
	c.socket, err = upgrader.Upgrade(hijacker{w, c}, r, nil)
	if err != nil {
		return // Upgrade has replied
	}
	// The handshake is still in the buffer, so a client that is connected is listed.
	f.locked(func() {
		if f.clients == nil {
			f.clients = map[*client]bool{}
		}
		f.clients[c], c.dropAfter = true, f.dropEvery
	})
	defer f.locked(func() { delete(f.clients, c) })
	defer c.Close()
	defer c.flush()
	c.listen()
	talk(c, cursor)
}

// send writes the selected messages, old and new, until the connection ends.
func (f *feed) send(c *client, kind int, pick func(message) (data []byte, selected bool)) {
	for next, sent := 0, 0; ; {
		var pending []message
		f.locked(func() { pending, next = f.messages[next:], len(f.messages) })
		for _, m := range pending {
			data, selected := pick(m)
			if c.silent.Load() || !selected {
				continue
			}
			sent++
			if c.socket.WriteMessage(kind, data) != nil || sent == c.dropAfter {
				return
			}
		}
		c.flush()
		select {
		case <-c.wake:
		case <-c.gone:
			return
		}
	}
}
