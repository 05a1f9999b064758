package backfill

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/errgroup"

	"endorsed/internal/record"
)

// A Job says whose repos to reconcile. Unless it has OnlyNamed, those of the known authors come too.
type Job struct {
	// Actors are listed even if their revision has not moved since the last
	// listing, which mends one that the PDS got wrong. Those of Roster are not.
	Actors, Roster []syntax.AtIdentifier
	// FollowsOf adds the accounts that these follow.
	FollowsOf []syntax.AtIdentifier
	// Discover adds every author that the relay knows.
	Discover bool
	// DryRun writes nothing. Nor does Verify, which also lists the repos that
	// have not changed since they were last listed.
	DryRun, Verify bool
	// Progress, if set, is called before the first repo and after each, never twice at once.
	Progress func(done, total int)

	inFull bool // reads every repo as Verify does, but writes
}

// OnlyNamed reports whether the job names accounts and searches for none.
func (j Job) OnlyNamed() bool {
	return len(j.Actors)+len(j.Roster) > 0 && !j.Discover && len(j.FollowsOf) == 0
}

// ErrNoStore keeps an emptied store from passing for one with no differences.
var ErrNoStore = errors.New("there is no store, or it has no author yet; check --key-prefix and the database, or import a backup if it was emptied")

// Run reconciles the job's repos and then, unless it has OnlyNamed, the public keys. What cannot
// be read is a failure in the report. An error means that the job ended early; what it
// had finished is stored, and the next one does not list that again.
func (r *Runner) Run(ctx context.Context, job Job) (Report, error) {
	j := &run{Job: job, caller: r.newCaller(ctx), report: Report{Differences: []Difference{}, Failures: []Failure{}}}
	defer j.cancel(nil)
	if job.Discover && !r.Network.HasRelay() {
		return j.report, errors.New("discovery needs a relay, and --relay-url is empty")
	}
	j.dryRun, j.verifying, j.urgent = job.DryRun || job.Verify, job.Verify, job.OnlyNamed()
	r.locked(func() { r.jobs++ })
	defer r.locked(func() { r.jobs, r.status.LastRun = r.jobs-1, time.Now().UTC() })

	err := j.do()
	if err == nil {
		err = r.Node.CatchUp(ctx) // a job that writes nothing would not notice a loss
	}
	j.report.sort()
	return j.report, err
}

// A role is why a job covers an account. One with neither bit may have no record.
type role uint8

const (
	discovered role = 1 << iota
	named           // it is among the job's Actors
)

// A run is the state of one call of Run.
type run struct {
	Job
	*caller
	covered map[syntax.DID]role
	report  Report
}

func (j *run) do() error {
	j.gather()
	if j.Verify && len(j.covered) == 0 && len(j.report.Failures) == 0 && !j.OnlyNamed() {
		return ErrNoStore
	}
	j.visitAll()
	err := j.store()
	for did := range j.covered {
		if actor, _ := j.actor(did); actor.Over == record.OverAllowance && !j.dryRun {
			j.report.addFailure(string(did), record.ErrOverAllowance)
		}
	}
	if err != nil || j.OnlyNamed() {
		return err
	}
	audit := j.Node.RepairKeys
	if j.dryRun {
		audit = j.Node.CompareKeys
	}
	if err := audit(j.ctx, j.report.addDrift); err != nil {
		return fmt.Errorf("auditing the public keys: %w", err)
	}
	return nil
}

// gather finds everyone whom the job covers.
func (j *run) gather() {
	j.covered = map[syntax.DID]role{}
	var group errgroup.Group
	group.SetLimit(resolvers.host)
	find := func(subject string, as role, search func() ([]syntax.DID, error)) {
		group.Go(func() error {
			found, err := search()
			j.locked(func() {
				for _, did := range found {
					j.covered[did] |= as
				}
				if err != nil && j.ctx.Err() == nil {
					j.report.addFailure(subject, err)
				}
			})
			return nil
		})
	}
	if !j.OnlyNamed() {
		if j.Discover && !j.dryRun {
			_ = j.Node.Begin(j.ctx) // the next commit fails too
		}
		gap := j.queueKnown()
		if j.Discover {
			find(discovery, discovered, func() ([]syntax.DID, error) { return j.discover(gap) })
		}
		find("", 0, j.known)
	}
	for _, actor := range j.FollowsOf {
		find(followsOf+string(actor), 0, func() ([]syntax.DID, error) { return j.Network.Follows(j.ctx, actor) })
	}
	for _, actor := range j.Actors {
		find(string(actor), named, func() ([]syntax.DID, error) { return j.identify(actor) })
	}
	for _, actor := range j.Roster {
		find(string(actor), 0, func() ([]syntax.DID, error) { return j.identify(actor) })
	}
	_ = group.Wait() // the failures are in the report
	maps.DeleteFunc(j.covered, func(did syntax.DID, _ role) bool {
		actor, _ := j.actor(did)
		return actor.Blocked
	})
}

func (j *run) known() (dids []syntax.DID, _ error) {
	for _, actor := range read(j.Runner, Snapshot.Actors) {
		dids = append(dids, actor.DID)
	}
	return dids, nil
}

// identify asks the network only about a handle.
func (j *run) identify(actor syntax.AtIdentifier) ([]syntax.DID, error) {
	if actor.IsDID() {
		return []syntax.DID{actor.DID()}, nil
	}
	account, err := j.Network.Resolve(j.ctx, actor)
	if err != nil {
		return nil, err
	}
	return []syntax.DID{account.DID}, nil
}

// visitAll queues the job's repos, and returns once they have drained or the job has ended.
func (j *run) visitAll() {
	left, visits := len(j.covered), make(chan *visit)
	j.locked(func() { j.status.Pending += left })
	defer j.locked(func() { j.status.Pending -= left })
	for did, as := range j.covered {
		work := record.Work{Repo: record.Unchecked}
		if j.Verify || j.inFull || as&named != 0 {
			work = record.Work{Repo: record.Desynced, Profile: j.can(true).Profile}
		}
		j.queue(did, work, j.can(true), func(v *visit) {
			select {
			case visits <- v:
			case <-j.ctx.Done():
			}
		})
	}
	for ; ; left-- {
		if j.Progress != nil {
			j.Progress(len(j.covered)-left, len(j.covered))
		}
		if left == 0 {
			return
		}
		select {
		case v := <-visits:
			j.locked(func() { j.status.Pending-- })
			j.take(v)
		case <-j.ctx.Done():
			return
		}
	}
}

func (j *run) take(v *visit) {
	isAuthor := v.known || j.covered[v.before.DID]&discovered != 0
	if isAuthor && v.stranger() && v.err != nil && !v.gone { // so that it is retried, and in the end given up on
		j.send(record.Resynced{Before: v.before, Task: &v.task, Introduces: true})
	}
	j.report.addVisit(v, v.task.Unavailable && !v.blameless && (isAuthor || v.tombstoned))
}
