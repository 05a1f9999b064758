package index

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index/segment"
	"endorsed/internal/record"
)

func (s *Snapshot) actor(did string) Entry { return s.tables[actorTable].find(did) }

func (d *draft) replaceActor(old, next Entry, wasShown bool) {
	did := cmp.Or(next, old).doc.Name()
	d.set(old, hidden, false)
	if !next.Exists() {
		d.unsure[did] = true
	}
	d.showActor(next, did, wasShown || !old.Exists())
}

// settleActors keeps an entry for each account that has records but no stored row.
func (d *draft) settleActors() {
	blanks := newStager(&d.tables[actorTable])
	for did := range d.unsure {
		author := d.seed.hash(did)
		e, needed := d.actor(did), d.index.ledger.usageOf(author).Rows+d.usage[author].Rows > 0
		switch {
		case needed && !e.Exists():
			blanks.addActor(record.Actor{DID: syntax.DID(did)}, false)
		case !needed && e.Exists() && !e.row().is(storedBit):
			d.drop(e)
		}
	}
	d.seat(actorTable, blanks.finish())
}

func (s *Snapshot) holders(handle syntax.Handle) iter.Seq[Entry] {
	t := &s.tables[actorTable]
	return t.posted(t.key(handles, string(handle)), held)
}

// Holders returns the accounts that have a handle.
func (x *Index) Holders(handle syntax.Handle) (dids []syntax.DID) {
	s := x.acquire()
	defer s.Release()
	for e := range s.holders(handle) {
		dids = append(dids, e.actor().DID)
	}
	return dids
}

// withHandle returns the holder of a handle, if any. A store of an earlier release
// may have several until its next backfill, and then the latest identity event wins.
func (s *Snapshot) withHandle(handle string) Entry {
	claimants := slices.Collect(s.holders(syntax.Handle(strings.TrimPrefix(handle, "@")).Normalize()))
	if len(claimants) == 0 {
		return Entry{}
	}
	return slices.MaxFunc(claimants, func(first, second Entry) int {
		a, b := first.actor(), second.actor()
		return cmp.Or(cmp.Compare(a.IdentityStamp.At, b.IdentityStamp.At), cmp.Compare(a.DID, b.DID))
	})
}

// Authored yields every entry of a repo, hidden ones and tombstones included.
func (s *Snapshot) Authored(did string) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		key := s.seed.hash(did).in(authors)
		for t := range s.collections {
			for e := range t.posted(key, held) {
				if !yield(e) {
					return
				}
			}
		}
	}
}

// Held returns the versions held of a repo's records.
func (x *Index) Held(did syntax.DID) map[record.Ref]record.Held {
	s := x.acquire()
	defer s.Release()
	versions := map[record.Ref]record.Held{}
	for e := range s.Authored(string(did)) {
		versions[e.Ref()] = record.Held{Rev: e.Rev(), CID: e.CID(), IndexedAt: e.IndexedAt()}
	}
	return versions
}

// Actor returns a known account.
func (s *Snapshot) Actor(did syntax.DID) (record.Actor, bool) {
	if e := s.actor(string(did)); e.Exists() {
		return e.actor(), true
	}
	return record.Actor{DID: did}, false
}

// Actor is that of the current snapshot.
func (x *Index) Actor(did syntax.DID) (record.Actor, bool) {
	s := x.acquire()
	defer s.Release()
	return s.Actor(did)
}

// Actors returns every known account.
func (x *Index) Actors() []record.Actor {
	s := x.acquire()
	defer s.Release()
	t := &s.tables[actorTable]
	actors := make([]record.Actor, 0, t.flag(held).Count())
	for e := range t.Held {
		actors = append(actors, e.actor())
	}
	return actors
}

// Debtors returns up to limit accounts that owe any of owed by now, the longest due first.
// skip may be nil, and must not keep its DID.
func (x *Index) Debtors(owed record.Debts, limit int, skip func(syntax.DID) bool) (due []record.Actor) {
	s := x.acquire()
	defer s.Release()
	t, now := &s.tables[actorTable], x.now().UnixMicro()
	var keys []segment.Key
	for debt := record.Debts(1); debt != 0; debt <<= 1 {
		if owed&debt != 0 {
			keys = append(keys, numbered(debts, int(debt)))
		}
	}
	for at, e := range t.rising(held, nil, keys...) {
		if at > now || len(due) == limit {
			break
		}
		if skip == nil || !skip(syntax.DID(e.doc.Name())) {
			due = append(due, e.actor())
		}
	}
	return due
}
