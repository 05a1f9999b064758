// Package skip counts the input that was passed over, by cause, and logs each
// cause once so that a flood of bad input cannot flood the log.
package skip

import (
	"log/slog"
	"maps"
	"sync"
)

// A Cause is a constant such as "malformed_frame". It must never hold input,
// since each distinct one is kept and becomes a metric label.
type Cause string

// A Counter is ready to use, and safe for concurrent use.
type Counter struct {
	mu     sync.Mutex
	counts map[Cause]int64
}

// Note counts one skip. The attributes are slog's, and describe the example.
func (c *Counter) Note(cause Cause, attrs ...slog.Attr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[Cause]int64{}
	}
	c.counts[cause]++
	if c.counts[cause] == 1 {
		slog.Warn("skipped some input; more of this kind is only counted",
			slog.String("cause", string(cause)), slog.GroupAttrs("", attrs...))
	}
}

// Counts returns the skips so far.
func (c *Counter) Counts() map[Cause]int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	counts := make(map[Cause]int64, len(c.counts))
	maps.Copy(counts, c.counts)
	return counts
}
