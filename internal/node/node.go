// Package node keeps a process's index equal to its store. The daemon, a replica and a one-off command each run one.
//
// A node loads the index from its cache or from the store's rows, follows the change log for other processes'
// commits, and applies its own writer's. Every change to the index goes through it, so it also merges the segments
// and saves them. When the log can no longer bring the index up to date, because the store went back or lost rows, or
// the index is damaged, the node loads again. Readers keep the old index meanwhile.
//
// Nothing that a request reads from a node costs a command of the store's.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/errgroup"

	"endorsed/internal/base/skip"
	"endorsed/internal/index"
	"endorsed/internal/ingest"
	"endorsed/internal/node/backup"
	"endorsed/internal/node/cache"
	"endorsed/internal/node/changes"
	"endorsed/internal/record"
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
	// StoreID names where the store is, so that a new one is not taken for an old one that was emptied.
	StoreID string
}

const (
	// idleSave costs five commands each time, and bounds the replay after a crash.
	idleSave = 5 * time.Minute
	// drainTime fits inside the grace that a platform gives after SIGTERM.
	drainTime = 8 * time.Second
)

// These end a session, as any store.ErrDiverged does. Only errDamaged is no fault of the store's.
var (
	errLoss    = fmt.Errorf("%w: the store has lost rows", store.ErrDiverged)
	errDamaged = fmt.Errorf("%w: %w", store.ErrDiverged, index.ErrDamaged)
)

// A Node answers from its Index and takes changes through its Writer, while Run runs. It is safe for concurrent use.
type Node struct {
	Index  *index.Index
	Writer *ingest.Writer
	Store  *store.Store
	Skips  *skip.Counter
	Now    func() time.Time

	config Config
	folder *cache.Folder
	feed   *changes.Feed

	// advancing is held by whoever changes the index's rows, so that a commit is planned
	// against exactly those at the head. No reader takes it.
	advancing sync.Mutex
	furthest  uint64 // the highest offset that the index was ever at

	// These belong to Run.
	triedCache bool
	ledSince   int64          // the gap at which a leader last took the store over, plus one
	setback    record.MetaKey // record.Emptied or record.WentBack, from when a load finds that until it is stored

	// These belong to the compactor and to whoever saves.
	applied      chan struct{} // wakes the compactor
	saveFailed   atomic.Bool
	exactVersion uint64 // see isExact

	// The rest is what Status and Vitals report. Loading has a Retry of its own, since
	// each page that it loads would otherwise end the growing pauses of reading.
	reading, loading, pinging   store.Retry
	pausing                     atomic.Pointer[store.Fault] // while a reload waits for its turn
	loaded, reloading, desynced atomic.Bool
	reloads, size               atomic.Int64
	eviction                    atomic.Pointer[string]
}

// Open returns a node on s, unless its folder cannot be written. It reads nothing until Run.
func Open(s *store.Store, config Config) (n *Node, err error) {
	config.IdleSave = cmp.Or(config.IdleSave, idleSave)
	if config.Now == nil {
		config.Now = time.Now
	}
	if !s.Billed() {
		config.Limits.Commands = 0
	}
	n = &Node{Store: s, Skips: &skip.Counter{}, Now: config.Now, config: config, applied: make(chan struct{}, 1)}
	n.reading.Doing, n.loading.Doing, n.pinging.Doing = "reading", "loading", "checking that Redis answers"
	if config.Afresh {
		n.folder, err = cache.Borrow(config.CacheDir)
	} else {
		n.folder, err = cache.Open(config.CacheDir, config.Catalog.Digest)
	}
	if err != nil {
		return nil, err
	}
	n.folder.StoreID = config.StoreID
	n.Index = index.New(config.Catalog, n.folder, config.Labelers, n.Now)
	n.feed = changes.New(n.Index, s.LogBytes)
	n.Writer = ingest.New(s, n.Index, committer(n.advance), ingest.Config{Limits: config.Limits, Skips: n.Skips, Now: n.Now, IdleSave: config.IdleSave})
	return n, nil
}

// Run loads the index and calls work, keeping the index current meanwhile. When work returns it
// stores what is still queued. If the index has to be loaded again, Run cancels work and
// afterwards calls it anew, so work must begin from the stored cursors.
func (n *Node) Run(ctx context.Context, work func(context.Context) error) error {
	// The compactor outlives the writer, to save all that it stored.
	lasting, stop := context.WithCancel(context.WithoutCancel(ctx))
	var compactor sync.WaitGroup
	compactor.Go(func() { n.compact(lasting) })
	defer compactor.Wait()
	defer stop()
	go n.monitor(lasting) // nobody waits for it, as it may itself be waiting for a Redis that hangs
	var pauses reloadPauses
	for {
		err := n.session(ctx, work)
		n.Writer.Discard()
		if !errors.Is(err, store.ErrDiverged) || ctx.Err() != nil {
			return err
		}
		if !errors.Is(err, errDamaged) {
			n.desynced.Store(true)
		}
		pause := pauses.next(time.Now())
		n.pausing.Store(&store.Fault{Err: fmt.Errorf("loading the index again after a pause of %s: %w", pause, err), Since: time.Now()})
		n.reloading.Store(true)
		n.reloads.Add(1)
		slog.Warn("loading the index again", "reason", err, "in", pause)
		if !sleep(ctx, pause) {
			return err
		}
		n.pausing.Store(nil)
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

// session loads the index once, and runs the writer, the follower and work until one of them ends.
func (n *Node) session(ctx context.Context, work func(context.Context) error) error {
	var loss record.Loss
	err := n.reading.Do(ctx, func() (err error) {
		loss, err = n.Load(ctx)
		return err
	})
	if err != nil {
		return err
	}
	n.reloading.Store(false)
	n.measure(ctx)
	// The writer outlives ctx, to drain.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, running := errgroup.WithContext(running)
	for _, loop := range []func(context.Context) error{n.Writer.Run, n.follow, n.awaitDamage} {
		group.Go(func() error {
			if err := loop(running); running.Err() == nil {
				return err
			}
			return nil
		})
	}

	working, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(running, cancel)()
	err = n.takeOver(working, loss)
	if err == nil {
		err = work(working)
	}
	if n.supersededBy(err) {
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

func (n *Node) awaitDamage(ctx context.Context) error {
	select {
	case <-n.Index.Damaged():
	case <-ctx.Done():
	}
	return errDamaged
}

// supersededBy reports whether err says that another daemon has taken this one's place. That is no failure:
// this one goes on answering, and the other reads on from the stored cursor.
func (n *Node) supersededBy(err error) bool {
	return errors.Is(err, ingest.ErrSuperseded) && n.config.Role == Leader
}

func (n *Node) drain(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, drainTime)
	defer cancel()
	err := n.Commit(ctx)
	if err == nil || n.supersededBy(err) {
		return nil
	}
	if fault := n.Writer.Fault(); fault != nil {
		return fmt.Errorf("stopped with changes not stored, which the next run reads again: %w", fault.Err)
	}
	return err
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Ready reports whether the index has been loaded, and is not known to be damaged.
func (n *Node) Ready() bool { return n.loaded.Load() && n.Index.Err() == nil }

// Indexed returns the index, which is whole once the node is Ready.
func (n *Node) Indexed() *index.Index { return n.Index }

// Meta returns a stored number, such as the cursor from which a source resumes, or zero.
func (n *Node) Meta(key record.MetaKey) int64 {
	return index.Read(n.Index, func(s *index.Snapshot) int64 { return s.Meta(key) })
}

func (n *Node) coverage() index.Coverage { return index.Read(n.Index, (*index.Snapshot).Coverage) }

// watchHead returns the position of the index, and a channel that closes when that moves.
func (n *Node) watchHead() (record.Position, <-chan struct{}) {
	s := n.Index.Acquire()
	defer s.Release()
	return s.Head()
}

func (n *Node) head() record.Position {
	head, _ := n.watchHead()
	return head
}

// Changes returns the feed of what is committed.
func (n *Node) Changes() *changes.Feed { return n.feed }

// Submit implements record.Sink.
func (n *Node) Submit(ctx context.Context, changes ...record.Change) error {
	return n.Writer.Submit(ctx, changes...)
}

// Commit implements record.Sink.
func (n *Node) Commit(ctx context.Context, changes ...record.Change) error {
	return n.Writer.Commit(ctx, changes...)
}

// Unwanted reports whether the writer would refuse a backfilled record on purpose.
func (n *Node) Unwanted(write record.Write) bool { return n.Writer.Unwanted(write) }

// Charge counts the command of a Claim against an account, or refuses it.
func (n *Node) Charge(did syntax.DID) error { return n.Writer.Charge(did) }

// Claim reports whether this is the first use of name within ttl, in any process.
func (n *Node) Claim(ctx context.Context, name string, ttl time.Duration) (bool, error) {
	return n.Store.Claim(ctx, name, ttl)
}

// Begin dates a store that no stream has dated, so that its lag is measured from its first backfill.
func (n *Node) Begin(ctx context.Context) error {
	if n.Meta(record.Cursor) != 0 || n.Meta(record.Began) != 0 {
		return nil
	}
	return n.Submit(ctx, record.Raise(record.Began, n.Now().UnixMicro()))
}

// Export writes the whole store to w, unless it is empty.
func (n *Node) Export(ctx context.Context, w io.Writer) (empty bool, err error) {
	head, empty, err := backup.Head(ctx, n.Store)
	if err == nil && !empty {
		_, err = backup.Export(ctx, n.Store, head, w)
	}
	return empty, err
}
