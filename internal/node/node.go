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
	"endorsed/internal/record"
	"endorsed/internal/view"
	"endorsed/internal/view/cache"
	"endorsed/internal/view/changes"
	"endorsed/internal/view/retry"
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
	*view.View
	*ingest.Writer
	Store *store.Store
	Skips *skip.Counter
	Now   func() time.Time

	role     Role
	labelers []syntax.DID
	accept   func(context.Context) error
	// ledSince is the gap at which a leader last took the store over, plus one.
	ledSince  atomic.Int64
	lookEvery time.Duration

	feed *changes.Feed
	// A load waits in loading, so that each page does not end the pauses of reading.
	reading, loading retry.Loop
	reloads          atomic.Int64
	// reloading is set until a reload is over, and pausing while it waits for its turn.
	reloading atomic.Bool
	pausing   atomic.Pointer[retry.Fault]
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
	n := &Node{Store: s, Skips: &skip.Counter{}, Now: config.Now, reading: retry.Loop{Doing: "reading"}}
	n.role, n.accept, n.labelers, n.lookEvery = config.Role, config.Accept, config.Labelers, cmp.Or(config.IdleSave, idleSave)/5
	if n.Now == nil {
		n.Now = time.Now
	}
	n.View = view.New(s, index.New(config.Catalog, folder, config.Labelers, n.Now), folder)
	n.loading.Doing, n.Persist = "loading", n.loading.Do
	n.feed = changes.New(n.Index, s.LogBytes)
	if !s.Billed() {
		config.Limits.Commands = 0
	}
	n.Writer = ingest.New(s, n.View, ingest.Config{Limits: config.Limits, Skips: n.Skips, Now: n.Now, IdleSave: cmp.Or(config.IdleSave, idleSave)})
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
	keeper.Go(func() { n.Keep(keeping) })
	defer keeper.Wait()
	defer stop()
	var pauses reloadPauses
	for {
		err := n.session(ctx, work)
		n.Discard()
		if !errors.Is(err, view.ErrDiverged) || ctx.Err() != nil {
			return err
		}
		if !errors.Is(err, view.ErrDamaged) {
			n.doubted.Store(true)
		}
		pause := pauses.next(time.Now())
		n.pausing.Store(&retry.Fault{Err: fmt.Errorf("loading the index again after a pause of %s: %w", pause, err), Since: time.Now()})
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
		loss, err = n.Load(ctx)
		n.doubted.CompareAndSwap(false, loss != record.Loss{} || n.Outran())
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
		return n.reading.Do(running, func() error { return n.Follow(running, n.reading.Recovered) })
	})
	background(func() error { return n.keepWeighing(running) })
	background(func() error {
		select {
		case <-n.Damaged():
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
	if !errors.Is(err, view.ErrDiverged) {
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
	if trouble := n.Fault(); err != nil && trouble != nil {
		return fmt.Errorf("stopped with changes not stored, which the next run reads again: %w", trouble.Err)
	}
	return err
}
