package store

import (
	"context"
	"fmt"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"endorsed/internal/record"
)

// An Entry is one commit in the log, not yet decoded.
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

// Summary decodes the entry. A key may be listed more than once.
func (e Entry) Summary() (Summary, error) {
	var wire wireSummary
	if err := json.Unmarshal([]byte(e.Payload), &wire); err != nil {
		return Summary{}, fmt.Errorf("log entry %s: %w", e.Position, err)
	}
	previous, err := record.ParsePosition(wire.Previous)
	summary := Summary{Previous: previous, At: wire.At, Cursor: wire.Cursor, Events: wire.Events, Reactivated: wire.Returned, Hidden: wire.Hidden}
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
// If so, the store has lost nothing that it held at that commit.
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
