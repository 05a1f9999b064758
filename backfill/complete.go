package backfill

import (
	"log/slog"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// A trial is one backfill with discovery, which makes the index complete once it has tried every repo.
type trial struct {
	began time.Time
	gap   int64 // the last one before it began
}

func (r *Runner) newTrial() trial { return trial{time.Now(), r.Index.Mark(record.Gap)} }

// wanted reports whether t could make the index complete. It cannot speak for a daemon that indexes other collections.
func (r *Runner) wanted(t trial) bool {
	followed := r.Index.Mark(record.Followed)
	return r.Network.HasRelay() && (followed == 0 || followed == int64(r.Scope)) &&
		r.Index.Mark(record.Complete) != record.Epoch(r.Scope, t.gap)
}

// enough tells some dead PDSes, which may never return, from an outage.
func enough(authors, failed int) bool { return failed <= authors/2 }

// complete notes that a trial has tried the repo of every author.
func (s *session) complete(t trial, authors, failed int) error {
	if s.Index.Mark(record.Gap) != t.gap || !s.wanted(t) {
		return nil
	}
	slog.Info("the index is complete", "repos", authors, "failed", failed)
	if s.Index.Mark(record.Cursor) == 0 && s.Index.Mark(record.Began) == 0 {
		// The first daemon must go on from the listings, not from its own start.
		s.send(record.Raise(record.Began, t.began.UnixMicro()))
	}
	s.send(record.Reset(record.Complete, record.Epoch(s.Scope, t.gap)))
	return s.batch.flush()
}

// A tally follows the repos that a sweep has put in debt.
type tally struct {
	repos           int
	untried, failed []syntax.DID
	tried           time.Time // when untried ran out
}

// Up to fewFailures repos, or one in fewFailuresIn, may fail once. More are retried for a while first.
const (
	fewFailures, fewFailuresIn = 3, 20
	retriesTime                = 15 * time.Second
)

// review reports whether the healer has tried every repo, and read enough of them.
func (h *healer) review(t *tally) bool {
	paid := func(did syntax.DID) bool {
		actor, _ := h.Index.Actor(did)
		postponed := actor.Due > time.Now().Add(time.Minute).UnixMicro() // its author is over a limit
		return !actor.Owes(record.OweRepo) || postponed
	}
	for ; len(t.untried) > 0; t.untried = t.untried[1:] {
		did := t.untried[0]
		t.tried = time.Now()
		switch {
		case paid(did):
		case h.hasFailed(did):
			t.failed = append(t.failed, did)
		default:
			return false
		}
	}
	t.failed = slices.DeleteFunc(t.failed, paid)
	few := len(t.failed) <= max(fewFailures, t.repos/fewFailuresIn)
	return enough(t.repos, len(t.failed)) && (few || time.Since(t.tried) > retriesTime)
}

// hasFailed reports whether a visit has ended without paying what an account owes now.
func (h *healer) hasFailed(did syntax.DID) bool {
	actor, _ := h.Index.Actor(did)
	h.claims.Lock()
	defer h.claims.Unlock()
	hold := h.holds[did]
	return hold != nil && hold.due == actor.Due
}
