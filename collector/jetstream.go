package collector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/skip"
	"endorsed/internal/record"
)

// A Jetstream follows the network's events. Set its fields before Run.
type Jetstream struct {
	// URLs are full ws:// or wss:// addresses, in order of preference. One that ends in
	// /xrpc/network.bsky.jetstream.subscribeEvents speaks v2, one that ends in FirehosePath is a firehose
	// and must stand alone, and any other speaks v1. Credentials are sent as basic authentication.
	URLs        []string
	Collections []syntax.NSID
	Sink        Sink
	Skips       *skip.Counter
	UserAgent   string

	pace pace
	monitor
}

// Run follows the stream until ctx ends, when it returns nil, or the sink fails.
// Each call resumes from the sink's stored position. Calls must not overlap.
func (j *Jetstream) Run(ctx context.Context) error {
	hosts, err := parseHosts(j.URLs, j.Collections)
	if err != nil {
		return err
	}
	r := &jetstreamRun{hosts: hosts, sink: j.Sink, skips: j.Skips, monitor: &j.monitor, dialer: j.dialer()}
	r.moveTo(0)
	if err := r.begin(ctx); err != nil {
		return unlessEnded(ctx, err)
	}
	return r.dialer.follow(ctx, "jetstream", r, r.monitor)
}

func (j *Jetstream) dialer() dialer { return dialer{userAgent: j.UserAgent, pace: j.pace.orUsual()} }

// Probe subscribes to the first host, and fails unless that sends an event. It needs no sink.
func (j *Jetstream) Probe(ctx context.Context) error {
	hosts, err := parseHosts(j.URLs, j.Collections)
	if err != nil {
		return err
	}
	h, address := &hosts[0], &hosts[0].address
	if h.dialect == firehose { // a PDS may have only old events
		address = h.at(0)
	}
	return j.dialer().probe(ctx, address, j.dialer().pace.first, func(frame []byte) (bool, error) {
		switch _, err := h.decode(frame, time.Now()); {
		case errors.Is(err, errOutdated):
			return false, nil
		case err == nil, errors.As(err, new(hostError)):
			return true, err
		default:
			return false, fmt.Errorf("%w: %w", errGarbled, err)
		}
	})
}

const (
	// triesPerHost is how many failures in a row move us to the next host.
	triesPerHost = 2
	// maxGarbled is how many frames in a row that cannot be decoded make a host a failed one.
	maxGarbled = 10
	// window is how far back a v1 host can replay. Beyond it, it skips silently.
	window = 24 * time.Hour
)

var (
	errGarbled   = errors.New("the host's frames cannot be decoded")
	errOtherSeqs = errors.New("the host's seqs do not continue from ours, so they are given up")
)

// A jetstreamRun is the state of one call of Run.
type jetstreamRun struct {
	sink     Sink
	skips    *skip.Counter
	monitor  *monitor
	dialer   dialer
	position position

	hosts     []host
	current   int           // the index of the host in use
	quietLeft time.Duration // for which it may yet go without a new event, across connections
	strayed   int64         // the seq at which it began in place of ours, or 0
	returned  time.Time     // when we went back to it, if we did,
	fallback  int           // and from which

	from    int64 // the cursor that this connection asked for, or 0,
	heard   bool  // whether it has given an event,
	garbled int   // and how many frames since the last could not be decoded

	live    bool  // the next dial asks for no history
	tooOld  bool  // a host has refused the cursor, and no gap is noted yet
	lastGap int64 // the last record.Gap that this run stored
	gapOpen bool  // no new event has come since
}

func (r *jetstreamRun) host() *host { return &r.hosts[r.current] }

// begin finds where the stream was left.
func (r *jetstreamRun) begin(ctx context.Context) error {
	// A host would take a cursor from the future to mean "live". Replaying an
	// hour brings the latest events sooner than the gap's backfill does.
	now, cursor := time.Now(), r.sink.Meta(record.Cursor)
	if lead := time.UnixMicro(cursor).Sub(now); lead > maxLead || lead > rewind && cursor > r.sink.Meta(record.Skewed) {
		if err := r.noteGap(ctx, "the stored cursor is in the future"); err != nil {
			return err
		}
		if err := r.sink.Commit(ctx, record.Reset(record.Cursor, now.Add(-time.Hour).UnixMicro())); err != nil {
			return err
		}
	}
	r.position = storedPosition(r.sink, r.hosts)
	r.monitor.update(func(s *Status) { s.Cursor = r.position.cursor })
	if r.position.began != 0 || r.position.source != 0 {
		return nil
	}
	// Stored before dialling, so that neither a crash nor a replay before the first event leaves a hole.
	r.position.began, r.live = cmp.Or(r.position.cursor, time.Now().UnixMicro()), r.position.cursor == 0
	return r.sink.Commit(ctx, record.Raise(record.Began, r.position.began))
}

// noteGap records that events may have been missed. Each note has every repo
// read, so a hole gets only one, however often the stream reconnects within it.
func (r *jetstreamRun) noteGap(ctx context.Context, why string) error {
	if r.gapOpen && r.gapIsRecent() {
		return nil
	}
	slog.Warn("the stream may have a gap", "reason", why)
	r.lastGap, r.gapOpen = record.NextGap(max(r.lastGap, r.sink.Meta(record.Gap)), time.Now().UnixMicro()), true
	return submit(ctx, r.sink, record.Raise(record.Gap, r.lastGap))
}

// gapIsRecent reports whether a host can still replay all that came after the last note.
func (r *jetstreamRun) gapIsRecent() bool { return time.Since(time.UnixMicro(r.lastGap)) < window }

// bySeq reports whether the current connection asked for a seq.
func (r *jetstreamRun) bySeq() bool {
	if r.host().dialect == firehose {
		return r.position.seq != 0
	}
	return r.host().dialect == v2 && r.from != 0 && r.from < leastTime
}

// address picks the host and the cursor. A cursor that is refused gives way to a weaker one: a seq to a time, and a time to the present.
func (r *jetstreamRun) address(_ context.Context, failures int, last error) (*url.URL, error) {
	refusal, _ := errors.AsType[hostError](last)
	tooOld := refusal.name == "CursorTooOld" && r.from != 0
	r.tooOld = r.tooOld || tooOld
	earlier, goingBack := errors.AsType[earlierHost](last)
	switch {
	case goingBack:
		slog.Info("going back to an earlier Jetstream host", "host", r.hosts[earlier].address.Host)
		r.fallback = r.current
		r.moveTo(int(earlier))
		r.returned = time.Now()
	case r.host().dialect == firehose && r.bySeq() && (refusal.name == "FutureCursor" || errors.Is(last, errOtherSeqs)):
		r.position.seq, r.strayed, r.gapOpen = 0, 0, false // a wipe is a gap of its own
	case tooOld && r.bySeq(), errors.Is(last, errOtherSeqs):
		r.position.seq = 0
	case tooOld:
		r.live = true
	case errors.Is(last, errQuiet), errors.Is(last, errGarbled), failures > 0 && failures%triesPerHost == 0:
		r.leave()
	}
	if r.live && r.host().dialect != firehose {
		r.live, r.from = false, 0
		return &r.host().address, nil
	}
	r.from = r.position.resume(r.host())
	return r.host().at(r.from), nil
}

// opened notes a gap only now, so that its backfill ends where the stream has begun.
func (r *jetstreamRun) opened(ctx context.Context, s *socket) error {
	if len(r.hosts) > 1 { // the only host may be as quiet as it likes
		s.conn.quietLeft = &r.quietLeft
	}
	if r.current > 0 {
		go r.watch(s, slices.Clone(r.hosts[:r.current]), r.position.began)
	}
	r.heard, r.garbled, r.position.leaptFrom = false, 0, 0
	if r.host().dialect == firehose {
		opened := time.Now()
		s.idle = func() error { return r.caughtUp(ctx, opened) }
	}
	// A v2 host says for itself when it cannot go back far enough.
	beyondWindow := r.host().dialect == v1 && r.from != 0 && time.Since(time.UnixMicro(r.from)) > window
	switch {
	case r.tooOld:
		r.tooOld = false
		return r.noteGap(ctx, "CursorTooOld")
	case r.position.cannotResume(r.host()):
		return r.noteGap(ctx, "the stored cursor is not this host's")
	case beyondWindow && !r.gapIsRecent():
		return r.noteGap(ctx, "the cursor is older than a host can replay")
	}
	return nil
}

func (r *jetstreamRun) handle(ctx context.Context, frame []byte, now time.Time) error {
	e, err := r.host().decode(frame, now)
	switch {
	case err == nil:
		return r.take(ctx, &e, now)
	case errors.Is(err, errOutdated):
		if r.host().dialect == firehose { // its next event need not be the one that we asked for
			r.position.seq = 0
		}
		return r.noteGap(ctx, err.Error())
	case errors.As(err, new(hostError)):
		return err
	}
	r.skips.Note(causeOf(err), slog.Any("error", err))
	why := fmt.Errorf("%w: %w", errGarbled, err)
	if !r.heard { // nothing shows yet that this is the right kind of socket
		r.monitor.update(func(s *Status) { s.Fault = why.Error() })
	}
	if !isGarbled(err) {
		return nil
	}
	if r.host().dialect == firehose { // the frame may have had any records, and no other may come for days
		if err := r.noteGap(ctx, why.Error()); err != nil {
			return err
		}
	}
	r.garbled++
	if errors.Is(err, errOtherVersion) && !r.heard {
		r.garbled = max(r.garbled, maxGarbled)
	}
	if r.garbled != maxGarbled {
		return nil
	}
	// A host is left once at each cursor. If that brought us no further, the only way on is through its bad frames.
	if h := r.host(); h.leftAt != r.position.cursor {
		h.leftAt = r.position.cursor
		return why
	}
	r.monitor.update(func(s *Status) { s.Fault = why.Error() })
	return nil
}

func (r *jetstreamRun) take(ctx context.Context, e *event, now time.Time) error {
	if !r.heard && r.bySeq() && !r.position.continuedBy(r.host(), e) {
		r.strayed = e.seq
		return errOtherSeqs
	}
	isNew := e.timeUS > r.position.cursor || r.bySeq() && e.seq > r.position.seq
	var err error
	switch { // the event may show that some before it were lost
	case r.garbled >= maxGarbled && isNew:
		err = r.noteGap(ctx, errGarbled.Error())
	case r.strayed != 0 && e.seq > r.strayed:
		err = r.noteGap(ctx, "the host replays neither from a seq nor from a time")
	}
	if err != nil {
		return err
	}
	for _, err := range e.invalid {
		r.skips.Note(invalidEvent, slog.Any("error", err))
	}
	// A host may repeat the last event at each connection, and be no more alive for it.
	if isNew || r.heard {
		r.quietLeft = r.dialer.pace.quiet
	}
	r.heard, r.garbled, r.strayed = true, 0, 0
	r.gapOpen = r.gapOpen && !isNew
	if err := submit(ctx, r.sink, r.position.advance(r.host(), e, now)...); err != nil {
		return err
	}
	r.monitor.update(func(s *Status) {
		s.Cursor, s.Fault = r.position.cursor, ""
		s.Events++
	})
	return nil
}

// caughtUp notes that the firehose has sent all that it has, unless that could not be read.
// The cursor stays a little behind, so that an event which is on its way does not pass for a replay.
func (r *jetstreamRun) caughtUp(ctx context.Context, opened time.Time) error {
	now, awaited := time.Now(), !r.heard && r.bySeq()
	switch {
	case r.monitor.Status().Fault != "", awaited && now.Sub(opened) < r.dialer.pace.first:
		return nil
	case awaited:
		return errOtherSeqs
	}
	e := event{seq: r.position.seq, timeUS: max(r.position.cursor, now.Add(-rewind).UnixMicro())}
	r.position.samples, r.gapOpen = nil, false
	if err := submit(ctx, r.sink, r.position.advance(r.host(), &e, now)...); err != nil {
		return err
	}
	r.monitor.update(func(s *Status) { s.Cursor = r.position.cursor })
	return nil
}
