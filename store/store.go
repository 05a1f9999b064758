// Package store keeps the truth: the rows, the public keys, the cursor and a capped log of commits,
// in Redis or in one bbolt file. No other package names a key.
//
// Any number of processes may write. Each commit names the head that it was planned against, and is
// refused if the head has moved, so overlapping deploys and cron jobs need no lease. Reads come in
// pages of a bounded number of bytes.
//
// # Format 2
//
// The public keys, "cursor" and "complete" follow the key prefix. These follow the prefix and "db:":
//
//	format                   "2", or "1 to 2" during the migration
//	head                     the log position of the last commit
//	log                      a stream with an Entry for each commit
//	dirt                     the dirty flag: a token for each commit that may have left public keys wrong
//	row:r:<uri>              "rev cid sortAt indexedAt source", a newline, and the record's JSON as it came
//	row:a:<did>              a record.Actor, as JSON
//	row:l:<src> <uri> <val>  a record.Label, as JSON
//	row:m:<name>             a record.Meta, as JSON
//	claim:<name>             see Claim
//
// A file has the same rows and log in buckets, and no public keys. Nothing of the
// index is stored, so a change to the index needs no migration.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/record"
)

// Format is the version of the stored data that this release writes.
const Format = 2

var (
	// ErrConflict means that another commit came first, and nothing was written.
	ErrConflict = errors.New("another writer committed first")
	// ErrTooLarge means that the server takes or gives less in one command.
	ErrTooLarge = errors.New("too much for one command")
	// ErrFull means that the server has no room for more.
	ErrFull = errors.New("Redis is full") //nolint:staticcheck // it is a name
	// errWrongType means that a key holds another kind of value than its command takes.
	errWrongType = errors.New("a key holds the wrong kind of value")
	// ErrUnusable marks a fault that waiting will not end, such as a wrong password.
	ErrUnusable = errors.New("cannot use the store")
)

// A backend moves opaque strings. The same tests run on each.
type backend interface {
	stamp(ctx context.Context) (stamp, error)
	commit(ctx context.Context, c encodedCommit) error
	// get visits the keys in order, with "" for a missing row.
	get(ctx context.Context, since record.Position, keys []string, visit visitor) error
	// scan reads the wanted rows. It may repeat one, and may miss one that changes meanwhile.
	scan(ctx context.Context, wanted func(key string) bool, headers bool, visit visitor) error
	log(ctx context.Context, from record.Position, limit int) ([]Entry, error)
	await(ctx context.Context, after record.Position, wait time.Duration) ([]Entry, error)
	claim(ctx context.Context, name string, ttl time.Duration) (bool, error)
	size(ctx context.Context) (int64, error)
	close() error
}

// A visitor takes one page of rows.
type visitor func(keys, values []string) error

// A stamp is what every commit overwrites. All is empty in a new store.
type stamp struct{ format, head, cursor string }

// A Store is safe for concurrent use.
type Store struct {
	backend backend
	redis   *redisBackend // nil for a file, which has no public keys and no bill
	meter   meter
	// LogBytes caps the change log.
	LogBytes uint64
	// older has the format, as of the last Head, while that needs Migrate.
	older atomic.Pointer[string]
}

const (
	defaultLogBytes = 16 << 20
	// pageBytes is about the most that one read asks for.
	pageBytes = 1_000_000
)

// Head returns the position of the last commit and the cursor. It refuses a
// store that a newer release has written.
func (s *Store) Head(ctx context.Context) (head record.Position, cursor int64, err error) {
	stamp, err := s.backend.stamp(ctx)
	if err != nil {
		return record.Position{}, 0, err
	}
	switch stamp.format {
	case "", strconv.Itoa(Format):
		s.older.Store(nil)
	case format1, migrating:
		s.older.Store(&stamp.format)
	default:
		return record.Position{}, 0, fmt.Errorf("%w: it has format %.20q and this release reads format %d; upgrade endorsed",
			ErrUnusable, stamp.format, Format)
	}
	if cursor, err = strconv.ParseInt(cmp.Or(stamp.cursor, "0"), 10, 64); err != nil {
		return record.Position{}, 0, fmt.Errorf("%w: its cursor %.30q is not a time in microseconds", ErrUnusable, stamp.cursor)
	}
	if head, err = record.ParsePosition(cmp.Or(stamp.head, "0-0")); err != nil {
		return record.Position{}, 0, fmt.Errorf("%w: its head is damaged: %w", ErrUnusable, err)
	}
	return head, cursor, nil
}

// Metadata returns some metadata by name, for a caller that has no index.
func (s *Store) Metadata(ctx context.Context, names ...record.MetaKey) (map[record.MetaKey]record.Meta, error) {
	keys := make([]record.Key, len(names))
	for i, name := range names {
		keys[i] = record.Meta{Name: name}.Key()
	}
	found := map[record.MetaKey]record.Meta{}
	return found, s.GetEach(ctx, record.Position{}, keys, func(keys []record.Key, rows []record.Row) error {
		for i, row := range rows {
			found[record.MetaKey(keys[i].ID)], _ = row.(record.Meta)
		}
		return nil
	})
}

// GetEach visits rows in the order of keys, a page at a time, with nil for one that is
// missing or unreadable. It fails rather than give rows from before the commit since.
func (s *Store) GetEach(ctx context.Context, since record.Position, keys []record.Key, visit func([]record.Key, []record.Row) error) error {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = encodeKey(key)
	}
	return s.backend.get(ctx, since, names, func(names, values []string) error {
		page := keys[:len(names)]
		keys = keys[len(names):]
		return visit(page, s.decodeRows(names, values))
	})
}

// A Selection narrows a scan. The zero Selection is every row.
type Selection struct {
	// Wanted, if set, is asked about each key before its row is fetched, and perhaps more than once.
	Wanted func(record.Key) bool
	// Headers lets records come without their bodies, which saves traffic.
	Headers bool
}

// Scan visits some rows, a page at a time. It is no snapshot: note Head first,
// and read the log from there afterwards. It may visit a row more than once.
func (s *Store) Scan(ctx context.Context, only Selection, visit func([]record.Row) error) error {
	wanted := func(name string) bool { return only.Wanted == nil || only.Wanted(decodeKey(name)) }
	return s.backend.scan(ctx, wanted, only.Headers, func(keys, values []string) error {
		rows := s.decodeRows(keys, values)
		return visit(slices.DeleteFunc(rows, func(row record.Row) bool { return row == nil }))
	})
}

// Claim reports whether this is the first use of name within ttl, in any process.
func (s *Store) Claim(ctx context.Context, name string, ttl time.Duration) (bool, error) {
	return s.backend.claim(ctx, name, max(ttl, time.Millisecond))
}

// Size returns the bytes of the file, or of the whole Redis database with others' keys. It costs no command.
func (s *Store) Size(ctx context.Context) (int64, error) { return s.backend.size(ctx) }

// Close releases the connections or the file.
func (s *Store) Close() error { return s.backend.close() }

// A record's source is one of the first two.
const (
	fromStream   = "s"
	fromBackfill = "l"
	tidLength    = 13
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

func encodeRow(row record.Row) ([]byte, error) {
	r, ok := row.(record.Record)
	if !ok {
		return json.Marshal(row, lenient)
	}
	source := fromStream
	if r.Backfilled {
		source = fromBackfill
	}
	times := strconv.FormatInt(r.SortAt, 10) + " " + strconv.FormatInt(r.IndexedAt, 10)
	return []byte(string(r.Rev) + " " + string(r.CID) + " " + times + " " + source + "\n" + r.Body), nil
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
		SortAt: sortAt, IndexedAt: indexedAt, Backfilled: source == fromBackfill, Body: body,
	}, errors.Join(errSort, errIndexed)
}

// eachPage visits the keys in order. read returns the values of the first few.
func eachPage(keys []string, read func(keys []string) ([]string, error), visit visitor) error {
	for len(keys) > 0 {
		values, err := read(keys)
		if err != nil {
			return err
		}
		if err := visit(keys[:len(values)], values); err != nil {
			return err
		}
		keys = keys[len(values):]
	}
	return nil
}

func totalBytes[T string | []byte](texts []T) (bytes int) {
	for _, text := range texts {
		bytes += len(text)
	}
	return bytes
}
