package ingest

import (
	"cmp"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// An account is an actor's row as the plan changes it, beside the row as it was.
type account struct {
	record.Actor
	before          record.Actor
	known, wasKnown bool
	usage           index.Usage
	bill            bill
}

func (a *account) changed() bool {
	return a.known && (!a.wasKnown || !a.Equal(&a.before))
}

// The work that events call for.
var (
	readRepo   = record.Work{Repo: record.Unread}
	readInFull = record.Work{Repo: record.Desynced}
	resolveDID = record.Work{Identity: true}
)

func (a *account) enqueue(work record.Work, now int64) {
	a.Task.Work, a.Task.Due, a.Task.Tried = a.Task.With(work), max(now, a.Task.Due+1), false
	if work.Repo == record.Desynced {
		a.Task.DesyncedAt = now
	}
}

// recheck has the network asked about a known account, at that account's expense.
func (p *plan) recheck(a *account, work record.Work) {
	switch {
	case !a.known || a.Blocked:
	case !p.affords(a, forCommits):
		p.postpone(a, work)
	default:
		if a.Task.Due == a.before.Task.Due {
			a.bill.prepay(2) // for the resync that follows, which may fail at first
		}
		a.enqueue(work, p.now)
	}
}

// account returns the plan's copy of an account, known or not.
func (p *plan) account(did syntax.DID) *account {
	a := p.accounts[did]
	if a == nil {
		actor, known := p.snapshot.Actor(did)
		a = &account{Actor: actor, before: actor, known: known, wasKnown: known, usage: p.index.Usage(did)}
		budget := p.budgets.of(&actor, time.UnixMicro(p.now))
		a.bill.spent, a.bill.cutShort = budget.spent, budget.cutShort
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

// introduce makes an account known. One that a resync has found keeps a Due of
// zero, so that the same resync settles its task.
func (p *plan) introduce(a *account, resynced bool) {
	a.Actor, a.known = record.Actor{DID: a.DID, Since: p.now, Task: record.Task{Work: record.FirstWork}}, true
	if !resynced {
		a.Task.Due = p.now
	}
	// A resync has a later word from the PDS, but not from the relay.
	if event, ok := p.strangers.Peek(a.DID); ok && (!resynced || event.Status.Relayed() == record.ByRelay) {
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
		p.applyStatus(a, e.Status)
		a.StatusStamp = e.Stamp
	}
	return e.Status != record.Deleted || p.eraseUpTo(a, record.LastRevAt(e.Stamp.At))
}

// applyStatus takes the stream's word on an account. That cannot lift PLC's, and what it
// only passes on from a PDS does not replace the relay's own.
func (p *plan) applyStatus(a *account, status record.Status) {
	hiddenBy, by := a.HiddenBy, status.Relayed()
	if by == record.ByPDS {
		by = cmp.Or(hiddenBy, by)
	}
	if status != record.Active || hiddenBy != record.ByPLC {
		p.setStatus(a, status, by)
	}
	switch {
	case status != record.Active:
	case hiddenBy == record.ByRelay: // its DID may have ended meanwhile
		p.recheck(a, readRepo.With(resolveDID))
	default: // a PDS sends nothing again, after a reactivation or a move
		p.recheck(a, readRepo)
	}
}

// eraseUpTo applies a deletion, even one that a reactivation has overtaken. It applies that
// kind only once, and has the repo listed, since the revs of a new life may be lower.
func (p *plan) eraseUpTo(a *account, rev syntax.TID) bool {
	overtaken := a.Status != record.Deleted
	if overtaken && rev <= max(a.Erased, a.Rewind.Left) {
		return true
	}
	if !p.erase(a, max(a.Erased, rev), record.AccountErased) {
		return false
	}
	a.Erased = max(a.Erased, rev)
	if overtaken {
		p.recheck(a, readRepo)
	}
	return true
}

func (p *plan) setStatus(a *account, status record.Status, by record.Party) {
	if reactivates := status == record.Active && a.Status != record.Active; reactivates && !p.affordsReactivation(a) {
		p.postpone(a, readRepo)
		return
	} else if reactivates {
		a.bill.promised += a.usage.Subjects
	}
	a.HiddenBy = by
	if status == a.Status {
		return
	}
	a.Status, a.Since = status, p.now
	if status != record.Deleted {
		return
	}
	// The stored revs count too, in case the PDS's clock ran ahead.
	a.Erased, a.Identity, a.Sync, a.Cascaded = max(a.Erased, p.newestRev(a.DID)), record.Identity{}, record.Sync{}, nil
	a.Over, a.Task = "", record.Task{Work: record.Work{Profile: true}, Due: a.Task.Due + 1} // for the day that it returns
	if a.before.Over == record.OverAllowance {
		p.postpone(a, readRepo) // or its next refusal would take a commit to note
	}
	if seen := record.Seen(a.DID); p.snapshot.Meta(seen) != 0 {
		p.drops = append(p.drops, record.Meta{Name: seen}.Key())
	}
}

func (p *plan) resynced(v record.Resynced) bool {
	a := p.account(v.Before.DID)
	if v.Introduces {
		p.know(a.DID)
	}
	if !a.known {
		return true
	}
	if v.Task != nil && a.Task.Due == v.Before.Task.Due {
		a.Task = *v.Task
	}
	if v.Reread {
		p.recheck(a, readRepo)
	}
	if v.Status != nil && a.StatusStamp == v.Before.StatusStamp {
		p.setStatus(a, *v.Status, v.HiddenBy)
	}
	if a.Status == record.Deleted {
		return p.erase(a, everything, record.AccountErased) // with anything that the resync listed too late
	}
	if v.Identity != nil && a.IdentityStamp == v.Before.IdentityStamp {
		a.PDS = v.Identity.PDS
		p.giveHandle(a, v.Identity.Handle)
	}
	if v.Sync != nil && !a.Blocked {
		a.noteListing(*v.Sync, v.Before)
	}
	if a.bill.cutShort || a.wasKnown && (a.Status != a.before.Status || a.before.PDS != "" && a.Identity != a.before.Identity) {
		a.bill.acted, a.bill.pays = true, true // its servers can change those at every try
	}
	p.reviewLimit(a, v.Sync)
	return true
}

// noteListing notes a listing. What was known before it began cannot be later than it, unless the revs went back.
func (a *account) noteListing(sync record.Sync, before record.Actor) {
	a.Sync = sync
	if sync.Rev == "" {
		return
	}
	a.Rewind = a.Rewind.To(sync.Rev, max(before.Sync.Rev, before.Erased))
	if a.Erased == before.Erased && a.Erased > sync.Rev {
		a.Erased = ""
	}
}

func (p *plan) block(b record.Block) bool {
	a := p.know(b.DID)
	return p.decideBlock(a, b.Blocked, max(p.now, a.BlockDecided+1))
}

// decideBlock applies what an operator decided at a time. It returns false if some rows are left to erase.
func (p *plan) decideBlock(a *account, blocked bool, at int64) bool {
	lifted := a.Blocked && !blocked
	a.Blocked, a.BlockDecided = blocked, at
	if blocked {
		a.Sync, a.Over = record.Sync{}, ""
		return p.erase(a, everything, record.AuthorBlocked)
	}
	if lifted {
		a.Since = p.now
		a.enqueue(record.FirstWork, p.now)
	}
	return true
}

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
	// A handle's old owner gets no event of its own.
	owner := p.withHandle(e.Handle)
	if owner == nil || owner == a || a.Blocked || !e.Stamp.After(owner.IdentityStamp) {
		return
	}
	if all := p.account(claimants); p.affords(all, forCommits) && p.affords(a, forCommits) {
		owner.IdentityStamp = e.Stamp
		owner.enqueue(resolveDID, p.now)
		all.bill.prepay(2)
		a.bill.prepay(2)
	}
}

// withHandle returns the account that has a handle, or nil.
func (p *plan) withHandle(handle syntax.Handle) *account {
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
	if owner := p.withHandle(handle); owner != nil && owner != a {
		owner.Handle = ""
		p.recheck(owner, resolveDID)
	}
	a.Handle, p.handles[handle] = handle, a.DID
}
