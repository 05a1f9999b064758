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

	trouble   atomic.Pointer[Fault]
	pauses    *backoff.ExponentialBackOff
	recovered time.Time
}

// Fault is why a Retry is waiting.
type Fault struct {
	Err   error
	Since time.Time
}

// Fault returns nil while all is well.
func (l *Retry) Fault() *Fault { return l.trouble.Load() }

// Do calls try until it succeeds, ctx ends, or it fails in a way that waiting cannot mend.
func (l *Retry) Do(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil || errors.Is(err, ErrDiverged) {
			l.Recovered()
			return err
		}
		if ctx.Err() != nil || errors.Is(err, ErrUnusable) {
			return err
		}
		select {
		case <-time.After(l.failed(err)):
		case <-l.Wake:
		case <-ctx.Done():
			return err
		}
	}
}

func (l *Retry) failed(err error) time.Duration {
	trouble := &Fault{err, time.Now()}
	if old := l.trouble.Load(); old != nil {
		trouble.Since = old.Since
	} else {
		slog.Warn("waiting; nothing is lost", "while", l.Doing, "reason", err)
		if time.Since(l.recovered) > relapse {
			l.pauses = &backoff.ExponentialBackOff{
				InitialInterval: 100 * time.Millisecond, RandomizationFactor: 0.2, Multiplier: 1.7, MaxInterval: whileRefusing,
			}
		}
	}
	l.trouble.Store(trouble)
	var network net.Error
	if errors.As(err, &network) || errors.Is(err, io.EOF) {
		return min(l.pauses.NextBackOff(), whileAway)
	}
	return l.pauses.NextBackOff()
}

// Recovered ends the trouble, for a try that goes on running once it works.
func (l *Retry) Recovered() {
	old := l.trouble.Swap(nil)
	if old != nil {
		l.recovered = time.Now()
		slog.Info("recovered", "while", l.Doing, "after", time.Since(old.Since).Round(time.Millisecond))
	}
}
