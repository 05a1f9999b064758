package collector

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/fxamacker/cbor/v2"

	"endorsed/internal/record"
	"endorsed/normalize"
)

// emptyTree is the digest of the root of a repo without records.
var emptyTree = sha256.Sum256([]byte("\xa2\x61e\x80\x61l\xf6"))

// readFirehose decodes a frame of subscribeRepos, which may have been cut at maxFrame.
func (d *decoder) readFirehose(h *host, frame []byte, now time.Time) (message, error) {
	var header frameHeader
	body, err := cbor.UnmarshalFirst(frame, &header)
	switch {
	case err != nil || header.Op != opMessage && header.Op != opError:
		return message{}, fmt.Errorf("%w: it lacks the CBOR header of a firehose", errMalformed)
	case header.Op == opError || header.Type == "#info":
		return message{}, readRemark(header, body)
	case header.Type == "#commit":
		return d.readCommit(h, body, now)
	case header.Type == "#identity":
		var e atproto.SyncSubscribeRepos_Identity
		err := e.UnmarshalCBOR(bytes.NewReader(body))
		in := envelope{Kind: "identity", Identity: &notice{Seq: e.Seq, Time: e.Time, Handle: *cmp.Or(e.Handle, new(""))}}
		return d.interpret(in.from(e.Did, e.Seq, e.Time), malformed(err), now)
	case header.Type == "#account":
		var e atproto.SyncSubscribeRepos_Account
		err := e.UnmarshalCBOR(bytes.NewReader(body))
		in := envelope{Kind: "account", Account: &notice{Seq: e.Seq, Time: e.Time, Active: &e.Active, Status: *cmp.Or(e.Status, new(""))}}
		return d.interpret(in.from(e.Did, e.Seq, e.Time), malformed(err), now)
	case header.Type == "#sync":
		var e atproto.SyncSubscribeRepos_Sync
		err := e.UnmarshalCBOR(bytes.NewReader(body))
		in := envelope{Kind: "sync"}
		m, err := d.interpret(in.from(e.Did, e.Seq, e.Time), malformed(err), now)
		if !bytes.Contains(e.Blocks, emptyTree[:]) { // the records of an imported repo come in no commit
			m.change = readRepo(m.did)
		}
		return m, err
	}
	return message{}, fmt.Errorf("%w: %.80q", errUnknownMessage, header.Type)
}

// readRemark returns what an error frame or an #info says.
func readRemark(header frameHeader, body []byte) error {
	var said struct{ Name, Error, Message string }
	switch err := cbor.Unmarshal(body, &said); {
	case err != nil:
		return malformed(err)
	case header.Op == opError:
		return complaint{said.Error, said.Message}
	case said.Name == "OutdatedCursor":
		return errOutdated
	}
	return fmt.Errorf("%w: #info %.80q", errUnknownMessage, said.Name)
}

// from adds what every event of a firehose has.
func (e *envelope) from(did string, seq int64, at string) *envelope {
	e.Type, e.DID, e.Payload.Seq = "message", did, seq
	e.TimeUS, _ = normalize.Time(at) // without one, the event still counts
	return e
}

// readRepo has a repo read in full. Unlike a Resync, it does so for a stranger too.
func readRepo(did syntax.DID) record.Change {
	return record.Enqueue{DID: did, Work: record.Work{Repo: record.Desynced}}
}
