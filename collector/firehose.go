package collector

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/atdata"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/fxamacker/cbor/v2"
	"github.com/go-json-experiment/json"
	"github.com/ipfs/go-cid"
	car "github.com/ipld/go-car/util"

	"endorsed/internal/record"
	"endorsed/normalize"
)

// A firehose is the stream of a PDS or a relay. It is read as one more kind of host, with three differences.
//
// It cannot replay from a time. Without a seq of its own it is read from its oldest event, and if the store
// has followed anything before, that is a gap. So is leaving it, since it may have had only a few accounts.
//
// A PDS that is wiped numbers its events from 1 again, and says FutureCursor only until it has passed our seq.
// So each connection asks for the last event once more, and starts over unless it gets that. To tell, a firehose's
// seq is kept with check digits from its event's time. It still only rises, as lazy progress must.
//
// It may have nothing to say for days. So the cursor also moves when it answers a ping after a lull.

const (
	// FirehosePath ends the URL of a firehose.
	FirehosePath = "/xrpc/com.atproto.sync.subscribeRepos"
	// firehoseIDs is added to the id of a firehose, so that a stored id shows its kind.
	firehoseIDs = 1 << 33
	// checks is the modulus of the check digits. It is a prime, so that times in whole seconds use them all.
	checks = 65521
)

// ErrNotAlone refuses a list in which a firehose could stand in for a host that has other accounts.
var ErrNotAlone = errors.New("a firehose must be the only URL, since no other host has its accounts and sequence numbers")

// IsFirehose reports whether an address is that of a firehose.
func IsFirehose(address *url.URL) bool {
	return strings.HasSuffix(strings.TrimSuffix(address.Path, "/"), FirehosePath)
}

// splitFrame returns the type and the body of a frame of a firehose or a labeler. An error frame
// gives a hostError, and an #info errOutdated or errUnknownMessage. An unknown op has no type.
func splitFrame(frame []byte) (kind string, body []byte, err error) {
	const opMessage, opError = 1, -1
	var header struct {
		Op   int    `cbor:"op"`
		Type string `cbor:"t"`
	}
	body, err = cbor.UnmarshalFirst(frame, &header)
	switch {
	case err != nil:
		return "", nil, fmt.Errorf("%w: it lacks the CBOR header of a firehose or a labeler", errMalformed)
	case header.Op != opMessage && header.Op != opError:
		return "", nil, nil
	case header.Op == opMessage && header.Type != "#info":
		return header.Type, body, nil
	}
	var said struct{ Name, Error, Message string }
	switch err := cbor.Unmarshal(body, &said); {
	case err != nil:
		return "", nil, malformed(err)
	case header.Op == opError:
		return "", nil, hostError{said.Error, said.Message}
	case said.Name == "OutdatedCursor":
		return "", nil, errOutdated
	}
	return "", nil, fmt.Errorf("%w: #info %.80q", errUnknownMessage, said.Name)
}

// noticeDecoder matches names exactly, and lets a bad byte in a handle or a status spoil only that text.
var noticeDecoder, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, FieldNameMatching: cbor.FieldNameMatchingCaseSensitive}.DecMode()

// emptyTree is the digest of the root of a repo without records.
var emptyTree = sha256.Sum256([]byte("\xa2\x61e\x80\x61l\xf6"))

// decodeFirehose decodes a frame of subscribeRepos, which may have been cut at maxFrame.
func decodeFirehose(frame []byte, wanted []syntax.NSID, now time.Time) (event, error) {
	kind, body, err := splitFrame(frame)
	switch {
	case err != nil:
		return event{}, err
	case kind == "":
		return event{}, fmt.Errorf("%w: it lacks the CBOR header of a firehose", errMalformed)
	case kind == "#commit":
		return decodeCommit(body, wanted, now)
	case kind != "#identity" && kind != "#account" && kind != "#sync":
		return event{}, fmt.Errorf("%w: %.80q", errUnknownMessage, kind)
	}
	var in struct {
		notice
		DID    string `json:"did"`
		Blocks []byte `json:"blocks"`
	}
	if err := noticeDecoder.Unmarshal(body, &in); err != nil {
		return event{}, malformed(err)
	}
	e, err := firehoseEvent(kind[1:], in.DID, &in.notice, now)
	if kind == "#sync" && !bytes.Contains(in.Blocks, emptyTree[:]) { // the records of an imported repo come in no commit
		e.changes = []record.Change{resyncInFull(e.did)}
	}
	return e, err
}

// firehoseEvent decodes what Jetstream would have made of an event, and adds the check digits to its seq.
func firehoseEvent(kind, did string, n *notice, now time.Time) (event, error) {
	in := envelope{Type: "message", Kind: kind, DID: did, Account: n, Identity: n, Payload: payload{Seq: n.Seq}}
	in.TimeUS, _ = normalize.Time(n.Time) // without one, the event still counts
	e, err := in.event(now)
	if e.seq != 0 {
		e.seq = e.seq*checks + e.timeUS%checks
	}
	return e, err
}

// resyncInFull has a repo read whole. Unlike a record.Resync, it does so for an unknown account too.
func resyncInFull(did syntax.DID) record.Change {
	return record.Enqueue{DID: did, Work: record.Work{Repo: record.Desynced}}
}

// decodeCommit gives a write for each operation on a wanted collection.
//
// A record that cannot be had from the commit is written without a body, which supersedes the version
// before it and makes its author known. The Resync that follows then fetches it. That covers a commit
// whose blocks are too large to decode too, since its operations and its time come before them.
func decodeCommit(body []byte, wanted []syntax.NSID, now time.Time) (event, error) {
	var in atproto.SyncSubscribeRepos_Commit
	if err := in.UnmarshalCBOR(bytes.NewReader(body)); err != nil && (in.Ops == nil || in.Rev == "" || in.Seq == 0) {
		return event{}, malformed(err)
	}
	if slices.Contains(in.Ops, nil) {
		return event{}, errMalformed
	}
	e, err := firehoseEvent("sync", in.Repo, &notice{Seq: in.Seq, Time: in.Time}, now)
	if err != nil {
		return e, err
	}
	blocks := sync.OnceValue(func() map[cid.Cid][]byte { return readBlocks(in.Blocks) })
	incomplete := false
	e.changes = nil
	for _, op := range in.Ops {
		c := commit{Rev: in.Rev, Operation: op.Action}
		c.Collection, c.RKey, _ = strings.Cut(op.Path, "/")
		if !slices.Contains(wanted, syntax.NSID(c.Collection)) {
			continue
		}
		if op.Cid != nil {
			c.CID, c.Record = op.Cid.String(), toJSON(blocks()[cid.Cid(*op.Cid)])
		}
		write, err := c.write(e.did)
		if err != nil {
			e.invalid = append(e.invalid, err)
		} else {
			e.changes = append(e.changes, write)
		}
		incomplete = incomplete || err != nil || write.CID != "" && write.Body == ""
	}
	if in.TooBig { // even its operations may be left out
		e.changes = append(e.changes, resyncInFull(e.did))
	} else if incomplete {
		e.changes = append(e.changes, record.Resync{DID: e.did})
	}
	return e, nil
}

// readBlocks returns the blocks of a CAR file, up to the first that is broken. It uses the
// package under indigo's own reader, which would itself add over 3 MB of IPFS to the binary.
func readBlocks(file []byte) map[cid.Cid][]byte {
	blocks, reader := map[cid.Cid][]byte{}, bufio.NewReader(bytes.NewReader(file))
	if _, err := car.LdRead(reader); err != nil { // the header
		return nil
	}
	for {
		id, block, err := car.ReadNode(reader)
		if err != nil {
			return blocks
		}
		blocks[id] = block
	}
}

// toJSON returns a record as getRecord gives it, or nothing if block has none.
func toJSON(block []byte) rawJSON {
	if cbor.Wellformed(block) != nil { // indigo would follow any depth of nesting
		return ""
	}
	value, err := atdata.UnmarshalCBOR(block)
	if err != nil {
		return ""
	}
	text, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		return ""
	}
	return rawJSON(text)
}
