package record

import (
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// A Mark is a named position, such as a cursor. One that was never set is zero.
type Mark struct {
	Name  MarkName `json:"name"`
	Value int64    `json:"value"`
}

// Key implements Row.
func (m Mark) Key() Key { return Key{Marks, string(m.Name)} }

// A MarkName is part of the stored format.
type MarkName string

const (
	// Cursor is the highest Jetstream time_us whose event is stored.
	Cursor MarkName = "cursor"
	// Began is the time from which the stream was first followed. It stands in for Cursor
	// until an event arrives. A replay writes neither it nor CursorHost.
	Began MarkName = "began"
	// CursorHost is a hash of the Jetstream host whose clock Cursor follows.
	CursorHost MarkName = "host"
	// CursorLag is how far that host ran behind the network at Cursor, in microseconds.
	CursorLag MarkName = "lag"
	// Skewed is the last Cursor that lay in the future because our clock was slow, and not by one odd event.
	Skewed MarkName = "skewed"
	// Gap is when a hole in the stream was last noticed.
	Gap MarkName = "gap"
	// GapCovered is the Gap for which every repo has been put in debt.
	GapCovered MarkName = "gap-covered"
	// Complete is the Epoch in which a backfill with discovery last tried every repo.
	Complete MarkName = "complete"
	// Discovered is the Scope for which the relay was last searched.
	Discovered MarkName = "discovered"
	// Followed is the Scope of the last daemon. It also begins the name of each Collection.Coverage.
	Followed MarkName = "followed"
	// SetsBehind is 1 once a process that keeps no public sets may have made them wrong.
	SetsBehind = Followed + " without sets"
	// Swept is the time of the highest rev among the deletes that have been forgotten.
	Swept MarkName = "swept"
	// Scheduled is when the slow backfill last ran.
	Scheduled MarkName = "scheduled"
)

// NextGap is the value for a Gap that is noticed now. It follows the last even if a clock is wrong.
func NextGap(last, now int64) int64 { return max(now, last+1) }

// Epoch changes with the Scope and with each Gap, so whoever notes either ends Complete
// without knowing of it, as an earlier release does. It is part of the stored format.
func Epoch(scope uint64, gap int64) int64 { return int64(scope) + gap }

// StreamSeq names the seq that goes with Cursor on one Jetstream host. An import leaves it out.
func StreamSeq(host string) MarkName { return MarkName("seq " + host) }

// LabelCursor names the highest stored seq of a labeler's stream.
func LabelCursor(labeler syntax.DID) MarkName { return MarkName("labeler " + labeler) }

// Named names the mark that is 1 while the store's daemon follows a labeler.
func Named(labeler syntax.DID) MarkName { return Followed + MarkName(" labeler "+labeler) }

// Seen names the time up to which an account has read its notifications.
func Seen(did syntax.DID) MarkName { return MarkName("seen " + did) }

// Spent names the count of store commands in the month of t.
func Spent(t time.Time) MarkName { return MarkName("commands " + t.UTC().Format("2006-01")) }

// Traffic names the bytes of those commands and their replies.
func Traffic(t time.Time) MarkName { return Spent(t) + " bytes" }
