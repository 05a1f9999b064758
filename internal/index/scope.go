package index

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// Scope identifies what is indexed, so that a change of it is noticed.
func (c *Catalog) Scope() uint64 {
	return record.Scope(c.Listed(), c.KnownOnly(), len(c.Singles()))
}

// Unfollowed lists the collections that a store's last daemon did not keep as
// fully as c does, or whose public sets another process has left behind.
func (c *Catalog) Unfollowed(mark func(record.MarkName) int64) []syntax.NSID {
	noted := mark(record.Followed) != 0 // an earlier release leaves no word, and follows all
	return c.having(func(collection *record.Collection) bool {
		if collection.Set != nil && mark(record.SetsBehind) != 0 {
			return true
		}
		needed := collection.Coverage()
		return noted && needed.Value&^mark(needed.Name) != 0
	})
}

// Unfollowed lists the indexed collections that the store's last daemon did not keep current.
func (x *Index) Unfollowed() []syntax.NSID {
	s := x.acquire()
	defer s.Release()
	return x.Catalog.Unfollowed(s.Mark)
}

// Covered reports whether a backfill with discovery has tried every repo since the last
// gap, for all that the store's daemon indexes. Without a daemon, that is all that c does.
func (c *Catalog) Covered(mark func(record.MarkName) int64) bool {
	scope := uint64(mark(record.Followed))
	if scope == 0 {
		scope = c.Scope()
	}
	return mark(record.Complete) == record.Epoch(scope, mark(record.Gap))
}

// SetsComplete reports whether others may trust the public sets. A process that keeps
// none goes by the daemon's word.
func (c *Catalog) SetsComplete(mark func(record.MarkName) int64) bool {
	kept := c.HasSets() || mark(record.Followed) != 0
	return kept && mark(record.SetsBehind) == 0 && c.Covered(mark)
}

// Covered is the catalog's, by the stored marks.
func (x *Index) Covered() bool {
	s := x.acquire()
	defer s.Release()
	return x.Catalog.Covered(s.Mark)
}
