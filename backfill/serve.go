package backfill

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/errgroup"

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
	s := &server{
		runner: r, session: r.newSession(ctx), can: r.can(repos), every: every,
		busy: map[syntax.DID]bool{}, released: make(chan struct{}, 1),
	}
	defer s.session.cancel(nil)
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
	if err := s.session.store(); ctx.Err() == nil {
		return err
	}
	return nil
}

// A server is the state of one call of Serve.
type server struct {
	runner   *Runner
	session  *session
	can      record.Work
	every    time.Duration
	released chan struct{} // signals a change in the fields below

	mu         sync.Mutex
	busy       map[syntax.DID]bool // from a claim until its findings are stored
	unfinished int                 // the resyncs whose findings are not in the batch yet
	// The tasks that have failed are looked at only when one of them is due.
	lastRetry, nextRetry time.Time
}

// repeat calls step after each commit, on a signal, and at the time that it returns, until the server ends.
func (s *server) repeat(signal <-chan struct{}, step func() time.Time) {
	for s.session.ctx.Err() == nil {
		snapshot := s.runner.Acquire()
		_, moved := snapshot.Head()
		snapshot.Release()
		select {
		case <-time.After(time.Until(step())):
		case <-moved:
		case <-signal:
		case <-s.session.ctx.Done():
			return
		}
		time.Sleep(spacing)
	}
}

// claim queues a resync for each task that is due, and returns when the next one will be.
func (s *server) claim() time.Time {
	now := time.Now()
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

	s.mu.Lock()
	snapshot := s.runner.Acquire() // under the lock, so that it has the findings of all who are no longer busy
	if !now.Before(s.nextRetry) {
		snapshot.Queued(s.can, true, isBusy, func(a record.Actor) { take(a.DID, nextTry(a.Task, s.lastRetry)) })
		s.lastRetry, s.nextRetry = now, next
	}
	next = s.nextRetry
	snapshot.Queued(s.can, false, isBusy, func(a record.Actor) { take(a.DID, time.UnixMicro(a.Task.Due)) })
	snapshot.Release()
	s.unfinished += len(due)
	idle := s.unfinished == 0
	s.mu.Unlock()

	for _, did := range due {
		s.session.queue(did, record.Work{}, s.can, s.release)
	}
	if idle { // there is nothing more to wait for
		_ = s.session.batch.flush() // an error ends the session
	}
	return next
}

func (s *server) release(r *resync) {
	did, failed := r.before.DID, r.task.Tried
	if r.err != nil {
		slog.Debug("could not resync an account; will retry", "did", did, "error", r.err)
	}
	s.signal(func() { s.unfinished-- })
	s.session.batch.then(func() {
		s.signal(func() {
			delete(s.busy, did)
			if failed {
				s.nextRetry = time.Time{}
			}
		})
	})
}

func (s *server) signal(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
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
		if err == nil || s.session.ctx.Err() != nil {
			task = record.Task{}
			return time.Now().Add(min(longestSleep, cmp.Or(s.every, longestSleep)))
		}
		task.FailingSince = cmp.Or(task.FailingSince, time.Now().UnixMicro())
		next = nextTry(task, time.Now())
		slog.Warn(what+" failed", "error", err, "retry_in", time.Until(next).Round(time.Second))
		s.runner.locked(func() { s.runner.status.LastError = what + ": " + err.Error() })
		return next
	}
}

// runScheduled keeps an interval that restarts do not disturb.
func (s *server) runScheduled() error {
	last := read(s.runner, func(s Snapshot) int64 { return s.Meta(record.Scheduled) })
	if last != 0 && time.Since(time.UnixMicro(last)) < s.every {
		return nil
	}
	if last != 0 { // or else the first interval starts now
		report, err := s.runner.Run(s.session.ctx, Job{Discover: s.runner.Network.HasRelay(), inFull: true})
		if err != nil {
			return err
		}
		slog.Info("finished the scheduled backfill", "repos", report.Repos, "differences", report.DifferenceCount, "failed", report.Failed)
	}
	s.session.send(record.Raise(record.Scheduled, time.Now().UnixMicro()))
	return s.session.batch.flush()
}

// repairGap does the first two steps of a gap's repair, which record.Coverage describes. An empty store is one gap.
// The metadata of each step is stored behind the tasks that it stands for, so a crash repeats the step and loses nothing.
func (s *server) repairGap() error {
	gap := s.session.queueKnown()
	if !s.runner.Network.HasRelay() || read(s.runner, func(s Snapshot) bool { return s.Meta(record.Discovered) > gap }) {
		return nil
	}
	_, err := s.session.discover(gap)
	return err
}

// queueKnown gives every known repo a task, unless that is done, and returns the gap that it was for.
func (s *session) queueKnown() (gap int64) {
	snapshot := s.runner.Acquire()
	gap, queued, returned := snapshot.Meta(record.Gap), snapshot.Meta(record.Queued), snapshot.Meta(record.Returned)
	snapshot.Release()
	if queued > gap {
		return gap
	}
	work := record.FirstWork
	if returned >= max(queued, 1) {
		work.Repo = record.UnreadSingles
	}
	for _, actor := range read(s.runner, Snapshot.Actors) {
		if !actor.Blocked {
			s.send(record.Enqueue{DID: actor.DID, Work: work})
		}
	}
	s.send(record.Raise(record.Queued, gap+1))
	_ = s.batch.flush() // an error ends the session
	return gap
}

// discover returns the authors of every collection, and with an error those that it could find.
// If that is the first answer since a gap, those who have something that the index lacks get a task.
func (s *session) discover(gap int64) ([]syntax.DID, error) {
	hints, err := s.runner.askRelay(s.ctx)
	authors := slices.Collect(maps.Keys(hints))
	var pending []syntax.DID
	snapshot := s.runner.Acquire()
	first := snapshot.Meta(record.Discovered) <= gap
	for _, did := range authors {
		for ref, row := range snapshot.Versions(did) {
			hints[did] = slices.DeleteFunc(hints[did], func(collection syntax.NSID) bool { return row.CID != "" && collection == ref.Collection() })
		}
		if actor, known := snapshot.Actor(did); len(hints[did]) == 0 || actor.Blocked {
			delete(hints, did)
		} else if first && (!known || err == nil) { // a known one's resync may have begun without the hint
			pending = append(pending, did)
		}
	}
	snapshot.Release()
	s.runner.locked(func() { s.runner.hints = hints })
	for _, did := range pending {
		s.send(record.Enqueue{DID: did, Work: record.Work{Repo: record.Unread}})
	}
	if err == nil && first {
		s.send(record.Raise(record.Discovered, gap+1))
	}
	_ = s.batch.flush() // an error ends the session
	return authors, err
}

// askRelay returns the collections that the relay lists each author under.
func (r *Runner) askRelay(ctx context.Context) (map[syntax.DID][]syntax.NSID, error) {
	authors := make([][]syntax.DID, len(r.Collections))
	var group errgroup.Group
	group.SetLimit(8)
	for i, collection := range r.Collections {
		group.Go(func() (err error) {
			authors[i], err = r.Network.Authors(ctx, collection)
			return err
		})
	}
	err := group.Wait()
	found := map[syntax.DID][]syntax.NSID{}
	for i, collection := range r.Collections {
		for _, did := range authors[i] {
			found[did] = append(found[did], collection)
		}
	}
	return found, err
}
