package collector

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/url"
	"time"

	"github.com/cenkalti/backoff/v5"

	"endorsed/internal/record"
)

// A pace holds the waits of a connection, so that tests can shorten them.
type pace struct {
	ping       time.Duration // between our pings
	silence    time.Duration // without a byte, before a socket or handshake is given up
	quiet      time.Duration // without an event, before another host is tried
	probe      time.Duration // for which a probe listens to a labeler
	first      time.Duration // for which a host's first event is awaited, by a probe or after a firehose's seq
	round      time.Duration // between probes of the earlier hosts
	trial      time.Duration // for which an earlier host must stay connected to such a probe
	lull       time.Duration // without a frame, before a labeler or a firehose has sent all that it has
	healthy    time.Duration // of hearing from the server, before past failures are forgotten
	firstRetry time.Duration
	lastRetry  time.Duration
}

var usualPace = pace{
	ping:       10 * time.Second,
	silence:    35 * time.Second,
	quiet:      2 * time.Minute,
	probe:      2 * time.Second,
	first:      5 * time.Second,
	round:      20 * time.Second,
	trial:      10 * time.Second,
	lull:       2 * time.Second,
	healthy:    30 * time.Second,
	firstRetry: 150 * time.Millisecond,
	lastRetry:  30 * time.Second,
}

func (p pace) orUsual() pace { return cmp.Or(p, usualPace) }

// A protocol is what differs between the streams. Its errors end the
// connection; those from submit end the run.
type protocol interface {
	// address says where to dial, after so many failures since the last healthy
	// spell, and the error that ended the last connection.
	address(ctx context.Context, failures int, last error) (*url.URL, error)
	// opened is called before the first frame of a connection.
	opened(ctx context.Context, s *socket) error
	// handle takes a frame, which is valid only during the call. One that is longer than maxFrame has been cut.
	handle(ctx context.Context, frame []byte, now time.Time) error
}

// A follower keeps a protocol connected.
type follower struct {
	protocol
	dialer
	name    string
	monitor *monitor
}

// A sinkError is the one failure that no reconnection can mend.
type sinkError struct{ error }

func submit(ctx context.Context, sink Sink, changes ...record.Change) error {
	if err := sink.Submit(ctx, changes...); err != nil {
		return sinkError{err}
	}
	return nil
}

// run returns nil when ctx ends, or else the sink's error.
func (f *follower) run(ctx context.Context) error {
	defer f.monitor.enter(Stopped)
	f.monitor.enter(Connecting)
	waits := backoff.ExponentialBackOff{
		InitialInterval: f.pace.firstRetry, MaxInterval: f.pace.lastRetry, Multiplier: 2, RandomizationFactor: 0.3,
	}
	var last error
	for failures := 0; ; {
		alive, err := f.connect(ctx, failures, last)
		last = err
		if ctx.Err() != nil {
			return nil
		}
		if fatal, ok := errors.AsType[sinkError](err); ok {
			return fatal.error
		}
		goingBack := errors.As(err, new(earlierHost))
		if goingBack || alive >= f.pace.healthy {
			failures = 0
			waits.Reset()
		}
		if goingBack {
			continue
		}
		failures++
		f.monitor.update(func(s *Status) {
			s.State, s.LastError = Connecting, err.Error()
			s.Reconnects++
		})
		wait := waits.NextBackOff()
		slog.Warn("stream failed; retrying", "stream", f.name, "host", f.monitor.Status().Host,
			"in", wait.Round(time.Millisecond), "error", err)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
	}
}

// connect reads one connection to its end, and says for how long the server
// gave signs of life.
func (f *follower) connect(ctx context.Context, failures int, last error) (alive time.Duration, err error) {
	address, err := f.address(ctx, failures, last)
	if err != nil {
		return 0, err
	}
	f.monitor.update(func(s *Status) { s.Host = address.Host })
	socket, err := f.open(ctx, *address)
	if err != nil {
		return 0, err
	}
	defer socket.close()
	if err := f.opened(ctx, socket); err != nil {
		return 0, err
	}
	f.monitor.enter(Connected)
	began := time.Now()
	err = f.read(ctx, socket)
	return socket.wire.heard.Sub(began), err
}

func (f *follower) read(ctx context.Context, socket *socket) error {
	for ctx.Err() == nil {
		frame, err := socket.next()
		if err != nil {
			return cmp.Or(context.Cause(socket.life), err)
		}
		now := socket.wire.heard
		f.monitor.update(func(s *Status) { s.LastFrame = now })
		if err := f.handle(ctx, frame, now); err != nil {
			return err
		}
	}
	return ctx.Err()
}
