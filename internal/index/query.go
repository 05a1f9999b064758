package index

import (
	"context"
	"fmt"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"
)

// A Query selects records of one collection. Its filters combine by AND.
type Query struct {
	Collection syntax.NSID
	Where      Condition
	// Authors is no filter when nil, and matches nothing when empty.
	Authors []string
	// The label filters match any of their values, and are no filter when empty.
	Labels, ExcludeLabels             []string
	AuthorLabels, ExcludeAuthorLabels []string
	Search                            string

	Order Order
	After *Cursor
	First int // zero only counts
}

// A Page is part of a query's result.
type Page struct {
	Entries []*Entry
	More    bool
	// Total counts all that match, whatever the cursor.
	Total int
}

// Query runs q. It fails on an unknown field or an ill-typed value, or when ctx ends.
func (x *Index) Query(ctx context.Context, q Query) (Page, error) {
	t := x.tables[q.Collection]
	if t == nil {
		return Page{}, fmt.Errorf("collection %q is not indexed", q.Collection)
	}
	x.lapse()
	x.mu.RLock()
	defer x.mu.RUnlock()
	bits := t.all()
	defer release(bits)
	if q.Authors != nil {
		intersect(bits, t.by(q.Authors...))
	}
	narrowByLabels(bits, t.labelled, q.Labels, q.ExcludeLabels)
	narrowByLabels(bits, t.authorLabelled, q.AuthorLabels, q.ExcludeAuthorLabels)
	x.narrowBySearch(t, bits, q.Search)
	if err := x.narrow(ctx, t, bits, q.Where); err != nil {
		return Page{}, err
	}
	x.narrowToListed(t, bits)
	return t.page(bits, q)
}

func narrowByLabels(bits *bitset.BitSet, sets labelSets, include, exclude []string) {
	if len(include) > 0 {
		bits.InPlaceIntersection(sets.any(include))
	}
	if len(exclude) > 0 {
		bits.InPlaceDifference(sets.any(exclude))
	}
}

// narrowToListed drops the shown records that their rules keep out of a list.
func (x *Index) narrowToListed(t *Table, bits *bitset.BitSet) {
	switch s := (Snapshot{x}); {
	case t.rules.Listed != nil:
		t.keep(bits, t.rules.Listed(s))
	case t.rules.Absence != nil:
		t.keep(bits, func(e *Entry) bool { return t.rules.Absence(s, e) == "" })
	}
}

// Get returns the record that is served at a URI, or nil.
func (x *Index) Get(uri string) *Entry {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if e := x.entry(uri); e != nil && x.absence(e) == "" {
		return e
	}
	return nil
}
