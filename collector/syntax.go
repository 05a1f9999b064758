package collector

import (
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// Indigo's regular expressions cost more than all the rest of a frame. These
// shortcuts accept only the usual shapes, and leave any other to its verdict.

const (
	tidLength = 13
	cidLength = 59 // version 1, SHA-256, base 32
	// maxKnownCollections bounds what a stream of ever new names can cost.
	maxKnownCollections = 1000
)

var base32 = func() (digits [256]bool) {
	for _, digit := range "234567abcdefghijklmnopqrstuvwxyz" {
		digits[digit] = true
	}
	return digits
}()

func isBase32(text string, length int) bool {
	ok := len(text) == length
	for i := 0; ok && i < len(text); i++ {
		ok = base32[text[i]]
	}
	return ok
}

func parseTID(text string) (syntax.TID, error) {
	if isBase32(text, tidLength) && text[0] == '3' {
		return syntax.TID(text), nil
	}
	return syntax.ParseTID(text)
}

func parseRecordKey(text string) (syntax.RecordKey, error) {
	if isBase32(text, tidLength) {
		return syntax.RecordKey(text), nil
	}
	return syntax.ParseRecordKey(text)
}

func parseCID(text string) (syntax.CID, error) {
	if isBase32(text, cidLength) {
		return syntax.CID(text), nil
	}
	return syntax.ParseCID(text)
}

// knownCollections remembers the NSIDs that passed.
type knownCollections map[string]bool

func (known knownCollections) parse(text string) (syntax.NSID, error) {
	if known[text] {
		return syntax.NSID(text), nil
	}
	collection, err := syntax.ParseNSID(text)
	if err == nil && len(known) < maxKnownCollections {
		known[strings.Clone(text)] = true // text is part of a frame
	}
	return collection, err
}
