package index

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

type actor struct {
	record.Actor
	repo      string // its part of a URI; it never changes, so needs no lock
	stored    bool   // false while only its records have been loaded
	usage     Usage
	timelines []timeline
	// selves has its sound records under record.Self, which nearly every page joins. Profiles come first.
	selves []*Entry
}

const scheme = "at://"

func newActor(did syntax.DID) *actor {
	a := &actor{repo: scheme + string(did) + "/"}
	a.DID = syntax.DID(a.did())
	return a
}

func (a *actor) did() string { return a.repo[len(scheme) : len(a.repo)-1] }

// Usage is what an author's records take.
type Usage struct {
	Rows int // tombstones included
	// Bytes counts their bodies, and the words and links that only they brought.
	Bytes int
}

const postingBytes = 128

func (a *actor) add(e *Entry) {
	a.count(e, +1)
	a.addToTimeline(e)
	a.addSelf(e)
}

func (a *actor) remove(e *Entry) {
	a.count(e, -1)
	a.removeFromTimeline(e)
	a.removeSelf(e)
}

func (a *actor) count(e *Entry, sign int) {
	a.usage.Rows += sign
	a.usage.Bytes += sign * e.weight()
}

// actor finds or makes the actor of a DID.
func (x *Index) actor(did syntax.DID) *actor {
	a := x.actors[did]
	if a == nil {
		a = newActor(did)
		x.actors[a.DID] = a
	}
	return a
}

func (x *Index) forgetIfUnused(a *actor) {
	if !a.stored && a.usage.Rows == 0 {
		delete(x.actors, a.DID)
	}
}

// hidden reports whether a DID is known to be inactive or blocked.
func (x *Index) hidden(did string) bool {
	a := x.actors[syntax.DID(did)]
	return a != nil && !a.Visible()
}

func (x *Index) putActor(a *actor, row record.Actor, stored bool) {
	if row.Handle != a.Handle {
		x.moveHandle(a, row.Handle)
	}
	delete(x.debtors, a)
	if row.Owed != 0 && !row.Blocked {
		x.debtors[a] = struct{}{}
	}
	wasVisible := a.Visible()
	row.DID = a.DID // the copy that pins nothing else
	a.Actor, a.stored = row, stored
	if a.Visible() == wasVisible {
		return
	}
	for e := range x.authored(a.DID) {
		e.table.shown.SetTo(uint(e.slot), e.shown())
	}
	x.recountMember(a)
}

func (x *Index) moveHandle(a *actor, handle syntax.Handle) {
	x.byHandle[a.Handle] = slices.DeleteFunc(x.byHandle[a.Handle], func(other *actor) bool { return other == a })
	if len(x.byHandle[a.Handle]) == 0 {
		delete(x.byHandle, a.Handle)
	}
	if handle != "" {
		x.byHandle[handle] = append(x.byHandle[handle], a)
	}
}

// withHandle returns the holder of a handle, or nil. When a handle has changed
// hands and the old holder has not been resolved again, the latest claim wins.
func (x *Index) withHandle(handle string) *actor {
	claimants := x.byHandle[syntax.Handle(strings.TrimPrefix(handle, "@")).Normalize()]
	if len(claimants) == 0 {
		return nil
	}
	return slices.MaxFunc(claimants, func(a, b *actor) int {
		return cmp.Or(cmp.Compare(max(a.IdentityStamp.At, a.Since), max(b.IdentityStamp.At, b.Since)), cmp.Compare(a.DID, b.DID))
	})
}

// authored yields every entry of a repo.
func (x *Index) authored(did syntax.DID) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for _, t := range x.tables {
			for e := range t.holding(t.authors.slots(string(did))) {
				if !yield(e) {
					return
				}
			}
		}
	}
}

// Authored returns every entry of a repo, hidden ones and tombstones included.
func (x *Index) Authored(did syntax.DID) []*Entry {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Collect(x.authored(did))
}

// Held returns the versions held of a repo's listed collections.
func (x *Index) Held(did syntax.DID) map[record.Ref]record.Held {
	held := map[record.Ref]record.Held{}
	for _, e := range x.Authored(did) {
		if !e.Collection().Single {
			held[e.Ref()] = record.Held{Rev: e.Rev(), CID: e.CID()}
		}
	}
	return held
}

// Actor returns a known account.
func (x *Index) Actor(did syntax.DID) (record.Actor, bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if a := x.actors[did]; a != nil {
		return a.Actor, true
	}
	return record.Actor{DID: did}, false
}

// Usage returns what an author's records take.
func (x *Index) Usage(did syntax.DID) Usage {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if a := x.actors[did]; a != nil {
		return a.usage
	}
	return Usage{}
}

// Actors returns every known account.
func (x *Index) Actors() []record.Actor {
	x.mu.RLock()
	defer x.mu.RUnlock()
	actors := make([]record.Actor, 0, len(x.actors))
	for _, a := range x.actors {
		actors = append(actors, a.Actor)
	}
	return actors
}

// Debtors returns up to limit accounts that owe any of debts by now. skip, which
// may be nil, must not call the index.
func (x *Index) Debtors(debts record.Debts, limit int, skip func(syntax.DID) bool) []record.Actor {
	x.mu.RLock()
	defer x.mu.RUnlock()
	now := x.now().UnixMicro()
	var due []record.Actor
	for a := range x.debtors {
		if len(due) == limit {
			break
		}
		if a.Owes(debts) && a.Due <= now && (skip == nil || !skip(a.DID)) {
			due = append(due, a.Actor)
		}
	}
	return due
}
