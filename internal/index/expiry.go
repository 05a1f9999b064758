package index

import (
	"slices"

	"endorsed/internal/record"
)

// perishable has the tombstones and the records that need others, by when they were indexed. A sweep reads no other row.
var perishable = numbered(2)

// An expiry judges the rows of one snapshot.
type expiry struct {
	*Snapshot
	horizon int64
}

func (s *Snapshot) expiry() expiry {
	return expiry{s, s.index.now().Add(-record.Retention).UnixMicro()}
}

// Expired yields the rows that no replay can need any more: old tombstones,
// records long without their targets, and accounts with nothing left.
func (s *Snapshot) Expired(yield func(record.Key) bool) {
	judge := s.expiry()
	for e := range judge.suspects {
		if judge.recordExpired(e) && !yield(e.Key()) {
			return
		}
	}
	for e := range judge.tables[actorTable].Current {
		if a := e.actor(); judge.actorExpired(a) && !yield(a.Key()) {
			return
		}
	}
}

// suspects yields every record that may have expired, and some twice.
func (x expiry) suspects(yield func(Entry) bool) {
	for t := range x.collections {
		from := &source{table: t, among: t.flag(held).Difference(t.flag(shown).Intersection(t.flag(t.rules.Served)))}
		lanes := newLanes(oldestFirst)
		lanes.open(from, nil, perishable)
		for at, e := range lanes.all {
			if at > x.horizon {
				break
			}
			if !yield(e) {
				return
			}
		}
	}
	actors := &x.tables[actorTable]
	for actor := range actors.each(actors.flag(hidden)) {
		if actor.standing().Status != record.Deleted {
			continue
		}
		for e := range x.Authored(actor.doc.Name()) {
			if !yield(e) {
				return
			}
		}
	}
}

// IsExpired reports whether Expired would still list a key.
func (s *Snapshot) IsExpired(key record.Key) bool {
	judge := s.expiry()
	e := judge.row(key)
	switch {
	case !e.Exists():
		return false
	case key.Space == record.Actors:
		return judge.actorExpired(e.actor())
	}
	return e.Collection() != nil && judge.recordExpired(e)
}

func (x expiry) recordExpired(e Entry) bool {
	switch {
	case e.IndexedAt() > x.horizon:
		return false
	case !e.Visible() && x.actor(e.did()).standing().Status == record.Deleted:
		return true
	case e.deleted():
		target := e.Link(e.Collection().Outlasts)
		return !x.stands(target) && !x.tables[dormantTable].Contains(target)
	}
	return slices.ContainsFunc(needed(e.Collection(), e), func(uri string) bool {
		target := x.Entry(uri)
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
	if a.Blocked || a.BlockDecided != 0 || len(a.Cascaded) > 0 || a.Since > x.horizon {
		return false
	}
	if a.Task.Repo != record.Current && a.Status == record.Active && (a.Task.Tried || a.Task.Due > x.horizon) {
		return false // the listing may yet find records
	}
	// Counting these reads a few small tables, where finding another record would read a page of a large one.
	knownOnly, author := 0, x.seed.hash(string(a.DID))
	for t := range x.collections {
		if t.collection.KnownOnly {
			knownOnly += len(slices.Collect(t.posted(author.in(authors), held)))
		}
	}
	return knownOnly == x.index.ledger.usageOf(author).Rows && x.UnindexedOf(a.DID) == nil
}

// Orphaned reports whether a record with these facts lacks something that it needs.
func (s *Snapshot) Orphaned(c *record.Collection, facts record.Facts) bool {
	return slices.ContainsFunc(needed(c, facts), func(uri string) bool { return !s.stands(uri) })
}
