// Package backfill reconciles the index with the repositories on their PDSes:
// on request with [Runner.Run], and unaided with [Runner.Heal].
//
// It adds what is missing, updates what is stale and removes what is gone, all
// through the one write path. It promises that a listing never undoes a live event
// that it raced and can correct any other, that a failed or incomplete listing removes
// nothing, that a PDS can write only to the repo it was asked about and delay only
// its own repos, and that nothing is stored when nothing differs.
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

// An Index is what gets reconciled. Its reads reflect every finished Commit,
// and only AuditSets costs Redis commands.
type Index interface {
	record.Sink
	Actor(syntax.DID) (record.Actor, bool)
	// Actors returns a snapshot of all known actors.
	Actors() []record.Actor
	// Debtors returns unblocked actors who owe any of debts and are due.
	Debtors(debts record.Debts, limit int, skip func(syntax.DID) bool) []record.Actor
	// Held returns a repo's rows, tombstones too.
	Held(syntax.DID) map[record.Ref]record.Held
	// Holders returns the accounts that have a handle.
	Holders(syntax.Handle) []syntax.DID
	Mark(record.MarkName) int64
	// Unwanted reports whether the writer would refuse a listed record on purpose.
	Unwanted(record.Write) bool
	// CatchUp applies every commit made before the call, and fails if the store has lost any.
	CatchUp(context.Context) error
	// AuditSets returns the public sets that differ from the index.
	AuditSets(context.Context) ([]record.SetDrift, error)
}

// A Runner is ready once its fields are set, and is safe for concurrent use.
type Runner struct {
	Index   Index
	Network *network.Client
	// Collections are listed and discovered. KnownOnly are listed for those who are
	// known by then. Of Singles, such as a profile, one record is fetched.
	Collections, KnownOnly, Singles []syntax.NSID
	// Scope is a hash of those lists.
	Scope uint64
	// Profiles makes Run fetch each account's Singles once.
	Profiles bool
	// Skips, if set, counts the records that were refused.
	Skips *skip.Counter

	mu     sync.Mutex
	status Status
	jobs   int
}

// Status is what a Runner has done since the process began.
type Status struct {
	// Running is true during a Job, whether asked for or scheduled.
	Running bool `json:"running"`
	// Owed counts the accounts that are queued, under way or waiting for a retry.
	Owed      int       `json:"owed"`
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
	return status
}

const oweSingles = record.OweProfile | record.OweRefetch

// singleDebts returns the debts to pay by fetching Singles. With none, those stay owed.
func (r *Runner) singleDebts(profiles bool) record.Debts {
	switch {
	case len(r.Singles) == 0:
		return 0
	case profiles:
		return oweSingles
	}
	return record.OweRefetch
}

func (r *Runner) update(change func(*Status)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.status)
}
