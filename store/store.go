// Package store keeps the truth: rows, the public keys, the cursor
// and a capped log of commits, in Redis or in one file. It alone names keys.
//
// Any number of processes may write. Each commit names the head that it was
// planned against, and is refused if the head has moved. Rows come from the primary
// wherever scripts may run, in pages of a bounded number of bytes.
package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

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
	// ErrUnusable marks a fault that waiting will not mend, such as a wrong password.
	ErrUnusable = errors.New("cannot use the store")
)

// A backend moves opaque strings. One contract suite runs on each.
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
	// LogBytes caps the change log.
	LogBytes uint64
	// older has the format, as of the last Head, while that needs Migrate.
	older atomic.Pointer[string]
	// spare is the buffer of the last commit's rows, which would otherwise be a tenth of the garbage of a flood.
	spare atomic.Pointer[[]byte]
}

const defaultLogBytes = 16 << 20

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
	if stamp.cursor != "" {
		cursor, err = strconv.ParseInt(stamp.cursor, 10, 64)
		if err != nil {
			return record.Position{}, 0, fmt.Errorf("%w: its cursor %.30q is not a time in microseconds", ErrUnusable, stamp.cursor)
		}
	}
	if stamp.head != "" {
		head, err = record.ParsePosition(stamp.head)
		if err != nil {
			return record.Position{}, 0, fmt.Errorf("%w: its head is damaged: %w", ErrUnusable, err)
		}
	}
	return head, cursor, nil
}

// Get returns the rows in the order of keys, with nil for one that is missing or unreadable.
func (s *Store) Get(ctx context.Context, keys []record.Key) (rows []record.Row, err error) {
	err = s.GetEach(ctx, record.Position{}, keys, func(_ []record.Key, page []record.Row) error {
		rows = append(rows, page...)
		return nil
	})
	return rows, err
}

// Metadata returns some marks by name, for a caller that has no index.
func (s *Store) Metadata(ctx context.Context, names ...record.MetaKey) (map[record.MetaKey]record.Meta, error) {
	keys := make([]record.Key, len(names))
	for i, name := range names {
		keys[i] = record.Meta{Name: name}.Key()
	}
	rows, err := s.Get(ctx, keys)
	marks := map[record.MetaKey]record.Meta{}
	for i, row := range rows {
		marks[names[i]], _ = row.(record.Meta)
	}
	return marks, err
}

// GetEach is Get a page at a time, for rows that may not fit in memory together.
// It fails rather than give rows from before the commit since.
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
