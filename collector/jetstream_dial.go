package collector

import (
	"context"
	"errors"
	"log/slog"
	"net/url"
	"slices"
	"time"
)

// triesPerHost is how many failures in a row move us to the next host.
const triesPerHost = 2

func (r *jetstreamRun) host() *host { return &r.hosts[r.turn] }

// bySeq reports whether the current connection asked for a seq.
func (r *jetstreamRun) bySeq() bool {
	if r.host().dialect == firehose {
		return r.position.seq != 0
	}
	return r.host().dialect == v2 && r.from != 0 && r.from < leastTime
}

func (r *jetstreamRun) address(_ context.Context, failures int, last error) (*url.URL, error) {
	refusal, _ := errors.AsType[complaint](last)
	tooOld := refusal.name == "CursorTooOld" && r.from != 0
	r.tooOld = r.tooOld || tooOld
	earlier, goingBack := errors.AsType[earlierHost](last)
	switch {
	case goingBack:
		slog.Info("going back to an earlier Jetstream host", "host", r.hosts[earlier].address.Host)
		r.fallback = r.turn
		r.moveTo(int(earlier))
		r.returned = time.Now()
	case r.host().dialect == firehose && r.bySeq() && (refusal.name == "FutureCursor" || errors.Is(last, errOtherSeqs)):
		r.position.seq, r.strayed, r.gaps.open = 0, 0, false // a wipe is a gap of its own
	case tooOld && r.bySeq(), errors.Is(last, errOtherSeqs):
		r.position.seq = 0
	case tooOld: // even a time is refused, so only the present is left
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
	if r.turn > 0 {
		go r.watch(s, slices.Clone(r.hosts[:r.turn]), r.position.began)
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
		return r.gaps.note(ctx, "CursorTooOld")
	case r.position.losesItsPlace(r.host()):
		return r.gaps.note(ctx, "the stored cursor is not this host's")
	case beyondWindow && !r.gaps.recent():
		return r.gaps.note(ctx, "the cursor is older than a host can replay")
	}
	return nil
}
