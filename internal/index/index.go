// Package index holds in memory all that is needed to filter, count, page and
// join the stored rows, and does no I/O. It is a function of the rows alone:
// facts that span records are joined when they are read, so the order in which
// rows arrive cannot show in an answer.
//
// It names no app. An app gives Rules for its collections, and reads through a Snapshot.
//
// The exported methods of Index take its lock if they need it; all others expect it to be held.
package index

import (
	"iter"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// An Index is safe for concurrent use.
type Index struct {
	Catalog *Catalog

	mu       sync.RWMutex
	tables   map[syntax.NSID]*Table
	actors   map[syntax.DID]*actor
	byHandle map[syntax.Handle][]*actor
	debtors  map[*actor]struct{}
	dormant  map[syntax.DID]bool
	sets     map[string]*set
	labels   map[string][]record.Label // by the URI or DID that they are on
	labelers []syntax.DID
	marks    map[record.MarkName]int64

	now       func() time.Time
	nextLapse atomic.Int64 // the earliest expiry of a label that counts; zero for none
}

// New returns an empty index in which only the labels of labelers count.
func New(catalog *Catalog, labelers []syntax.DID, now func() time.Time) *Index {
	x := &Index{
		Catalog: catalog, labelers: labelers, now: now,
		tables: map[syntax.NSID]*Table{}, dormant: map[syntax.DID]bool{},
		actors: map[syntax.DID]*actor{}, byHandle: map[syntax.Handle][]*actor{}, debtors: map[*actor]struct{}{},
		sets: map[string]*set{}, labels: map[string][]record.Label{}, marks: map[record.MarkName]int64{},
	}
	for _, collection := range catalog.All {
		x.tables[collection.NSID] = newTable(collection, catalog.Rules(collection.NSID))
	}
	return x
}

// A Put is a row to hold, with its facts if it is a record.
type Put struct {
	Row   record.Row
	Facts record.Facts
}

// Prepare works out the facts of a stored row. It takes no lock.
func (x *Index) Prepare(row record.Row) Put {
	if r, ok := row.(record.Record); ok {
		if collection := x.Catalog.Get(r.Collection()); collection != nil {
			return Put{row, collection.Facts(r)}
		}
	}
	return Put{Row: row}
}

// Apply makes one batch visible, all at once.
func (x *Index) Apply(puts []Put, drops []record.Key) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, key := range drops {
		x.drop(key)
	}
	for _, put := range puts {
		switch row := put.Row.(type) {
		case record.Record:
			x.putRecord(row, put.Facts)
		case record.Actor:
			x.putActor(x.actor(row.DID), row, true)
		case record.Label:
			x.putLabel(row)
		case record.Mark:
			x.marks[row.Name] = row.Value
		}
	}
	for _, t := range x.tables {
		t.compact()
	}
}

func (x *Index) drop(key record.Key) {
	switch key.Space {
	case record.Records:
		if e := x.entry(key.ID); e != nil {
			x.removeEntry(e)
			x.forgetIfUnused(e.author)
		}
	case record.Actors:
		if a := x.actors[syntax.DID(key.ID)]; a != nil {
			x.putActor(a, record.Actor{DID: a.DID}, false)
			x.forgetIfUnused(a)
		}
	case record.Labels:
		x.dropLabel(key)
	case record.Marks:
		delete(x.marks, record.MarkName(key.ID))
	}
}

func (x *Index) putRecord(r record.Record, facts record.Facts) {
	t := x.tables[r.Collection()]
	if t == nil {
		x.noteDormant(r.Key())
		return
	}
	if old := t.find(r.URI); old != nil {
		x.removeEntry(old)
	}
	e := newEntry(r, facts, t, x.actor(r.DID()))
	t.add(e, facts)
	e.author.add(e)
	x.countMember(e, +1)
	x.relabel(e)
}

func (x *Index) removeEntry(e *Entry) {
	x.countMember(e, -1)
	e.author.remove(e)
	e.table.remove(e)
}

func (x *Index) entry(uri string) *Entry {
	if t := x.tables[record.Ref{URI: uri}.Collection()]; t != nil {
		return t.find(uri)
	}
	return nil
}

// Entry returns what is held for a URI, hidden records and tombstones included, or nil.
func (x *Index) Entry(uri string) *Entry {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.entry(uri)
}

// Mark returns a stored mark, or zero.
func (x *Index) Mark(name record.MarkName) int64 {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.marks[name]
}

// MarkNames lists the stored marks whose names have a prefix.
func (x *Index) MarkNames(prefix record.MarkName) []record.MarkName {
	x.mu.RLock()
	defer x.mu.RUnlock()
	var names []record.MarkName
	for name := range x.marks {
		if strings.HasPrefix(string(name), string(prefix)) {
			names = append(names, name)
		}
	}
	return names
}

// Unfollowed lists the indexed collections that the store's last daemon did not keep current.
func (x *Index) Unfollowed() []syntax.NSID {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.Catalog.Unfollowed(x.marks)
}

// Counts returns the number of visible records in each collection.
func (x *Index) Counts() map[syntax.NSID]int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	counts := make(map[syntax.NSID]int, len(x.tables))
	for nsid, t := range x.tables {
		counts[nsid] = int(t.shown.Count())
	}
	return counts
}

// Keys yields the key of every row, under the lock.
func (x *Index) Keys() iter.Seq[record.Key] {
	return func(yield func(record.Key) bool) {
		x.mu.RLock()
		defer x.mu.RUnlock()
		more := true
		emit := func(key record.Key) { more = more && yield(key) }
		for _, t := range x.tables {
			for _, e := range t.slots {
				if e != nil {
					emit(e.Key())
				}
			}
		}
		for _, a := range x.actors {
			emit(a.Key())
		}
		for _, labels := range x.labels {
			for _, label := range labels {
				emit(label.Key())
			}
		}
		for name := range x.marks {
			emit(record.Mark{Name: name}.Key())
		}
	}
}
