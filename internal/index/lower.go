package index

import (
	"encoding/binary"
	"strings"
	"unicode"
	"unicode/utf8"
)

// lowerer returns a strings.ToLower whose result lasts until its next call, and so costs a scan no allocation.
func lowerer() func(text string) []byte {
	var lower []byte
	return func(text string) []byte {
		lower = appendLower(lower[:0], bytesOf(text))
		return lower
	}
}

// appendLower takes eight bytes at a step where they are all ASCII.
func appendLower(lower, text []byte) []byte {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for len(text) > 0 {
		if len(text) < 8 || binary.LittleEndian.Uint64(text)&highs != 0 {
			r, size := utf8.DecodeRune(text)
			lower, text = utf8.AppendRune(lower, unicode.ToLower(r)), text[size:]
			continue
		}
		// Each sum sets the high bit of the bytes from its letter on.
		word := binary.LittleEndian.Uint64(text)
		capitals := (word + ones*(0x80-'A')) &^ (word + ones*(0x80-'Z'-1)) & highs
		lower, text = binary.LittleEndian.AppendUint64(lower, word|capitals>>2), text[8:]
	}
	return lower
}

func lowerASCII(text string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, text)
}
