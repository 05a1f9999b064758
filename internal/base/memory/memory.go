// Package memory keeps the heap small, which leaves the rest of a machine to the pages of the index.
package memory

import (
	"context"
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Usage is the live heap, and GOMEMLIMIT or zero.
type Usage struct {
	LiveBytes  uint64 `json:"liveBytes"`
	LimitBytes uint64 `json:"limitBytes,omitzero"`
}

// limit is GOMEMLIMIT.
var limit = debug.SetMemoryLimit(-1)

// Read returns the usage as of the last garbage collection.
func Read() Usage {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	usage := Usage{live[0].Value.Uint64(), uint64(limit)}
	if limit == math.MaxInt64 {
		usage.LimitBytes = 0
	}
	return usage
}

// Pace lets garbage grow to 28 MiB, or to 30% of a larger heap, until ctx ends. Go's
// default of 100% would collect a small heap too often, and double a large one.
// It also keeps a quarter of GOMEMLIMIT free until the live heap needs it, or a crowd's garbage
// would take that from the index. GOGC turns it off.
func Pace(ctx context.Context) {
	const headroom, leastPercent, mostPercent = 28 << 20, 30, 400
	if os.Getenv("GOGC") != "" {
		return
	}
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for current := 0; ; {
		live := max(Read().LiveBytes, 1)
		if percent := min(max(int(100*headroom/live), leastPercent), mostPercent); percent != current {
			current = percent
			debug.SetGCPercent(percent)
		}
		if soft := min(max(int64(live/4*5), limit/4*3), limit); soft != debug.SetMemoryLimit(-1) {
			debug.SetMemoryLimit(soft)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
