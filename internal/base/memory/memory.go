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

// Read returns the usage as of the last garbage collection.
func Read() Usage {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/gomemlimit:bytes"}}
	metrics.Read(samples)
	usage := Usage{samples[0].Value.Uint64(), samples[1].Value.Uint64()}
	if usage.LimitBytes == math.MaxInt64 {
		usage.LimitBytes = 0
	}
	return usage
}

// Pace lets garbage grow to 28 MiB, or to 30% of a larger heap, until ctx ends. Go's
// default of 100% would collect a small heap too often, and double a large one.
// GOGC turns it off.
func Pace(ctx context.Context) {
	const headroom, leastPercent, mostPercent = 28 << 20, 30, 400
	if os.Getenv("GOGC") != "" {
		return
	}
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for current := 0; ; {
		if percent := min(max(int(100*headroom/max(Read().LiveBytes, 1)), leastPercent), mostPercent); percent != current {
			current = percent
			debug.SetGCPercent(percent)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
