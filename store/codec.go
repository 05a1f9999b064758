package store

import (
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/record"
)

// A row's key is its space, a colon and its ID. A record's value is
// one line, "rev cid sortAt indexedAt source", and then its body untouched.
// Every other row is JSON.

const (
	fromStream  = "s"
	fromListing = "l"
	tidLength   = 13
)

// Strangers' text may not be UTF-8, and must not fail a commit.
var lenient = jsontext.AllowInvalidUTF8(true)

func encodeKey(key record.Key) string { return string(key.Space) + ":" + key.ID }

func decodeKey(name string) record.Key {
	if len(name) < 2 {
		return record.Key{}
	}
	return record.Key{Space: record.Space(name[0]), ID: name[2:]}
}

func appendRow(b []byte, row record.Row) ([]byte, error) {
	r, ok := row.(record.Record)
	if !ok {
		encoded, err := json.Marshal(row, lenient)
		return append(b, encoded...), err
	}
	source := fromStream
	if r.Backfilled {
		source = fromListing
	}
	b = append(append(b, r.Rev...), ' ')
	b = append(append(b, r.CID...), ' ')
	b = append(strconv.AppendInt(b, r.SortAt, 10), ' ')
	b = append(strconv.AppendInt(b, r.IndexedAt, 10), ' ')
	b = append(append(b, source...), '\n')
	return append(b, r.Body...), nil
}

// decodeRows gives nil for an unreadable row, as for a missing one: a backfill
// restores it, and the rest of the store stays in service.
func (s *Store) decodeRows(names, values []string) []record.Row {
	rows := make([]record.Row, len(names))
	for i, value := range values {
		if value == "" {
			continue
		}
		row, err := s.decodeRow(decodeKey(names[i]), value)
		if err != nil {
			slog.Error("ignoring a damaged row; a backfill restores it", "key", names[i], "error", err)
			continue
		}
		rows[i] = row
	}
	return rows
}

func (s *Store) decodeRow(key record.Key, value string) (record.Row, error) {
	switch key.Space {
	case record.Records:
		return decodeRecord(key.ID, value)
	case record.Actors:
		if s.Older() {
			old, err := decodeJSON[OlderActor](value)
			return old.Migrated(), err
		}
		return decodeJSON[record.Actor](value)
	case record.Labels:
		return decodeJSON[record.Label](value)
	case record.Metadata:
		return decodeJSON[record.Meta](value)
	}
	return nil, fmt.Errorf("unknown kind of row %q", key.Space)
}

func decodeJSON[T record.Row](value string) (row T, err error) {
	err = json.Unmarshal([]byte(value), &row)
	return row, err
}

func decodeRecord(uri, value string) (record.Row, error) {
	header, body, _ := strings.Cut(value, "\n")
	rev, header, _ := strings.Cut(header, " ")
	cid, header, _ := strings.Cut(header, " ")
	sortText, header, _ := strings.Cut(header, " ")
	indexedText, source, whole := strings.Cut(header, " ")
	if !whole || len(rev) != tidLength {
		return nil, errors.New("malformed record header")
	}
	sortAt, errSort := strconv.ParseInt(sortText, 10, 64)
	indexedAt, errIndexed := strconv.ParseInt(indexedText, 10, 64)
	return record.Record{
		Ref: record.Ref{URI: uri}, Rev: syntax.TID(rev), CID: syntax.CID(cid),
		SortAt: sortAt, IndexedAt: indexedAt, Backfilled: source == fromListing, Body: body,
	}, errors.Join(errSort, errIndexed)
}
