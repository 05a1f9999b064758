package index

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// The places of the tables in a snapshot. The counters follow the collections.
const (
	actorTable = iota
	labelTable
	markTable
	logTable
	dormantTable
	firstCollection
)

// A Snapshot is the index at one moment, and all that a request or an app's joins see of it. It never changes.
//
// Its segments are files that are mapped into memory, which the garbage collector knows nothing of. So a
// snapshot counts its readers and holds its segments, and the last reader of the last holder ends a mapping.
// Neither a snapshot nor its entries may be used after Release.
type Snapshot struct {
	index  *Index
	seed   seed
	tables []Table
	// nextLapse is the earliest expiry of a label that has a flag; zero for none.
	nextLapse int64
	version   uint64
	meter     Meter
	// borrowed has the sets that a metered snapshot's queries hold.
	borrowed      []*bitset.BitSet
	borrowedSlots int
	// gained is what each author gains in the Change that the snapshot is one end of, if any.
	gained map[hash]Usage
	head   Head
	moved  chan struct{}

	readers  *atomic.Int32 // being current counts as one, and so does being served
	health   *health
	standing func() Coverage
	// partial is set from a Restart until the index has a head again.
	partial bool
}

func (x *Index) emptySnapshot(seed seed) *Snapshot {
	s := &Snapshot{index: x, seed: seed, tables: make([]Table, firstCollection+len(x.Catalog.All)+len(x.Catalog.counters)), moved: make(chan struct{}), health: newHealth()}
	for place := range s.tables {
		s.tables[place] = Table{layout: &layout{place: place}, snapshot: s}
		s.tables[place].setFlags(map[Flag]*bitset.BitSet{})
		if i := place - firstCollection; i >= 0 && i < len(x.Catalog.All) {
			collection := x.Catalog.All[i]
			s.tables[place].layout = newLayout(place, collection, x.Catalog.Rules(collection.NSID))
		}
	}
	return s
}

// Acquire returns the index as it is now. The caller must release it.
func (x *Index) Acquire() *Snapshot { return x.lapsed(x.acquire()) }

func (x *Index) acquire() *Snapshot {
	for {
		s := x.served.Load()
		if readers := s.readers.Load(); readers > 0 && s.readers.CompareAndSwap(readers, readers+1) {
			return s
		}
	}
}

// Release ends one reader's use of s.
func (s *Snapshot) Release() {
	if left := s.readers.Add(-1); left == 0 {
		for p := range s.parts {
			p.Release()
		}
	}
	if s.meter != nil {
		for _, set := range s.borrowed {
			release(set)
		}
		spareSnapshots.Put(s)
	}
}

// seal gives a finished snapshot its first reader.
func (s *Snapshot) seal() {
	s.readers, s.standing = new(atomic.Int32), sync.OnceValue(s.judge)
	s.readers.Store(1)
	for p := range s.parts {
		p.Hold()
	}
}

// publish makes a finished snapshot current, together with a change of the ledger. It needs writing.
func (x *Index) publish(s *Snapshot, note func()) {
	s.seal()
	x.ledger.mu.Lock()
	note()
	old := x.current.Swap(s)
	x.ledger.mu.Unlock()
	if !s.partial {
		s.readers.Add(1)
		x.serve(s)
	}
	if old != nil {
		old.Release()
	}
}

// serve takes over one of a snapshot's readers.
func (x *Index) serve(s *Snapshot) {
	old := x.served.Swap(s)
	if old == nil {
		return
	}
	if old.moved != s.moved {
		close(old.moved)
	}
	old.Release()
}

// Restart empties the index. Readers go on getting its last snapshot until it has a head again.
func (x *Index) Restart() {
	x.merging.Lock()
	defer x.merging.Unlock()
	x.writing.Lock()
	defer x.writing.Unlock()
	empty := x.emptySnapshot(x.current.Load().seed)
	empty.partial = true
	x.publish(empty, x.ledger.clear)
}

// Abandon lets that last snapshot's files go. Its readers, and any others until there is a head, find the index damaged.
func (x *Index) Abandon() {
	x.served.Load().health.fail()
	none := x.emptySnapshot(x.current.Load().seed)
	none.health.fail()
	none.seal()
	x.serve(none)
}

func (s *Snapshot) parts(yield func(*part) bool) {
	for place := range s.tables {
		for i := range s.tables[place].parts {
			if !yield(&s.tables[place].parts[i]) {
				return
			}
		}
	}
}

// Catalog has the collections.
func (s *Snapshot) Catalog() *Catalog { return s.index.Catalog }

// Version changes whenever the rows may have. It grows by about one for each row applied.
func (x *Index) Version() uint64 { return x.current.Load().version }

var noTable = &Table{layout: &layout{}, snapshot: &Snapshot{}}

// Table returns a collection's records. One that is not indexed has none.
func (s *Snapshot) Table(nsid syntax.NSID) *Table {
	if place, indexed := s.index.Catalog.places[nsid]; indexed {
		return &s.tables[firstCollection+place]
	}
	return noTable
}

func (s *Snapshot) collections(yield func(*Table) bool) {
	for i := range s.index.Catalog.All {
		if !yield(&s.tables[firstCollection+i]) {
			return
		}
	}
}

// Entry returns what is held for a URI, hidden records and tombstones included.
func (s *Snapshot) Entry(uri string) Entry {
	return s.Table(record.Ref{URI: uri}.Collection()).find(uri)
}

// Stores reports whether the store has a row.
func (s *Snapshot) Stores(key record.Key) bool {
	e := s.row(key)
	return e.Exists() && (key.Space != record.Actors || e.row().is(storedBit))
}

// row returns the entry of any stored row.
func (s *Snapshot) row(key record.Key) Entry {
	switch key.Space {
	case record.Records:
		return cmp.Or(s.Entry(key.ID), s.tables[dormantTable].find(key.ID))
	case record.Actors:
		return s.tables[actorTable].find(key.ID)
	case record.Labels:
		return s.tables[labelTable].find(key.ID)
	case record.Metadata:
		return s.tables[markTable].find(key.ID)
	}
	return Entry{}
}
