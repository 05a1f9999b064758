package backfill

import (
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// A sweep puts every repo in debt when the stream cannot have told us all: on
// an empty store, for a new collection, or after a gap. The marks that say so
// move only behind the debts, so a crash repeats the sweep and loses nothing. It
// is repeated too if the daemon stopped before every repo had been tried.
type sweep struct {
	*healer
	trial trial
	owed  map[syntax.DID]bool // in that trial; nil between sweeps
	tally *tally              // of that trial, from the end of its sweep until the index is complete
	retry retry
	// scoped is set once our scope is covered. It is not looked at again, or two
	// daemons with different ones would sweep in turn for ever.
	scoped bool
}

func (s *sweep) step() {
	now := s.newTrial()
	if s.tally != nil && s.trial.gap == now.gap && s.wanted(now) {
		s.finish()
		return
	}
	s.tally = nil
	scope := int64(s.Scope)
	s.scoped = s.scoped || s.Index.Mark(record.Discovered) == scope
	covered := s.scoped && now.gap <= s.Index.Mark(record.GapCovered)
	if covered && !s.wanted(now) {
		return
	}
	if s.owed == nil || now.gap != s.trial.gap {
		s.trial, s.owed, s.retry = now, map[syntax.DID]bool{}, retry{}
		for _, actor := range s.Index.Actors() {
			s.owe(actor.DID)
		}
	}
	if time.Now().Before(s.retry.at) {
		return
	}
	if s.Network.HasRelay() {
		found, err := s.discover()
		for _, did := range found {
			if err == nil && len(s.hinted(did)) > 0 {
				delete(s.owed, did) // its visit may have begun without the hint
			}
			s.owe(did)
		}
		if err != nil {
			s.postpone(&s.retry, "discovery", err)
			return
		}
	}
	s.tally = &tally{repos: len(s.owed), untried: slices.Collect(maps.Keys(s.owed))}
	s.owed, s.scoped = nil, true
	s.send(record.Reset(record.Discovered, scope))
	s.send(record.Raise(record.GapCovered, now.gap))
	_ = s.batch.flush() // an error ends the session
}

func (s *sweep) finish() {
	tried := s.review(s.tally)
	if tried {
		_ = s.complete(s.trial, s.tally.repos, len(s.tally.failed)) // an error ends the session
		s.tally = nil
		s.hints.Store(nil)
	}
}

func (s *sweep) owe(did syntax.DID) {
	if actor, _ := s.Index.Actor(did); !s.owed[did] && !actor.Blocked {
		s.owed[did] = true
		s.send(record.Owe{DID: did, Debts: record.OweRepo})
	}
}

// A schedule runs a full Job at an interval that restarts do not disturb.
type schedule struct {
	*session
	every time.Duration
	retry retry
}

func (s *schedule) step() {
	last, now := s.Index.Mark(record.Scheduled), time.Now()
	if now.Before(s.retry.at) || last != 0 && now.Sub(time.UnixMicro(last)) < s.every {
		return
	}
	if last != 0 { // else the first interval starts now
		report, err := s.Run(s.ctx, Job{Discover: s.Network.HasRelay(), thorough: true})
		if err != nil {
			s.postpone(&s.retry, "the scheduled backfill", err)
			return
		}
		slog.Info("finished the scheduled backfill", "repos", report.Repos, "differences", report.DifferenceCount, "failed", report.Failed)
	}
	s.retry = retry{}
	s.send(record.Raise(record.Scheduled, time.Now().UnixMicro()))
	_ = s.batch.flush() // an error ends the session
}

func (s *session) postpone(r *retry, what string, err error) {
	if s.ctx.Err() == nil {
		slog.Warn(what+" failed", "error", err, "retry_in", r.later().Round(time.Second))
		s.update(func(status *Status) { status.LastError = what + ": " + err.Error() })
	}
}
