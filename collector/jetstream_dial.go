package collector

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"time"
)

// triesPerHost is how many failures in a row move us to the next host.
const triesPerHost = 2

func (r *jetstreamRun) host() *host { return &r.hosts[r.turn] }

// bySeq reports whether the current connection asked for a seq.
func (r *jetstreamRun) bySeq() bool { return r.host().v2 && r.from != 0 && r.from < leastTime }

func (r *jetstreamRun) address(_ context.Context, failures int, last error) (*url.URL, error) {
	refusal, _ := errors.AsType[complaint](last)
	tooOld := refusal.name == "CursorTooOld" && r.from != 0
	r.tooOld = r.tooOld || tooOld
	switch {
	case tooOld && r.bySeq(), errors.Is(last, errOtherSeqs):
		r.position.seq = 0
	case tooOld: // even a time is refused, so only the present is left
		r.live = true
	case errors.Is(last, errQuiet), errors.Is(last, errGarbled), failures > 0 && failures%triesPerHost == 0:
		r.turn = (r.turn + 1) % len(r.hosts)
		r.patience.spent, r.strayed = 0, 0
	}
	address := r.host().address
	if r.live {
		r.live, r.from = false, 0
		return &address, nil
	}
	r.from = r.position.resume(r.host())
	query := address.Query()
	query.Set("cursor", strconv.FormatInt(r.from, 10))
	address.RawQuery = query.Encode()
	return &address, nil
}

// opened notes a gap only now, so that its backfill ends where the stream has begun.
func (r *jetstreamRun) opened(ctx context.Context, _ *socket) error {
	r.heard, r.garbled, r.position.leaptFrom = false, 0, 0
	r.update(func(s *Status) { s.Fault = "" })
	// A v2 host says for itself when it cannot go back far enough.
	beyondWindow := !r.host().v2 && r.from != 0 && time.Since(time.UnixMicro(r.from)) > window
	switch {
	case r.tooOld:
		r.tooOld = false
		return r.gaps.note(ctx, "CursorTooOld")
	case beyondWindow && !r.gaps.recent():
		return r.gaps.note(ctx, "the cursor is older than a host can replay")
	}
	return nil
}
