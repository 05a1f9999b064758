package simnet

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"github.com/gorilla/websocket"
	"github.com/ipfs/go-cid"
)

// FirehosePath is where a Firehose is served.
const FirehosePath = "/xrpc/com.atproto.sync.subscribeRepos"

// A Firehose serves subscribeRepos as the reference PDS does: the cursor is exclusive, none means
// live, and one past the last seq gets FutureCursor. It serves any other path too.
type Firehose struct {
	feed
	URL string

	seq, floor int64
}

// StartFirehose serves an empty firehose on loopback until the test ends.
func StartFirehose(t testing.TB) *Firehose {
	f := &Firehose{}
	f.URL = "ws://" + f.start(t, f) + FirehosePath
	return f
}

// Emit publishes an event of a type such as "#commit", with the next seq and a time.
func (f *Firehose) Emit(at int64, kind string, fields map[string]any) {
	body := object{"seq": f.next(), "time": datetime(at)}
	maps.Copy(body, fields)
	f.add(message{data: LabelFrame(1, kind, body), position: body["seq"].(int64)})
}

// Append publishes any bytes in the place of the next event.
func (f *Firehose) Append(frame []byte) { f.add(message{data: frame, position: f.next()}) }

func (f *Firehose) next() (seq int64) {
	f.locked(func() {
		f.seq++
		seq = f.seq
	})
	return seq
}

// Forget makes the events so far too old to replay.
func (f *Firehose) Forget() { f.locked(func() { f.floor = f.seq }) }

// Wipe starts again from the first seq. No connection may be open.
func (f *Firehose) Wipe() { f.locked(func() { f.messages, f.seq, f.floor = nil, 0, 0 }) }

func (f *Firehose) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var head, floor int64
	f.locked(func() { head, floor = f.seq, f.floor })
	f.serve(w, r, func(c *client, cursor int64) {
		switch {
		case !r.URL.Query().Has("cursor"):
			cursor = head
		case cursor > head:
			_ = c.socket.WriteMessage(websocket.BinaryMessage, LabelFrame(-1, "", object{"error": "FutureCursor", "message": "Cursor in the future."}))
			return
		case cursor < floor:
			_ = c.socket.WriteMessage(websocket.BinaryMessage, LabelFrame(1, "#info", object{"name": "OutdatedCursor"}))
			cursor = floor
		}
		f.send(c, websocket.BinaryMessage, func(m message) ([]byte, bool) { return m.data, m.position > cursor })
	})
}

// An Op is one operation of a commit. Block is the record in CBOR, and nil for a delete.
type Op struct {
	Action, Path string
	Block        []byte
}

// RepoCommit returns the fields of a #commit whose rev is a time.
func RepoCommit(at int64, did string, ops ...Op) map[string]any {
	listed, blocks := []object{}, [][]byte{}
	for _, op := range ops {
		entry := object{"action": op.Action, "path": op.Path, "cid": nil}
		if op.Block != nil {
			entry["cid"], blocks = Link(op.Block), append(blocks, op.Block)
		}
		listed = append(listed, entry)
	}
	return object{"repo": did, "rev": TID(at), "since": nil, "ops": listed, "blocks": CAR(blocks...), "blobs": []any{}, "tooBig": false}
}

// CBOR encodes a value as a repo does.
func CBOR(value any) []byte { return must(must(cbor.CanonicalEncOptions().EncMode()).Marshal(value)) }

// Link is the link to a block, as CBOR has it.
func Link(block []byte) cbor.Tag {
	return cbor.Tag{Number: 42, Content: append([]byte{0}, BlockCID(block).Bytes()...)}
}

// BlockCID names a block of CBOR.
func BlockCID(block []byte) cid.Cid {
	digest := sha256.Sum256(block)
	return must(cid.Cast(append([]byte{1, cid.DagCBOR, 0x12, sha256.Size}, digest[:]...)))
}

// CAR returns a file of blocks, whose root is none of them.
func CAR(blocks ...[]byte) []byte {
	section := func(data []byte) []byte { return append(binary.AppendUvarint(nil, uint64(len(data))), data...) }
	file := section(CBOR(object{"version": 1, "roots": []any{Link(nil)}}))
	for _, block := range blocks {
		file = append(file, section(slices.Concat(BlockCID(block).Bytes(), block))...)
	}
	return file
}
