package index

import (
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// A record is dormant while its collection is not in the catalog. It stays in the store for
// the day that the collection is back. All such records share a table that no query reads,
// and it has only their versions: an erasure must reach them, and an import must not undo them.

// IsUnindexed reports whether a row is such a record.
func (c *Catalog) IsUnindexed(key record.Key) bool {
	return key.Space == record.Records && c.Get(record.Ref{URI: key.ID}.Collection()) == nil
}

func (s *stager) addDormant(r record.Record) {
	s.add(r.URI, r.URI, appendRow(s.value, r, &record.Facts{}), "")
	s.Post(s.seed.hash(string(r.DID())).in(authors))
}

// Unindexed returns the version of a dormant record.
func (s *Snapshot) Unindexed(uri string) (r record.Record, found bool) {
	if e := s.tables[dormantTable].find(uri); e.Exists() {
		return record.Record{Ref: record.Ref{URI: uri}, Rev: e.Rev(), CID: e.CID()}, true
	}
	return r, false
}

// UnindexedOf returns the URIs of an account's dormant records.
func (s *Snapshot) UnindexedOf(did syntax.DID) (uris []string) {
	t := &s.tables[dormantTable]
	for e := range t.posted(t.key(authors, string(did)), held) {
		uris = append(uris, strings.Clone(e.doc.Name()))
	}
	return uris
}
