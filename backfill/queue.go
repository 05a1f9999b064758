package backfill

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

const (
	// repoTimeout leaves room for the largest repo and a rate limit's pause.
	repoTimeout = 20 * time.Minute
	// shutdownGrace is how long a session that is interrupted has to store what it has found.
	shutdownGrace = 2 * time.Second
)

// A session is one call of Serve or Run. Sessions share the Runner's workers, but each stores its own findings.
type session struct {
	runner            *Runner
	dryRun, verifying bool
	// urgent resyncs go ahead of all that wait, for someone who has named a few repos.
	urgent bool

	ctx     context.Context // ends early if the store fails
	cancel  context.CancelCauseFunc
	batch   *batch
	running sync.RWMutex // shared by the resyncs that are under way
}

func (r *Runner) newSession(ctx context.Context) *session {
	storing, stopStoring := context.WithCancel(context.WithoutCancel(ctx))
	ctx, cancel := context.WithCancelCause(ctx)
	context.AfterFunc(ctx, func() { time.AfterFunc(shutdownGrace, stopStoring) })
	return &session{runner: r, ctx: ctx, cancel: cancel, batch: &batch{ctx: storing, sink: r.Node, fail: cancel}}
}

// queue orders a resync that does some work, and what the account's task has of can. It
// calls done when the findings are in the batch, unless the session has ended by then.
func (s *session) queue(did syntax.DID, work, can record.Work, done func(*resync)) {
	finish := func(r *resync) {
		r.conclude()
		if r.err == nil || s.ctx.Err() == nil {
			s.runner.count(did, r.err)
			done(r)
		}
	}
	// A PDS tends to serve its accounts' handles too, so resolving is queued by PDS as well.
	// Among new accounts, a did:web's own host must not delay those in the directory.
	last, _ := s.runner.actor(did)
	s.start(&s.runner.resolving, resolvers, cmp.Or(last.PDS, did.Method()), func() {
		r := s.newResync(did, work, can)
		if r.work != (record.Work{}) { // or else another resync has done it meanwhile
			r.err = r.resolve()
		}
		if r.err != nil || !r.needsPDS() {
			finish(r)
			return
		}
		s.start(&s.runner.listing, listers, r.account.PDS, func() {
			ctx, cancel := context.WithTimeout(s.ctx, repoTimeout)
			defer cancel()
			r.err = r.readRepo(ctx)
			finish(r)
		})
	})
}

func (s *session) start(p *pool, size poolSize, host string, step func()) {
	p.add(size, host, s.urgent, func() {
		s.running.RLock()
		defer s.running.RUnlock()
		if s.ctx.Err() == nil {
			step()
		}
	})
}

func (s *session) send(change record.Change) {
	if !s.dryRun {
		s.batch.add(change)
	}
}

// store commits what has been found, and returns why the session has ended, if it has.
// It then waits only for the resyncs under way. The others do nothing when their turn comes.
func (s *session) store() error {
	if s.ctx.Err() != nil {
		s.running.Lock()
		defer s.running.Unlock()
	}
	err := s.batch.flush()
	return cmp.Or(context.Cause(s.ctx), err)
}

const (
	batchChanges = 500
	batchBytes   = 1 << 20
	batchWait    = time.Second
)

// A batch gathers the changes of many repos into few commits, since each is
// billed. After a failed commit it stores nothing more, or an account could be
// recorded as resynced although its writes were lost.
type batch struct {
	ctx  context.Context
	sink record.Sink
	fail func(error)

	mu      sync.Mutex // held through a commit, which makes the workers wait for the store
	changes []record.Change
	bytes   int
	waiting []func()
	timer   *time.Timer
	err     error
}

func (b *batch) add(change record.Change) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.changes) == 0 {
		b.timer = time.AfterFunc(batchWait, func() { _ = b.flush() }) // fail has the error
	}
	b.changes = append(b.changes, change)
	if write, ok := change.(record.Write); ok {
		b.bytes += len(write.Body)
	}
	if len(b.changes) >= batchChanges || b.bytes >= batchBytes {
		b.commit()
	}
}

// then calls done once all that was added so far is stored, or has failed to be.
func (b *batch) then(done func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.changes) == 0 {
		done()
		return
	}
	b.waiting = append(b.waiting, done)
}

func (b *batch) flush() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.changes) > 0 {
		b.commit()
	}
	return b.err
}

func (b *batch) commit() {
	b.timer.Stop()
	if b.err == nil {
		if err := b.sink.Commit(b.ctx, b.changes...); err != nil {
			b.err = fmt.Errorf("storing what was found: %w", err)
			b.fail(b.err)
		}
	}
	for _, done := range b.waiting {
		done()
	}
	b.changes, b.bytes, b.waiting = nil, 0, nil
}

// A poolSize is how many workers one host gets, and how many there are.
type poolSize struct{ host, total int }

var resolvers, listers = poolSize{32, 128}, poolSize{4, 96}

// A pool has a queue of steps for each host, so that a slow host cannot delay the rest.
// A step that waits costs no goroutine, since a gap queues every repo at once.
type pool struct {
	mu     sync.Mutex
	turns  chan struct{}
	byHost map[string]*hostQueue
}

type hostQueue struct {
	urgent, steps []func()
	workers       int
}

func (p *pool) add(size poolSize, host string, urgent bool, step func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byHost == nil {
		p.turns, p.byHost = make(chan struct{}, size.total), map[string]*hostQueue{}
	}
	q := cmp.Or(p.byHost[host], &hostQueue{})
	p.byHost[host] = q
	if urgent {
		q.urgent = append(q.urgent, step)
	} else {
		q.steps = append(q.steps, step)
	}
	if q.workers < size.host {
		q.workers++
		go p.work(host, q)
	}
}

func (p *pool) work(host string, q *hostQueue) {
	for step := p.next(host, q); step != nil; step = p.next(host, q) {
		p.turns <- struct{}{}
		step()
		<-p.turns
	}
}

func (p *pool) next(host string, q *hostQueue) (step func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, steps := range []*[]func(){&q.urgent, &q.steps} {
		if len(*steps) > 0 {
			step, (*steps)[0], *steps = (*steps)[0], nil, (*steps)[1:]
			return step
		}
	}
	q.workers--
	if q.workers == 0 {
		delete(p.byHost, host)
	}
	return nil
}
