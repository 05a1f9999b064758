package collector

import (
	"cmp"
	"context"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/skip"
	"endorsed/internal/record"
)

// A Jetstream follows the network's events. Set its fields before Run.
type Jetstream struct {
	// URLs are full ws:// or wss:// addresses, in order of preference. One that ends in
	// /xrpc/network.bsky.jetstream.subscribeEvents speaks v2, and any other v1, unless it ends in FirehosePath and stands alone.
	// Their queries are kept but for the withheld options, and credentials are sent as basic authentication.
	URLs        []string
	Collections []syntax.NSID
	Sink        Sink
	Skips       *skip.Counter
	UserAgent   string

	pace pace
	monitor
}

// Run follows the stream until ctx ends, when it returns nil, or the sink fails.
// Each call resumes from the sink's stored marks. Calls must not overlap.
func (j *Jetstream) Run(ctx context.Context) error {
	hosts, err := subscriptions(j.URLs, j.Collections)
	if err != nil {
		return err
	}
	run := &jetstreamRun{Jetstream: j, hosts: hosts, decoder: newDecoder(), gaps: gaps{sink: j.Sink}}
	run.decoder.skips = j.Skips
	if err := run.begin(ctx); err != nil {
		return unlessEnded(ctx, err)
	}
	dialer := dialer{userAgent: j.UserAgent, pace: j.pace.orUsual()}
	if len(hosts) > 1 {
		run.patience.limit, dialer.patience = dialer.pace.quiet, &run.patience
	}
	return (&follower{protocol: run, name: "jetstream", monitor: &j.monitor, dialer: dialer}).run(ctx)
}

// unlessEnded drops an error that only says that the run was told to stop.
func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return nil
}

// A jetstreamRun is the state of one call of Run.
type jetstreamRun struct {
	*Jetstream
	hosts    []host
	decoder  *decoder
	position position
	gaps     gaps
	patience patience

	live   bool // the next dial asks for no history
	tooOld bool // a host has refused the cursor, and no gap is noted yet

	strayed int64 // the seq at which the host began in place of ours, or 0

	returned time.Time // when we went back to the current host, if we did,
	fallback int       // and from which

	turn    int   // the place in hosts of the current connection,
	from    int64 // the cursor it asked for, or 0,
	heard   bool  // whether it has given an event,
	garbled int   // and how many frames since the last could not be decoded
}

// begin finds where the stream was left.
func (r *jetstreamRun) begin(ctx context.Context) error {
	if err := mendFutureCursor(ctx, &r.gaps); err != nil {
		return err
	}
	r.position = storedPosition(r.Sink, r.hosts)
	r.update(func(s *Status) { s.Cursor = r.position.cursor })
	if r.position.began != 0 || r.position.source != 0 {
		return nil
	}
	// Stored before dialling, so that neither a crash nor a replay before the first event leaves a hole.
	r.position.began, r.live = cmp.Or(r.position.cursor, time.Now().UnixMicro()), r.position.cursor == 0
	return r.Sink.Commit(ctx, record.Raise(record.Began, r.position.began))
}
