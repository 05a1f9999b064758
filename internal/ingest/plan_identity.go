package ingest

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// claimants share one author's budget, since anyone can claim a handle from any number of DIDs.
const claimants syntax.DID = "claimants"

func (p *plan) identityEvent(e record.IdentityEvent) {
	a := p.account(e.DID)
	if a.known && !a.Blocked && e.Stamp.After(a.IdentityStamp) {
		if !p.overBudget(a.DID) {
			a.IdentityStamp = e.Stamp
		}
		p.recheck(a, record.OweIdentity)
	}
	// A handle's old holder gets no event of its own.
	for _, holder := range p.holders(e.Handle) {
		if holder != a && !a.Blocked && e.Stamp.After(holder.IdentityStamp) && !p.overBudget(claimants) {
			holder.IdentityStamp = e.Stamp
			holder.owe(record.OweIdentity, p.now)
			p.charges[claimants] += 2 * commitCommands
		}
	}
}

// holders returns the accounts that have a handle. Only a store of an earlier release has several.
func (p *plan) holders(handle syntax.Handle) (holders []*account) {
	if handle == "" {
		return nil
	}
	did, given := p.handles[handle]
	dids := []syntax.DID{did}
	if !given {
		dids = p.index.Holders(handle)
	}
	for _, did := range dids {
		if a := p.account(did); a.Handle == handle {
			holders = append(holders, a)
		}
	}
	return holders
}

// giveHandle takes a handle from anyone else. They are resolved again, in case their check was the later one.
func (p *plan) giveHandle(a *account, handle syntax.Handle) {
	for _, holder := range p.holders(handle) {
		if holder != a {
			holder.Handle = ""
			p.recheck(holder, record.OweIdentity)
		}
	}
	a.Handle, p.handles[handle] = handle, a.DID
}
