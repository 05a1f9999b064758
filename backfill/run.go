package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/errgroup"

	"endorsed/internal/record"
)

// A Job says whose repos to resync. Unless it has OnlyNamed, those of the known authors come too.
type Job struct {
	// Actors are listed even if their revision has not moved since the last
	// listing, which repairs one that the PDS got wrong. Those of Roster are not.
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

// Run resyncs the job's repos and then, unless it has OnlyNamed, repairs the public keys. What cannot
// be read is a failure in the report. An error means that the job ended early; what it
// had finished is stored, and the next one does not list that again.
func (r *Runner) Run(ctx context.Context, job Job) (Report, error) {
	s := r.newSession(ctx)
	defer s.cancel(nil)
	s.dryRun, s.verifying, s.urgent = job.DryRun || job.Verify, job.Verify, job.OnlyNamed()
	j := &run{job: job, runner: r, session: s, report: Report{Differences: []Difference{}, Failures: []Failure{}}}
	if job.Discover && !r.Network.HasRelay() {
		return j.report, errors.New("discovery needs a relay, and --relay-url is empty")
	}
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
	job     Job
	runner  *Runner
	session *session
	covered map[syntax.DID]role
	report  Report
}

func (j *run) do() error {
	j.gather()
	if j.job.Verify && len(j.covered) == 0 && len(j.report.Failures) == 0 && !j.job.OnlyNamed() {
		return ErrNoStore
	}
	j.resyncAll()
	err := j.session.store()
	for did := range j.covered {
		if actor, _ := j.runner.actor(did); actor.Over == record.OverAllowance && !j.session.dryRun {
			j.report.addFailure(string(did), record.ErrOverAllowance)
		}
	}
	if err != nil || j.job.OnlyNamed() {
		return err
	}
	audit := j.runner.Node.RepairKeys
	if j.session.dryRun {
		audit = j.runner.Node.CompareKeys
	}
	if err := audit(j.session.ctx, j.report.addDrift); err != nil {
		return fmt.Errorf("auditing the public keys: %w", err)
	}
	return nil
}

// gather finds everyone whom the job covers.
func (j *run) gather() {
	ctx, runner := j.session.ctx, j.runner
	j.covered = map[syntax.DID]role{}
	var group errgroup.Group
	group.SetLimit(resolvers.host)
	find := func(subject string, as role, search func() ([]syntax.DID, error)) {
		group.Go(func() error {
			found, err := search()
			runner.locked(func() {
				for _, did := range found {
					j.covered[did] |= as
				}
				if err != nil && ctx.Err() == nil {
					j.report.addFailure(subject, err)
				}
			})
			return nil
		})
	}
	if !j.job.OnlyNamed() {
		if j.job.Discover && !j.session.dryRun {
			_ = runner.Node.Begin(ctx) // the next commit fails too
		}
		gap := j.session.queueKnown()
		for _, actor := range read(runner, Snapshot.Actors) {
			j.covered[actor.DID] = 0
		}
		if j.job.Discover {
			find(discovery, discovered, func() ([]syntax.DID, error) { return j.session.discover(gap) })
		}
	}
	for _, actor := range j.job.FollowsOf {
		find(followsOf+string(actor), 0, func() ([]syntax.DID, error) { return runner.Network.Follows(ctx, actor) })
	}
	for _, actor := range j.job.Actors {
		find(string(actor), named, func() ([]syntax.DID, error) { return j.identify(actor) })
	}
	for _, actor := range j.job.Roster {
		find(string(actor), 0, func() ([]syntax.DID, error) { return j.identify(actor) })
	}
	_ = group.Wait() // the failures are in the report
	maps.DeleteFunc(j.covered, func(did syntax.DID, _ role) bool {
		actor, _ := runner.actor(did)
		return actor.Blocked
	})
}

// identify asks the network only about a handle.
func (j *run) identify(actor syntax.AtIdentifier) ([]syntax.DID, error) {
	if actor.IsDID() {
		return []syntax.DID{actor.DID()}, nil
	}
	account, err := j.runner.Network.Resolve(j.session.ctx, actor)
	if err != nil {
		return nil, err
	}
	return []syntax.DID{account.DID}, nil
}

// resyncAll queues the job's repos, and returns once they have drained or the job has ended.
func (j *run) resyncAll() {
	runner, can, ended := j.runner, j.runner.can(true), j.session.ctx.Done()
	left, finished := len(j.covered), make(chan *resync)
	runner.locked(func() { runner.status.Pending += left })
	defer runner.locked(func() { runner.status.Pending -= left })
	for did, as := range j.covered {
		work := record.Work{Repo: record.Unchecked}
		if j.job.Verify || j.job.inFull || as&named != 0 {
			work = record.Work{Repo: record.Desynced, Profile: can.Profile}
		}
		j.session.queue(did, work, can, func(r *resync) {
			select {
			case finished <- r:
			case <-ended:
			}
		})
	}
	for ; ; left-- {
		if j.job.Progress != nil {
			j.job.Progress(len(j.covered)-left, len(j.covered))
		}
		if left == 0 {
			return
		}
		select {
		case r := <-finished:
			runner.locked(func() { runner.status.Pending-- })
			j.take(r)
		case <-ended:
			return
		}
	}
}

// take adds a finished resync to the report.
func (j *run) take(r *resync) {
	isAuthor := r.known || j.covered[r.before.DID]&discovered != 0
	if isAuthor && r.unknown() && r.err != nil && !r.gone { // so that it is retried, and in the end given up on
		j.session.send(record.Resynced{Before: r.before, Task: &r.task, Introduces: true})
	}
	j.report.addDifferences(r.found)
	switch givenUp := r.task.Unavailable && !r.excused && (isAuthor || r.tombstoned); {
	case r.err != nil && !givenUp:
		j.report.addFailure(string(r.before.DID), r.err)
		return
	case r.err != nil, r.status.value != record.Active:
		j.report.Unavailable++
	case r.found.DifferenceCount > 0:
		j.report.Changed++
	default:
		j.report.Unchanged++
	}
	j.report.Repos++
}

// maxDetails is the most differences, and the most failures, that a Report spells out.
const maxDetails = 1000

// A Report says what a Job found. For a job that writes nothing, Added, Updated,
// Removed and Sets are what a backfill would do.
type Report struct {
	// Repos is the sum of the next four.
	Repos       int `json:"repos"`
	Changed     int `json:"changed"`
	Unchanged   int `json:"unchanged"`
	Unavailable int `json:"unavailable"` // the account is not active, its DID is gone, or it has failed for a day
	// Failed also counts each handle, follow list and discovery that failed.
	Failed int `json:"failed"`

	Added   int `json:"added"`
	Updated int `json:"updated"`
	Removed int `json:"removed"`
	Sets    int `json:"sets"`

	// DifferenceCount and Failed are exact. The lists stop at 1,000.
	DifferenceCount int          `json:"differenceCount"`
	Differences     []Difference `json:"differences"`
	Failures        []Failure    `json:"failures"`
}

// A Difference is one way in which the index was wrong.
type Difference struct {
	Kind Kind `json:"kind"`
	// Subject is a record's URI, an account's DID, the subject of a set of endorsers, or another public key less its prefix.
	Subject string `json:"subject"`
	// Stored is the CID, status, handle or PDS that the index had, and Found is the
	// true one. For a public key, they are the members it should not have and those it lacked.
	Stored string `json:"held,omitzero"`
	Found  string `json:"found,omitzero"`
}

// A Kind is a sort of Difference.
type Kind string

// The sorts of Difference.
const (
	Missing Kind = "missing" // a record that the index lacks
	Stale   Kind = "stale"   // a record of which it has another version
	Gone    Kind = "gone"    // a record that the repo no longer has
	Account Kind = "status"
	Handle  Kind = "handle"
	PDS     Kind = "pds"
	Set     Kind = "set" // of endorsers
	Key     Kind = "key" // any other public key
)

// A Failure is something that could not be read.
type Failure struct {
	Subject string `json:"subject"`
	Cause   string `json:"cause"`
}

// The subjects of a search for repos.
const discovery, followsOf = "discovery", "follows of "

func (f Failure) isSearch() bool {
	return f.Subject == discovery || strings.HasPrefix(f.Subject, followsOf)
}

// SearchFailed reports whether discovery or a follow list failed, which hides any number of repos.
func (r Report) SearchFailed() bool { return slices.ContainsFunc(r.Failures, Failure.isSearch) }

func (r *Report) addDifference(d Difference) {
	one := Report{DifferenceCount: 1, Differences: []Difference{d}}
	switch d.Kind {
	case Missing:
		one.Added++
	case Stale:
		one.Updated++
	case Gone:
		one.Removed++
	case Set, Key:
		one.Sets++
	}
	r.addDifferences(one)
}

func (r *Report) addDrift(drift record.Drift) {
	d := Difference{Kind: Key, Subject: drift.String(), Stored: some(drift.Extra), Found: some(drift.Missing)}
	if drift.Kind == "dids" {
		d.Kind, d.Subject = Set, drift.Name
	}
	if drift.WrongType {
		d.Stored = "(a value of another type)"
	}
	r.addDifference(d)
}

func some(members []string) string {
	const most = 10
	members = slices.Compact(slices.Sorted(slices.Values(members)))
	if len(members) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(members[:most], " "), len(members)-most)
	}
	return strings.Join(members, " ")
}

func (r *Report) addDifferences(more Report) {
	r.Added, r.Updated, r.Removed, r.Sets = r.Added+more.Added, r.Updated+more.Updated, r.Removed+more.Removed, r.Sets+more.Sets
	r.DifferenceCount += more.DifferenceCount
	r.Differences = append(r.Differences, more.Differences[:min(len(more.Differences), maxDetails-len(r.Differences))]...)
}

func (r *Report) addFailure(subject string, err error) {
	r.Repos++
	r.Failed++
	failure := Failure{subject, err.Error()}
	if len(r.Failures) < maxDetails || failure.isSearch() {
		r.Failures = append(r.Failures, failure)
	}
}

func (r *Report) sort() {
	slices.SortFunc(r.Differences, func(a, b Difference) int {
		return cmp.Or(cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Kind, b.Kind))
	})
	slices.SortFunc(r.Failures, func(a, b Failure) int { return cmp.Compare(a.Subject, b.Subject) })
}
