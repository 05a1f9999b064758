// Package node joins a store, its view and a writer into what every process
// runs: the daemon, a replica and a one-off command alike. It owns their
// goroutines, the reload after the store has gone back, and a writer's housekeeping.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/errgroup"

	"endorsed/internal/base/skip"
	"endorsed/internal/index"
	"endorsed/internal/ingest"
	"endorsed/internal/node/cache"
	"endorsed/internal/node/changes"
	"endorsed/internal/record"
	"endorsed/internal/view"
	"endorsed/store"
)

// A Role says what a node does to its store unasked.
type Role int

// The roles. Each does what those before it do.
const (
	Reader Role = iota
	// A Writer migrates the store, notes its losses, and records the catalog if there is none.
	Writer
	// A Leader is a daemon. It makes its catalog and its labelers the store's.
	Leader
)

// Config describes a node. Only Catalog and CacheDir are required.
type Config struct {
	Catalog  *index.Catalog
	Labelers []syntax.DID
	Limits   ingest.Limits
	Now      func() time.Time
	IdleSave time.Duration
	Role     Role
	// Accept, if set, may refuse a store that is loaded, before anything is written to it.
	Accept func(context.Context) error
	// CacheDir holds the index's files. With Afresh they are this node's alone: it reads
	// every stored row, and leaves what the folder has for the next process as it is.
	CacheDir string
	Afresh   bool
}

const (
	// idleSave costs five commands each time, and bounds the replay after a crash.
	idleSave = 5 * time.Minute
	// drainTime fits inside the grace that a platform gives after SIGTERM.
	drainTime = 8 * time.Second
)

// A Node answers from its View and takes changes through its Writer, while Run runs.
type Node struct {
	Index  *index.Index
	Writer *ingest.Writer
	Store  *store.Store
	Skips  *skip.Counter
	Now    func() time.Time

	view     *view.View
	role     Role
	labelers []syntax.DID
	accept   func(context.Context) error
	// ledSince is the gap at which a leader last took the store over, plus one.
	ledSince  atomic.Int64
	lookEvery time.Duration

	feed *changes.Feed
	// A load waits in loading, so that each page does not end the pauses of reading.
	reading, loading store.Retry
	pinging          store.Retry
	// setback is what became of the store before the last load, until that is stored.
	setback record.MetaKey
	reloads atomic.Int64
	// reloading is set until a reload is over, and pausing while it waits for its turn.
	reloading atomic.Bool
	pausing   atomic.Pointer[store.Fault]
	// doubted is set from when the store has gone back until its marks say so.
	doubted  atomic.Bool
	eviction atomic.Pointer[string]
	size     atomic.Int64
}

// Open returns a node on s, unless its folder cannot be written. It reads nothing until Run.
func Open(s *store.Store, config Config) (*Node, error) {
	folder, err := config.folder()
	if err != nil {
		return nil, err
	}
	n := &Node{Store: s, Skips: &skip.Counter{}, Now: config.Now, reading: store.Retry{Doing: "reading"}}
	n.role, n.accept, n.labelers, n.lookEvery = config.Role, config.Accept, config.Labelers, cmp.Or(config.IdleSave, idleSave)/5
	if n.Now == nil {
		n.Now = time.Now
	}
	n.Index = index.New(config.Catalog, folder, config.Labelers, n.Now)
	n.view = view.New(s, n.Index, folder)
	n.pinging.Doing = "checking that Redis answers"
	n.loading.Doing, n.view.Persist = "loading", n.loading.Do
	n.feed = changes.New(n.Index, s.LogBytes)
	if !s.Billed() {
		config.Limits.Commands = 0
	}
	n.Writer = ingest.New(s, n.Index, n.view, ingest.Config{Limits: config.Limits, Skips: n.Skips, Now: n.Now, IdleSave: cmp.Or(config.IdleSave, idleSave)})
	return n, nil
}

func (c Config) folder() (*cache.Folder, error) {
	if c.Afresh {
		return cache.Borrow(c.CacheDir)
	}
	return cache.Open(c.CacheDir, c.Catalog.Digest)
}

// Indexed returns the index, which is whole once the node is Ready.
func (n *Node) Indexed() *index.Index { return n.Index }

// Ready reports whether the index has been loaded, and is not known to be damaged.
func (n *Node) Ready() bool { return n.view.Ready() }

// Load brings the index to the store's head, and returns what the store has lost. Run calls it.
func (n *Node) Load(ctx context.Context) (record.Loss, error) { return n.view.Load(ctx) }

// CatchUp applies every commit made before the call, and fails if the store has lost any.
func (n *Node) CatchUp(ctx context.Context) error { return n.view.CatchUp(ctx) }

// Meta returns a stored number, such as the cursor from which a source resumes.
func (n *Node) Meta(key record.MetaKey) int64 { return n.view.Meta(key) }

// Submit implements record.Sink.
func (n *Node) Submit(ctx context.Context, changes ...record.Change) error {
	return n.Writer.Submit(ctx, changes...)
}

// Commit implements record.Sink.
func (n *Node) Commit(ctx context.Context, changes ...record.Change) error {
	return n.Writer.Commit(ctx, changes...)
}

// Charge counts the command of a Claim against an account, or refuses it.
func (n *Node) Charge(did syntax.DID) error { return n.Writer.Charge(did) }

// Unwanted reports whether the writer would refuse a backfilled record on purpose.
func (n *Node) Unwanted(write record.Write) bool { return n.Writer.Unwanted(write) }

// Changes returns the feed of what is committed.
func (n *Node) Changes() *changes.Feed { return n.feed }

// Claim reports whether this is the first use of name within ttl, in any process.
func (n *Node) Claim(ctx context.Context, name string, ttl time.Duration) (bool, error) {
	return n.Store.Claim(ctx, name, ttl)
}

// Run loads the index and calls work, keeping the index current meanwhile. When
// work returns it stores what is still queued. If the store goes back, or the index
// falls off its log or is damaged, Run cancels work, loads again and calls work anew:
// work must then resume from the stored marks.
func (n *Node) Run(ctx context.Context, work func(context.Context) error) error {
	// The keeper outlives the writer, to save all that it stored.
	keeping, stop := context.WithCancel(context.WithoutCancel(ctx))
	var keeper sync.WaitGroup
	keeper.Go(func() { n.view.Keep(keeping) })
	keeper.Go(func() { n.keepPinging(keeping) })
	defer keeper.Wait()
	defer stop()
	var pauses reloadPauses
	for {
		err := n.session(ctx, work)
		n.Writer.Discard()
		if !errors.Is(err, store.ErrDiverged) || ctx.Err() != nil {
			return err
		}
		if !errors.Is(err, view.ErrDamaged) {
			n.doubted.Store(true)
		}
		pause := pauses.next(time.Now())
		n.pausing.Store(&store.Fault{Err: fmt.Errorf("loading the index again after a pause of %s: %w", pause, err), Since: time.Now()})
		n.reloading.Store(true)
		n.reloads.Add(1)
		slog.Warn("loading the index again", "reason", err, "in", pause)
		select {
		case <-time.After(pause):
			n.pausing.Store(nil)
		case <-ctx.Done():
			return err
		}
	}
}

// reloadPauses spaces out reloads, each of which reads the whole store, while their cause keeps coming back.
type reloadPauses struct {
	last  time.Time // when the last one began
	pause time.Duration
}

// next is zero for the first reload in an hour, and then doubles from a second to a quarter of an hour.
func (r *reloadPauses) next(now time.Time) time.Duration {
	r.pause = min(max(2*r.pause, time.Second), 15*time.Minute)
	if now.Sub(r.last) > time.Hour {
		r.pause = 0
	}
	r.last = now.Add(r.pause)
	return r.pause
}

func (n *Node) session(ctx context.Context, work func(context.Context) error) error {
	var loss record.Loss
	err := n.reading.Do(ctx, func() (err error) {
		loss, err = n.view.Load(ctx)
		if n.view.Outran() {
			n.setback = store.WentBack
			if head, _ := n.view.Head(); head == (record.Position{}) {
				n.setback = store.Emptied
			}
		}
		n.doubted.CompareAndSwap(false, loss != record.Loss{} || n.setback != "")
		return err
	})
	if err != nil {
		return err
	}
	n.reloading.Store(false)
	n.weigh(ctx)
	// The writer outlives ctx, to drain.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, running := errgroup.WithContext(running)
	background := func(loop func() error) {
		group.Go(func() error {
			err := loop()
			if running.Err() == nil {
				return err
			}
			return nil
		})
	}
	background(func() error { return n.Writer.Run(running) })
	background(func() error {
		return n.reading.Do(running, func() error { return n.view.Follow(running, n.reading.Recovered) })
	})
	background(func() error { return n.keepWeighing(running) })
	background(func() error {
		select {
		case <-n.Index.Damaged():
		case <-running.Done():
		}
		return view.ErrDamaged
	})

	working, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(running, cancel)()
	err = n.takeOver(working, loss)
	if err == nil {
		err = work(working)
	}
	if errors.Is(err, ingest.ErrSuperseded) && n.role == Leader {
		slog.Warn(err.Error())
		<-working.Done()
		err = nil
	}
	if !errors.Is(err, store.ErrDiverged) {
		err = errors.Join(err, n.drain(running))
	}
	stop()
	return cmp.Or(group.Wait(), err)
}

func (n *Node) drain(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, drainTime)
	defer cancel()
	err := n.Commit(ctx)
	if errors.Is(err, ingest.ErrSuperseded) && n.role == Leader {
		return nil // the daemon that took over reads on from the stored cursor
	}
	if trouble := n.Writer.Fault(); err != nil && trouble != nil {
		return fmt.Errorf("stopped with changes not stored, which the next run reads again: %w", trouble.Err)
	}
	return err
}
