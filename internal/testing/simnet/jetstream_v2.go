package simnet

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/gorilla/websocket"
)

const (
	subscribeEvents = "network.bsky.jetstream.subscribeEvents"
	// V2Path is where a v2 server has its own wire.
	V2Path = "/xrpc/" + subscribeEvents
	// leastTime is the lowest cursor that v2 reads as a time.
	leastTime = 1e15
)

// StartJetstreamV2 is StartJetstream for a v2 server, whose URL has V2Path. It
// takes the same frames, numbers them from 1, and serves /subscribe too.
func StartJetstreamV2(t testing.TB, frames ...[]byte) *Jetstream {
	j := &Jetstream{v2: true}
	j.Append(frames...)
	j.URL = "ws://" + j.start(t, j) + V2Path
	return j
}

// Seq is that of the last frame.
func (j *Jetstream) Seq() (seq int64) {
	j.locked(func() { seq = j.seq })
	return seq
}

// Expire drops the frames so far from what v2 replays. A seq among them then gets
// CursorTooOld, and a time OutdatedCursor.
func (j *Jetstream) Expire() { j.locked(func() { j.floor = j.seq + 1 }) }

// Rebuild makes it another instance, which has these frames, numbered from first.
// No connection may be open.
func (j *Jetstream) Rebuild(first int64, frames ...[]byte) {
	j.locked(func() { j.messages, j.seq, j.floor = nil, first-1, 0 })
	j.Append(frames...)
}

// AppendImported adds a commit whose time an import has rewritten to shown.
// A cursor still finds it by its time_us.
func (j *Jetstream) AppendImported(shown int64, frame []byte) {
	m := j.number(frame)
	m.data = Arriving(shown, frame)
	m.v2 = V2(m.seq, m.data)
	j.add(m)
}

// Fail ends every open connection with an error frame. They must be idle.
func (j *Jetstream) Fail(name, text string) {
	j.each(func(c *client) {
		_ = c.socket.WriteMessage(websocket.TextMessage, must(json.Marshal(object{"$type": "error", "error": name, "message": text})))
		c.flush()
		c.Close()
	})
}

func (j *Jetstream) serveV2(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	cursor, _ := cursorOf(query)
	first, outdated := j.resolve(cursor)
	switch {
	case query.Has("wantedCollections") || query.Has("wantedDids") || query.Has("requireHello") || query.Get("compress") == "true":
		j.reject(w, query, "InvalidRequest", "that parameter belongs to /subscribe")
		return
	case len(query["collections"]) > maxFilters:
		j.reject(w, query, "InvalidRequest", "too many collections")
		return
	case outdated && cursor < leastTime:
		j.reject(w, query, "CursorTooOld", fmt.Sprintf("seq %d is below the floor, %d", cursor, first))
		return
	}
	j.serve(w, r, func(c *client, _ int64) {
		if outdated {
			_ = c.socket.WriteMessage(websocket.TextMessage, Message("info", object{"name": "OutdatedCursor"}))
		}
		j.send(c, j.frameKind(), func(m message) ([]byte, bool) {
			return j.render(m, true), m.seq >= first && wanted(query["collections"], m.collection)
		})
	})
}

// resolve finds the seq at which a cursor starts. One in the future starts live, in silence.
func (j *Jetstream) resolve(cursor int64) (first int64, outdated bool) {
	j.locked(func() {
		first = j.seq + 1
		at := slices.IndexFunc(j.messages, func(m message) bool { return m.position == 0 || m.position >= cursor })
		switch {
		case cursor < leastTime:
			first = min(first, cursor)
		case at >= 0 && cursor <= time.Now().UnixMicro():
			first = j.messages[at].seq
		}
		first, outdated = max(first, j.floor), cursor != 0 && first < j.floor
	})
	return first, outdated
}
