package collector

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bluesky-social/indigo/atproto/labeling"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/fxamacker/cbor/v2"

	"endorsed/internal/record"
	"endorsed/normalize"
)

// A frameHeader begins each frame of a labeler or a firehose.
type frameHeader struct {
	Op   int    `cbor:"op"`
	Type string `cbor:"t"`
}

const opMessage, opError = 1, -1

// A labelFrame is one message of subscribeLabels. Which fields are set depends
// on its type; none is for a type that we do not know.
type labelFrame struct {
	Seq    int64             `cbor:"seq"`
	Labels []cbor.RawMessage `cbor:"labels"` // raw, so that a bad one spoils no other

	Info    string `cbor:"name"`
	Error   string `cbor:"error"`
	Message string `cbor:"message"`
}

func decodeLabelFrame(frame []byte) (labelFrame, error) {
	var header frameHeader
	rest, err := cbor.UnmarshalFirst(frame, &header)
	if err != nil {
		return labelFrame{}, err
	}
	var body labelFrame
	switch {
	case header.Op == opError:
		err = cbor.Unmarshal(rest, &body)
		return labelFrame{Error: body.Error, Message: body.Message}, err
	case header.Op == opMessage && header.Type == "#info":
		err = cbor.Unmarshal(rest, &body)
		return labelFrame{Info: body.Info, Message: body.Message}, err
	case header.Op == opMessage && header.Type == "#labels":
		err = cbor.Unmarshal(rest, &body)
		return labelFrame{Seq: body.Seq, Labels: body.Labels}, err
	}
	return labelFrame{}, nil
}

// decodeLabel checks everything about a label but its signature.
func decodeLabel(raw []byte) (*labeling.Label, record.Label, error) {
	var signed labeling.Label
	if err := cbor.Unmarshal(raw, &signed); err != nil {
		return nil, record.Label{}, err
	}
	if err := signed.VerifySyntax(); err != nil {
		return nil, record.Label{}, err
	}
	if len(signed.Val) > record.MaxLabelValue {
		return nil, record.Label{}, fmt.Errorf("its value is over %d bytes", record.MaxLabelValue)
	}
	label := record.Label{
		Src: syntax.DID(signed.SourceDID), URI: signed.URI, Val: signed.Val, CTS: signed.CreatedAt,
		Neg: signed.Negated != nil && *signed.Negated,
	}
	if signed.CID != nil {
		label.CID = *signed.CID
	}
	var ok bool
	label.At, ok = normalize.Time(label.CTS)
	if !ok {
		return nil, record.Label{}, errors.New("its cts is not a time")
	}
	if signed.ExpiresAt != nil {
		expiry, ok := normalize.Time(*signed.ExpiresAt)
		if !ok {
			return nil, record.Label{}, errors.New("its exp is not a time")
		}
		label.Exp = max(1, expiry) // zero would mean never
	}
	return &signed, label, nil
}

// concerns reports whether uri is an account, or a record of a wanted collection.
func concerns(uri string, wanted func(syntax.NSID) bool) bool {
	if strings.HasPrefix(uri, "did:") {
		_, err := syntax.ParseDID(uri)
		return err == nil
	}
	ref, err := record.ParseRef(uri)
	return err == nil && wanted(ref.Collection())
}
