package record

import (
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// A Meta is a named position, such as a cursor. One that was never set is zero.
type Meta struct {
	Name  MetaKey `json:"name"`
	Value int64   `json:"value"`
	Text  string  `json:"text,omitzero"` // only Chosen has one
}

// Key implements Row.
func (m Meta) Key() Key { return Key{Metadata, string(m.Name)} }

// A MetaKey is part of the stored format.
type MetaKey string

const (
	// Cursor is the highest Jetstream time_us whose event is stored.
	Cursor MetaKey = "cursor"
	// Began is the time from which the stream was first followed. It stands in for Cursor
	// until an event arrives. A replay writes neither it nor CursorHost.
	Began MetaKey = "began"
	// CursorHost is a hash of the Jetstream host whose clock Cursor follows.
	CursorHost MetaKey = "host"
	// CursorLag is how far that host ran behind the network at Cursor, in microseconds.
	CursorLag MetaKey = "lag"
	// V2Cursor is the time up to which v2 hosts have been read, less their lag, or 0 if that is as
	// far as Cursor. A v1 host moves the cursor past resyncs without sending them.
	V2Cursor MetaKey = "v2 cursor"
	// Skewed is the last Cursor that lay in the future because our clock was slow, and not by one odd event.
	Skewed MetaKey = "skewed"
	// Gap is when a hole in the stream was last noticed.
	Gap MetaKey = "gap"
	// Queued is the first step of its repair; see Standing.
	Queued MetaKey = "gap-queued"
	// Discovered is the second.
	Discovered MetaKey = "gap-discovered"
	// Audited is the last. It is zero until the store has first been read, and again once it has lost rows.
	Audited MetaKey = "gap-audited"
	// Returned is the Gap at which a Single collection last came back.
	Returned MetaKey = "gap-returned"
	// CatalogID is the store's Choice.
	CatalogID MetaKey = "choice"
	// Led changes whenever a daemon starts with other labelers than the last. It is zero before the first.
	Led MetaKey = "led"
	// Kept is a hash of the kinds of public key that the apps of that Choice keep, and of any lexicons that change what those hold.
	Kept MetaKey = "kept"
	// LabelTime is the time by which the public keys judge whether a label has expired.
	LabelTime MetaKey = "label time"
	// Owned is not zero once the inherited public keys are known to hold nothing that the rows lack, until rows are lost.
	Owned MetaKey = "owned"
	// Abandoned is not zero while Redis has keys that others trust along with "complete", but that no app keeps.
	Abandoned MetaKey = "abandoned"
	// Rows is how many rows the store should have.
	Rows MetaKey = "rows"
	// Lost is when it was last found to have fewer.
	Lost MetaKey = "lost"
	// Swept is the time of the highest rev among the deletes that have been forgotten.
	Swept MetaKey = "swept"
	// Scheduled is when the slow backfill last ran.
	Scheduled MetaKey = "scheduled"
)

// NextGap is the value for a Gap that is noticed now. It follows the last even if a clock is wrong.
func NextGap(last, now int64) int64 { return max(now, last+1) }

// StreamSeq names the seq that goes with Cursor on one Jetstream host. An import leaves it out.
func StreamSeq(host string) MetaKey { return MetaKey("seq " + host) }

// LabelCursor names the highest stored seq of a labeler's stream.
func LabelCursor(labeler syntax.DID) MetaKey { return MetaKey("labeler " + labeler) }

// Named names the mark that is not zero while the store's daemon follows a labeler. It is 1 until
// the labeler has caught up, and then the last time at which all its labels were held.
func Named(labeler syntax.DID) MetaKey { return "named " + LabelCursor(labeler) }

// Labeler returns the one that a LabelCursor or a Named is of, and otherwise "".
func (n MetaKey) Labeler() syntax.DID {
	_, did, _ := strings.Cut(string(n), string(LabelCursor("")))
	return syntax.DID(did)
}

// Seen names the time up to which an account has read its notifications.
func Seen(did syntax.DID) MetaKey { return MetaKey("seen " + did) }

// Spent names the count of store commands in the month of t.
func Spent(t time.Time) MetaKey { return MetaKey("commands " + t.UTC().Format("2006-01")) }

// Traffic names the bytes of those commands and their replies.
func Traffic(t time.Time) MetaKey { return Spent(t) + " bytes" }
