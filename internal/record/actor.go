package record

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// An Actor is what is known of an account that wrote in an indexed collection.
type Actor struct {
	DID syntax.DID `json:"did"`
	Identity
	IdentityStamp Stamp  `json:"identityStamp,omitzero"`
	Status        Status `json:"status,omitzero"`
	StatusStamp   Stamp  `json:"statusStamp,omitzero"`
	HiddenBy      Party  `json:"hiddenBy,omitzero"`
	Blocked       bool   `json:"blocked,omitzero"`
	// BlockDecided is when an operator last blocked or unblocked the account. It orders two stores' decisions in an import.
	BlockDecided int64 `json:"blockDecided,omitzero"`
	// Erased is the revision up to which the account's deletion removed its records.
	Erased syntax.TID `json:"erased,omitzero"`
	Sync   Sync       `json:"sync,omitzero"`
	Rewind Rewind     `json:"rewind,omitzero"`
	// Shed marks the records that are still in the repo, but were dropped
	// here because what they depend on is gone.
	Shed []uint64 `json:"shed,omitempty"`
	Owed Debts    `json:"owed,omitzero"`
	// Due is the time before which Owed should wait. Each new cause changes it.
	Due int64 `json:"due,omitzero"`
	// Since is when the actor became known or last changed status.
	Since int64 `json:"since"`
}

// Key implements Row.
func (a Actor) Key() Key { return Key{Actors, string(a.DID)} }

// Equal reports whether two versions of an account's row are the same.
func (a *Actor) Equal(b *Actor) bool {
	return a.DID == b.DID && a.Identity == b.Identity && a.IdentityStamp == b.IdentityStamp &&
		a.Status == b.Status && a.StatusStamp == b.StatusStamp && a.HiddenBy == b.HiddenBy &&
		a.Blocked == b.Blocked && a.BlockDecided == b.BlockDecided &&
		a.Erased == b.Erased && a.Rewind == b.Rewind && a.Sync == b.Sync && slices.Equal(a.Shed, b.Shed) && a.Owed == b.Owed && a.Due == b.Due && a.Since == b.Since
}

// Visible reports whether the account's records are served.
func (a *Actor) Visible() bool { return a.Status == Active && !a.Blocked }

// Owes reports whether any of debts can be worked on. A refetch waits for an active account.
func (a *Actor) Owes(debts Debts) bool {
	if a.Status != Active {
		debts &^= OweRefetch
	}
	return a.Owed&debts != 0 && !a.Blocked
}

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
// the held records still add up to Digest, listing it again would find nothing.
type Sync struct {
	Rev syntax.TID `json:"rev,omitzero"`
	// Digest is the Scope plus the Fingerprint of each listed record.
	Digest uint64 `json:"digest"`
}

// Scope identifies what a process indexes. It is part of the stored format, where
// the usual choice is a hash of the listed collections alone.
func Scope(listed, knownOnly []syntax.NSID, singles int) uint64 {
	var text strings.Builder
	for _, nsid := range listed {
		text.WriteString(string(nsid) + " ")
	}
	for _, nsid := range knownOnly {
		text.WriteString("known:" + string(nsid) + " ")
	}
	if singles != 1 {
		fmt.Fprintf(&text, "singles:%d", singles)
	}
	return hash(text.String())
}

// Fingerprint identifies one version of a record. It is part of the stored format.
func Fingerprint(ref Ref, cid syntax.CID) uint64 { return hash(ref.URI + " " + string(cid)) }

func hash(text string) uint64 {
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(text))
	return sum.Sum64()
}

// Debts is a set of work owed for an actor. The bits are part of the stored format.
type Debts uint8

// The kinds of owed work.
const (
	OweIdentity  Debts = 1 << iota // resolve the DID afresh, past every cache
	OweRepo                        // reconcile with the PDS
	OweProfile                     // fetch the records of the Single collections, if that is asked for
	OweRefetch                     // fetch them even if it is not, since their collection was off for a time
	passedRecord                   // never set now: a record was left out for lack of memory
	passedSingle                   // likewise one of a Single collection
	OweListing                     // with OweRepo: list the repo even if its rev has not moved
)

// OweAfresh is a listing that skips nothing.
const OweAfresh = OweRepo | OweListing

// Reopened turns what format 1 has noted as passed over into work that is due now.
func (a Actor) Reopened(now int64) Actor {
	if a.Owed&passedRecord != 0 {
		a.Owed, a.Due = a.Owed&^passedRecord|OweRepo, now
	}
	if a.Owed&passedSingle != 0 {
		a.Owed, a.Due = a.Owed&^passedSingle|OweRefetch, now
	}
	return a
}

// A Held is the index's version of one record of a repo, without its body.
type Held struct {
	Rev       syntax.TID
	CID       syntax.CID // empty for a tombstone
	IndexedAt int64
}

// ShedMark stands for a record in Actor.Shed. It is part of the stored format.
func (r Ref) ShedMark() uint64 { return hash(r.URI) }
