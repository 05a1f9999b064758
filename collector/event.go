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

// maxLead is how far ahead of our clock an event's time can be believed.
const maxLead = 5 * time.Minute

// An event is a change, and when its host saw it.
type event struct {
	change record.Change
	timeUS int64 // 0 if the frame's cannot be believed
}

// A message is an event with what it shows of its host.
type message struct {
	event
	writes   []record.Change // those of a firehose's commit, which come before its change, if it has one
	v2       bool
	seq      int64 // 0 if there is none to resume from
	ahead    bool  // its host's time is in the future, believed or not
	did      syntax.DID
	happened int64 // by the event's own word, or 0
}

// A decoder reads the frames of one stream.
type decoder struct {
	collections knownCollections
	scanner     jsontree.Scanner
	skips       *skip.Counter // for the bad parts of a good frame
}

func newDecoder() *decoder { return &decoder{collections: knownCollections{}, skips: &skip.Counter{}} }

// readFrom refuses an event of the wrong wire: its host has misread our filter and cursor.
func (d *decoder) readFrom(h *host, frame []byte, now time.Time) (message, error) {
	switch {
	case h.dialect == firehose:
		m, err := d.readFirehose(h, frame, now)
		m.addCheck()
		return m, err
	case len(frame) > maxFrame:
		return message{}, errLongLine
	}
	m, err := d.read(frame, now)
	if err == nil && m.v2 != (h.dialect == v2) {
		err = malformed(errOtherWire)
	}
	return m, err
}

// read decodes a frame of either wire that arrived at now. The event keeps no part of it.
func (d *decoder) read(frame []byte, now time.Time) (message, error) {
	in, err := d.open(frame)
	err = malformed(err)
	if in.Type != "" {
		// This goes first, since an unknown message may have any shape.
		err = cmp.Or(in.unwrap(), err)
	}
	return d.interpret(&in, err, now)
}

// interpret turns an envelope into a message, unless opening it gave an error.
func (d *decoder) interpret(in *envelope, err error, now time.Time) (message, error) {
	if err != nil {
		return message{}, err
	}
	out := message{v2: in.Type != ""}
	out.did, err = syntax.ParseDID(in.DID)
	if err != nil {
		return message{}, fmt.Errorf("%w: %w", errNoAccount, err)
	}
	if seq := in.Payload.Seq; seq > 0 && seq < leastTime {
		out.seq = seq
	}
	arrived := in.TimeUS
	if arrived <= 0 || arrived > now.Add(rewind).UnixMicro() {
		arrived = now.UnixMicro()
	}
	err = d.fill(&out, in, arrived)
	out.believe(in.TimeUS, now)
	return out, err
}

// believe takes the host's time for m. One that a reconnection would not rewind
// to the present needs the event's own time to agree that our clock is slow.
func (m *message) believe(timeUS int64, now time.Time) {
	at, lead := time.UnixMicro(timeUS), rewind
	if at.Sub(time.UnixMicro(m.happened)).Abs() <= rewind {
		lead = maxLead
	}
	m.ahead = at.Sub(now) > rewind
	if timeUS > 0 && at.Sub(now) <= lead {
		m.timeUS = timeUS
	}
}

// fill gives m the change, and the time at which it happened.
func (d *decoder) fill(m *message, in *envelope, arrived int64) error {
	switch {
	case in.Kind == "commit":
		write, err := d.write(m.did, &in.Commit)
		if err != nil {
			return err
		}
		m.change, m.happened = write, write.Rev.Time().UnixMicro()
	case in.Kind == "account":
		if in.Account == nil || in.Account.Active == nil {
			return errors.New(`an account event needs a boolean "active"`)
		}
		status := record.StatusOf(*in.Account.Active, in.Account.Status)
		m.change = record.AccountEvent{DID: m.did, Status: status, Stamp: m.stamp(in.Account, arrived)}
	case in.Kind == "identity":
		identity := cmp.Or(in.Identity, &notice{})
		handle, _ := syntax.ParseHandle(identity.Handle) // it is only a hint
		m.change = record.IdentityEvent{DID: m.did, Handle: handle.Normalize(), Stamp: m.stamp(identity, arrived)}
	case in.Kind == "sync" && m.v2:
		m.change = record.Resync{DID: m.did}
	default:
		return fmt.Errorf("unknown kind %.40q", in.Kind)
	}
	return nil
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

// stamp dates a notice, and keeps its own time in m.
func (m *message) stamp(n *notice, arrived int64) record.Stamp {
	stamp := record.Stamp{At: arrived, Seq: n.Seq, Arrived: arrived}
	if at, ok := normalize.Time(n.Time); ok {
		stamp.At, m.happened = min(at, arrived), at
	}
	return stamp
}
