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

// appendCID appends a CID, packed, as a text.
func appendCID(data []byte, cid syntax.CID) []byte {
	digits, usual := strings.CutPrefix(string(cid), cidStart)
	if usual && len(digits) == cidDigits {
		packed := append(append(data, byte(len(packedStart)+cidBytes)), packedStart...)
		whole, err := cidEncoding.AppendDecode(packed, bytesOf(digits))
		if err == nil && len(whole)-len(packed) == cidBytes {
			return whole
		}
	}
	return appendText(data, cid)
}

func unpackCID(text []byte, held string) []byte {
	raw, packed := strings.CutPrefix(held, packedStart)
	if !packed {
		return append(text, held...)
	}
	return cidEncoding.AppendEncode(append(text, cidStart...), bytesOf(raw))
}
