// Package index holds the stored rows with all that is needed to filter, count, page
// and join them. It is a function of the rows alone, so the order in which they arrive
// cannot show in an answer. It opens no file, but is lent them by a Shelf.
//
// Every kind of row has a table, which is a list of immutable segments and some
// flags for each row. A change makes a new Snapshot that shares what it leaves
// alone. Readers acquire the current one, and never wait.
//
// It names no app. An app gives Rules for its collections, and reads through a Snapshot.
package index

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// An Index is safe for concurrent use. Its methods change it, and all reading is done on a Snapshot.
type Index struct {
	Catalog *Catalog
	// Delayed, if set, tells Resolve of a record whose event waits for a commit.
	Delayed func(uri string) bool

	shelf    Directory
	labelers []syntax.DID
	now      func() time.Time
	// current is what changes build on, and served what readers get. They differ only after a Restart.
	current, served atomic.Pointer[Snapshot]
	cramped         atomic.Pointer[cramp]

	// merging is held by whoever replaces segments, and writing from the start of a draft until it is current.
	merging, writing sync.Mutex
	ledger           ledger
}

// New returns an empty index in which only the labels of labelers count.
func New(catalog *Catalog, shelf Directory, labelers []syntax.DID, now func() time.Time) *Index {
	x := &Index{Catalog: catalog, shelf: shelf, labelers: labelers, now: now}
	x.publish(x.emptySnapshot(newSeed()), x.ledger.clear)
	return x
}

// Counts returns the number of visible records in each collection.
func (s *Snapshot) Counts() map[syntax.NSID]int {
	counts := make(map[syntax.NSID]int, len(s.Catalog().All))
	for t := range s.collections {
		counts[t.collection.NSID] = int(t.flag(shown).Count())
	}
	return counts
}

// Read asks the current snapshot one question. The answer must not be a view of it.
func Read[T any](x *Index, ask func(*Snapshot) T) T {
	s := x.Acquire()
	defer s.Release()
	return ask(s)
}
