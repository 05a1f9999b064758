package simnet

import (
	"cmp"
	"net/http"
	"sync"
	"testing"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/labeling"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/fxamacker/cbor/v2"
	"github.com/gorilla/websocket"
)

// A Label is what a test says about a subject. Empty fields are left out.
type Label struct {
	URI, Val, CID string
	Neg           bool
	CTS, Exp      string // datetimes; CTS defaults to the start of 2026
}

// A Labeler signs labels with a real key and serves them over subscribeLabels.
// Its cursor is exclusive, and one past its last seq gets FutureCursor.
type Labeler struct {
	feed
	DID string
	URL string // its #atproto_labeler endpoint

	signing sync.Mutex
	key     atcrypto.PrivateKey
	seq     int64
	source  string
}

// StartLabeler serves a labeler on loopback until the test ends.
func StartLabeler(t testing.TB, did string) *Labeler {
	l := &Labeler{DID: did}
	l.Rotate()
	mux := http.NewServeMux()
	mux.HandleFunc("GET /xrpc/com.atproto.label.subscribeLabels", l.subscribe)
	l.URL = "http://" + l.start(t, mux)
	return l
}

// Rotate changes the key for later labels and documents.
func (l *Labeler) Rotate() {
	l.signing.Lock()
	defer l.signing.Unlock()
	l.key = must(atcrypto.GeneratePrivateKeyK256())
}

// SignAs makes did the source of later labels, as an endpoint does that serves another labeler.
func (l *Labeler) SignAs(did string) {
	l.signing.Lock()
	defer l.signing.Unlock()
	l.source = did
}

// Document returns the labeler's DID document as it now stands.
func (l *Labeler) Document() identity.DIDDocument {
	l.signing.Lock()
	defer l.signing.Unlock()
	return identity.DIDDocument{
		DID: syntax.DID(l.DID),
		VerificationMethod: []identity.DocVerificationMethod{{
			ID: l.DID + "#atproto_label", Type: "Multikey", Controller: l.DID,
			PublicKeyMultibase: must(l.key.PublicKey()).Multibase(),
		}},
		Service: []identity.DocService{{ID: "#atproto_labeler", Type: "AtprotoLabeler", ServiceEndpoint: l.URL}},
	}
}

// Emit signs labels and publishes them in one frame, whose seq it returns.
func (l *Labeler) Emit(labels ...Label) int64 {
	signed := make([]labeling.Label, len(labels))
	for i, label := range labels {
		signed[i] = l.Sign(label)
	}
	return l.Publish(signed...)
}

// Sign returns a label as this labeler would send it.
func (l *Labeler) Sign(label Label) labeling.Label {
	l.signing.Lock()
	defer l.signing.Unlock()
	signed := labeling.Label{
		Version: 1, SourceDID: cmp.Or(l.source, l.DID), URI: label.URI, Val: label.Val, CreatedAt: label.CTS,
		CID: optional(label.CID), ExpiresAt: optional(label.Exp), Negated: optional(label.Neg),
	}
	if label.CTS == "" {
		signed.CreatedAt = datetime(startUS)
	}
	if err := signed.Sign(l.key); err != nil {
		panic(err)
	}
	return signed
}

// Publish sends labels as they are, forged or not, in one frame, whose seq it returns.
func (l *Labeler) Publish(labels ...labeling.Label) int64 {
	l.signing.Lock()
	defer l.signing.Unlock()
	l.seq++
	l.add(message{data: LabelFrame(1, "#labels", object{"seq": l.seq, "labels": labels}), position: l.seq})
	return l.seq
}

// Append adds any bytes as a frame, which passes every cursor.
func (l *Labeler) Append(frame []byte) { l.add(message{data: frame}) }

// LabelFrame encodes a header and a body of subscribeLabels.
func LabelFrame(op int, kind string, body map[string]any) []byte {
	header := object{"op": op}
	if kind != "" {
		header["t"] = kind
	}
	canonical := must(cbor.CanonicalEncOptions().EncMode())
	return append(must(canonical.Marshal(header)), must(canonical.Marshal(body))...)
}

func (l *Labeler) subscribe(w http.ResponseWriter, r *http.Request) {
	l.serve(w, r, func(c *client, cursor int64) {
		l.signing.Lock()
		head := l.seq
		l.signing.Unlock()
		if cursor > head {
			_ = c.socket.WriteMessage(websocket.BinaryMessage, LabelFrame(-1, "", object{"error": "FutureCursor"}))
			return
		}
		l.send(c, websocket.BinaryMessage, func(m message) ([]byte, bool) { return m.data, m.position == 0 || m.position > cursor })
	})
}

func optional[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// must is for calls that only a bug in this package could make fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
