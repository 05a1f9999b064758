package index

import (
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// Expired lists the rows that no replay can need any more: old tombstones,
// records long without their targets, and accounts with nothing left.
func (x *Index) Expired() []record.Key {
	x.mu.RLock()
	defer x.mu.RUnlock()
	horizon := x.horizon()
	var keys []record.Key
	for _, t := range x.tables {
		for _, e := range t.slots {
			if e != nil && x.entryExpired(e, horizon) {
				keys = append(keys, e.Key())
			}
		}
	}
	for _, a := range x.actors {
		if x.actorExpired(a, horizon) {
			keys = append(keys, a.Key())
		}
	}
	return keys
}

// IsExpired reports whether Expired would still list a key.
func (x *Index) IsExpired(key record.Key) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if key.Space == record.Actors {
		a := x.actors[syntax.DID(key.ID)]
		return a != nil && x.actorExpired(a, x.horizon())
	}
	e := x.entry(key.ID)
	return e != nil && x.entryExpired(e, x.horizon())
}

func (x *Index) horizon() int64 { return x.now().Add(-record.Retention).UnixMicro() }

func (x *Index) entryExpired(e *Entry, horizon int64) bool {
	switch {
	case e.indexedAt > horizon:
		return false
	case e.author.Status == record.Deleted:
		return true
	case e.deleted():
		// A removal's tombstone lasts as long as the link that it hides.
		return !x.live(e.Link(record.Removes))
	}
	return slices.ContainsFunc(e.links, func(link *posting) bool {
		if !link.facet.IsTarget() {
			return false
		}
		target := x.entry(link.value)
		return target == nil || target.deleted() && target.indexedAt <= horizon
	})
}

func (x *Index) live(uri string) bool {
	e := x.entry(uri)
	return e != nil && !e.deleted()
}

func (x *Index) actorExpired(a *actor, horizon int64) bool {
	if a.Blocked || len(a.Shed) > 0 || a.Since > horizon {
		return false
	}
	rows := a.usage.Rows
	for range x.ofKind[record.Companion].holding(record.Author, string(a.DID)) {
		rows--
	}
	return rows == 0
}

// Orphaned reports whether a record with these facts lacks something that it depends on.
func (x *Index) Orphaned(facts record.Facts) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.ContainsFunc(facts.Links, func(link record.Link) bool { return link.Facet.IsTarget() && !x.live(link.Value) })
}
