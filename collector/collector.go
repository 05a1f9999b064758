// Package collector turns the network's streams into changes for a sink:
// events from Jetstream, a firehose or a file, and labels from a labeler.
//
// It hands over every event at least once, with its position behind it in the
// same call, so a stored cursor never passes stored data. It queues nothing:
// a slow sink slows the reading. Bad input is counted and skipped and a lost
// connection is redialled; only a failing sink or a bad setting ends a run.
package collector

import (
	"cmp"
	"sync"
	"time"

	"endorsed/internal/base/skip"
	"endorsed/internal/record"
)

// A Sink takes changes and remembers positions.
type Sink interface {
	record.Sink
	// Meta returns the stored value of a mark, or 0 if it was never set.
	Meta(record.MetaKey) int64
}

// maxFrame is the size in bytes of the largest frame or line that is read.
const maxFrame = 5 << 20

const (
	oversizedFrame skip.Cause = "oversized_frame"
	malformedFrame skip.Cause = "malformed_frame"
	invalidEvent   skip.Cause = "invalid_event"
	unknownMessage skip.Cause = "unknown_message"

	malformedLabelFrame skip.Cause = "malformed_label_frame"
	invalidLabel        skip.Cause = "invalid_label"
	foreignLabel        skip.Cause = "foreign_label"
	badLabelSignature   skip.Cause = "bad_label_signature"
)

// A State is what a source is doing.
type State string

// The states of a source.
const (
	Stopped    State = "stopped"
	Connecting State = "connecting"
	Connected  State = "connected"
	Replaying  State = "replaying"
	Done       State = "done" // the whole file is stored
)

// A Status describes a source. It never holds credentials.
type Status struct {
	State      State  `json:"state"`
	Host       string `json:"host,omitzero"`
	Reconnects int64  `json:"reconnects"`
	// LastError is why a connection last failed. It outlasts the recovery.
	LastError string `json:"lastError,omitzero"`
	// Fault is why a connection gives nothing that can be used. Good input clears it.
	Fault string `json:"fault,omitzero"`
	// Cursor is the highest time_us, or a labeler's seq, handed to the sink.
	Cursor int64 `json:"cursor"`
	// Events counts the events or labels handed to the sink, repeats included.
	Events    int64     `json:"events"`
	LastFrame time.Time `json:"lastFrame,omitzero"`
	// Note is a labeler's last complaint about our cursor, and Resets counts the
	// times that its history had to be read again from the start.
	Note   string `json:"note,omitzero"`
	Resets int64  `json:"resets,omitzero"`
}

// A monitor shares a source's status with other goroutines.
type monitor struct {
	mu     sync.Mutex
	status Status
}

func (m *monitor) update(change func(*Status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.status)
}

func (m *monitor) enter(state State) { m.update(func(s *Status) { s.State = state }) }

// Status is safe to call at any time.
func (m *monitor) Status() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	status := m.status
	status.State = cmp.Or(status.State, Stopped)
	return status
}
