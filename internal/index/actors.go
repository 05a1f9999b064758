package index

import (
	"cmp"
	"iter"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

func (s *Snapshot) actor(did string) Entry { return s.tables[actorTable].find(did) }

func (d *draft) replaceActor(old, next Entry, wasShown bool) {
	did := cmp.Or(next, old).doc.Name()
	d.change.noteAccount(did)
	d.set(old, hidden, false)
	if !next.Exists() {
		d.unsure[did] = true
	}
	d.flagTask(next)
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

// withHandle returns the holder of a handle, if any.
func (s *Snapshot) withHandle(handle string) Entry {
	t := &s.tables[actorTable]
	for e := range t.posted(t.key(handles, string(syntax.Handle(strings.TrimPrefix(handle, "@")).Normalize())), held) {
		return e
	}
	return Entry{}
}

// Identify returns the account that has a DID or a handle, with that handle. It returns
// neither if the index has no verified handle for it, or one that may have changed.
func (s *Snapshot) Identify(name string) (did, handle string) {
	e := cmp.Or(s.actor(name), s.withHandle(name))
	if a := e.standing(); s.allows(1) && a.Handle != "" && !a.Task.Identity && !a.Blocked {
		return strings.Clone(e.doc.Name()), strings.Clone(string(a.Handle))
	}
	return "", ""
}

// DIDOf returns the account that has a handle, or "".
func (s *Snapshot) DIDOf(handle syntax.Handle) syntax.DID {
	if e := s.withHandle(string(handle)); e.Exists() {
		return syntax.DID(strings.Clone(e.doc.Name()))
	}
	return ""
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

// Versions returns the versions held of a repo's records.
func (s *Snapshot) Versions(did syntax.DID) map[record.Ref]record.Version {
	versions := map[record.Ref]record.Version{}
	for e := range s.Authored(string(did)) {
		versions[e.Ref()] = record.Version{Rev: e.Rev(), CID: e.CID(), IndexedAt: e.IndexedAt(), Streamed: !e.Backfilled(), Size: e.Size()}
	}
	return versions
}

// Stored returns the row that is held of a record. It has only its Ref if there is none.
func (s *Snapshot) Stored(ref record.Ref) record.Record {
	e := s.Entry(ref.URI)
	if !e.Exists() {
		return record.Record{Ref: ref}
	}
	r := e.Header()
	r.Body = strings.Clone(e.Body())
	return r
}

// Actor returns a known account.
func (s *Snapshot) Actor(did syntax.DID) (record.Actor, bool) {
	if e := s.actor(string(did)); e.Exists() {
		return e.actor(), true
	}
	return record.Actor{DID: did}, false
}

// Actors returns every known account.
func (s *Snapshot) Actors() []record.Actor {
	t := &s.tables[actorTable]
	actors := make([]record.Actor, 0, t.flag(held).Count())
	for e := range t.Current {
		actors = append(actors, e.actor())
	}
	return actors
}

// Accounts yields the DID of each account that is known or has records. They are views.
func (s *Snapshot) Accounts() iter.Seq[string] {
	return func(yield func(string) bool) {
		for e := range s.tables[actorTable].Current {
			if !yield(e.doc.Name()) {
				return
			}
		}
	}
}
