package ingest

import (
	"cmp"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// claimants share one account's allowance, since anyone can claim a handle from any number of DIDs.
const claimants syntax.DID = "claimants"

func (p *plan) identityEvent(e record.IdentityEvent) {
	a := p.account(e.DID)
	if a.known && !a.Blocked && e.Stamp.After(a.IdentityStamp) {
		if p.affords(a, forCommits) {
			a.IdentityStamp = e.Stamp
		}
		p.recheck(a, resolveDID)
	}
	// A handle's old holder gets no event of its own.
	holder := p.holder(e.Handle)
	if holder == nil || holder == a || a.Blocked || !e.Stamp.After(holder.IdentityStamp) {
		return
	}
	if all := p.account(claimants); p.affords(all, forCommits) && p.affords(a, forCommits) {
		holder.IdentityStamp = e.Stamp
		holder.enqueue(resolveDID, p.now)
		all.prepay(2)
		a.prepay(2)
	}
}

// holder returns the account that has a handle, or nil.
func (p *plan) holder(handle syntax.Handle) *account {
	if handle == "" {
		return nil
	}
	if a := p.account(cmp.Or(p.handles[handle], p.snapshot.DIDOf(handle))); a.Handle == handle {
		return a
	}
	return nil
}

// giveHandle takes a handle from anyone else. They are resolved again, in case their check was the later one.
func (p *plan) giveHandle(a *account, handle syntax.Handle) {
	if holder := p.holder(handle); holder != nil && holder != a {
		holder.Handle = ""
		p.recheck(holder, resolveDID)
	}
	a.Handle, p.handles[handle] = handle, a.DID
}
