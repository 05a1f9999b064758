package ingest

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// An account is an actor's row as the plan sees it.
type account struct {
	record.Actor
	before          record.Actor
	known, wasKnown bool
	usage           index.Usage
}

func (a *account) changed() bool {
	return a.known && (!a.wasKnown || !a.Equal(&a.before))
}

// owe gives Due a new value, so that a visit already under way cannot settle the debt.
func (a *account) owe(debts record.Debts, now int64) {
	a.Owed, a.Due = a.Owed|debts, max(now, a.Due+1)
}

// postpone changes nothing when repeated, so a flood costs one commit.
func (a *account) postpone(debts record.Debts, now int64) {
	a.Owed |= debts
	if a.Due <= now {
		a.Due = now + postponement.Microseconds()
	}
}

// account returns the plan's copy of an account, known or not.
func (p *plan) account(did syntax.DID) *account {
	a := p.accounts[did]
	if a == nil {
		actor, known := p.index.Actor(did)
		a = &account{Actor: actor, before: actor, known: known, wasKnown: known, usage: p.index.Usage(did)}
		p.accounts[did] = a
	}
	return a
}

func (p *plan) know(did syntax.DID) *account {
	a := p.account(did)
	if !a.known {
		p.introduce(a, true)
	}
	return a
}

// introduce makes an account known. One that a visit has found keeps a Due of
// zero, so that the same visit settles its debt.
func (p *plan) introduce(a *account, visited bool) {
	a.Actor, a.known = record.Actor{DID: a.DID, Since: p.now, Owed: record.OweRepo | record.OweProfile}, true
	if visited {
		return
	}
	a.Due = p.now
	if event, ok := p.strangers.Peek(a.DID); ok {
		p.accountEvent(event)
	}
}

func (p *plan) accountEvent(e record.AccountEvent) bool {
	a := p.account(e.DID)
	if !a.known {
		if old, ok := p.strangers.Peek(e.DID); !ok || e.Stamp.After(old.Stamp) {
			p.strangers.Add(e.DID, e, 1)
		}
		return true
	}
	if e.Stamp.After(a.StatusStamp) {
		if e.Status == record.Active && a.Status != record.Active {
			a.owe(record.OweRepo, p.now) // a PDS sends nothing again
		}
		p.setStatus(a, e.Status)
		a.StatusStamp = e.Stamp
		p.charges[a.DID] += 0
	}
	if e.Status != record.Deleted {
		return true
	}
	// Even a deletion that a return has overtaken erases what came before it.
	a.Erased = max(a.Erased, syntax.NewTID(e.Stamp.At, maxClockID))
	return p.erase(a, a.Erased)
}

const maxClockID = 1<<10 - 1

func (p *plan) setStatus(a *account, status record.Status) {
	if status == a.Status {
		return
	}
	a.Status, a.Since = status, p.now
	if status != record.Deleted {
		return
	}
	// The held revs count too, in case the PDS's clock ran ahead.
	a.Erased, a.Identity, a.Sync, a.Shed = max(a.Erased, p.newestRev(a.DID)), record.Identity{}, record.Sync{}, nil
	a.Owed = record.OweProfile
	if seen := record.Seen(a.DID); p.index.Mark(seen) != 0 {
		p.drops = append(p.drops, record.Mark{Name: seen}.Key())
	}
}

func (p *plan) identityEvent(e record.IdentityEvent) {
	switch a := p.account(e.DID); {
	case !a.known || a.Blocked || !e.Stamp.After(a.IdentityStamp):
	case p.overBudget(a.DID):
		a.postpone(record.OweIdentity, p.now)
	default:
		a.IdentityStamp = e.Stamp
		a.owe(record.OweIdentity, p.now)
		p.charges[a.DID] += commitCommands // for the visit that follows
	}
}

func (p *plan) visit(v record.Visit) bool {
	a := p.account(v.Before.DID)
	if !a.known {
		return true
	}
	if v.Status != nil && a.StatusStamp == v.Before.StatusStamp {
		p.setStatus(a, *v.Status)
	}
	if a.Due == v.Before.Due {
		a.Owed &^= v.Paid
	}
	if a.Status == record.Deleted {
		return p.erase(a, everything) // with anything that the visit listed too late
	}
	if v.Identity != nil && a.IdentityStamp == v.Before.IdentityStamp {
		a.Identity = *v.Identity
	}
	if v.Sync != nil && !a.Blocked {
		a.Sync = *v.Sync
	}
	return true
}

func (p *plan) block(b record.Block) bool {
	if b.Blocked {
		a := p.know(b.DID)
		a.Blocked, a.Sync = true, record.Sync{}
		return p.erase(a, everything)
	}
	if a := p.account(b.DID); a.Blocked {
		a.Blocked, a.Since = false, p.now
		a.owe(record.OweRepo|record.OweProfile, p.now)
	}
	return true
}
