package backfill

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/errgroup"

	"endorsed/internal/record"
)

// A Job says whose repos to reconcile, besides those of the known authors.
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

	thorough bool // lists every repo as Verify does, but writes
}

// OnlyNamed reports whether the job names accounts and searches for none.
func (j Job) OnlyNamed() bool {
	return len(j.Actors)+len(j.Roster) > 0 && !j.Discover && len(j.FollowsOf) == 0
}

// ErrNoStore keeps an emptied store from passing for one with no differences.
var ErrNoStore = errors.New("there is no store, or it has no author yet; check --key-prefix and the database, or import a backup if it was emptied")

// Run reconciles the job's repos and then the public sets. What cannot be read
// is a failure in the report. An error means that the job ended early; what it
// had finished is stored, and the next one does not list that again.
func (r *Runner) Run(ctx context.Context, job Job) (Report, error) {
	j := &run{Job: job, session: r.newSession(ctx), report: Report{Differences: []Difference{}, Failures: []Failure{}}}
	defer j.cancel()
	if job.Discover && !r.Network.HasRelay() {
		return j.report, errors.New("discovery needs a relay, and --relay-url is empty")
	}
	r.update(func(*Status) { r.jobs++ })
	defer r.update(func(status *Status) { r.jobs, status.LastRun = r.jobs-1, time.Now().UTC() })

	err := j.do()
	if err == nil {
		err = r.Index.CatchUp(ctx) // a job that writes nothing would not notice a loss
	}
	j.report.sort()
	return j.report, err
}

// A role is why a job covers an account. One with neither bit may have no record.
type role uint8

const (
	author role = 1 << iota // it is discovered or known
	named                   // it is among the job's Actors
)

// A run is the state of one call of Run.
type run struct {
	Job
	*session
	covered map[syntax.DID]role
	authors int

	reportMu      sync.Mutex
	report        Report
	failedAuthors int
}

func (j *run) do() error {
	trial := j.newTrial()
	j.gather()
	if j.Verify && len(j.covered) == 0 && len(j.report.Failures) == 0 {
		return ErrNoStore
	}
	j.dryRun, j.verifying = j.DryRun || j.Verify, j.Verify
	j.relist = func(did syntax.DID) bool { return j.Verify || j.thorough || j.covered[did]&named != 0 }
	j.differ = func(d Difference) { j.locked(func() { j.report.addDifference(d) }) }
	if err := j.reconcileAll(); err != nil {
		return err
	}
	if err := j.auditSets(); err != nil || j.dryRun {
		return err
	}
	if j.Discover && !j.report.SearchFailed() && enough(j.authors, j.failedAuthors) {
		if err := j.complete(trial, j.authors, j.failedAuthors); err != nil {
			return err
		}
	}
	return nil
}

func (j *run) locked(change func()) {
	j.reportMu.Lock()
	defer j.reportMu.Unlock()
	change()
}

// gather finds everyone whom the job covers.
func (j *run) gather() {
	j.covered = map[syntax.DID]role{}
	var group errgroup.Group
	group.SetLimit(resolversPerHost)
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
	if j.Discover {
		find(discovery, author, j.discover)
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
	for _, actor := range j.Index.Actors() {
		j.covered[actor.DID] |= author
		if actor.Blocked {
			delete(j.covered, actor.DID)
		}
	}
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

func (j *run) reconcileAll() error {
	done := 0
	progress := func() {
		if j.Progress != nil {
			j.Progress(done, len(j.covered))
		}
	}
	progress()
	ifOwed := record.OweIdentity | record.OweListing | j.singleDebts(j.Profiles)
	for did, as := range j.covered {
		if as&author != 0 {
			j.authors++
		}
		j.start(did, record.OweRepo, ifOwed, func(v *visit) {
			if v.interrupted() {
				return
			}
			j.locked(func() {
				j.report.addVisit(v)
				if v.err != nil && as&author != 0 {
					j.failedAuthors++
				}
				done++
				progress()
			})
		})
	}
	return j.wait()
}

func (j *run) auditSets() error {
	drifts, err := j.Index.AuditSets(j.ctx)
	if err != nil {
		return fmt.Errorf("auditing the public sets: %w", err)
	}
	for _, drift := range drifts {
		j.differ(Difference{Kind: Set, Subject: drift.Subject, Held: some(drift.Extra), Found: some(drift.Missing)})
		j.send(record.Rewrite{Subject: drift.Subject})
	}
	return j.batch.flush()
}

func some(members []string) string {
	const shown = 10
	if len(members) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(members[:shown], " "), len(members)-shown)
	}
	return strings.Join(members, " ")
}
