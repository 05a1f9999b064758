package backfill

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

const (
	// repoTimeout leaves room for the largest repo and a rate limit's pause.
	repoTimeout = 20 * time.Minute
	// parting is how long a caller that is interrupted has to store what it has found.
	parting = 2 * time.Second
)

// A caller is one call of Serve or Run, which owns the findings of its visits.
type caller struct {
	*Runner
	dryRun, verifying bool
	// urgent visits go ahead of all that wait, for someone who has named a few repos.
	urgent bool

	ctx     context.Context // ends early if the store fails
	cancel  context.CancelCauseFunc
	batch   *batch
	running sync.RWMutex // shared by the visits that are under way
}

func (r *Runner) newCaller(ctx context.Context) *caller {
	storing, stopStoring := context.WithCancel(context.WithoutCancel(ctx))
	ctx, cancel := context.WithCancelCause(ctx)
	context.AfterFunc(ctx, func() { time.AfterFunc(parting, stopStoring) })
	return &caller{Runner: r, ctx: ctx, cancel: cancel, batch: &batch{ctx: storing, sink: r.Node, fail: cancel}}
}

// queue orders a visit that does some work, and what the account's task has of can. It
// calls done when the findings are in the batch, unless the caller has ended by then.
func (c *caller) queue(did syntax.DID, work, can record.Work, done func(*visit)) {
	finish := func(v *visit) {
		v.conclude()
		if v.err == nil || c.ctx.Err() == nil {
			c.count(v)
			done(v)
		}
	}
	// A PDS tends to serve its accounts' handles too, so it has a lane for that.
	// Among newcomers, a did:web's own host must not hold up those in the directory.
	last, _ := c.actor(did)
	c.enter(&c.resolving, resolvers, cmp.Or(last.PDS, did.Method()), func() {
		v := c.newVisit(did, work, can)
		if v.work != (record.Work{}) { // or else another visit has done it meanwhile
			v.err = v.resolve()
		}
		if v.err != nil || !v.needsPDS() {
			finish(v)
			return
		}
		c.enter(&c.listing, listers, v.account.PDS, func() {
			ctx, cancel := context.WithTimeout(c.ctx, repoTimeout)
			defer cancel()
			v.err = v.readRepo(ctx)
			finish(v)
		})
	})
}

func (c *caller) enter(ls *lanes, size width, host string, step func()) {
	ls.add(size, host, c.urgent, func() {
		c.running.RLock()
		defer c.running.RUnlock()
		if c.ctx.Err() == nil {
			step()
		}
	})
}

func (c *caller) count(v *visit) {
	c.locked(func() {
		if v.err == nil {
			c.status.Done++
			return
		}
		c.status.Failed++
		c.status.LastError = string(v.before.DID) + ": " + v.err.Error()
	})
}

func (c *caller) send(change record.Change) {
	if !c.dryRun {
		c.batch.add(change)
	}
}

// store commits what has been found, and returns why the caller has ended, if it has.
// It then waits only for the visits under way. The others do nothing when their turn comes.
func (c *caller) store() error {
	if c.ctx.Err() != nil {
		c.running.Lock()
		defer c.running.Unlock()
	}
	err := c.batch.flush()
	return cmp.Or(context.Cause(c.ctx), err)
}

// A width is how many workers one host gets, and how many there are. So a slow host cannot hold up the rest.
type width struct{ host, total int }

var resolvers, listers = width{32, 128}, width{4, 96}

// lanes has a queue of steps for each host.
type lanes struct {
	mu     sync.Mutex
	turns  chan struct{}
	byHost map[string]*lane
}

type lane struct {
	urgent, steps []func()
	workers       int
}

func (ls *lanes) add(size width, host string, urgent bool, step func()) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byHost == nil {
		ls.turns, ls.byHost = make(chan struct{}, size.total), map[string]*lane{}
	}
	l := cmp.Or(ls.byHost[host], &lane{})
	ls.byHost[host] = l
	if urgent {
		l.urgent = append(l.urgent, step)
	} else {
		l.steps = append(l.steps, step)
	}
	if l.workers < size.host {
		l.workers++
		go ls.work(host, l)
	}
}

func (ls *lanes) work(host string, l *lane) {
	for step := ls.next(host, l); step != nil; step = ls.next(host, l) {
		ls.turns <- struct{}{}
		step()
		<-ls.turns
	}
}

func (ls *lanes) next(host string, l *lane) (step func()) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, steps := range []*[]func(){&l.urgent, &l.steps} {
		if len(*steps) > 0 {
			step, (*steps)[0], *steps = (*steps)[0], nil, (*steps)[1:]
			return step
		}
	}
	l.workers--
	if l.workers == 0 {
		delete(ls.byHost, host)
	}
	return nil
}
