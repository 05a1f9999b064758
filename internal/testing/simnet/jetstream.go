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
	URL string // of /subscribe; set by StartJetstream
	// Unfiltered sends every collection, whichever are asked for. Set it before the first dial.
	Unfiltered bool
}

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
		messages[i] = message{frame, gjson.GetBytes(frame, "time_us").Int(), gjson.GetBytes(frame, "commit.collection").Str}
	}
	j.add(messages...)
}

func (j *Jetstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const maxFilters = 100
	filters := r.URL.Query()["wantedCollections"]
	if len(filters) > maxFilters {
		http.Error(w, "too many wanted collections", http.StatusBadRequest)
		return
	}
	j.serve(w, r, func(c *client, cursor int64) {
		j.send(c, websocket.TextMessage, func(m message) bool {
			return (m.position == 0 || m.position >= cursor) && (j.Unfiltered || wanted(filters, m.collection))
		})
	})
}

// wanted reports whether collection passes the filters, each an NSID or a
// prefix such as "app.certified.*". Events that are not commits always pass.
func wanted(filters []string, collection string) bool {
	return len(filters) == 0 || collection == "" || slices.ContainsFunc(filters, func(filter string) bool {
		prefix, wild := strings.CutSuffix(filter, "*")
		return filter == collection || wild && strings.HasPrefix(collection, prefix)
	})
}
