// Package skip keeps track of the input that was passed over. It counts each
// cause, and keeps its latest examples so that a count can lead to a reason.
// Only the first skip of a cause is logged, so that a flood of bad input cannot
// flood the log.
package skip

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
)

const examplesKept = 3

// A Cause is a constant such as "malformed_frame". It must never hold input,
// since each distinct one is kept and becomes a metric label.
type Cause string

// An Example is one skip, in a form that anyone may read. A record has only its
// URI: its error may quote it, and would outlast its deletion or takedown. Only a
// line of the operator's own file has its error, since one from the network may
// quote a stranger or name a private host.
type Example struct {
	URI   string `json:"uri,omitzero"`
	Line  int64  `json:"line,omitzero"`
	Error string `json:"error,omitzero"`
}

// A Counter is ready to use, and safe for concurrent use.
type Counter struct {
	mu       sync.Mutex
	counts   map[Cause]int64
	examples map[Cause][]Example // a slice is replaced and never changed, so readers may share it
}

// Note counts one skip. The attributes go to the log, and those named "uri",
// "line" and "error" make its Example.
func (c *Counter) Note(cause Cause, attrs ...slog.Attr) {
	example := exampleOf(attrs)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts, c.examples = map[Cause]int64{}, map[Cause][]Example{}
	}
	if latest := c.examples[cause]; example != (Example{}) && !slices.Contains(latest, example) {
		c.examples[cause] = append([]Example{example}, latest[:min(len(latest), examplesKept-1)]...)
	}
	c.counts[cause]++
	if c.counts[cause] == 1 {
		slog.Warn("skipped some input; more of this kind is only counted",
			slog.String("cause", string(cause)), slog.GroupAttrs("", attrs...))
	}
}

// exampleOf copies each text, which may be part of a frame of megabytes.
func exampleOf(attrs []slog.Attr) (example Example) {
	for _, attr := range attrs {
		switch attr.Key {
		case "uri":
			return Example{URI: strings.Clone(attr.Value.String())}
		case "line":
			example.Line, _ = attr.Value.Any().(int64)
		case "error":
			example.Error = strings.ToValidUTF8(fmt.Sprintf("%.200s", attr.Value), "\uFFFD")
		}
	}
	if example.Line == 0 {
		return Example{}
	}
	return example
}

// Counts returns the number of skips so far, and never nil.
func (c *Counter) Counts() map[Cause]int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Collect(maps.All(c.counts))
}

// Examples returns the latest distinct skips of each cause, newest first.
func (c *Counter) Examples() map[Cause][]Example {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.examples)
}
