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

// giveUpAfter is how long a repo fails before it is unavailable.
const giveUpAfter = 24 * time.Hour

// A resync asks the network about one account. It resolves the DID, asks the PDS for the repo's status
// and revision, lists the records, and asks the relay for its own status. Records are sent as they are
// found. What was learned of the account follows them, with what is left of its task.
type resync struct {
	runner    *Runner
	session   *session
	before    record.Actor
	known     bool
	work, can record.Work
	hinted    []syntax.NSID
	began     time.Time

	account network.Account // zero until resolved
	fresh   bool            // account came from the source, not a cache
	head    *network.Head
	listing *listing

	status accountStatus
	sync   *record.Sync
	done   record.Work
	found  Report // only its differences
	wrote  bool
	task   record.Task // as the resync leaves it

	err              error
	gone, tombstoned bool // the DID does not exist, and PLC has ended it
	excused          bool // the failure is that of the relay or of PLC
}

// An accountStatus is a status, and who hid the account if that is not active.
type accountStatus struct {
	value record.Status
	by    record.Party
}

func (s accountStatus) String() string { return cmp.Or(string(s.value), "active") }

func (s *session) newResync(did syntax.DID, work, can record.Work) *resync {
	r := &resync{runner: s.runner, session: s, can: can, began: time.Now()}
	r.before, r.known = s.runner.actor(did)
	pending := r.before.Task.Work
	if !r.known { // with the work that its first write will bring
		pending, r.before.Task.Profile = record.FirstWork, true
	}
	r.work, r.status = work.With(pending.Within(can)), r.storedStatus()
	s.runner.locked(func() { r.hinted = s.runner.hints[did] })
	return r
}

func (r *resync) repo() network.Repo { return r.runner.Network.Repo(r.account) }

func (r *resync) storedStatus() accountStatus {
	return accountStatus{r.before.Status, r.before.HiddenBy}
}

func (r *resync) needsPDS() bool {
	return r.work.Repo != record.Current || r.work.Profile && r.before.Status == record.Active || r.fresh && r.before.HiddenBy == record.ByPLC
}

func (r *resync) inactive() bool { return r.head != nil && r.head.Status != record.Active }

// unknown reports whether the account is not known, and the resync has not changed that.
func (r *resync) unknown() bool { return !r.known && !r.wrote }

func (r *resync) moved() bool { return r.before.PDS != "" && r.account.PDS != r.before.PDS }

// contested reports whether another account has a handle.
func (r *resync) contested(handle syntax.Handle) bool {
	return cmp.Or(read(r.runner, func(s Snapshot) syntax.DID { return s.DIDOf(handle) }), r.before.DID) != r.before.DID
}

// resolve takes a cached answer only if it overrules nothing that is stored.
func (r *resync) resolve() error {
	if !r.work.Identity && r.before.Status == record.Active {
		account, err := r.runner.Network.Resolve(r.session.ctx, r.before.DID.AtIdentifier())
		if err != nil && !errors.Is(err, network.ErrNotFound) {
			return r.unresolved(err)
		}
		stored, found := r.before.Identity, account.Over(r.before.Identity)
		agrees := stored == found || stored == record.Identity{}
		if err == nil && agrees && !r.contested(found.Handle) {
			r.account = account
			return nil
		}
	}
	return r.resolveFresh(r.session.ctx)
}

func (r *resync) resolveFresh(ctx context.Context) error {
	account, err := r.runner.Network.ResolveFresh(ctx, r.before.DID)
	if err != nil {
		return r.unresolved(err)
	}
	r.account, r.fresh = account, true
	if account.Handle != r.before.Handle {
		r.runner.Network.ForgetHandle(r.before.Handle)
	}
	r.done.Identity = account.Unchecked == "" || account.Unchecked == r.before.Handle
	if r.moved() {
		r.work = r.work.With(r.can.Within(record.Work{Repo: record.Unread}))
	}
	return nil
}

func (r *resync) unresolved(err error) error {
	did := r.before.DID
	r.gone, r.tombstoned = network.Gone(did, err), network.Tombstoned(did, err, r.before.PDS != "")
	r.excused = did.Method() == "plc" && r.account.DID == "" && !r.gone
	return err
}

func (r *resync) readRepo(ctx context.Context) error {
	err := r.readHead(ctx)
	if err != nil {
		return err
	}
	if !r.inactive() {
		err = r.reconcile(ctx)
	}
	if _, refused := errors.AsType[*network.Refusal](err); refused {
		// An account that goes inactive meanwhile shows only as a refused request.
		_ = r.readHead(ctx) // the first error says more
	}
	if r.inactive() {
		r.done.Repo, err = r.work.Repo, nil
	}
	return cmp.Or(err, r.decideStatus(ctx))
}

// readHead believes bad news only from the PDS that the DID names right now,
// since an account that has moved looks inactive or absent on its old one.
func (r *resync) readHead(ctx context.Context) error {
	head, err := r.repo().Head(ctx)
	if (err != nil || head.Status != record.Active) && !r.fresh && ctx.Err() == nil {
		asked := r.account.PDS
		if freshErr := r.resolveFresh(ctx); freshErr != nil {
			return cmp.Or(err, fmt.Errorf("checking whether the account has moved: %w", freshErr))
		}
		if r.account.PDS != asked {
			return r.readHead(ctx)
		}
	}
	if err == nil {
		r.head = &head
	}
	return err
}

// decideStatus combines the PDS's word with the relay's. Neither can lift what the other has hidden.
func (r *resync) decideStatus(ctx context.Context) error {
	hider := r.before.HiddenBy
	if r.inactive() {
		// An absent repo is hidden, which can be undone, unless there is a better reason already.
		if hider != record.ByRelay && (hider != record.ByPDS || !r.head.Absent) {
			r.status = accountStatus{r.head.Status, record.ByPDS}
		}
		return nil
	}
	if r.unknown() {
		return nil
	}
	status, err := r.runner.Network.RelayStatus(ctx, r.before.DID)
	switch {
	case err != nil && !errors.Is(err, network.ErrNotFound):
		r.excused = true
		return err
	case err != nil && hider == record.ByRelay: // only the stream can lift it
	case hider == record.ByRelay && status.Relayed() == record.ByRelay, status == record.Takendown, status == record.Suspended:
		r.status = accountStatus{status, record.ByRelay}
	default:
		r.status = accountStatus{}
	}
	return nil
}

// conclude sends what was learned of the actor, if any of it is new.
func (r *resync) conclude() {
	if r.tombstoned { // the PDS is kept, to show that the DID once resolved
		r.account = network.Account{DID: r.before.DID, Identity: record.Identity{PDS: r.before.PDS}}
		r.done.Identity = true
		if r.before.HiddenBy != record.ByRelay {
			r.status = accountStatus{cmp.Or(r.before.Status, record.Tombstoned), record.ByPLC}
		}
	}
	r.task = r.nextTask()
	if r.task.Repo == record.Current && r.hinted != nil {
		r.runner.locked(func() { delete(r.runner.hints, r.before.DID) })
	}
	if r.unknown() {
		return
	}
	result := record.Resynced{Before: r.before}
	if r.task != r.before.Task || !r.known {
		result.Task = &r.task
	}
	if r.account.DID != "" {
		r.compareAccount(&result)
	}
	if result.Identity != nil || result.Sync != nil || result.Status != nil || result.Task != nil {
		r.session.send(result)
	}
}

// nextTask returns what is left of the account's task. A repo becomes unavailable once it has
// failed for a day, and that day begins with the first failure that is not the relay's or PLC's.
func (r *resync) nextTask() record.Task {
	task := r.before.Task
	if !r.known && r.wrote {
		task.Work = record.FirstWork
	}
	// Postponed work can grow without a trace, and an interruption is no failure.
	if task.Due > r.began.UnixMicro() || r.err != nil && r.session.ctx.Err() != nil {
		return task
	}
	task.Identity, task.Profile = task.Identity && !r.done.Identity, task.Profile && !r.done.Profile
	if r.err == nil && r.done.Repo != record.Current {
		task.Repo, task.DesyncedAt, task.Unavailable = record.Current, 0, false
	}
	task.Tried = r.err != nil || task.Identity && r.work.Identity
	if task.Tried && task.FailingSince == 0 {
		task.FailingSince, task.Excused = r.began.UnixMicro(), true
	}
	if !task.Tried && task.Repo == record.Current {
		task.FailingSince, task.Excused = 0, false
	}
	if r.err == nil || r.work.Repo == record.Current && !r.gone {
		return task
	}
	task.Repo = max(task.Repo, record.Unchecked)
	if r.excused {
		return task
	}
	if task.Excused {
		task.FailingSince, task.Excused = r.began.UnixMicro(), false
	}
	task.Unavailable = r.gone || r.began.Sub(time.UnixMicro(task.FailingSince)) >= giveUpAfter
	return task
}

func (r *resync) compareAccount(result *record.Resynced) {
	did := string(r.before.DID)
	if identity := r.account.Over(r.before.Identity); identity != r.before.Identity || r.fresh && r.contested(r.account.Handle) {
		result.Identity = &identity
		if r.before.Handle != "" && r.before.Handle != identity.Handle {
			r.found.addDifference(Difference{Kind: Handle, Subject: did, Stored: string(r.before.Handle), Found: string(identity.Handle)})
		}
	}
	if r.moved() {
		r.found.addDifference(Difference{Kind: PDS, Subject: did, Stored: r.before.PDS, Found: r.account.PDS})
		r.sync = cmp.Or(r.sync, &record.Sync{}) // the old one spoke of another PDS
	}
	if r.sync != nil && *r.sync != r.before.Sync {
		result.Sync = r.sync
	}
	stored := r.storedStatus()
	if r.status != stored {
		result.Status, result.HiddenBy = &r.status.value, r.status.by
	}
	if r.status.value != stored.value {
		r.found.addDifference(Difference{Kind: Account, Subject: did, Stored: stored.String(), Found: r.status.String()})
	}
	reactivated := stored.value != record.Active && r.status.value == record.Active
	result.Reread = (r.moved() || reactivated) && r.done.Repo == record.Current
}
