package index

import "endorsed/internal/record"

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
func (x *Index) Covered() bool { return x.Catalog.Covered(x.Snapshot().mark) }

// PassedOver counts the accounts that have records for which there was no memory.
func (x *Index) PassedOver() int {
	return int(x.Snapshot().tables[actorTable].flag(passedOver).Count())
}
