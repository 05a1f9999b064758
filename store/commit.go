package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"endorsed/internal/record"
)

// A Commit is one batch of writes. Repeating any part of it is harmless.
type Commit struct {
	// After is the head that the commit was planned against.
	After record.Position
	// Beyond is an offset that the new head must pass. After the store has gone
	// back, that wakes the readers who still wait at the end of the lost history.
	Beyond uint64
	At     int64
	Puts   []record.Row
	Drops  []record.Key
	// Keys, if set, gives the changes of the public keys. It is called late, so they can be worked out meanwhile, and never by a file.
	Keys   func() ([]record.KeyChange, error)
	Cursor int64 // zero leaves it alone
	Events []record.Event
	// Reactivated has the accounts whose records are no longer hidden, and Hidden those whose records now are.
	Reactivated []syntax.DID
	Hidden      []record.Hiding
	// TrimLog drops the log entries up to this offset, ahead of the cap.
	TrimLog uint64
	// Complete is whether the key "complete" may exist afterwards. It never does while the store is Dirty.
	Complete bool
	// Dirties says that public keys are wrong afterwards, which makes the store Dirty. Cleans has tokens of the DirtyFlag to take away.
	Dirties bool
	Cleans  string
	// Frees says that it removes more than it adds, so that it may be stored while Redis is full.
	Frees bool
}

// An encodedCommit is a Commit as a backend stores it.
type encodedCommit struct {
	Commit
	expected stamp // the format and the head that the store must have
	stamp    stamp
	entry    Entry
	keepFrom uint64 // the lowest offset that stays in the log
	// The keys of the Puts with their values, and those of the Drops.
	putKeys, dropKeys []string
	values            [][]byte
}

// Commit applies c and returns its entry in the log, which is at the new head.
// After any error but ErrConflict, none, part or all of it may be stored; the cursor
// moves only with all the rows. After ErrTooLarge, a smaller commit may succeed.
func (s *Store) Commit(ctx context.Context, c Commit) (Entry, error) {
	if s.Older() {
		if _, _, err := s.Head(ctx); err != nil || s.Older() {
			return Entry{}, cmp.Or(err, errors.New("the store has yet to be migrated"))
		}
	}
	return s.commit(ctx, c, strconv.Itoa(Format), strconv.Itoa(Format))
}

// commit takes the store from one format to another.
func (s *Store) commit(ctx context.Context, c Commit, from, to string) (Entry, error) {
	e := encodedCommit{Commit: c, expected: stamp{format: from}, stamp: stamp{format: to}}
	summary := wireSummary{Previous: c.After.String(), At: c.At, Cursor: c.Cursor, Events: c.Events, Reactivated: c.Reactivated, Hidden: c.Hidden}
	announced := make(map[string]bool, len(c.Events))
	for _, event := range c.Events {
		announced[event.URI] = true
	}
	logged := func(key record.Key) string {
		name := encodeKey(key)
		if key.Space != record.Records || !announced[key.ID] {
			summary.Keys = append(summary.Keys, name)
		}
		return name
	}
	for _, row := range c.Puts {
		value, err := encodeRow(row)
		if err != nil {
			return Entry{}, err
		}
		e.putKeys, e.values = append(e.putKeys, logged(row.Key())), append(e.values, value)
	}
	for _, key := range c.Drops {
		e.dropKeys = append(e.dropKeys, logged(key))
	}
	const usualEventBytes = 320
	payload := bytes.NewBuffer(make([]byte, 0, usualEventBytes*len(c.Events)))
	if err := json.MarshalWrite(payload, &summary, lenient); err != nil {
		return Entry{}, err
	}
	head := record.Position{Offset: max(c.After.Offset, c.Beyond) + uint64(payload.Len()), Nonce: uint64(rand.Uint32())}
	e.entry, e.stamp.head = Entry{head, payload.String()}, head.String()
	e.keepFrom = min(max(head.Offset-min(head.Offset, s.LogBytes), c.TrimLog+1), head.Offset)
	if c.Cursor != 0 {
		e.stamp.cursor = strconv.FormatInt(c.Cursor, 10)
	}
	if c.After != (record.Position{}) {
		e.expected.head = c.After.String()
	}
	return e.entry, s.backend.commit(ctx, e)
}

// An Entry is one commit in the log, not yet decoded. The offset of its position counts the bytes of all entries up
// to it, so that the log can be capped and paged by size. The random rest tells one history of a store from another.
type Entry struct {
	record.Position
	Payload string
}

// A Summary says what a commit changed.
type Summary struct {
	// Previous is the commit before. A reader that was elsewhere has missed something.
	Previous    record.Position
	At          int64
	Cursor      int64
	Keys        []record.Key
	Events      []record.Event
	Reactivated []syntax.DID
	Hidden      []record.Hiding
}

// A wireSummary is a Summary as it is stored.
type wireSummary struct {
	Previous    string          `json:"previous"`
	At          int64           `json:"at"`
	Cursor      int64           `json:"cursor,omitzero"`
	Keys        []string        `json:"keys,omitempty"` // those that no event names
	Events      []record.Event  `json:"events,omitempty"`
	Reactivated []syntax.DID    `json:"returned,omitempty"`
	Hidden      []record.Hiding `json:"hidden,omitempty"`
}

// Summary decodes the entry. A key may be listed more than once.
func (e Entry) Summary() (Summary, error) {
	var wire wireSummary
	if err := json.Unmarshal([]byte(e.Payload), &wire); err != nil {
		return Summary{}, fmt.Errorf("log entry %s: %w", e.Position, err)
	}
	previous, err := record.ParsePosition(wire.Previous)
	summary := Summary{Previous: previous, At: wire.At, Cursor: wire.Cursor, Events: wire.Events, Reactivated: wire.Reactivated, Hidden: wire.Hidden}
	for _, name := range wire.Keys {
		summary.Keys = append(summary.Keys, decodeKey(name))
	}
	for _, event := range wire.Events {
		summary.Keys = append(summary.Keys, record.Key{Space: record.Records, ID: event.URI})
	}
	return summary, err
}

// Log returns up to limit entries, oldest first, beginning at from if it is still kept.
// It returns fewer if they are large, and none only at the end.
func (s *Store) Log(ctx context.Context, from record.Position, limit int) ([]Entry, error) {
	return s.backend.log(ctx, from, limit)
}

// Leads reports whether a commit is the head, or has its successor in the log.
// If so, the store has lost nothing that it had at that commit.
func (s *Store) Leads(ctx context.Context, from, head record.Position) (bool, error) {
	if from.Offset >= head.Offset {
		return from == head, nil
	}
	next, err := s.Log(ctx, record.Position{Offset: from.Offset + 1}, 1)
	if err != nil || len(next) == 0 {
		return false, err
	}
	summary, damaged := next[0].Summary()
	return damaged == nil && summary.Previous == from, nil
}

// awaitLimit bounds the entries of one Await.
const awaitLimit = 256

// Await returns the entries after a position, waiting up to wait for the first.
// However long it waits, it costs one command.
func (s *Store) Await(ctx context.Context, after record.Position, wait time.Duration) ([]Entry, error) {
	return s.backend.await(ctx, after, wait)
}
