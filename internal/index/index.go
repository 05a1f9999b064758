// Package index holds all that is needed to filter, count, page and join the
// stored rows, and does no I/O. It is a function of the rows alone, so the order
// in which they arrive cannot show in an answer.
//
// Every kind of row has a table, which is a list of immutable segments and some
// flags for each row. A change makes a new Snapshot that shares what it leaves
// alone. Readers take the current one, and never wait.
//
// It names no app. An app gives Rules for its collections, and reads through a Snapshot.
package index

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// An Index is safe for concurrent use. Each method reads one snapshot.
type Index struct {
	Catalog *Catalog
	// Shelf, if set before the first change, keeps the larger segments.
	Shelf Shelf

	labelers []syntax.DID
	now      func() time.Time
	current  atomic.Pointer[Snapshot]

	// merging is held for a whole merge, and writing from the start of a draft until it is current.
	merging, writing sync.Mutex
	ledger           ledger
}

// New returns an empty index in which only the labels of labelers count.
func New(catalog *Catalog, labelers []syntax.DID, now func() time.Time) *Index {
	x := &Index{Catalog: catalog, labelers: labelers, now: now, ledger: ledger{usage: map[hash]Usage{}, dormant: map[syntax.DID]bool{}}}
	x.current.Store(emptySnapshot(catalog, newSeed()))
	return x
}

// Snapshot returns the index as it is now.
func (x *Index) Snapshot() *Snapshot { return x.current.Load() }

// Entry returns what is held for a URI, hidden records and tombstones included.
func (x *Index) Entry(uri string) Entry { return x.Snapshot().entry(uri) }

// Counts returns the number of visible records in each collection.
func (x *Index) Counts() map[syntax.NSID]int {
	counts := make(map[syntax.NSID]int, len(x.Catalog.All))
	for t := range x.Snapshot().collections {
		counts[t.collection.NSID] = int(t.flag(shown).Count())
	}
	return counts
}
