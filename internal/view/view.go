// Package view keeps an index equal to the store: it loads the rows, follows
// the change log, and fetches the record bodies that the index leaves out.
// Every change to the index goes through it, so it also has the segments merged and saved.
package view

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"endorsed/internal/base/lru"
	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/view/cache"
	"endorsed/store"
)

// ErrDiverged means that the log no longer leads from the view to the store's
// head: the view fell too far behind, or the store went back. Load mends it.
var ErrDiverged = errors.New("the change log does not continue from the index")

// A View is an index at a known position of a store. It is safe for concurrent use.
type View struct {
	*index.Index
	store *store.Store
	// bodies never goes stale, since its keys are versions of records.
	bodies *lru.Cache[string, string]
	cache  *cache.Folder // or nil
	// resume is set until Load has tried the cache, and resumed while it has only the log left to read.
	resume, resumed bool
	outran          bool
	// applied wakes Keep.
	applied chan struct{}

	// advancing is held by whoever changes the index, so that a commit is planned
	// against exactly the rows at head.
	advancing sync.Mutex
	at        atomic.Pointer[standing]
	ready     atomic.Bool
	furthest  uint64 // the highest offset that the view was ever at
}

// A standing is a head, with a channel that closes when the view leaves it.
type standing struct {
	head record.Position
	// version is the index's on reaching head. Unless it is exact, it has rows
	// that were read from the store, and so may be from later commits.
	version uint64
	exact   bool
	left    chan struct{}
}

// New returns a view that is empty until Load. It caches up to cacheBytes of bodies.
func New(s *store.Store, x *index.Index, cacheBytes int) *View {
	v := &View{Index: x, store: s, bodies: lru.New[string, string](cacheBytes), applied: make(chan struct{}, 1)}
	v.at.Store(&standing{left: make(chan struct{})})
	return v
}

// Ready reports whether the index has been loaded.
func (v *View) Ready() bool { return v.ready.Load() }

// Head returns the last commit that the index holds, and a channel that closes when it moves.
func (v *View) Head() (record.Position, <-chan struct{}) {
	at := v.at.Load()
	return at.head, at.left
}

// Settled waits out a commit under way, and returns the index with the last commit that it holds.
func (v *View) Settled() (*index.Snapshot, record.Position) {
	v.advancing.Lock()
	defer v.advancing.Unlock()
	return v.Snapshot(), v.head()
}

func (v *View) head() record.Position { return v.at.Load().head }

func (v *View) moveTo(head record.Position, exact bool) {
	v.furthest = max(v.furthest, head.Offset)
	close(v.at.Swap(&standing{head, v.Snapshot().Version(), exact, make(chan struct{})}).left)
	v.wake()
}

// Advance calls plan while the index stands still, stores what it returns and
// shows that in the index. A nil commit stores nothing. When another writer came
// first, it catches up and plans again.
func (v *View) Advance(ctx context.Context, plan func() (*store.Commit, []index.Put, error)) error {
	v.advancing.Lock()
	defer v.advancing.Unlock()
	for {
		commit, puts, err := plan()
		if commit == nil || err != nil {
			return err
		}
		commit.After, commit.Beyond = v.head(), v.furthest
		for _, put := range puts {
			commit.Puts = append(commit.Puts, put.Row)
		}
		head, err := v.commit(ctx, commit, puts)
		if errors.Is(err, store.ErrConflict) {
			err = v.catchUp(ctx)
			if err == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
		v.moveTo(head, true)
		return nil
	}
}

// commit drafts the next snapshot while the store works, and shows it if the store succeeds.
func (v *View) commit(ctx context.Context, commit *store.Commit, puts []index.Put) (record.Position, error) {
	if commit.Cursor != 0 {
		puts = append(puts, cursorPut(commit.Cursor))
	}
	stored := make(chan bool, 1)
	var drafting sync.WaitGroup
	defer drafting.Wait()
	defer close(stored) // even if the store panics
	drafting.Go(func() { v.ApplyIf(commit.Drops, v.Stage(puts), func() bool { return <-stored }) })
	head, err := v.store.Commit(ctx, *commit)
	stored <- err == nil
	return head, err
}
