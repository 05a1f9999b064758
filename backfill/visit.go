package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"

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

	account network.Account // zero until resolved
	fresh   bool            // account came from the source, not a cache
	head    *network.Head
	sync    *record.Sync
	paid    record.Debts
	differs bool
	wrote   bool
	err     error
}

func (v *visit) interrupted() bool { return v.err != nil && v.ctx.Err() != nil }

func (v *visit) unavailable() bool { return v.head != nil && v.head.Status != record.Active }

// stranger reports whether the account is unknown, and the visit has not changed that.
func (v *visit) stranger() bool { return !v.known && !v.wrote }

func (v *visit) moved() bool { return v.before.PDS != "" && v.account.PDS != v.before.PDS }

func (v *visit) note(d Difference) {
	v.differs = true
	v.differ(d)
}

// resolve takes a cached answer only if it overrules nothing that is stored.
func (v *visit) resolve() error {
	if err := v.ctx.Err(); err != nil {
		return err
	}
	if v.work&record.OweIdentity == 0 {
		account, err := v.Network.Resolve(v.ctx, v.before.DID.AtIdentifier())
		if err != nil && !errors.Is(err, network.ErrNotFound) {
			return err
		}
		stored, found := v.before.Identity, account.Over(v.before.Identity)
		if err == nil && cmp.Or(stored.Handle, found.Handle) == found.Handle && cmp.Or(stored.PDS, found.PDS) == found.PDS {
			v.account = account
			return nil
		}
	}
	return v.resolveFresh(v.ctx)
}

func (v *visit) resolveFresh(ctx context.Context) error {
	account, err := v.Network.ResolveFresh(ctx, v.before.DID)
	if err != nil {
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
	if err := v.readHead(ctx); err != nil {
		return err
	}
	if v.work&record.OweRepo != 0 {
		if err := v.reconcile(ctx); err != nil {
			return err
		}
		v.paid |= record.OweRepo
	}
	if v.work&oweSingles == 0 || v.unavailable() || v.stranger() || v.dryRun {
		return nil
	}
	return v.fetchSingles(ctx)
}

func (v *visit) fetchSingles(ctx context.Context) error {
	for _, collection := range v.Singles {
		write, err := v.Network.Repo(v.account).Record(ctx, collection, record.Self)
		if err != nil {
			return fmt.Errorf("fetching the profile: %w", err)
		}
		write.Rev = v.head.Rev
		v.send(write)
	}
	v.paid |= oweSingles
	return nil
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
	if v.account.DID == "" || v.stranger() {
		return
	}
	did, news := v.before.DID, record.Visit{Before: v.before, Paid: v.paid & v.before.Owed}
	if identity := v.account.Over(v.before.Identity); identity != v.before.Identity {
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
	// An absent repo is hidden, which can be undone, unless it is hidden already.
	if v.head != nil && v.head.Status != v.before.Status && (!v.head.Absent || v.before.Status == record.Active) {
		news.Status = &v.head.Status
		v.note(Difference{Kind: Account, Subject: string(did), Held: describe(v.before.Status), Found: describe(v.head.Status)})
	}
	// The debt goes first, so that a crash cannot keep the new PDS and lose it.
	if v.moved() && v.paid&record.OweRepo == 0 && v.before.Owed&record.OweRepo == 0 {
		v.send(record.Owe{DID: did, Debts: record.OweRepo})
	}
	if news.Identity != nil || news.Sync != nil || news.Status != nil || news.Paid != 0 {
		v.send(news)
	}
}

func describe(status record.Status) string { return cmp.Or(string(status), "active") }
