// Package ingest is the one write path. Sources queue changes; a planner turns
// them, against the index, into a commit; and the writer stores it, for as long
// as that takes.
//
// Order and repetition do not matter to the result: order.go has the rule. The cursor commits with
// the changes before it, so it never passes stored data. A commit succeeds only if nobody else has
// committed since it was planned, and is otherwise planned again. That one check covers cron jobs,
// overlapping deploys and lost replies, with no lease to pay for.
package ingest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/semaphore"

	"endorsed/internal/base/lru"
	"endorsed/internal/base/skip"
	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/store"
)

// Config is what a Writer needs besides its store.
type Config struct {
	Limits Limits
	Skips  *skip.Counter
	Now    func() time.Time
	// IdleSave is how long progress alone may go unsaved.
	IdleSave time.Duration
}

// spacing is the least time between commits that are not full. A lone change
// commits at once; a burst gathers into batches.
var spacing = 8 * time.Millisecond

// remembered bounds the accounts that the writer keeps notes on.
const remembered = 10_000

// ErrSuperseded is what a writer answers, for good, once it has found that its catalog is not the store's.
var ErrSuperseded = errors.New("a daemon with other apps, collections or lexicons has taken over the store, so this process no longer writes")

// A Plan is a commit as the planner hands it over. Its rows are apart, with their facts for the index.
type Plan struct {
	*store.Commit
	Puts []index.Put
	// KeyChanges, if set, returns the changes of the public keys. It is called before the commit is known to be stored.
	KeyChanges func(*index.Delta) []record.KeyChange
}

// A Planner may return no plan.
type Planner func(*index.Snapshot) (*Plan, error)

// A Committer keeps an index equal to the store.
type Committer interface {
	// Advance calls a planner while the rows stand still, stores what it returns and applies that
	// to the index. When another writer came first, it catches up and plans again.
	Advance(context.Context, Planner) error
}

// A Writer is a record.Sink. Changes wait in its queue until Run takes them.
type Writer struct {
	config    Config
	index     *index.Index
	committer Committer
	store     *store.Store
	retries   store.Retry
	budgets   budgets

	submissions chan []item
	freeing     chan []item
	room        *semaphore.Weighted
	cursor      atomic.Int64
	superseded  atomic.Bool

	// The rest belongs to Run.
	pending         []item
	pendingWeight   int
	delayed         delayed
	unsavedProgress map[record.MetaKey]int64
	unsavedSpending []syntax.DID // the accounts whose rows lag behind what they have spent
	strangers       *lru.Cache[syntax.DID, record.AccountEvent]
	batch           batchLimit
	reported        usage // already added to the month's totals
	lastSave        time.Time
	wasComplete     bool // by the last commit
}

// usage is what a process has cost so far.
type usage struct{ commands, bytes int64 }

// New returns a writer into s, which committer keeps x equal to.
func New(s *store.Store, x *index.Index, committer Committer, config Config) *Writer {
	w := &Writer{
		config: config, index: x, committer: committer, store: s,
		retries:     store.Retry{Doing: "writing", Wake: make(chan struct{}, 1)},
		budgets:     budgets{recent: lru.New[syntax.DID, budget](remembered)},
		submissions: make(chan []item, queueLength),
		freeing:     make(chan []item, queueLength),
		room:        semaphore.NewWeighted(queueBytes),
		delayed:     delayed{accounts: map[syntax.DID]bool{}, last: map[string]int{}},
		strangers:   lru.New[syntax.DID, record.AccountEvent](remembered),
		batch:       batchLimit{bytes: batchBytes},
	}
	x.Delayed = w.delayed.delays
	return w
}

// Fault returns why the writer is waiting, or nil.
func (w *Writer) Fault() *store.Fault { return w.retries.Fault() }

// Supersede has the writer refuse all changes from now on, and returns the error that they get.
func (w *Writer) Supersede() error {
	w.superseded.Store(true)
	return ErrSuperseded
}

// Superseded reports whether that has happened.
func (w *Writer) Superseded() bool { return w.superseded.Load() }

// Run commits queued changes until ctx ends or the index must be loaded again.
// Whatever it has not stored by then is forgotten: call Discard once the sources
// have stopped, and start them again from the stored cursors.
func (w *Writer) Run(ctx context.Context) error {
	w.unsavedProgress, w.lastSave = map[record.MetaKey]int64{}, time.Now()
	idle := time.NewTimer(w.config.IdleSave)
	defer idle.Stop()
	for {
		if len(w.pending)+len(w.freeing) == 0 {
			var due <-chan time.Time
			if !w.delayed.due.IsZero() {
				due = time.After(w.delayed.due.Sub(w.config.Now()))
			}
			select {
			case items := <-w.submissions:
				w.accept(items)
			case <-idle.C:
				w.accept([]item{{done: make(chan error, 1)}})
				idle.Reset(w.config.IdleSave)
			case <-due:
			case <-w.retries.Wake:
			case <-ctx.Done():
				return nil
			}
		}
		if !w.gather() {
			time.Sleep(spacing - time.Since(w.lastSave))
			w.gather()
		}
		w.delayBusyAccounts(w.config.Now())
		before := w.lastSave
		if err := w.retries.Do(ctx, func() error { return w.commit(ctx) }); err != nil {
			return err
		}
		if w.lastSave != before {
			idle.Reset(w.config.IdleSave)
		}
	}
}

// Discard fails all that is queued. Run must not be running.
func (w *Writer) Discard() {
	w.resume(true)
	for w.gather(); len(w.next()) > 0; w.gather() {
		w.settle(len(w.pending), errDiscarded)
	}
	w.cursor.Store(0)
}

// commit stores as much of what is pending as fits one commit. It stores nothing
// if the store wants less, and the next call tries that.
func (w *Writer) commit(ctx context.Context) error {
	var p *plan
	var commit *store.Commit
	sent, received := w.store.Traffic()
	started, used := time.Now(), usage{w.store.Commands(), sent + received}
	err := w.committer.Advance(ctx, func(s *index.Snapshot) (*Plan, error) {
		if w.Superseded() { // even with nothing to store, since the changes before a waiting Commit were dropped
			return nil, ErrSuperseded
		}
		commit, p = nil, w.plan(s)
		if w.delayed.items != nil && !p.frees && p.worthCommitting() && !w.config.Now().Before(w.delayed.rested) {
			w.resume(true)
			p = w.plan(s)
		}
		if !p.worthCommitting() && (!w.wasComplete || p.complete()) { // a labeler falls behind without any change
			return nil, nil
		}
		if p.hasOtherCatalog(w.store.Billed()) {
			return nil, ErrSuperseded
		}
		if w.delayed.items != nil {
			p.withhold()
		}
		p.add(record.Spent(w.config.Now()), used.commands-w.reported.commands)
		p.add(record.Traffic(w.config.Now()), used.bytes-w.reported.bytes)
		var puts []index.Put
		commit, puts = p.finish()
		return &Plan{Commit: commit, Puts: puts, KeyChanges: func(delta *index.Delta) []record.KeyChange {
			defer w.handOver(p.taken)
			p.reflagCosts = delta.Costs
			if !w.store.Billed() {
				return nil
			}
			return p.keyChanges(delta)
		}}, nil
	})
	switch {
	case errors.Is(err, ErrSuperseded):
		w.resume(true)
		w.settle(len(w.pending), w.Supersede())
		clear(w.unsavedProgress)
		w.wasComplete = false
		return nil
	case commit != nil && errors.Is(err, store.ErrTooLarge) && w.batch.shrink(p):
		return nil
	case commit != nil && errors.Is(err, store.ErrFull) && p.frees: // waiting would not help, and its caller can say what does
		w.settle(len(w.next()), err)
		return nil
	case err != nil:
		return err
	}
	w.unsavedProgress, w.unsavedSpending = p.metadata, nil
	if commit != nil {
		w.unsavedProgress, w.reported, w.lastSave = p.withheld, used, started
		w.wasComplete = commit.Complete
		w.batch.grow()
	}
	w.charge(p)
	for _, s := range p.skipped {
		w.config.Skips.Note(s.cause, s.attrs...)
	}
	w.settle(p.taken, nil)
	return nil
}

func (w *Writer) newPlan(s *index.Snapshot) *plan {
	return &plan{
		index: w.index, now: w.config.Now().UnixMicro(), limits: w.config.Limits, budgets: &w.budgets, strangers: w.strangers, snapshot: s,
		metadata: map[record.MetaKey]int64{}, withheld: map[record.MetaKey]int64{},
		accounts: map[syntax.DID]*account{}, handles: map[syntax.Handle]syntax.DID{}, labels: map[record.Key]record.Label{},
		takedowns: map[string]int{}, records: map[string]*version{},
	}
}

func (w *Writer) plan(s *index.Snapshot) *plan {
	p, items := w.newPlan(s), w.next()
	p.batch, p.frees = w.batch, len(items) > 0 && items[0].frees
	maps.Copy(p.metadata, w.unsavedProgress)
	for _, did := range w.unsavedSpending {
		p.account(did).bill.acted = true
	}
	p.take(items)
	p.dropPassedProgress()
	return p
}

// Unwanted reports whether a backfilled record would be refused on purpose, so that
// its absence is no difference from the PDS.
func (w *Writer) Unwanted(write record.Write) bool {
	s := w.index.Acquire()
	defer s.Release()
	p := w.newPlan(s)
	a, old := p.account(write.DID()), p.current(write.URI)
	switch {
	case a.Blocked:
		return true
	case write.CID == "" || old != nil && !write.Repairs && p.affords(a, forWrites): // a slow listing of edits would have a commit for each
		return false
	case old == nil && slices.Contains(a.Cascaded, write.CascadeHash()):
		return s.Orphaned(w.index.Catalog.Get(write.Collection()), w.prepare(write).facts)
	}
	return p.limitOn(a, old, len(write.Body), "") != ""
}

const tooLargeToStore skip.Cause = "too_large_for_store"

// smallBody cannot be why a commit was too large.
const smallBody = 64 << 10

// A batchLimit is how much one commit may take. It is less for a while after the store has refused one for its size.
type batchLimit struct {
	bytes int
	// bodiless is the URI of a record that was refused even alone. Its body is left out.
	bodiless string
}

// shrink reports whether there is a smaller commit to try in the place of p's.
func (n *batchLimit) shrink(p *plan) bool {
	switch {
	case n.bytes > 1:
		n.bytes = max(min(n.bytes, p.weight)/4, 1)
	case len(p.order) > 0 && p.weight > smallBody && n.bodiless != p.order[0]:
		n.bodiless = p.order[0]
	default:
		n.bodiless = ""
		return false
	}
	return true
}

// grow follows a commit that was stored.
func (n *batchLimit) grow() { *n = batchLimit{bytes: min(batchBytes, n.bytes+n.bytes/8+changeBytes)} }
