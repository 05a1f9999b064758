package record

import (
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// Retention is how long a delete is remembered: twice the longest window that
// a Jetstream server can replay.
const Retention = 72 * time.Hour

// MaxBody is the largest record body kept. A larger record is held without one, and hidden.
const MaxBody = 1 << 20

// A Row is one stored value: a Record, an Actor, a Label or a Mark.
type Row interface{ Key() Key }

// A Key identifies a row.
type Key struct {
	Space Space
	ID    string
}

// A Space is a kind of row. The letters are part of the stored format.
type Space byte

// The kinds of row.
const (
	Records  Space = 'r'
	Actors   Space = 'a'
	Labels   Space = 'l'
	Metadata Space = 'm'
)

// A Record is the newest known version of a record, or its tombstone.
type Record struct {
	Ref
	Rev        syntax.TID `json:"rev"`
	CID        syntax.CID `json:"cid,omitzero"` // empty for a tombstone
	SortAt     int64      `json:"sortAt,omitzero"`
	IndexedAt  int64      `json:"indexedAt"`
	Backfilled bool       `json:"listed,omitzero"`
	// Body is the JSON as it came. A tombstone's is the target of Traits.Outlasts, if any.
	Body string `json:"body,omitzero"`
}

// Key implements Row.
func (r Record) Key() Key { return Key{Records, r.URI} }

// Deleted reports whether r is a tombstone.
func (r Record) Deleted() bool { return r.CID == "" }
