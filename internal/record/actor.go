package record

import (
	"cmp"
	"errors"
	"hash/fnv"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// An Actor is what is known of an account that wrote in an indexed collection.
type Actor struct {
	DID syntax.DID `json:"did"`
	Identity
	IdentityStamp Stamp  `json:"identityStamp,omitzero"`
	Status        Status `json:"status,omitzero"`
	StatusStamp   Stamp  `json:"statusStamp,omitzero"`
	HiddenBy      Party  `json:"hiddenBy,omitzero"` // empty while it is active
	Blocked       bool   `json:"blocked,omitzero"`
	// BlockDecided is when an operator last blocked or unblocked the account. It orders two stores' decisions in an import.
	BlockDecided int64 `json:"blockDecided,omitzero"`
	// Erased is the revision up to which the account's deletion removed its records.
	Erased syntax.TID `json:"erased,omitzero"`
	Sync   Sync       `json:"sync,omitzero"`
	Rewind Rewind     `json:"rewind,omitzero"`
	// Cascaded marks the records that are still in the repo, but were dropped
	// here because what they depend on is gone.
	Cascaded []uint64 `json:"shed,omitempty"`
	Task     Task     `json:"task,omitzero"`
	// Over is the limit that has kept some of the repo out, until a listing finds that all of it is in.
	Over Limit `json:"over,omitzero"`
	// Spent is noted in coarse steps, so that a restart gives no new allowance.
	Spent Spending `json:"spent,omitzero"`
	// Since is when the actor became known or last changed status.
	Since int64 `json:"since"`
}

// Key implements Row.
func (a Actor) Key() Key { return Key{Actors, string(a.DID)} }

// Equal reports whether two versions of an account's row are the same.
func (a *Actor) Equal(b *Actor) bool {
	return a.DID == b.DID && a.Identity == b.Identity && a.IdentityStamp == b.IdentityStamp &&
		a.Status == b.Status && a.StatusStamp == b.StatusStamp && a.HiddenBy == b.HiddenBy &&
		a.Blocked == b.Blocked && a.BlockDecided == b.BlockDecided && a.Over == b.Over && a.Spent == b.Spent &&
		a.Erased == b.Erased && a.Rewind == b.Rewind && a.Sync == b.Sync && slices.Equal(a.Cascaded, b.Cascaded) && a.Task == b.Task && a.Since == b.Since
}

// Visible reports whether the account's records are served.
func (a *Actor) Visible() bool { return a.Status == Active && !a.Blocked }

// An Identity is where a DID points.
type Identity struct {
	Handle syntax.Handle `json:"handle,omitzero"` // empty unless verified both ways
	PDS    string        `json:"pds,omitzero"`
}

// A Stamp orders an account's status and identity events.
type Stamp struct {
	// At is the event's own time, which every Jetstream host repeats, capped at
	// Arrived so that a wrong clock cannot pin a status.
	At      int64 `json:"at"`
	Seq     int64 `json:"seq"`
	Arrived int64 `json:"arrived"` // time_us
}

// After reports whether s is the later event.
func (s Stamp) After(other Stamp) bool {
	return cmp.Or(cmp.Compare(s.At, other.At), cmp.Compare(s.Seq, other.Seq), cmp.Compare(s.Arrived, other.Arrived)) > 0
}

// A Sync records a complete listing of a repo. While the repo stays at Rev and
// the stored records still add up to Digest, listing it again would find nothing.
type Sync struct {
	Rev syntax.TID `json:"rev,omitzero"`
	// Digest is the Choice.ID plus the Fingerprint of each listed record.
	Digest uint64 `json:"digest"`
}

// Fingerprint identifies one version of a record. It is part of the stored format.
func Fingerprint(ref Ref, cid syntax.CID) uint64 { return hash(ref.URI + " " + string(cid)) }

func hash(text string) uint64 {
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(text))
	return sum.Sum64()
}

// A Version is the index's version of one record of a repo, without its body.
type Version struct {
	Rev       syntax.TID
	CID       syntax.CID // empty for a tombstone
	IndexedAt int64
	Streamed  bool
	Size      int // of the body, which a record that a limit refused lacks
}

// CascadeHash stands for a record in Actor.Cascaded. It is part of the stored format.
func (r Ref) CascadeHash() uint64 { return hash(r.URI) }

// A Status says why an account is not active, in the network's own word.
type Status string

// The statuses that the daemon tells apart. Any other hides like Inactive.
const (
	Active      Status = ""
	Inactive    Status = "inactive"
	Deactivated Status = "deactivated"
	Deleted     Status = "deleted"
	Takendown   Status = "takendown"
	Suspended   Status = "suspended"
	Tombstoned  Status = "tombstoned" // our word, since PLC has none
)

// StatusOf reads the active flag and optional status of an event or a PDS reply.
func StatusOf(active bool, status string) Status {
	const longest = 64
	switch {
	case active:
		return Active
	case status == "" || len(status) > longest:
		return Inactive
	}
	return Status(status)
}

// A Party can hide an account, and only it can show that account again.
type Party string

// The parties. Their names are part of the stored format.
const (
	ByPDS   Party = "pds"
	ByRelay Party = "relay"
	ByPLC   Party = "plc"
)

// Relayed says whose word a status is when a relay gives it. Some it can only pass on.
func (s Status) Relayed() Party {
	switch s {
	case Active:
		return ""
	case Deactivated, Deleted:
		return ByPDS
	}
	return ByRelay
}

// A RepoState says how far the index's copy of a repo can be trusted. Each calls for more
// than the one before. The numbers are part of the stored format.
type RepoState uint8

// The states of a repo.
const (
	Current       RepoState = iota
	Unchecked               // a check of it has failed, but nothing is known to be missing
	Unread                  // it is to be listed, unless it has not changed since the last time
	UnreadSingles           // so are the records of the Single collections, which were off for a time
	Desynced                // its revs say nothing, so it is to be read in full
)

// Work is what a resync of an account is to do.
type Work struct {
	Repo RepoState `json:"repo,omitzero"`
	// Identity resolves the DID afresh, past every cache.
	Identity bool `json:"identity,omitzero"`
	// Profile fetches the records of the Single collections.
	Profile bool `json:"profile,omitzero"`
}

// FirstWork is that of an account that is new to the index, and of every account after a gap.
var FirstWork = Work{Repo: Unread, Profile: true}

// With returns all that either asks for.
func (w Work) With(more Work) Work {
	return Work{max(w.Repo, more.Repo), w.Identity || more.Identity, w.Profile || more.Profile}
}

// Within returns what both ask for.
func (w Work) Within(most Work) Work {
	return Work{min(w.Repo, most.Repo), w.Identity && most.Identity, w.Profile && most.Profile}
}

// A Task is an account's entry in the queue of repos.
type Task struct {
	Work
	// Due is the time before which the work should wait. Each new cause changes it, so
	// that a resync which began earlier cannot settle it.
	Due int64 `json:"due,omitzero"`
	// Tried says that a resync has failed since that cause.
	Tried bool `json:"tried,omitzero"`
	// FailingSince is the first of the failures in a row. The times of the retries follow from it.
	FailingSince int64 `json:"failingSince,omitzero"`
	// Excused says that none of them was the repo's own. Its day begins with the first that is.
	Excused bool `json:"excused,omitzero"`
	// DesyncedAt is when the stream last gave a reason for Desynced.
	DesyncedAt int64 `json:"doubtedAt,omitzero"`
	// Unavailable marks a repo that has failed for a day, or whose DID is gone. Nothing waits for it.
	Unavailable bool `json:"unavailable,omitzero"`
}

// Pending returns the part of an account's work that can be done. A profile waits for an active account.
func (a *Actor) Pending() Work {
	if a.Blocked {
		return Work{}
	}
	return a.Task.Within(Work{Repo: Desynced, Identity: true, Profile: a.Status == Active})
}

// LastRevAt returns the highest rev that a right clock has given by a time.
func LastRevAt(at int64) syntax.TID {
	const maxClockID = 1<<10 - 1
	return syntax.NewTID(at, maxClockID)
}

// A Rewind notes that a repo's revs have gone back, from Left to Resumed. Between
// the two, a write may be new or a replay of the history that the repo has left.
type Rewind struct {
	Left    syntax.TID `json:"left,omitzero"`
	Resumed syntax.TID `json:"resumed,omitzero"`
}

// To returns the rewind once the repo, which has been at left, is found at now.
func (r Rewind) To(now, left syntax.TID) Rewind {
	left = max(left, r.Left)
	if now >= left {
		return Rewind{}
	}
	return Rewind{Left: left, Resumed: now}
}

// Suspects reports whether a rev is likely to be of the old history. A wary
// caller also hears of every rev that a replay of that history could have.
func (r Rewind) Suspects(rev syntax.TID, wary bool) bool {
	if rev <= r.Resumed || rev > r.Left {
		return false
	}
	nearer := r.Left.Integer()-rev.Integer() < rev.Integer()-r.Resumed.Integer()
	return nearer || wary && r.Left.Time().Sub(rev.Time()) < Retention
}

// ClockSkew is how far ahead a stranger's clock may be and still count as right.
const ClockSkew = 5 * time.Minute

// A Limit is one on a single account. Its name is part of the stored format.
type Limit string

// The limits.
const (
	OverSize      Limit = "size"      // of its records in the store
	OverAllowance Limit = "allowance" // of the month's commands and traffic
)

// ErrOverAllowance is why a signed request is refused, or a repo is not read whole.
var ErrOverAllowance = errors.New("the account has used its share of the store's commands or traffic for this month")

// A Spending is what an account has cost the store in a calendar month.
type Spending struct {
	Month    int `json:"month"` // as in 202601
	Commands int `json:"commands"`
	Bytes    int `json:"bytes"`
}

// In returns s if it is of the month of a time, and otherwise nothing spent in that.
func (s Spending) In(t time.Time) Spending {
	if year, month, _ := t.UTC().Date(); s.Month != 100*year+int(month) {
		return Spending{Month: 100*year + int(month)}
	}
	return s
}

// Limited counts the accounts that the limits hold back.
type Limited struct {
	// Delayed have events that wait for a commit. The others have had records refused, or work put off.
	Delayed       int `json:"delayed"`
	OverSize      int `json:"overSize"`
	OverAllowance int `json:"overAllowance"`
}
