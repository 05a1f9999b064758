package record

import (
	"fmt"
	"strconv"
	"strings"
)

// A Position identifies a commit. The zero Position is an empty store's head.
type Position struct {
	// Offset counts the bytes ever logged, so that the log is capped by size.
	Offset uint64
	// Nonce tells apart two histories that grew from one restored snapshot.
	Nonce uint64
}

// String gives the form of a Redis stream ID.
func (p Position) String() string {
	return strconv.FormatUint(p.Offset, 10) + "-" + strconv.FormatUint(p.Nonce, 10)
}

// Next is the least position after p.
func (p Position) Next() Position { return Position{p.Offset, p.Nonce + 1} }

// ParsePosition reverses String.
func ParsePosition(text string) (Position, error) {
	first, second, _ := strings.Cut(text, "-")
	offset, errOffset := strconv.ParseUint(first, 10, 63)
	nonce, errNonce := strconv.ParseUint(second, 10, 63)
	if errOffset != nil || errNonce != nil {
		return Position{}, fmt.Errorf("%.50q is not a position in the change log", text)
	}
	return Position{offset, nonce}, nil
}
