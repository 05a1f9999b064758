package index

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// The places of the tables in a snapshot.
const (
	actorTable = iota
	labelTable
	markTable
	memberTable
	tallyTable
	firstCollection
)

// A Snapshot is the index at one moment, and all that an app's joins see of it. It never changes.
type Snapshot struct {
	catalog *Catalog
	seed    seed
	tables  []Table
	// nextLapse is the earliest expiry of a label that has a flag; zero for none.
	nextLapse int64
	version   uint64
}

func emptySnapshot(catalog *Catalog, seed seed) *Snapshot {
	s := &Snapshot{catalog: catalog, seed: seed, tables: make([]Table, firstCollection+len(catalog.All))}
	for place := range s.tables {
		s.tables[place] = Table{layout: &layout{place: place}, snapshot: s}
		if place >= firstCollection {
			collection := catalog.All[place-firstCollection]
			s.tables[place].layout = newLayout(place, collection, catalog.Rules(collection.NSID))
		}
	}
	return s
}

// Version differs between two snapshots of an index if their rows may. It grows by about one for each row applied.
func (s *Snapshot) Version() uint64 { return s.version }

var noTable = &Table{layout: &layout{}, snapshot: &Snapshot{}}

// Table returns a collection's records. One that is not indexed has none.
func (s *Snapshot) Table(nsid syntax.NSID) *Table {
	if place, indexed := s.catalog.places[nsid]; indexed {
		return &s.tables[firstCollection+place]
	}
	return noTable
}

func (s *Snapshot) collections(yield func(*Table) bool) {
	for place := firstCollection; place < len(s.tables); place++ {
		if !yield(&s.tables[place]) {
			return
		}
	}
}

func (s *Snapshot) entry(uri string) Entry {
	return s.Table(record.Ref{URI: uri}.Collection()).find(uri)
}

// row returns the entry of any stored row.
func (s *Snapshot) row(key record.Key) Entry {
	switch key.Space {
	case record.Records:
		return s.entry(key.ID)
	case record.Actors:
		return s.tables[actorTable].find(key.ID)
	case record.Labels:
		return s.tables[labelTable].find(key.ID)
	case record.Marks:
		return s.tables[markTable].find(key.ID)
	}
	return Entry{}
}
