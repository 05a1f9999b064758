package backfill

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/cenkalti/backoff/v5"

	"endorsed/internal/record"
)

const (
	pollEvery      = 200 * time.Millisecond
	debtorsPerPoll = 1000

	firstRetry = time.Second
	lastRetry  = 6 * time.Hour
)

// HealOptions chooses the work that Heal does, besides following identity events.
type HealOptions struct {
	// Repos reconciles the repos that are owed, and all of them on an empty
	// store, after a gap in the stream, when the collections change and until the index is complete.
	Repos bool
	// Profiles fetches each actor's Runner.Singles once.
	Profiles bool
	// Every is the interval of a full Job with discovery. It needs Repos; zero is never.
	Every time.Duration
}

// Heal pays the actors' debts as they arise, and costs no Redis command while
// there are none. It returns nil when ctx ends, or the error of a store that
// failed. The debts are stored, so it can be called again at any time.
func (r *Runner) Heal(ctx context.Context, options HealOptions) error {
	h := &healer{session: r.newSession(ctx), debts: record.OweIdentity, busy: map[syntax.DID]bool{}, holds: map[syntax.DID]*hold{}}
	defer h.cancel()
	h.patient = true
	var chores sync.WaitGroup
	if options.Profiles || options.Repos {
		h.debts |= r.singleDebts(options.Profiles)
	}
	if options.Repos {
		h.debts |= record.OweAfresh
		chores.Go(func() { h.poll((&sweep{healer: h}).step) })
		if options.Every > 0 {
			chores.Go(func() { h.poll((&schedule{session: h.session, every: options.Every}).step) })
		}
	}
	h.poll(h.collect)
	chores.Wait()
	err := h.wait()
	r.update(func(status *Status) { status.Owed -= h.resting })
	if ctx.Err() != nil {
		return nil //nolint:nilerr // being stopped is how Heal ends
	}
	return err
}

type healer struct {
	*session
	debts   record.Debts
	resting int // its share of Status.Owed

	claims sync.Mutex
	busy   map[syntax.DID]bool // from the start of a visit until its findings are stored
	holds  map[syntax.DID]*hold
}

// A hold keeps an actor back after a visit that left some debt unpaid.
type hold struct {
	retry
	due int64 // the actor's Due; a new cause changes it, and deserves a new try
}

// A retry is the time of the next attempt, which recedes with each failure.
type retry struct {
	at     time.Time
	delays *backoff.ExponentialBackOff
}

func (r *retry) later() time.Duration {
	if r.delays == nil {
		r.delays = &backoff.ExponentialBackOff{InitialInterval: firstRetry, RandomizationFactor: 0.2, Multiplier: 3, MaxInterval: lastRetry}
	}
	delay := r.delays.NextBackOff()
	r.at = time.Now().Add(delay)
	return delay
}

// collect starts a visit to each debtor who is neither busy nor held back.
func (h *healer) collect() {
	for _, actor := range h.claim() {
		h.start(actor.DID, 0, h.debts, func(v *visit) {
			unpaid := v.work&^v.paid != 0
			if v.err != nil && !v.interrupted() {
				slog.Debug("could not visit an account; will retry", "did", actor.DID, "error", v.err)
			}
			due := v.before.Due
			h.batch.then(func() { h.release(actor.DID, due, unpaid) })
		})
	}
	if h.unfinished.Load() == 0 { // there is nothing more to wait for
		_ = h.batch.flush() // an error ends the session
	}
}

func (h *healer) claim() []record.Actor {
	h.claims.Lock()
	defer h.claims.Unlock()
	resting := 0
	for did, hold := range h.holds {
		if actor, _ := h.Index.Actor(did); actor.Due != hold.due || !actor.Owes(h.debts) {
			delete(h.holds, did)
		} else if !h.busy[did] {
			resting++
		}
	}
	h.update(func(status *Status) { status.Owed += resting - h.resting })
	h.resting = resting

	now := time.Now()
	debtors := h.Index.Debtors(h.debts, debtorsPerPoll, func(did syntax.DID) bool {
		hold := h.holds[did]
		return h.busy[did] || hold != nil && now.Before(hold.at)
	})
	for _, actor := range debtors {
		h.busy[actor.DID] = true
	}
	return debtors
}

func (h *healer) release(did syntax.DID, due int64, unpaid bool) {
	h.claims.Lock()
	defer h.claims.Unlock()
	delete(h.busy, did)
	if !unpaid {
		return
	}
	if h.holds[did] == nil {
		h.holds[did] = &hold{due: due}
	}
	h.holds[did].later()
}

// poll repeats step until the session ends.
func (s *session) poll(step func()) {
	for s.ctx.Err() == nil {
		step()
		select {
		case <-time.After(pollEvery):
		case <-s.ctx.Done():
		}
	}
}
