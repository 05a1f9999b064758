package ingest

import (
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// everything is above every rev.
const everything syntax.TID = "zzzzzzzzzzzzz"

// urisOf returns the URIs that an account has had rows at, in any collection.
func (p *plan) urisOf(did syntax.DID) (uris []string) {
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
	for _, uri := range p.urisOf(a.DID) {
		old := p.current(uri)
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

// newestRev returns the highest stored rev of a repo.
func (p *plan) newestRev(did syntax.DID) (rev syntax.TID) {
	for _, uri := range p.urisOf(did) {
		if v := p.current(uri); v != nil {
			rev = max(rev, v.Rev)
		}
	}
	return rev
}

// expire goes by the index alone, so it waits until no write is planned before it.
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
		if !p.erase(a, everything, record.CleanedUp) { // what was kept because it was known
			return false
		}
		p.noteSwept(max(a.Erased, a.Sync.Rev))
		a.known, p.drops = false, append(p.drops, key)
		return true
	}
	old := p.current(key.ID)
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
		a.cascade(old.Ref)
	} else {
		p.noteSwept(old.Rev)
	}
	return true
}

// noteSwept notes that nothing is left to show what was deleted by a rev.
func (p *plan) noteSwept(rev syntax.TID) {
	if rev != "" {
		p.metadata[record.Swept] = max(p.meta(record.Swept), min(rev.Time().UnixMicro(), p.now))
	}
}

// maxCascaded bounds an actor's row. A record whose hash is pushed out is only stored and dropped again.
const maxCascaded = 2000

// cascade and uncascade copy the list, which the index shares.
func (a *account) cascade(ref record.Ref) {
	a.Cascaded = slices.Concat(a.Cascaded[max(0, len(a.Cascaded)+1-maxCascaded):], []uint64{ref.CascadeHash()})
}

func (a *account) uncascade(ref record.Ref) {
	if i := slices.Index(a.Cascaded, ref.CascadeHash()); i >= 0 {
		a.Cascaded = slices.Concat(a.Cascaded[:i], a.Cascaded[i+1:])
	}
}
