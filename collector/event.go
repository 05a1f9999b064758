package collector

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/jsontree"
	"endorsed/internal/base/skip"
	"endorsed/internal/record"
	"endorsed/normalize"
)

// maxLead is how far a time_us may be ahead of our clock and still be believed.
const maxLead = time.Hour

var errMalformed = errors.New("not a Jetstream event")

// An event is one decoded Jetstream frame.
type event struct {
	change record.Change
	timeUS int64 // 0 if the frame's cannot be believed
}

// progress moves the cursor to e. It never moves it back.
func (e event) progress() record.Progress {
	return record.Progress{Mark: record.Mark{Name: record.Cursor, Value: e.timeUS}, Lazy: true}
}

// changes is what the sink gets for e.
func (e event) changes() []record.Change {
	if e.timeUS == 0 {
		return []record.Change{e.change}
	}
	return []record.Change{e.change, e.progress()}
}

// A decoder reads the frames of one stream.
type decoder struct {
	collections knownCollections
	scanner     jsontree.Scanner
}

func newDecoder() *decoder { return &decoder{collections: knownCollections{}} }

// decode reads a frame that arrived at now. The event keeps no part of it.
func (d *decoder) decode(frame []byte, now time.Time) (event, error) {
	in, err := d.open(frame)
	if err != nil {
		return event{}, fmt.Errorf("%w: %w", errMalformed, err)
	}
	did, err := syntax.ParseDID(in.DID)
	if err != nil {
		return event{}, err
	}
	var out event
	if in.TimeUS > 0 && in.TimeUS <= now.Add(maxLead).UnixMicro() {
		out.timeUS = in.TimeUS
	}
	arrived := cmp.Or(out.timeUS, now.UnixMicro())
	switch in.Kind {
	case "commit":
		out.change, err = d.write(did, &in.Commit)
	case "account":
		if in.Account == nil || in.Account.Active == nil {
			return event{}, errors.New(`an account event needs a boolean "active"`)
		}
		status := record.StatusOf(*in.Account.Active, in.Account.Status)
		out.change = record.AccountEvent{DID: did, Status: status, Stamp: in.Account.stamp(arrived)}
	case "identity":
		identity := cmp.Or(in.Identity, &notice{})
		handle, _ := syntax.ParseHandle(identity.Handle) // it is only a hint
		out.change = record.IdentityEvent{DID: did, Handle: handle.Normalize(), Stamp: identity.stamp(arrived)}
	default:
		err = fmt.Errorf("unknown kind %.40q", in.Kind)
	}
	return out, err
}

// causeOf names the kind of an error from decode.
func causeOf(err error) skip.Cause {
	if errors.Is(err, errMalformed) {
		return malformedFrame
	}
	return invalidEvent
}

func (d *decoder) write(did syntax.DID, c *commit) (record.Write, error) {
	collection, badCollection := d.collections.parse(c.Collection)
	rkey, badKey := parseRecordKey(c.RKey)
	rev, badRev := parseTID(c.Rev)
	err := cmp.Or(badCollection, badKey, badRev)
	if err != nil {
		return record.Write{}, err
	}
	write := record.Write{Ref: record.NewRef(did, collection, rkey), Rev: rev}
	switch c.Operation {
	case "create", "update":
		// Even a missing or senseless record supersedes the version before it.
		write.Body = string(c.Record)
		write.CID, err = parseCID(c.CID)
	case "delete":
	default:
		err = fmt.Errorf("unknown operation %.40q", c.Operation)
	}
	return write, err
}

func (n *notice) stamp(arrived int64) record.Stamp {
	stamp := record.Stamp{At: arrived, Seq: n.Seq, Arrived: arrived}
	if at, ok := normalize.Time(n.Time); ok {
		stamp.At = min(at, arrived)
	}
	return stamp
}
