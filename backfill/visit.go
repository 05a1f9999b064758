package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/network"
	"endorsed/internal/record"
)

// patience is how long a repo fails before it is unavailable.
const patience = 24 * time.Hour

// A visit asks the network about one account.
type visit struct {
	*caller
	before    record.Actor
	known     bool
	work, can record.Work
	hinted    []syntax.NSID
	began     time.Time

	account          network.Account // zero until resolved
	fresh            bool            // account came from the source, not a cache
	gone, tombstoned bool
	head             *network.Head
	standing         standing
	sync             *record.Sync
	done             record.Work
	found            Report // only its differences
	wrote            bool
	err              error
	blameless        bool        // the failure is that of the relay or of PLC
	task             record.Task // as the visit leaves it
}

func (c *caller) newVisit(did syntax.DID, work, can record.Work) *visit {
	v := &visit{caller: c, can: can, began: time.Now()}
	v.before, v.known = c.actor(did)
	pending := v.before.Task.Work
	if !v.known { // with the work that its first write will bring
		pending, v.before.Task.Profile = record.FirstWork, true
	}
	v.work, v.standing = work.With(pending.Within(can)), v.heldStanding()
	c.locked(func() { v.hinted = c.hints[did] })
	return v
}

func (v *visit) needsPDS() bool {
	return v.work.Repo != record.Current || v.work.Profile && v.before.Status == record.Active || v.fresh && v.before.HiddenBy == record.ByPLC
}

func (v *visit) unavailable() bool { return v.head != nil && v.head.Status != record.Active }

// stranger reports whether the account is unknown, and the visit has not changed that.
func (v *visit) stranger() bool { return !v.known && !v.wrote }

func (v *visit) moved() bool { return v.before.PDS != "" && v.account.PDS != v.before.PDS }

// contested reports whether another account has a handle.
func (v *visit) contested(handle syntax.Handle) bool {
	return cmp.Or(read(v.Runner, func(s Snapshot) syntax.DID { return s.DIDOf(handle) }), v.before.DID) != v.before.DID
}

// resolve takes a cached answer only if it overrules nothing that is stored.
func (v *visit) resolve() error {
	if !v.work.Identity && v.before.Status == record.Active {
		account, err := v.Network.Resolve(v.ctx, v.before.DID.AtIdentifier())
		if err != nil && !errors.Is(err, network.ErrNotFound) {
			return v.unresolved(err)
		}
		stored, found := v.before.Identity, account.Over(v.before.Identity)
		agrees := stored == found || stored == record.Identity{}
		if err == nil && agrees && !v.contested(found.Handle) {
			v.account = account
			return nil
		}
	}
	return v.resolveFresh(v.ctx)
}

func (v *visit) resolveFresh(ctx context.Context) error {
	account, err := v.Network.ResolveFresh(ctx, v.before.DID)
	if err != nil {
		return v.unresolved(err)
	}
	v.account, v.fresh = account, true
	if account.Handle != v.before.Handle {
		v.Network.ForgetHandle(v.before.Handle)
	}
	v.done.Identity = account.Unchecked == "" || account.Unchecked == v.before.Handle
	if v.moved() {
		v.work = v.work.With(v.can.Within(record.Work{Repo: record.Unread}))
	}
	return nil
}

func (v *visit) unresolved(err error) error {
	did := v.before.DID
	v.gone, v.tombstoned = network.Gone(did, err), network.Tombstoned(did, err, v.before.PDS != "")
	v.blameless = did.Method() == "plc" && v.account.DID == "" && !v.gone
	return err
}

func (v *visit) readRepo(ctx context.Context) error {
	err := v.readHead(ctx)
	if err != nil {
		return err
	}
	if !v.unavailable() {
		err = v.reconcile(ctx)
	}
	if _, refused := errors.AsType[*network.Refusal](err); refused {
		// An account that goes inactive meanwhile shows only as a refused request.
		_ = v.readHead(ctx) // the first error says more
	}
	if v.unavailable() {
		v.done.Repo, err = v.work.Repo, nil
	}
	return cmp.Or(err, v.judge(ctx))
}

// readHead believes bad news only from the PDS that the DID names right now,
// since an account that has moved looks inactive or absent on its old one.
func (v *visit) readHead(ctx context.Context) error {
	head, err := v.Network.Repo(v.account).Head(ctx)
	if (err != nil || head.Status != record.Active) && !v.fresh && ctx.Err() == nil {
		asked := v.account.PDS
		if freshErr := v.resolveFresh(ctx); freshErr != nil {
			return cmp.Or(err, fmt.Errorf("checking whether the account has moved: %w", freshErr))
		}
		if v.account.PDS != asked {
			return v.readHead(ctx)
		}
	}
	if err == nil {
		v.head = &head
	}
	return err
}

// conclude sends what was learned of the actor, if any of it is news.
func (v *visit) conclude() {
	if v.tombstoned {
		v.bury()
	}
	v.task = v.nextTask()
	if v.task.Repo == record.Current && v.hinted != nil {
		v.locked(func() { delete(v.hints, v.before.DID) })
	}
	if v.stranger() {
		return
	}
	news := record.Resynced{Before: v.before}
	if v.task != v.before.Task || !v.known {
		news.Task = &v.task
	}
	if v.account.DID != "" {
		v.compareAccount(&news)
	}
	if news.Identity != nil || news.Sync != nil || news.Status != nil || news.Task != nil {
		v.send(news)
	}
}

// nextTask returns what is left of the account's task.
func (v *visit) nextTask() record.Task {
	task := v.before.Task
	if !v.known && v.wrote {
		task.Work = record.FirstWork
	}
	// Postponed work can grow without a trace, and an interruption is no failure.
	if task.Due > v.began.UnixMicro() || v.err != nil && v.ctx.Err() != nil {
		return task
	}
	task.Identity, task.Profile = task.Identity && !v.done.Identity, task.Profile && !v.done.Profile
	if v.err == nil && v.done.Repo != record.Current {
		task.Repo, task.DesyncedAt, task.Unavailable = record.Current, 0, false
	}
	task.Tried = v.err != nil || task.Identity && v.work.Identity
	if task.Tried && task.FailingSince == 0 {
		task.FailingSince, task.Excused = v.began.UnixMicro(), true
	}
	if !task.Tried && task.Repo == record.Current {
		task.FailingSince, task.Excused = 0, false
	}
	if v.err == nil || v.work.Repo == record.Current && !v.gone {
		return task
	}
	task.Repo = max(task.Repo, record.Unchecked)
	if v.blameless {
		return task
	}
	if task.Excused {
		task.FailingSince, task.Excused = v.began.UnixMicro(), false
	}
	task.Unavailable = v.gone || v.began.Sub(time.UnixMicro(task.FailingSince)) >= patience
	return task
}

func (v *visit) compareAccount(news *record.Resynced) {
	did := string(v.before.DID)
	if identity := v.account.Over(v.before.Identity); identity != v.before.Identity || v.fresh && v.contested(v.account.Handle) {
		news.Identity = &identity
		if v.before.Handle != "" && v.before.Handle != identity.Handle {
			v.found.addDifference(Difference{Kind: Handle, Subject: did, Stored: string(v.before.Handle), Found: string(identity.Handle)})
		}
	}
	if v.moved() {
		v.found.addDifference(Difference{Kind: PDS, Subject: did, Stored: v.before.PDS, Found: v.account.PDS})
		v.sync = cmp.Or(v.sync, &record.Sync{}) // the old one spoke of another PDS
	}
	if v.sync != nil && *v.sync != v.before.Sync {
		news.Sync = v.sync
	}
	held := v.heldStanding()
	if v.standing != held {
		news.Status, news.HiddenBy = &v.standing.status, v.standing.by
	}
	if v.standing.status != held.status {
		v.found.addDifference(Difference{Kind: Account, Subject: did, Stored: held.String(), Found: v.standing.String()})
	}
	returned := held.status != record.Active && v.standing.status == record.Active
	news.Reread = (v.moved() || returned) && v.done.Repo == record.Current
}
