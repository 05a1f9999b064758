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

var errCursor = engine.Errorf(invalidCursor, "the cursor is malformed, or belongs to another list or order")

func orderTag(order index.Order) string {
	if order.Ascending {
		return "+" + order.Field
	}
	return "-" + order.Field
}

// encodeCursor writes a place in the order that tag names. The text goes last,
// as only it may hold a line break.
func encodeCursor(tag string, place index.Cursor) string {
	plain := append(make([]byte, 0, 256), tag...)
	plain = strconv.AppendInt(append(plain, '\n'), place.Number, 36)
	plain = append(append(plain, '\n'), place.URI...)
	plain = append(append(plain, '\n'), place.Text...)
	return string(base64.RawURLEncoding.AppendEncode(make([]byte, 0, 384), plain))
}

// decodeCursor takes only what encodeCursor writes with the same tag. No cursor is nil.
func decodeCursor(cursor, tag string, validURI func(string) bool) (*index.Cursor, error) {
	if cursor == "" {
		return nil, nil
	}
	if len(cursor) > maxCursor {
		return nil, errCursor
	}
	// Whatever fails to parse will also fail to encode the same.
	plain, _ := base64.RawURLEncoding.DecodeString(cursor)
	parts := strings.SplitN(string(plain), "\n", 4)
	if len(parts) < 4 {
		return nil, errCursor
	}
	place := index.Cursor{URI: parts[2], Text: parts[3]}
	place.Number, _ = strconv.ParseInt(parts[1], 36, 64)
	if encodeCursor(tag, place) != cursor || len(place.URI) > maxCursorURI || !validURI(place.URI) {
		return nil, errCursor
	}
	return &place, nil
}

func isRecordURI(uri string) bool {
	_, err := record.ParseRef(uri)
	return err == nil
}

// A feed's cursor shows its mode and time, and ends in an ordinary cursor.
func encodeFeedCursor(mode string, place index.Cursor) string {
	return "v1:" + mode + ":" + timestamp(place.Number) + ":" + encodeCursor("", place)
}

func decodeFeedCursor(cursor, mode string) (*index.Cursor, error) {
	if cursor == "" {
		return nil, nil
	}
	place, _ := decodeCursor(cursor[strings.LastIndexByte(cursor, ':')+1:], "", isRecordURI)
	if place == nil || encodeFeedCursor(mode, *place) != cursor {
		return nil, errCursor
	}
	return place, nil
}
