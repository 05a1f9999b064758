// Package simnet is a stand-in network for tests and benchmarks: seeded event
// streams, a Jetstream and a labeler on real loopback sockets, and a naive model
// of what an index should hold. It imports nothing of the product, so that it
// stays a second opinion. All times are Unix microseconds.
package simnet

import (
	"bytes"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"regexp"
	"time"
)

type event struct {
	DID      string `json:"did"`
	TimeUS   int64  `json:"time_us"`
	Kind     string `json:"kind"`
	Commit   commit `json:"commit,omitzero"`
	Account  notice `json:"account,omitzero"`
	Identity notice `json:"identity,omitzero"`
}

type commit struct {
	Rev        string          `json:"rev"`
	Operation  string          `json:"operation"`
	Collection string          `json:"collection"`
	RKey       string          `json:"rkey"`
	Record     json.RawMessage `json:"record,omitempty"`
	CID        string          `json:"cid,omitempty"`
}

// A notice is the inside of an account or identity event.
type notice struct {
	Active *bool  `json:"active,omitempty"`
	DID    string `json:"did"`
	Seq    int64  `json:"seq"`
	Status string `json:"status,omitempty"`
	Time   string `json:"time"`
}

func (e event) encode() []byte {
	var frame bytes.Buffer
	encoder := json.NewEncoder(&frame)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(e); err != nil {
		panic(fmt.Sprintf("simnet: a record must be JSON: %v", err))
	}
	return bytes.TrimSpace(frame.Bytes())
}

// Create is the frame of a record written at a time, which gives both its rev
// and its time_us. The body is any JSON, and its CID is CID(body).
func Create(at int64, did, collection, rkey, body string) []byte {
	return commitFrame(at, did, commit{"", "create", collection, rkey, []byte(body), CID([]byte(body))})
}

// Update is like Create.
func Update(at int64, did, collection, rkey, body string) []byte {
	return commitFrame(at, did, commit{"", "update", collection, rkey, []byte(body), CID([]byte(body))})
}

// Delete is like Create, with no record or CID.
func Delete(at int64, did, collection, rkey string) []byte {
	return commitFrame(at, did, commit{Operation: "delete", Collection: collection, RKey: rkey})
}

func commitFrame(at int64, did string, c commit) []byte {
	c.Rev = TID(at)
	return event{DID: did, TimeUS: at, Kind: "commit", Commit: c}.encode()
}

// Account is the frame of a new status, such as "deactivated". Empty means active.
func Account(at int64, did, status string) []byte {
	inner := noticeAt(at, did)
	inner.Active, inner.Status = new(status == ""), status
	return event{DID: did, TimeUS: at, Kind: "account", Account: inner}.encode()
}

// Identity is the frame that says a DID's document may have changed.
func Identity(at int64, did string) []byte {
	return event{DID: did, TimeUS: at, Kind: "identity", Identity: noticeAt(at, did)}.encode()
}

func noticeAt(at int64, did string) notice {
	return notice{DID: did, Seq: at, Time: time.UnixMicro(at).UTC().Format(time.RFC3339Nano)}
}

var arrival = regexp.MustCompile(`^(\{"did":"[^"]*","time_us":)-?\d+`)

// Arriving copies a frame of this package with another time_us, as another host would send it.
func Arriving(at int64, frame []byte) []byte {
	return arrival.ReplaceAll(frame, fmt.Appendf(nil, "${1}%d", at))
}

// DID returns a well-formed did:plc for each n ≥ 0. They sort as their numbers do.
func DID(n int) string {
	letters := fmt.Appendf(nil, "%024d", n)
	for i := range letters {
		letters[i] += 'a' - '0'
	}
	return "did:plc:" + string(letters)
}

var base32Lower = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// CID returns a well-formed CIDv1 (dag-cbor, sha-256). It hashes data as given,
// not its DAG-CBOR form, so it identifies a record but does not verify it.
func CID(data []byte) string {
	sum := sha256.Sum256(data)
	return "b" + base32Lower.EncodeToString(append([]byte{0x01, 0x71, 0x12, 0x20}, sum[:]...))
}

// TID encodes a time as a TID with clock ID 0.
func TID(at int64) string {
	const alphabet = "234567abcdefghijklmnopqrstuvwxyz"
	var b [13]byte
	for i, v := len(b)-1, uint64(at)<<10; i >= 0; i, v = i-1, v>>5 {
		b[i] = alphabet[v&31]
	}
	return string(b[:])
}
