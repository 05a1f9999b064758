package record

import (
	"cmp"
	"hash/fnv"
	"slices"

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
// the held records still add up to Digest, listing it again would find nothing.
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

// CascadeHash stands for a record in Actor.Shed. It is part of the stored format.
func (r Ref) CascadeHash() uint64 { return hash(r.URI) }
