package simnet

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/gorilla/websocket"
	"github.com/tidwall/gjson"
)

// A Jetstream serves frames verbatim and in order, as fast as they are read.
// The cursor is inclusive. Without one it replays everything, whereas the real
// service starts at the live tip. The zero value is a working http.Handler.
type Jetstream struct {
	feed
	URL string // set by StartJetstream
	// Unfiltered sends every collection, whichever are asked for. Set it before the first dial.
	Unfiltered bool
	// Garbled sends binary frames that hold no JSON, and Crossed those of the other
	// wire than the path's. Set them before the first dial. Crossed needs a v2 server.
	Garbled, Crossed bool

	v2         bool
	seq, floor int64
}

const maxFilters = 100

// StartJetstream serves frames on loopback until the test ends.
func StartJetstream(t testing.TB, frames ...[]byte) *Jetstream {
	j := &Jetstream{}
	j.Append(frames...)
	j.URL = "ws://" + j.start(t, j) + "/subscribe"
	return j
}

// Append adds frames, for open connections too. They may be malformed: one
// without a time_us passes every cursor, and one without a collection every filter.
func (j *Jetstream) Append(frames ...[]byte) {
	messages := make([]message, len(frames))
	for i, frame := range frames {
		messages[i] = j.number(frame)
	}
	j.add(messages...)
}

func (j *Jetstream) number(frame []byte) message {
	m := message{data: frame, position: gjson.GetBytes(frame, "time_us").Int(), collection: gjson.GetBytes(frame, "commit.collection").Str}
	m.sync = m.collection == "" && gjson.GetBytes(frame, "sync").Exists()
	j.locked(func() {
		j.seq++
		m.seq = j.seq
	})
	if j.v2 {
		m.v2 = V2(m.seq, frame)
	}
	return m
}

func (j *Jetstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if j.v2 && r.URL.Path == V2Path {
		j.serveV2(w, r)
		return
	}
	filters := r.URL.Query()["wantedCollections"]
	if len(filters) > maxFilters {
		http.Error(w, "too many wanted collections", http.StatusBadRequest)
		return
	}
	j.serve(w, r, func(c *client, cursor int64) {
		j.send(c, j.frameKind(), func(m message) ([]byte, bool) {
			return j.render(m, false), !m.sync && (m.position == 0 || m.position >= cursor) && (j.Unfiltered || wanted(filters, m.collection))
		})
	})
}

func (j *Jetstream) frameKind() int {
	if j.Garbled {
		return websocket.BinaryMessage
	}
	return websocket.TextMessage
}

func (j *Jetstream) render(m message, v2 bool) []byte {
	switch {
	case j.Garbled:
		return append([]byte("\x28\xb5\x2f\xfd"), m.data...) // as zstd begins
	case v2 != j.Crossed:
		return m.v2
	}
	return m.data
}

// wanted reports whether collection passes the filters, each an NSID or a
// prefix such as "app.certified.*". Events that are not commits always pass.
func wanted(filters []string, collection string) bool {
	return len(filters) == 0 || collection == "" || slices.ContainsFunc(filters, func(filter string) bool {
		prefix, wild := strings.CutSuffix(filter, "*")
		return filter == collection || wild && strings.HasPrefix(collection, prefix)
	})
}
