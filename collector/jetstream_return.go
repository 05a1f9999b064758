package collector

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// longestPause is the longest that a host goes unprobed.
const longestPause = 30 * time.Minute

// An earlierHost ends a connection without a failure. It is the place of the host to go back to.
type earlierHost int

func (earlierHost) Error() string { return "an earlier host answers again" }

// watch probes hosts in rounds for as long as s is open, and ends s for the first of them that passes.
// It runs beside the reader, so it gets copies of what that changes.
func (r *jetstreamRun) watch(s *socket, hosts []host, began int64) {
	for {
		select {
		case <-s.life.Done():
			return
		case <-time.After(s.pace.round):
		}
		from := cmp.Or(r.Status().Cursor, began) - rewind.Microseconds()
		passed := make([]bool, len(hosts))
		var probes sync.WaitGroup
		for i, h := range hosts {
			if time.Now().After(h.pausedUntil) {
				probes.Go(func() { passed[i] = r.keepsUp(s.life, &h, from) })
			}
		}
		probes.Wait()
		if i := slices.Index(passed, true); i >= 0 {
			s.end(earlierHost(i))
		}
	}
}

// keepsUp reports whether h replays from a time, has an event that recent by both its own
// clock and the event's, and stays connected for a whole trial without a bad frame.
func (r *jetstreamRun) keepsUp(ctx context.Context, h *host, from int64) (recent bool) {
	dialer := dialer{userAgent: r.UserAgent, pace: r.pace.orUsual()}
	ctx, cancel := context.WithTimeout(ctx, dialer.pace.trial)
	defer cancel()
	s, err := dialer.open(ctx, *h.at(from))
	if err != nil {
		return false
	}
	for decoder := newDecoder(); ; {
		frame, err := s.next()
		if err != nil {
			return recent && ctx.Err() != nil
		}
		m, err := decoder.readFrom(h, frame, time.Now())
		if isGarbled(err) || errors.Is(err, errOutdated) {
			return false
		}
		recent = recent || (m.ahead || m.timeUS >= from) && m.happened >= from-lagStep.Microseconds()
	}
}

// leave picks the host that follows a failed one. A host may pass every probe and still fail in use. If it does so
// soon after a return, the one that worked is taken again, and each time the failed one goes unprobed for longer.
func (r *jetstreamRun) leave() {
	h, pace := r.host(), r.pace.orUsual()
	if time.Since(r.returned) < 2*pace.quiet {
		h.pause = min(max(4*h.pause, pace.round), longestPause)
		h.pausedUntil = time.Now().Add(h.pause)
		r.moveTo(r.fallback)
		return
	}
	h.pause = 0
	r.moveTo((r.turn + 1) % len(r.hosts))
}

func (r *jetstreamRun) moveTo(turn int) {
	r.turn, r.returned = turn, time.Time{}
	r.patience.spent, r.strayed = 0, 0
}
