package record

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/lexicon"
)

// Retention is how long a delete is remembered: twice the longest window that
// a Jetstream server can replay.
const Retention = 72 * time.Hour

// MaxBody is the largest record body kept. A larger record is stored without one, and hidden.
const MaxBody = 1 << 20

// A Row is one stored value: a Record, an Actor, a Label or a Meta.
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

const scheme = "at://"

// A Ref is the AT-URI of one record, with a DID as its authority. Its parts
// were checked when it was made, so taking it apart is only slicing.
type Ref struct {
	URI string `json:"uri"`
}

// NewRef names a record.
func NewRef(did syntax.DID, collection syntax.NSID, rkey syntax.RecordKey) Ref {
	return Ref{scheme + string(did) + "/" + string(collection) + "/" + string(rkey)}
}

// ParseRef checks that uri names one record in the repo of a DID.
func ParseRef(uri string) (Ref, error) {
	if lexicon.IsUsualRecordURI(uri) {
		return Ref{uri}, nil
	}
	parsed, err := syntax.ParseATURI(uri)
	switch {
	case err != nil:
		return Ref{}, fmt.Errorf("not an AT-URI: %w", err)
	case !parsed.Authority().IsDID():
		return Ref{}, errors.New("its authority must be a DID, not a handle")
	case parsed.RecordKey() == "":
		return Ref{}, errors.New("it needs a collection and a record key")
	}
	return Ref{uri}, nil
}

// DID is the record's author.
func (r Ref) DID() syntax.DID {
	did, _, _ := strings.Cut(strings.TrimPrefix(r.URI, scheme), "/")
	return syntax.DID(did)
}

// Collection is the record's NSID.
func (r Ref) Collection() syntax.NSID {
	_, path, _ := strings.Cut(strings.TrimPrefix(r.URI, scheme), "/")
	collection, _, _ := strings.Cut(path, "/")
	return syntax.NSID(collection)
}

// RKey is the record's key within its collection.
func (r Ref) RKey() syntax.RecordKey {
	return syntax.RecordKey(r.URI[strings.LastIndexByte(r.URI, '/')+1:])
}

// A Meta is a row of metadata: a named number, such as a cursor. One that was never set is zero.
type Meta struct {
	Name  MetaKey `json:"name"`
	Value int64   `json:"value"`
	Text  string  `json:"text,omitzero"` // only CatalogID has one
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
	// Queued is the first step of its repair; see Coverage.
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
	// LabelTime is the time by which the public keys decide whether a label has expired.
	LabelTime MetaKey = "label time"
	// Owned is not zero once the inherited public keys are known to hold nothing that the rows lack, until rows are lost.
	Owned MetaKey = "owned"
	// Abandoned is not zero while Redis has keys that others trust along with "complete", but that no app keeps.
	Abandoned MetaKey = "abandoned"
	// Rows is how many rows the store should have.
	Rows MetaKey = "rows"
	// Lost is when it was last found to have fewer.
	Lost MetaKey = "lost"
	// Emptied is when a writer last found the store empty.
	Emptied MetaKey = "emptied"
	// WentBack is when one last found it with older data than it had.
	WentBack MetaKey = "went back"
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

// Named names the number that is not zero while the store's daemon follows a labeler. It is 1 until
// the labeler has caught up, and then the last time at which all its labels were stored.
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
