package store

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"strconv"

	"github.com/bluesky-social/indigo/atproto/syntax"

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
	// Complete is whether the public key that vouches for the others may exist afterwards. It never does while the store has Dirt.
	Complete bool
	// Soils says that public keys are wrong afterwards, which adds to the Dirt. Cleans is Dirt to take away.
	Soils  bool
	Cleans string
	// Frees says that it removes more than it adds, so that it may be stored while Redis is full.
	Frees bool
}

type encodedCommit struct {
	after                  string // "" for an empty store
	format                 string // that the store must have
	stamp                  stamp
	head                   record.Position
	payload                []byte // of the log entry
	keepFrom               uint64 // the lowest offset that stays in the log
	keys                   []string
	values                 [][]byte
	drops                  []string
	public                 func() ([]record.KeyChange, error)
	complete, soils, frees bool
	// token stands for one script in the dirt.
	token, cleans string
}

func (c encodedCommit) rowBytes() int {
	size := len(c.payload) + totalBytes(c.keys) + totalBytes(c.drops)
	for _, value := range c.values {
		size += len(value)
	}
	return size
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
	const largestSpare = 2 << 20
	room := cmp.Or(s.spare.Swap(nil), new([]byte))
	defer func() {
		if cap(*room) <= largestSpare {
			s.spare.Store(room)
		}
	}()
	encoded, err := s.encode(c, room)
	if err != nil {
		return Entry{}, err
	}
	encoded.format, encoded.stamp.format = from, to
	return Entry{encoded.head, string(encoded.payload)}, s.backend.commit(ctx, encoded)
}

func (s *Store) encode(c Commit, room *[]byte) (encodedCommit, error) {
	*room = (*room)[:0]
	e := encodedCommit{
		public: c.Keys, complete: c.Complete, soils: c.Soils, cleans: c.Cleans, frees: c.Frees,
		keys: make([]string, 0, len(c.Puts)), values: make([][]byte, 0, len(c.Puts)),
	}
	summary := wireSummary{Previous: c.After.String(), At: c.At, Cursor: c.Cursor, Events: c.Events, Returned: c.Reactivated, Hidden: c.Hidden}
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
		grown, err := appendRow(*room, row)
		if err != nil {
			return e, err
		}
		e.keys, e.values = append(e.keys, logged(row.Key())), append(e.values, grown[len(*room):])
		*room = grown
	}
	for _, key := range c.Drops {
		e.drops = append(e.drops, logged(key))
	}
	e.payload = summary.encode()
	head := record.Position{Offset: max(c.After.Offset, c.Beyond) + uint64(len(e.payload)), Nonce: uint64(rand.Uint32())}
	e.head = head
	e.keepFrom = min(max(head.Offset-min(head.Offset, s.LogBytes), c.TrimLog+1), head.Offset)
	e.stamp = stamp{head: head.String()}
	if c.Cursor != 0 {
		e.stamp.cursor = strconv.FormatInt(c.Cursor, 10)
	}
	if c.After != (record.Position{}) {
		e.after = c.After.String()
	}
	return e, nil
}
