package collector

import (
	"bufio"
	"bytes"
	"cmp"
	"log/slog"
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
)

// readCommit gives a write for each operation on a wanted collection.
//
// A record that cannot be had from the commit is written without a body, which supersedes the version
// before it and makes its author known. The Resync that follows then fetches it. That covers a commit
// whose blocks are too large to decode too, since its operations and its time come before them.
func (d *decoder) readCommit(h *host, body []byte, now time.Time) (message, error) {
	var e atproto.SyncSubscribeRepos_Commit
	err := e.UnmarshalCBOR(bytes.NewReader(body))
	if slices.Contains(e.Ops, nil) || err != nil && (e.Ops == nil || e.Rev == "" || e.Seq == 0) {
		return message{}, cmp.Or(malformed(err), errMalformed)
	}
	in := envelope{Kind: "sync"}
	m, err := d.interpret(in.from(e.Repo, e.Seq, e.Time), nil, now)
	if err != nil {
		return m, err
	}
	resync, blocks := m.change, sync.OnceValue(func() map[cid.Cid][]byte { return readBlocks(e.Blocks) })
	m.change = nil
	for _, op := range e.Ops {
		c := commit{Rev: e.Rev, Operation: op.Action}
		c.Collection, c.RKey, _ = strings.Cut(op.Path, "/")
		if !slices.Contains(h.wanted, syntax.NSID(c.Collection)) {
			continue
		}
		if op.Cid != nil {
			c.CID, c.Record = op.Cid.String(), toJSON(blocks()[cid.Cid(*op.Cid)])
		}
		write, err := d.write(m.did, &c)
		if err != nil {
			d.skips.Note(invalidEvent, slog.Any("error", err))
		} else {
			m.writes = append(m.writes, write)
		}
		if err != nil || write.CID != "" && write.Body == "" {
			m.change = resync
		}
	}
	if e.TooBig { // even its operations may be left out
		m.change = readRepo(m.did)
	}
	return m, nil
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

// toJSON returns a record as getRecord gives it, or nothing if block holds none.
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
