package store

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// The longest pauses. Dialling a server that is away is free, whereas a
// command that it refuses may still be billed.
const (
	whileAway     = 2 * time.Second
	whileRefusing = time.Minute
)

// relapse is how soon after a recovery a failure goes on with the same pauses.
const relapse = time.Second

// ErrDiverged means that the log cannot bring an index to the store's head: it fell too far
// behind, the store went back, or it is damaged. Only loading it again helps.
var ErrDiverged = errors.New("the index is out of step with the store")

// A Retry waits out the store's outages for one activity, and remembers why it is waiting.
// Only Fault may be called concurrently.
type Retry struct {
	// Doing names the activity in the log.
	Doing string
	// Wake, if set, ends a pause early.
	Wake chan struct{}

	fault     atomic.Pointer[Fault]
	pauses    *backoff.ExponentialBackOff
	recovered time.Time
}

// Fault is why a Retry is waiting.
type Fault struct {
	Err   error
	Since time.Time
}

// Fault returns nil while all is well.
func (r *Retry) Fault() *Fault { return r.fault.Load() }

// Do calls try until it succeeds, ctx ends, or it fails in a way that waiting cannot end.
func (r *Retry) Do(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil || errors.Is(err, ErrDiverged) {
			r.Recovered()
			return err
		}
		if ctx.Err() != nil || errors.Is(err, ErrUnusable) {
			return err
		}
		select {
		case <-time.After(r.failed(err)):
		case <-r.Wake:
		case <-ctx.Done():
			return err
		}
	}
}

func (r *Retry) failed(err error) time.Duration {
	fault := &Fault{err, time.Now()}
	if old := r.fault.Load(); old != nil {
		fault.Since = old.Since
	} else {
		slog.Warn("waiting; nothing is lost", "while", r.Doing, "reason", err)
		if time.Since(r.recovered) > relapse {
			r.pauses = &backoff.ExponentialBackOff{
				InitialInterval: 100 * time.Millisecond, RandomizationFactor: 0.2, Multiplier: 1.7, MaxInterval: whileRefusing,
			}
		}
	}
	r.fault.Store(fault)
	if errors.As(err, new(net.Error)) || errors.Is(err, io.EOF) {
		return min(r.pauses.NextBackOff(), whileAway)
	}
	return r.pauses.NextBackOff()
}

// Recovered ends the fault, for a try that goes on running once it works.
func (r *Retry) Recovered() {
	if old := r.fault.Swap(nil); old != nil {
		r.recovered = time.Now()
		slog.Info("recovered", "while", r.Doing, "after", time.Since(old.Since).Round(time.Millisecond))
	}
}
