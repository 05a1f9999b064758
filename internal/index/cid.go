package index

import (
	"encoding/base32"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// The usual CID is cidStart and 56 digits of base 32, which are 35 whole bytes.
// It is held as those, after a byte that no CID starts with. Any other is held as it is.
const (
	cidStart, packedStart = "baf", "\x00"
	cidDigits, cidBytes   = 56, 35
)

var cidEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

func packCID(cid syntax.CID) string {
	if digits, ok := strings.CutPrefix(string(cid), cidStart); ok && len(digits) == cidDigits {
		if raw, err := cidEncoding.DecodeString(digits); err == nil && len(raw) == cidBytes {
			return packedStart + string(raw)
		}
	}
	return string(cid)
}

func unpackCID(held string) syntax.CID {
	raw, packed := strings.CutPrefix(held, packedStart)
	if !packed {
		return syntax.CID(held)
	}
	text := append(make([]byte, 0, len(cidStart)+cidDigits), cidStart...)
	return syntax.CID(cidEncoding.AppendEncode(text, []byte(raw)))
}
