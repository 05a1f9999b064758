package graphql

import (
	"encoding/base64"
	"strconv"
	"strings"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

const (
	maxCursor    = 8192
	maxCursorURI = 4096
)

// ErrCursor refuses a cursor.
var ErrCursor = engine.Errorf(invalidCursor, "the cursor is malformed, or belongs to another list or order")

func orderTag(order index.Order) string {
	if order.Ascending {
		return "+" + order.Field
	}
	return "-" + order.Field
}

// EncodeCursor writes a place in the order that tag names. The text goes last,
// as only it may hold a line break.
func EncodeCursor(tag string, place index.Cursor) string {
	plain := append(make([]byte, 0, 256), tag...)
	plain = strconv.AppendInt(append(plain, '\n'), place.Number, 36)
	plain = append(append(plain, '\n'), place.URI...)
	plain = append(append(plain, '\n'), place.Text...)
	return string(base64.RawURLEncoding.AppendEncode(make([]byte, 0, 384), plain))
}

// DecodeCursor takes only what EncodeCursor writes with the same tag. No cursor is nil.
func DecodeCursor(cursor, tag string, validURI func(string) bool) (*index.Cursor, error) {
	if cursor == "" {
		return nil, nil
	}
	if len(cursor) > maxCursor {
		return nil, ErrCursor
	}
	// Whatever fails to parse will also fail to encode the same.
	plain, _ := base64.RawURLEncoding.DecodeString(cursor)
	parts := strings.SplitN(string(plain), "\n", 4)
	if len(parts) < 4 {
		return nil, ErrCursor
	}
	place := index.Cursor{URI: parts[2], Text: parts[3]}
	place.Number, _ = strconv.ParseInt(parts[1], 36, 64)
	if EncodeCursor(tag, place) != cursor || len(place.URI) > maxCursorURI || !validURI(place.URI) {
		return nil, ErrCursor
	}
	return &place, nil
}

// IsRecordURI is the check of a cursor that may name any record.
func IsRecordURI(uri string) bool {
	_, err := record.ParseRef(uri)
	return err == nil
}
