package index

import "endorsed/internal/index/segment"

// Reading many rows mostly waits for memory. These functions overlap the waits, and change no answer.

// warmKeys is as many lookups as stay in the processor's cache until they are made.
const warmKeys = 256

// Warm prepares the reading of some entries. It suits up to a few hundred.
func Warm(entries []Entry) { segment.WarmDocs(entries, func(e Entry) segment.Doc { return e.doc }) }

// WarmIssuers prepares Issuer for some accounts. It suits up to a few hundred.
func (x *Index) WarmIssuers(dids []string) {
	s := x.Snapshot()
	keys := s.seed.keys(names, dids)
	s.tables[actorTable].warm(keys)
	for i, key := range keys {
		keys[i] = hash(key).in(names ^ selves)
	}
	for _, place := range s.catalog.profiles {
		s.tables[firstCollection+place].warm(keys)
	}
}

// WarmAuthors prepares By for some accounts. It suits up to a few hundred.
func (t *Table) WarmAuthors(dids []string) { t.warm(t.snapshot.seed.keys(authors, dids)) }

func (t *Table) warm(keys []segment.Key) {
	const few = 4
	for i := range t.parts {
		if len(keys) > few {
			t.parts[i].Warm(keys)
		}
	}
}
