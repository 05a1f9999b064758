// Package view keeps an index equal to the store: it loads the rows and follows the change log.
// Every change to the index goes through it, so it also has the segments merged and saved.
package view

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"endorsed/internal/index"
	"endorsed/internal/ingest"
	"endorsed/internal/node/cache"
	"endorsed/internal/record"
	"endorsed/store"
)

var (
	// ErrLoss means that the index may hold rows which the store has dropped without a word.
	ErrLoss = fmt.Errorf("%w: the store has lost rows", store.ErrDiverged)
	// ErrDamaged is the one store.ErrDiverged that is no fault of the store's.
	ErrDamaged = fmt.Errorf("%w: %w", store.ErrDiverged, index.ErrDamaged)
)

// A View is an index at a known position of a store. It is safe for concurrent use.
type View struct {
	*index.Index
	// Persist is how a load waits out a fault that must not undo its work. By default it tries once.
	Persist func(ctx context.Context, try func() error) error

	store *store.Store
	cache *cache.Folder
	// These two belong to Load.
	triedCache, outran bool
	// applied wakes Keep.
	applied chan struct{}
	loaded  atomic.Bool
	// unsaved is set while the last save has failed.
	unsaved atomic.Bool
	// vouched is the last version of the index whose head was found to be the store's. It belongs to the callback of Shelve.
	vouched uint64

	// advancing is held by whoever changes the rows, so that a commit is planned
	// against exactly those at head. No reader takes it.
	advancing sync.Mutex
	furthest  uint64 // the highest offset that the view was ever at
}

// New returns a view that is empty until Load. The folder must be the index's shelf.
func New(s *store.Store, x *index.Index, folder *cache.Folder) *View {
	once := func(_ context.Context, try func() error) error { return try() }
	return &View{Index: x, Persist: once, store: s, cache: folder, applied: make(chan struct{}, 1)}
}

// Ready reports whether the index has been loaded, and is not known to be damaged.
func (v *View) Ready() bool { return v.loaded.Load() && v.Err() == nil }

func (v *View) head() record.Position {
	head, _ := v.Head()
	return head
}

// stepTo is for commits that lead to a head. It needs advancing.
func (v *View) stepTo(head index.Head, commits ...index.LogEntry) index.Step {
	v.furthest = max(v.furthest, head.Offset)
	return index.Step{Entries: commits, Head: &head, LogBytes: v.store.LogBytes}
}

// Advance calls planner while the rows stand still, stores what it returns and shows
// that in the index. When another writer came first, it catches up and plans again.
func (v *View) Advance(ctx context.Context, planner ingest.Planner) error {
	v.advancing.Lock()
	defer v.advancing.Unlock()
	for {
		if err := v.makeRoom(ctx); err != nil {
			return err
		}
		plan, err := v.plan(planner)
		if plan == nil || err != nil {
			return err
		}
		err = v.commit(ctx, plan)
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
		if err := v.catchUp(ctx); err != nil {
			return err
		}
	}
}

func (v *View) plan(planner ingest.Planner) (*ingest.Plan, error) {
	s := v.Acquire()
	defer s.Release()
	plan, err := planner(s)
	if s.Err() != nil {
		return nil, ErrDamaged
	}
	return plan, err
}

// commit drafts the next snapshot while the store begins its work, and shows it if the store succeeds.
func (v *View) commit(ctx context.Context, plan *ingest.Plan) error {
	commit, puts := *plan.Commit, plan.Puts
	commit.After, commit.Beyond = v.head(), v.furthest
	for _, put := range puts {
		commit.Puts = append(commit.Puts, put.Row)
	}
	if commit.Cursor != 0 {
		puts = append(puts, cursorPut(commit.Cursor))
	}
	keys, stored := make(chan []record.KeyChange, 1), make(chan index.Step, 1)
	commit.Keys = func() ([]record.KeyChange, error) {
		if changes := <-keys; v.Err() == nil {
			return changes, nil
		}
		return nil, ErrDamaged
	}
	var drafting sync.WaitGroup
	defer v.wake()
	defer drafting.Wait()
	defer close(stored) // even if the store panics
	drafting.Go(func() {
		v.ApplyIf(plan.Drops, v.NewBatch(puts), func(change *index.Delta) (index.Step, bool) {
			if plan.Drafted != nil {
				keys <- plan.Drafted(change)
			}
			close(keys)
			step, ok := <-stored
			return step, ok
		})
	})
	entry, err := v.store.Commit(ctx, commit)
	if err == nil {
		logged := index.LogEntry{Before: commit.After, At: entry.Position, Time: commit.At, Summary: entry.Payload}
		stored <- v.stepTo(index.Head{Position: entry.Position, Exact: true}, logged)
	}
	return err
}

// decode reads an entry of the store's log.
func decode(entry store.Entry) (index.LogEntry, store.Summary, error) {
	summary, err := entry.Summary()
	return index.LogEntry{Before: summary.Previous, At: entry.Position, Time: summary.At, Summary: entry.Payload}, summary, err
}

// Meta returns a stored number, or zero.
func (v *View) Meta(key record.MetaKey) int64 {
	return index.Read(v.Index, func(s *index.Snapshot) int64 { return s.Meta(key) })
}

// Head returns the position of the index, and a channel that closes when that moves.
func (v *View) Head() (record.Position, <-chan struct{}) {
	s := v.Acquire()
	defer s.Release()
	return s.Head()
}
