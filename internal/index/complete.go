package index

import (
	"cmp"

	"endorsed/internal/record"
)

// Covered reports whether a backfill with discovery has tried every repo since the last
// gap, for all that the store's daemon indexes. Without a daemon, that is all that c does.
func (c *Catalog) Covered(mark func(record.MarkName) int64) bool {
	scope := cmp.Or(uint64(mark(record.Followed)), c.Scope())
	return mark(record.Complete) == record.Epoch(scope, mark(record.Gap))
}

// SetsComplete reports whether others may trust the public sets. A process that keeps
// none goes by the daemon's word.
func (c *Catalog) SetsComplete(mark func(record.MarkName) int64) bool {
	kept := c.HasSets() || mark(record.Followed) != 0
	return kept && mark(record.SetsBehind) == 0 && c.Covered(mark)
}

// Complete is Covered for a process that may index more than the daemon does.
func (x *Index) Complete() bool {
	mark := x.Snapshot().mark
	return x.Catalog.Covered(mark) && x.Catalog.Unfollowed(mark) == nil
}

// PassedOver counts the accounts that have records for which there was no memory.
func (x *Index) PassedOver() int {
	return int(x.Snapshot().tables[actorTable].flag(passedOver).Count())
}
