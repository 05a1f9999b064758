package backfill

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

const (
	// spacing gathers a burst of commits into one look at the queue.
	spacing = 100 * time.Millisecond
	// longestSleep bounds the wait for what another process has tried.
	longestSleep = time.Minute
	// longestRetry is about four and a half hours.
	longestRetry = time.Second << 14
)

// nextTry returns the first try of a failing task after a time.
//
// No retry is stored or remembered. Tries fall on the multiples of a step, which doubles from a
// second as the failure grows older. So any process can tell from the task whether one has come due
// since it last looked, and all the repos that have failed for long are tried at the same moment.
func nextTry(task record.Task, after time.Time) time.Time {
	age, step := max(time.Second, after.Sub(time.UnixMicro(task.FailingSince))), time.Second
	for step < longestRetry && (task.Unavailable || 2*step <= age) {
		step *= 2
	}
	return time.UnixMicro(task.FailingSince).Add(age).Truncate(step).Add(step)
}

// Serve does the accounts' tasks as they come due, and costs no Redis command while there
// are none. Without repos, it does only those for an identity or a profile. With them it
// also repairs each gap, and reads every repo in full at an interval, unless that is zero.
// It returns nil when ctx ends, or the error of a store that failed.
func (r *Runner) Serve(ctx context.Context, repos bool, every time.Duration) error {
	s := &server{caller: r.newCaller(ctx), can: r.can(repos), every: every, busy: map[syntax.DID]bool{}, released: make(chan struct{}, 1)}
	defer s.cancel(nil)
	r.locked(func() { r.served = s.can })
	var chores sync.WaitGroup
	if repos {
		chores.Go(func() { s.repeat(nil, s.retried("discovery", s.repairGap)) })
	}
	if repos && every > 0 {
		chores.Go(func() { s.repeat(nil, s.retried("the scheduled backfill", s.runScheduled)) })
	}
	s.repeat(s.released, s.claim)
	chores.Wait()
	if err := s.store(); ctx.Err() == nil {
		return err
	}
	return nil
}

type server struct {
	*caller
	can   record.Work
	every time.Duration

	released chan struct{}
	// These are under the Runner's lock.
	busy      map[syntax.DID]bool // from a claim until its findings are stored
	unvisited int
	nextRetry time.Time

	lastRetry time.Time
}

// repeat calls step after each commit, on a signal, and at the time that it returns, until the server ends.
func (s *server) repeat(signal <-chan struct{}, step func() time.Time) {
	for s.ctx.Err() == nil {
		moved := s.moved()
		select {
		case <-time.After(time.Until(step())):
		case <-moved:
		case <-signal:
		case <-s.ctx.Done():
			return
		}
		time.Sleep(spacing)
	}
}

// claim queues a visit for each task that is due, and returns when the next one will be.
func (s *server) claim() time.Time {
	now, idle := time.Now(), false
	next := now.Add(longestSleep)
	var due []syntax.DID
	take := func(did syntax.DID, at time.Time) {
		if !at.After(now) {
			s.busy[did], due = true, append(due, did)
		} else if at.Before(next) {
			next = at
		}
	}
	isBusy := func(did syntax.DID) bool { return s.busy[did] }
	s.locked(func() {
		if !now.Before(s.nextRetry) {
			s.Runner.queued(s.can, true, isBusy, func(a record.Actor) { take(a.DID, nextTry(a.Task, s.lastRetry)) })
			s.lastRetry, s.nextRetry = now, next
		}
		next = s.nextRetry
		s.Runner.queued(s.can, false, isBusy, func(a record.Actor) { take(a.DID, time.UnixMicro(a.Task.Due)) })
		s.unvisited += len(due)
		idle = s.unvisited == 0
	})
	for _, did := range due {
		s.queue(did, record.Work{}, s.can, s.release)
	}
	if idle { // there is nothing more to wait for
		_ = s.batch.flush() // an error ends the server
	}
	return next
}

func (s *server) release(v *visit) {
	did, failed := v.before.DID, v.task.Tried
	if v.err != nil {
		slog.Debug("could not visit an account; will retry", "did", did, "error", v.err)
	}
	s.signal(func() { s.unvisited-- })
	s.batch.then(func() {
		s.signal(func() {
			delete(s.busy, did)
			if failed {
				s.nextRetry = time.Time{}
			}
		})
	})
}

func (s *server) signal(change func()) {
	s.locked(change)
	select {
	case s.released <- struct{}{}:
	default:
	}
}

// retried makes a step of a chore, which is paced like a repo while it fails.
func (s *server) retried(what string, chore func() error) func() time.Time {
	var task record.Task
	var next time.Time
	return func() time.Time {
		if time.Now().Before(next) {
			return next
		}
		err := chore()
		if err == nil || s.ctx.Err() != nil {
			task = record.Task{}
			return time.Now().Add(min(longestSleep, cmp.Or(s.every, longestSleep)))
		}
		task.FailingSince = cmp.Or(task.FailingSince, time.Now().UnixMicro())
		next = nextTry(task, time.Now())
		slog.Warn(what+" failed", "error", err, "retry_in", time.Until(next).Round(time.Second))
		s.locked(func() { s.status.LastError = what + ": " + err.Error() })
		return next
	}
}

func (s *server) repairGap() error {
	gap := s.queueKnown()
	if !s.Network.HasRelay() || s.meta(record.Discovered) > gap {
		return nil
	}
	_, err := s.discover(gap)
	return err
}

// runScheduled keeps an interval that restarts do not disturb.
func (s *server) runScheduled() error {
	last := s.meta(record.Scheduled)
	if last != 0 && time.Since(time.UnixMicro(last)) < s.every {
		return nil
	}
	if last != 0 { // or else the first interval starts now
		report, err := s.Run(s.ctx, Job{Discover: s.Network.HasRelay(), inFull: true})
		if err != nil {
			return err
		}
		slog.Info("finished the scheduled backfill", "repos", report.Repos, "differences", report.DifferenceCount, "failed", report.Failed)
	}
	s.send(record.Raise(record.Scheduled, time.Now().UnixMicro()))
	return s.batch.flush()
}
