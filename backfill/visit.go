package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/network"
	"endorsed/internal/record"
)

// A visit asks the network about one account.
type visit struct {
	*session
	before  record.Actor
	known   bool
	work    record.Debts
	mayList bool
	hinted  []syntax.NSID
	began   time.Time

	account    network.Account // zero until resolved
	fresh      bool            // account came from the source, not a cache
	tombstoned bool
	head       *network.Head
	standing   standing
	sync       *record.Sync
	paid       record.Debts
	differs    bool
	wrote      bool
	err        error
}

func (v *visit) interrupted() bool { return v.err != nil && v.ctx.Err() != nil }

func (v *visit) unavailable() bool { return v.head != nil && v.head.Status != record.Active }

// stranger reports whether the account is unknown, and the visit has not changed that.
func (v *visit) stranger() bool { return !v.known && !v.wrote }

func (v *visit) moved() bool { return v.before.PDS != "" && v.account.PDS != v.before.PDS }

// contested reports whether another account has a handle.
func (v *visit) contested(handle syntax.Handle) bool {
	return slices.ContainsFunc(v.Index.Holders(handle), func(did syntax.DID) bool { return did != v.before.DID })
}

func (v *visit) note(d Difference) {
	v.differs = true
	v.differ(d)
}

// resolve takes a cached answer only if it overrules nothing that is stored.
func (v *visit) resolve() error {
	if err := v.ctx.Err(); err != nil {
		return err
	}
	if v.work&record.OweIdentity == 0 && v.before.Status == record.Active {
		account, err := v.Network.Resolve(v.ctx, v.before.DID.AtIdentifier())
		if err != nil && !errors.Is(err, network.ErrNotFound) {
			return err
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
		v.tombstoned = network.Tombstoned(v.before.DID, err, v.before.PDS != "")
		return err
	}
	v.account, v.fresh = account, true
	if account.Handle != v.before.Handle {
		v.Network.ForgetHandle(v.before.Handle)
	}
	if account.Unchecked == "" || account.Unchecked == v.before.Handle {
		v.paid |= record.OweIdentity
	}
	if v.moved() && v.mayList {
		v.work |= record.OweRepo
	}
	return nil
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
		v.paid |= v.work & record.OweAfresh
		err = nil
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
	if v.before.Due > v.began.UnixMicro() {
		v.paid = 0 // a postponed debt can grow without a trace
	}
	if v.account.DID == "" || v.stranger() {
		return
	}
	did, news := v.before.DID, record.Visit{Before: v.before, Paid: v.paid & v.before.Owed}
	if identity := v.account.Over(v.before.Identity); identity != v.before.Identity || v.fresh && v.contested(v.account.Handle) {
		news.Identity = &identity
		if v.before.Handle != "" && v.before.Handle != identity.Handle {
			v.note(Difference{Kind: Handle, Subject: string(did), Held: string(v.before.Handle), Found: string(identity.Handle)})
		}
	}
	if v.moved() {
		v.note(Difference{Kind: PDS, Subject: string(did), Held: v.before.PDS, Found: v.account.PDS})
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
		v.note(Difference{Kind: Account, Subject: string(did), Held: held.String(), Found: v.standing.String()})
	}
	// The debt goes first, so that a crash cannot keep the news and lose it.
	returned := held.status != record.Active && v.standing.status == record.Active
	if (v.moved() || returned) && v.paid&record.OweRepo == 0 && v.before.Owed&record.OweRepo == 0 {
		v.send(record.Owe{DID: did, Debts: record.OweRepo})
	}
	if news.Identity != nil || news.Sync != nil || news.Status != nil || news.Paid != 0 {
		v.send(news)
	}
}
