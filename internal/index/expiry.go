package index

import (
	"slices"

	"endorsed/internal/record"
)

// An expiry judges the rows of one snapshot.
type expiry struct {
	*Snapshot
	index   *Index
	horizon int64
}

func (x *Index) expiry() expiry {
	return expiry{x.Snapshot(), x, x.now().Add(-record.Retention).UnixMicro()}
}

// Expired yields the rows that no replay can need any more: old tombstones,
// records long without their targets, and accounts with nothing left.
func (x *Index) Expired(yield func(record.Key) bool) {
	judge := x.expiry()
	for t := range judge.collections {
		for e := range t.Held {
			if judge.recordExpired(e) && !yield(e.Key()) {
				return
			}
		}
	}
	for e := range judge.tables[actorTable].Held {
		if a := e.actor(); judge.actorExpired(a) && !yield(a.Key()) {
			return
		}
	}
}

// IsExpired reports whether Expired would still list a key.
func (x *Index) IsExpired(key record.Key) bool {
	judge := x.expiry()
	e := judge.row(key)
	switch {
	case !e.Exists():
		return false
	case key.Space == record.Actors:
		return judge.actorExpired(e.actor())
	}
	return key.Space == record.Records && judge.recordExpired(e)
}

func (x expiry) recordExpired(e Entry) bool {
	switch {
	case e.IndexedAt() > x.horizon:
		return false
	case !e.Shown() && x.actor(e.did()).standing().Status == record.Deleted:
		return true
	case e.deleted():
		target := e.Link(e.Collection().Outlasts)
		return !x.stands(target) && !x.index.mayBeDormant(target)
	}
	return slices.ContainsFunc(needed(e.Collection(), e), func(uri string) bool {
		target := x.entry(uri)
		return !target.Exists() || target.deleted() && target.IndexedAt() <= x.horizon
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

// stands reports whether there is a record at a URI, even a hidden one.
func (s *Snapshot) stands(uri string) bool { return s.Undeleted(uri).Exists() }

// actorExpired holds once all that an account has left is kept for known authors only.
// An operator's decision is kept for good, since an export of any age may be imported.
func (x expiry) actorExpired(a record.Actor) bool {
	if a.Blocked || a.BlockDecided != 0 || len(a.Shed) > 0 || a.Owes(record.PassedOver) || a.Since > x.horizon {
		return false
	}
	if a.Owes(record.OweRepo) && a.Due > x.horizon {
		return false // the listing may yet find records
	}
	for e := range x.Authored(string(a.DID)) {
		if !e.Collection().KnownOnly {
			return false
		}
	}
	return !x.index.HasDormant(a.DID)
}

// Orphaned reports whether a record with these facts lacks something that it needs.
func (x *Index) Orphaned(c *record.Collection, facts record.Facts) bool {
	s := x.Snapshot()
	return slices.ContainsFunc(needed(c, facts), func(uri string) bool { return !s.stands(uri) })
}
