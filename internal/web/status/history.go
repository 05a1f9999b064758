package status

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	sampleEvery      = 10 * time.Second
	samplesPerMinute = int(time.Minute / sampleEvery)
	samplesKept      = int(time.Hour / sampleEvery)
)

// A Sample is the stream at one moment.
type Sample struct {
	At         time.Time `json:"at"`
	LagSeconds *float64  `json:"lagSeconds"`
	// EventsPerMinute counts those of the minute before.
	EventsPerMinute int64 `json:"eventsPerMinute"`

	events int64
}

// A History keeps the last hour, so that a chart is full when it is opened.
// The zero value is ready, and safe for concurrent use.
type History struct {
	mu      sync.Mutex
	samples []Sample
}

// Record takes samples until ctx ends.
func (h *History) Record(ctx context.Context, current func() Health) {
	for ticks := time.Tick(sampleEvery); ; {
		h.add(current())
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

func (h *History) add(health Health) {
	h.mu.Lock()
	defer h.mu.Unlock()
	events := health.Stream.Events
	sample := Sample{time.Now().UTC().Truncate(time.Second), health.LagSeconds, events, events}
	if minuteAgo := len(h.samples) - samplesPerMinute; minuteAgo >= 0 {
		sample.EventsPerMinute -= h.samples[minuteAgo].events
	}
	if len(h.samples) == samplesKept {
		h.samples = slices.Delete(h.samples, 0, 1)
	}
	h.samples = append(h.samples, sample)
}

// Samples returns them oldest first.
func (h *History) Samples() []Sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.samples)
}
