package backfill

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

const (
	resolversPerHost, resolvers = 32, 128
	listersPerHost, listers     = 4, 96

	// repoTimeout leaves room for the largest repo and a rate limit's pause.
	repoTimeout = 20 * time.Minute
	// parting is how long an interrupted session has to store what it has found.
	parting = 3 * time.Second
)

// A session is the workers and the batch of one Run or Heal.
type session struct {
	*Runner
	dryRun, verifying bool
	// relist picks the repos to list even if their revision has not moved.
	relist func(syntax.DID) bool
	// patient is true if a repo that cannot be settled yet will be tried again.
	patient bool
	// differ hears of each difference, from any goroutine.
	differ func(Difference)

	ctx                context.Context // ends early if the store fails
	cancel             func()
	resolving, listing *lanes
	batch              *batch
	visits             sync.WaitGroup
	unfinished         atomic.Int64
	hints              atomic.Pointer[hints]
}

func (r *Runner) newSession(ctx context.Context) *session {
	storeCtx, stopStoring := context.WithCancel(context.WithoutCancel(ctx))
	ctx, cancel := context.WithCancelCause(ctx)
	context.AfterFunc(ctx, func() { time.AfterFunc(parting, stopStoring) })
	return &session{
		Runner:    r,
		relist:    func(syntax.DID) bool { return false },
		differ:    func(Difference) {},
		ctx:       ctx,
		cancel:    func() { cancel(nil) },
		resolving: newLanes(resolversPerHost, resolvers),
		listing:   newLanes(listersPerHost, listers),
		batch:     &batch{ctx: storeCtx, sink: r.Index, fail: cancel},
	}
}

// start queues a visit that does the work in always, and whatever the actor
// owes of ifOwed. It calls done when the findings are in the batch.
func (s *session) start(did syntax.DID, always, ifOwed record.Debts, done func(*visit)) {
	s.visits.Add(1)
	s.unfinished.Add(1)
	s.update(func(status *Status) { status.Owed++ })
	finish := func(v *visit) {
		v.conclude()
		s.count(v)
		done(v)
		s.unfinished.Add(-1)
		s.visits.Done()
	}
	// A PDS tends to serve its accounts' handles too, so it has a lane for that.
	// Among newcomers, a did:web's own host must not hold up those in the directory.
	last, _ := s.Index.Actor(did)
	s.resolving.add(cmp.Or(last.PDS, did.Method()), func() {
		before, known := s.Index.Actor(did)
		if !known { // with the debts that its first write will bring
			before = record.Actor{DID: did, Owed: record.OweRepo | record.OweProfile}
		}
		v := &visit{
			session: s, before: before, known: known, began: time.Now(), hinted: s.hinted(did),
			work: always | ifOwed&before.Owed, mayList: (always|ifOwed)&record.OweRepo != 0,
		}
		v.standing = v.heldStanding()
		v.err = v.resolve()
		if v.err != nil || v.work&^record.OweIdentity == 0 && before.Hider() != record.ByPLC {
			finish(v)
			return
		}
		s.listing.add(v.account.PDS, func() {
			ctx, cancel := context.WithTimeout(s.ctx, repoTimeout)
			defer cancel()
			v.err = v.readRepo(ctx)
			finish(v)
		})
	})
}

func (s *session) count(v *visit) {
	s.update(func(status *Status) {
		status.Owed--
		switch {
		case v.interrupted():
		case v.err != nil:
			status.Failed++
			status.LastError = string(v.before.DID) + ": " + v.err.Error()
		default:
			status.Done++
		}
	})
}

func (s *session) send(change record.Change) {
	if !s.dryRun {
		s.batch.add(change)
	}
}

// wait returns when every visit has ended and its findings are stored.
func (s *session) wait() error {
	s.visits.Wait()
	err := s.batch.flush()
	return cmp.Or(context.Cause(s.ctx), err)
}
