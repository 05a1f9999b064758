package collector

import (
	"cmp"
	"context"
	"hash/crc32"
	"log/slog"
	"net/url"
	"strconv"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/skip"
	"endorsed/internal/record"
)

const (
	// rewind covers events that a host sends out of order.
	rewind = 5 * time.Second
	// failoverRewind covers the difference between two hosts' arrival times.
	failoverRewind = 5 * time.Minute
	// window is how far back a host can replay. Beyond it, it skips silently.
	window = 24 * time.Hour
	// triesPerHost is how many failures in a row move us to the next host.
	triesPerHost = 2
)

// A Jetstream follows the network's events. Set its fields before Run.
type Jetstream struct {
	// URLs are full ws:// or wss:// /subscribe addresses, in order of failover.
	// Their queries are kept, and credentials are sent as basic authentication.
	URLs        []string
	Collections []syntax.NSID
	Sink        Sink
	Skips       *skip.Counter
	UserAgent   string

	pace    pace
	monitor monitor
}

// Status is safe to call at any time.
func (j *Jetstream) Status() Status { return j.monitor.snapshot() }

// Run follows the stream until ctx ends, when it returns nil, or the sink fails.
// Each call resumes from the sink's stored marks. Calls must not overlap.
func (j *Jetstream) Run(ctx context.Context) error {
	hosts, err := subscriptions(j.URLs, j.Collections)
	if err != nil {
		return err
	}
	run := &jetstreamRun{
		Jetstream: j, hosts: hosts, decoder: newDecoder(),
		cursor: j.Sink.Mark(record.Cursor), began: j.Sink.Mark(record.Began), clock: j.Sink.Mark(record.CursorHost),
	}
	j.monitor.update(func(s *Status) { s.Cursor = run.cursor })
	if run.cursor == 0 && run.began == 0 {
		// Stored before dialling, so that a crash before the first event leaves no hole.
		run.began, run.first = time.Now().UnixMicro(), true
		err := j.Sink.Commit(ctx, record.Progress{Mark: record.Mark{Name: record.Began, Value: run.began}})
		if err != nil {
			return unlessEnded(ctx, err)
		}
	}
	return (&follower{
		protocol: run, name: "jetstream", monitor: &j.monitor, skips: j.Skips,
		dialer: dialer{userAgent: j.UserAgent, pace: j.pace},
	}).run(ctx)
}

// unlessEnded drops an error that only says that the run was told to stop.
func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return nil
}

// A jetstreamRun is the position of one call of Run.
type jetstreamRun struct {
	*Jetstream
	hosts   []url.URL
	decoder *decoder

	cursor int64 // the highest time_us handed over
	clock  int64 // the host that cursor came from, or 0
	began  int64
	first  bool // nothing was ever dialled

	turn int   // the place in hosts of the current connection,
	host int64 // its hash
	from int64 // and the cursor it asked for, or 0
}

func (r *jetstreamRun) address(_ context.Context, failures int) (*url.URL, error) {
	if failures > 0 && failures%triesPerHost == 0 {
		r.turn = (r.turn + 1) % len(r.hosts)
	}
	address := r.hosts[r.turn]
	r.host = 1 + int64(crc32.ChecksumIEEE([]byte(address.Host)))
	if r.first {
		r.first = false
		return &address, nil
	}
	back := rewind
	if r.clock != 0 && r.clock != r.host {
		back = failoverRewind
	}
	r.from = max(1, cmp.Or(r.cursor, r.began)-back.Microseconds())
	query := address.Query()
	query.Set("cursor", strconv.FormatInt(r.from, 10))
	address.RawQuery = query.Encode()
	return &address, nil
}

func (r *jetstreamRun) opened(ctx context.Context) error {
	now, from := time.Now(), time.UnixMicro(r.from)
	if r.from == 0 || now.Sub(from) <= window {
		return nil
	}
	slog.Warn("the cursor is older than a host can replay, so the stream may have a gap", "cursor", from.UTC())
	return submit(ctx, r.Sink, record.Progress{Mark: record.Mark{Name: record.Gap, Value: now.UnixMicro()}})
}

func (r *jetstreamRun) handle(ctx context.Context, frame []byte, now time.Time) error {
	event, err := r.decoder.decode(frame, now)
	if err != nil {
		r.Skips.Note(causeOf(err), slog.Any("error", err))
		return nil
	}
	changes := event.changes()
	if event.timeUS > r.cursor {
		// Only now is the long rewind over: a crash before this must repeat it.
		if r.clock != r.host {
			host := record.Progress{Mark: record.Mark{Name: record.CursorHost, Value: r.host}, Reset: true}
			changes = []record.Change{event.change, host, event.progress()}
		}
		r.cursor, r.clock = event.timeUS, r.host
	}
	if err := submit(ctx, r.Sink, changes...); err != nil {
		return err
	}
	r.monitor.update(func(s *Status) {
		s.Cursor = r.cursor
		s.Events++
	})
	return nil
}
