// Package backfill makes the index match the repos on their PDSes.
//
// There is one queue of repos, and one kind of resync. An account's pending work is stored with it, as a
// record.Task, so the queue survives a crash. [Runner.Serve] claims the tasks that are due. [Runner.Run]
// gives a job's repos to the same workers, and reports on them.
//
// A resync adds what is missing, updates what is stale and removes what is gone, all through the one write
// path. A listing never undoes a live event that it raced or lags, and can correct any other. A collection
// that could not be listed loses nothing. A PDS can write only to the repo that it was asked about, and
// delay only its own repos. Nothing is stored when nothing differs.
package backfill

import (
	"context"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/skip"
	"endorsed/internal/network"
	"endorsed/internal/record"
)

// A Snapshot is the index at one moment. It must not be used after Release.
type Snapshot interface {
	Actor(syntax.DID) (record.Actor, bool)
	Actors() []record.Actor
	// Queued yields the accounts that wait for any of some work: those that have been tried, or the others.
	Queued(can record.Work, tried bool, skip func(syntax.DID) bool, yield func(record.Actor))
	CountQueued(can record.Work) int
	// Versions returns a repo's rows, tombstones too, and Stored one of them with its body.
	Versions(syntax.DID) map[record.Ref]record.Version
	Stored(record.Ref) record.Record
	DIDOf(syntax.Handle) syntax.DID
	Meta(record.MetaKey) int64
	// Head's channel closes at the next commit.
	Head() (record.Position, <-chan struct{})
	Release()
}

// A Node takes what a backfill finds. Only the audits of the public keys read Redis.
type Node interface {
	record.Sink
	// Begin has the first daemon go on from now, not from its own start.
	Begin(context.Context) error
	// Unwanted reports whether the writer would refuse a backfilled record on purpose.
	Unwanted(record.Write) bool
	// CatchUp applies every commit made before the call, and fails if the store has lost any.
	CatchUp(context.Context) error
	// CompareKeys tells of each public key that differs from the index, and RepairKeys of each that it repairs.
	CompareKeys(context.Context, func(record.Drift)) error
	RepairKeys(context.Context, func(record.Drift)) error
}

// A Runner is ready once its fields are set, and is safe for concurrent use.
type Runner struct {
	Node Node
	// Acquire returns the index as of the last finished Commit.
	Acquire func() Snapshot
	Network *network.Client
	// Collections are listed and discovered. KnownOnly are listed for those who are
	// known by then. Of Singles, such as a profile, one record is fetched.
	Collections, KnownOnly, Singles []syntax.NSID
	// Choice is the record.Choice.ID of those lists.
	Choice int64
	// Profiles has the Singles fetched that the index does not have.
	Profiles bool
	// Skips, if set, counts the records that were refused.
	Skips *skip.Counter
	// Lag is how far a PDS may be behind its own stream. The default is 15 minutes.
	Lag time.Duration

	resolving, listing pool

	mu     sync.Mutex
	status Status
	jobs   int
	served record.Work // what Serve does
	// hints has the collections that the relay lists each author under, though the index has nothing of theirs there.
	hints map[syntax.DID][]syntax.NSID
}

// Status is what a Runner has done since the process began.
type Status struct {
	// Running is true during a Job, whether asked for or scheduled.
	Running bool `json:"running"`
	// Pending counts the accounts that are queued, under way or waiting for a retry.
	Pending   int       `json:"owed"`
	Done      int       `json:"done"`
	Failed    int       `json:"failed"`
	LastError string    `json:"lastError,omitzero"`
	LastRun   time.Time `json:"lastRun,omitzero"` // when a Job last ended
}

// Status returns the current status.
func (r *Runner) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := r.status
	status.Running = r.jobs > 0
	status.Pending += read(r, func(s Snapshot) int { return s.CountQueued(r.served) })
	return status
}

// can returns the work that is done if an account's task has it.
func (r *Runner) can(repos bool) record.Work {
	can := record.Work{Identity: true, Profile: r.Profiles && len(r.Singles) > 0}
	if repos {
		can.Repo = record.Desynced
	}
	return can
}

func (r *Runner) count(did syntax.DID, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.status.Done++
		return
	}
	r.status.Failed++
	r.status.LastError = string(did) + ": " + err.Error()
}

func (r *Runner) locked(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// read asks the current snapshot one question.
func read[T any](r *Runner, ask func(Snapshot) T) T {
	s := r.Acquire()
	defer s.Release()
	return ask(s)
}

func (r *Runner) actor(did syntax.DID) (record.Actor, bool) {
	s := r.Acquire()
	defer s.Release()
	return s.Actor(did)
}
