package ingest

import (
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// everything is above every rev.
const everything syntax.TID = "zzzzzzzzzzzzz"

// erase drops an account's rows up to a rev, and returns false if some are left
// for the next commit.
func (p *plan) erase(a *account, upTo syntax.TID) bool {
	var uris []string
	for _, e := range p.index.Authored(a.DID) {
		uris = append(uris, e.URI())
	}
	for _, uri := range p.order {
		if (record.Ref{URI: uri}).DID() == a.DID {
			uris = append(uris, uri)
		}
	}
	for _, uri := range uris {
		old := p.held(uri)
		if old == nil || old.Rev > upTo {
			continue
		}
		if p.full() {
			return false
		}
		p.replace(a, old, nil)
		p.weight += changeBytes
	}
	return true
}

// newestRev returns the highest rev held of a repo.
func (p *plan) newestRev(did syntax.DID) (rev syntax.TID) {
	for _, e := range p.index.Authored(did) {
		rev = max(rev, e.Rev())
	}
	for _, v := range p.records {
		if v != nil && v.DID() == did {
			rev = max(rev, v.Rev)
		}
	}
	return rev
}

// expire judges by the index alone, so it waits until no write is planned before it.
func (p *plan) expire(key record.Key) bool {
	if p.taken > p.expired {
		return false
	}
	if p.expired++; !p.index.IsExpired(key) {
		return true
	}
	if key.Space == record.Actors {
		a := p.account(syntax.DID(key.ID))
		p.erase(a, everything) // at most a Bluesky profile
		a.known, p.drops = false, append(p.drops, key)
		return true
	}
	old := p.held(key.ID)
	if old == nil {
		return true
	}
	a := p.account(old.DID())
	if p.replace(a, old, nil); old.live() && a.Status != record.Deleted {
		a.shed(old.Ref)
	}
	return true
}

// maxShed bounds an actor's row. A record whose mark is pushed out is only stored and shed again.
const maxShed = 2000

// shed and unshed copy the list, which the index shares.
func (a *account) shed(ref record.Ref) {
	a.Shed = slices.Concat(a.Shed[max(0, len(a.Shed)+1-maxShed):], []uint64{ref.ShedMark()})
}

func (a *account) unshed(ref record.Ref) {
	if i := slices.Index(a.Shed, ref.ShedMark()); i >= 0 {
		a.Shed = slices.Concat(a.Shed[:i], a.Shed[i+1:])
	}
}

// keepRemoval makes the tombstone of a Semble removal name the link that it
// hid, since deleting a removal restores nothing. It reports whether it has
// dealt with w.
func (p *plan) keepRemoval(a *account, w record.Write, old *version, facts record.Facts) bool {
	switch {
	case old == nil:
		return false
	case w.CID == "" && supersedes(w, old):
		p.replace(a, old, p.removalTombstone(record.Record{Ref: w.Ref, Rev: w.Rev, IndexedAt: p.now}, old.removes))
		return true
	case old.Deleted() && old.removes == "" && facts.Link(record.Removes) != "" && !supersedes(w, old):
		p.replace(a, old, p.removalTombstone(old.Record, facts.Link(record.Removes))) // the delete overtook it
		return true
	}
	return false
}

func (p *plan) removalTombstone(r record.Record, link string) *version {
	r.Body = link
	return newVersion(r, p.index.Prepare(r).Facts)
}
