// Package collector turns the network's streams into changes for a sink: events from
// Jetstream, a firehose or a file, and labels from a labeler.
//
// Every event is handed over at least once, followed in the same call by the position that
// it moves, so a stored cursor never passes stored data. Nothing is queued here, so a slow
// sink slows the reading. Bad input is counted and skipped, and a lost connection is dialled
// again. Only a failing sink or a bad setting ends a run. Where events may have been missed,
// the collector records a gap, which has package backfill resync every repo.
package collector

import (
	"cmp"
	"context"
	"sync"
	"time"

	"endorsed/internal/base/skip"
	"endorsed/internal/record"
)

// A Sink takes changes and remembers positions.
type Sink interface {
	record.Sink
	// Meta returns a stored value, or 0 if it was never set.
	Meta(record.MetaKey) int64
}

// A sinkError is the one failure that reconnecting cannot repair.
type sinkError struct{ error }

func submit(ctx context.Context, sink Sink, changes ...record.Change) error {
	if err := sink.Submit(ctx, changes...); err != nil {
		return sinkError{err}
	}
	return nil
}

// lazily raises a stored value with the next commit, without causing one.
func lazily(name record.MetaKey, value int64) record.Progress {
	return record.Progress{Meta: record.Meta{Name: name, Value: value}, Lazy: true}
}

// unlessEnded drops an error that only says that the run was told to stop.
func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return nil
}

// The causes under which input is skipped.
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

// A Status describes a source. It never contains credentials.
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
