package index

import (
	"context"
	"fmt"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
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
	// SearchLinks makes Search also find the records that have all of it as a URI or a DID.
	SearchLinks bool

	Order Order
	After *Cursor
	First int // zero only counts
}

// A Page is part of a query's result.
type Page struct {
	Entries []Entry
	More    bool
	// Total counts all that match, whatever the cursor.
	Total int
}

// A run is a query at work on a table.
type run struct {
	*Table
	Query
	ctx      context.Context
	labelers []syntax.DID
	paid     int // rows that it has been charged for and has not yet visited
}

// Query runs q. It fails on an unknown field or an ill-typed value, and stops as
// soon as ctx ends or the meter refuses.
func (s *Snapshot) Query(ctx context.Context, q Query) (Page, error) {
	r := &run{Table: s.Table(q.Collection), Query: q, ctx: ctx, labelers: s.index.labelers}
	if r.Table == noTable {
		return Page{}, fmt.Errorf("collection %q is not indexed", q.Collection)
	}
	set := r.all()
	defer release(set)
	if r.rules.Listed != "" {
		set.InPlaceIntersection(r.flag(r.rules.Listed))
	}
	if q.Order.Field == OwnTime {
		intersect(set, r.having(byCreatedAt))
	}
	if page, found := r.shortcut(set); found {
		return page, nil
	}
	if q.Authors != nil {
		intersect(set, r.writtenBy(q.Authors))
	}
	r.narrowByLabels(set, q.Labels, q.ExcludeLabels, true, r.rules.AccountLabels)
	r.excludeSelfLabelled(set, q.ExcludeLabels)
	r.narrowByLabels(set, q.AuthorLabels, q.ExcludeAuthorLabels, false, true)
	if err := r.narrowBySearch(set); err != nil {
		return Page{}, err
	}
	if err := r.narrow(set, q.Where); err != nil {
		return Page{}, err
	}
	return r.page(set)
}

// QueryAll is Query on several collections as one. Its order must be by a time that each has.
func (s *Snapshot) QueryAll(ctx context.Context, collections []*record.Collection, q Query) (Page, error) {
	return mergePages(collections, q, func(c *record.Collection) (Page, error) {
		q.Collection = c.NSID
		return s.Query(ctx, q)
	})
}

// afford asks whether the query may visit some more rows.
func (r *run) afford(rows int) error {
	covered := min(rows, r.paid)
	r.paid -= covered
	if !r.snapshot.allows(rows - covered) {
		return ErrRefused
	}
	return r.ctx.Err()
}

// scan visits the entries that a set has in a table, once it has paid for them all.
func (r *run) scan(t *Table, set *bitset.BitSet, visit func(Entry)) error {
	if err := r.afford(int(set.Count())); err != nil {
		return err
	}
	for e := range t.each(set) {
		visit(e)
		if err := r.afford(0); err != nil { // a visit may read a long text, or other records
			return err
		}
	}
	return nil
}

// keep removes from a set the entries that fail a test.
func (r *run) keep(t *Table, set *bitset.BitSet, test func(Entry) bool) error {
	return r.scan(t, set, func(e Entry) {
		if !test(e) {
			set.Clear(uint(e.slot))
		}
	})
}

// Served returns the record that is served at a URI, if any.
func (s *Snapshot) Served(uri string) Entry {
	if e := s.Entry(uri); e.Exists() && e.absence() == "" {
		return e
	}
	return Entry{}
}
