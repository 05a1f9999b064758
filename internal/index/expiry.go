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
		target := e.Link(e.Collection().Outlasts)
		return !x.live(target) && !x.mayBeDormant(target)
	}
	return slices.ContainsFunc(needed(e.Collection(), e), func(uri string) bool {
		target := x.entry(uri)
		return target == nil || target.deleted() && target.indexedAt <= horizon
	})
}

// needed returns the URIs that a record is of no use without.
func needed(c *record.Collection, summary record.Summary) []string {
	if c.Needs == nil {
		return nil
	}
	var uris []string
	for _, path := range c.Needs(summary) {
		if uri := summary.Link(path); uri != "" {
			uris = append(uris, uri)
		}
	}
	return uris
}

func (x *Index) live(uri string) bool {
	e := x.entry(uri)
	return e != nil && !e.deleted()
}

// actorExpired holds once all that an account has left is kept for known authors only.
func (x *Index) actorExpired(a *actor, horizon int64) bool {
	if a.Blocked || len(a.Shed) > 0 || a.Since > horizon || x.dormant[a.DID] {
		return false
	}
	for e := range x.authored(a.DID) {
		if !e.Collection().KnownOnly {
			return false
		}
	}
	return true
}

// Orphaned reports whether a record with these facts lacks something that it needs.
func (x *Index) Orphaned(c *record.Collection, facts record.Facts) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.ContainsFunc(needed(c, facts), func(uri string) bool { return !x.live(uri) })
}
