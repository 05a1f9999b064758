// Package record has the types that every layer shares: the changes that sources hand to the
// writer, the rows that the store keeps, and the facts that the index reads from a record's body.
// It does no I/O. The JSON members of rows and events are the stored format, and never change.
//
// All times are Unix microseconds.
package record

import (
	"context"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// A Sink is the one write path, as a source of changes sees it. Changes take
// effect in the order given, and repeating one is harmless.
type Sink interface {
	// Submit queues changes. It blocks while the queue is full.
	Submit(ctx context.Context, changes ...Change) error
	// Commit queues changes and waits until they, and all before them, are stored.
	// Changes that only free room go ahead of the others, and do not wait for them.
	Commit(ctx context.Context, changes ...Change) error
}

// A Change is something learned from the network or asked by an operator.
type Change interface{ isChange() }

// A Write creates, updates or deletes one record.
type Write struct {
	Ref
	Rev  syntax.TID
	CID  syntax.CID // empty for a delete
	Body string     // the record's JSON, unchecked
	// Backfilled marks what was read from a PDS instead of the stream. Rev is then
	// the repo's revision from before the listing, and it wins a tie.
	Backfilled bool
	// Overrules is a higher rev that the row had before the listing began. If it
	// still has, the repo's revs have gone back and the listing wins.
	Overrules syntax.TID
	// Repairs says that the row has this CID, but another body or none.
	Repairs bool
}

// An AccountEvent is the stream's word on an account's status.
type AccountEvent struct {
	DID    syntax.DID
	Status Status
	Stamp  Stamp
}

// An IdentityEvent says that a DID's handle or PDS may have changed.
type IdentityEvent struct {
	DID    syntax.DID
	Handle syntax.Handle // unverified, and may be empty
	Stamp  Stamp
}

// A Resync says that a repo has changed in ways that the stream may not have told.
type Resync struct{ DID syntax.DID }

// A Resynced is what asking the network about one account found. Nil parts were
// not learned. A resync of a DID that is not known has no effect, so it must
// follow the writes that it found.
type Resynced struct {
	// Before is the actor as it stood when the resync began (only its DID, for a
	// stranger). A status or task that the stream has changed since is kept.
	Before   Actor
	Identity *Identity
	Status   *Status
	HiddenBy Party // with Status
	Sync     *Sync
	Task     *Task
	// Reread queues the repo, whatever has become of the task.
	Reread bool
	// Introduces makes the DID known.
	Introduces bool
}

// An Enqueue makes a DID known and adds to its work.
type Enqueue struct {
	DID  syntax.DID
	Work Work
}

// A Choose makes the writer's own Choice the store's.
type Choose struct{}

// A Loss says that the store has so many rows fewer than it should. It counts
// only if Lost is still Since, as several processes may find the same one.
type Loss struct{ Rows, Since int64 }

// A Block erases a DID's records and refuses new ones, or lifts that.
type Block struct {
	DID     syntax.DID
	Blocked bool
}

// A Progress raises a stored number, such as a cursor.
type Progress struct {
	Meta
	// Reset also lets it move back.
	Reset bool
	// Lazy progress is not worth a commit of its own: it is stored with the next one.
	Lazy bool
}

// Raise moves a stored number up, at once.
func Raise(name MetaKey, value int64) Progress {
	return Progress{Meta: Meta{Name: name, Value: value}}
}

// Reset moves one either way, at once.
func Reset(name MetaKey, value int64) Progress {
	return Progress{Meta: Meta{Name: name, Value: value}, Reset: true}
}

// A Restore puts back a row from an export, under the rules for a replay.
type Restore struct{ Row Row }

// A Repair gives the members that a Drift names their true values.
type Repair struct{ Drift }

// A Clean says that every public key has been repaired since the store's dirty flag had this value.
type Clean struct{ DirtyFlag string }

// An ExpireLabels moves LabelTime to the present.
type ExpireLabels struct{}

// An Expire drops a row if nothing can need it any more.
type Expire struct{ Key Key }

// A TrimLog drops the change log's entries up to an offset.
type TrimLog struct{ Offset uint64 }

func (Write) isChange()         {}
func (AccountEvent) isChange()  {}
func (IdentityEvent) isChange() {}
func (Resync) isChange()        {}
func (Resynced) isChange()      {}
func (Enqueue) isChange()       {}
func (Choose) isChange()        {}
func (Loss) isChange()          {}
func (Block) isChange()         {}
func (Label) isChange()         {}
func (Progress) isChange()      {}
func (Restore) isChange()       {}
func (Repair) isChange()        {}
func (Clean) isChange()         {}
func (ExpireLabels) isChange()  {}
func (Expire) isChange()        {}
func (TrimLog) isChange()       {}
