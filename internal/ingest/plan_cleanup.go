package ingest

import (
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// everything is above every rev.
const everything syntax.TID = "zzzzzzzzzzzzz"

// repo returns the URIs that an account has had rows at, in any collection.
func (p *plan) repo(did syntax.DID) (uris []string) {
	for e := range p.snapshot.Authored(string(did)) {
		uris = append(uris, e.URI())
	}
	for _, uri := range p.order {
		if (record.Ref{URI: uri}).DID() == did {
			uris = append(uris, uri)
		}
	}
	return append(uris, p.snapshot.UnindexedOf(did)...)
}

// erase drops an account's rows up to a rev, and returns false if some are left
// for the next commit.
func (p *plan) erase(a *account, upTo syntax.TID, cause record.Cause) bool {
	for _, uri := range p.repo(a.DID) {
		old := p.held(uri)
		if old == nil || old.Rev > upTo {
			continue
		}
		if p.full() {
			return false
		}
		p.drop(a, old, cause)
		p.weight += changeBytes
	}
	return true
}

// newestRev returns the highest rev held of a repo.
func (p *plan) newestRev(did syntax.DID) (rev syntax.TID) {
	for _, uri := range p.repo(did) {
		if v := p.held(uri); v != nil {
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
	p.expired++
	if !p.snapshot.IsExpired(key) {
		return true
	}
	if key.Space == record.Actors {
		a := p.account(syntax.DID(key.ID))
		erased := p.erase(a, everything, record.CleanedUp) // what was kept because it was known
		if !erased {
			return false
		}
		p.forget(max(a.Erased, a.Sync.Rev))
		a.known, p.drops = false, append(p.drops, key)
		return true
	}
	old := p.held(key.ID)
	if old == nil {
		return true
	}
	a := p.account(old.DID())
	cause := record.CleanedUp
	if a.Status == record.Deleted {
		cause = record.AccountErased
	}
	p.drop(a, old, cause)
	if old.live() && a.Status != record.Deleted {
		a.shed(old.Ref)
	} else {
		p.forget(old.Rev)
	}
	return true
}

// forget notes that nothing is left to show what was deleted by a rev.
func (p *plan) forget(rev syntax.TID) {
	if rev != "" {
		p.marks[record.Swept] = max(p.mark(record.Swept), min(rev.Time().UnixMicro(), p.now))
	}
}

// maxShed bounds an actor's row. A record whose mark is pushed out is only stored and shed again.
const maxShed = 2000

// shed and unshed copy the list, which the index shares.
func (a *account) shed(ref record.Ref) {
	a.Cascaded = slices.Concat(a.Cascaded[max(0, len(a.Cascaded)+1-maxShed):], []uint64{ref.CascadeHash()})
}

func (a *account) unshed(ref record.Ref) {
	if i := slices.Index(a.Cascaded, ref.CascadeHash()); i >= 0 {
		a.Cascaded = slices.Concat(a.Cascaded[:i], a.Cascaded[i+1:])
	}
}

// outlast keeps a record's lasting link in its tombstone. target is w's own. It
// reports whether it has dealt with w.
func (p *plan) outlast(a *account, w record.Write, old *version, wins bool, target string) bool {
	switch {
	case old == nil:
		return false
	case w.CID == "" && wins:
		p.replace(a, old, p.withBody(record.Record{Ref: w.Ref, Rev: w.Rev, IndexedAt: p.now}, old.lasting))
		return true
	case old.Deleted() && old.lasting == "" && target != "" && !wins && p.limitOn(a, old, len(target), "") == "":
		p.replace(a, old, p.withBody(old.Record, target)) // the delete overtook it
		return true
	}
	return false
}
