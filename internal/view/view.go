// Package view keeps an index equal to the store: it loads the rows, follows
// the change log, and fetches the record bodies that the index leaves out.
package view

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"endorsed/internal/base/lru"
	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/store"
)

// ErrDiverged means that the log no longer leads from the view to the store's
// head: the view fell too far behind, or the store went back. Load mends it.
var ErrDiverged = errors.New("the change log does not continue from the index")

// A View is an index at a known position of a store. It is safe for concurrent use.
type View struct {
	*index.Index
	store *store.Store
	// bodies never goes stale, since an entry is one version of a record.
	bodies *lru.Cache[*index.Entry, string]

	// advancing is held by whoever changes the index, so that a commit is planned
	// against exactly the rows at head.
	advancing sync.Mutex
	at        atomic.Pointer[standing]
	ready     atomic.Bool
	furthest  uint64 // the highest offset that the view was ever at
}

// A standing is a head, with a channel that closes when the view leaves it.
type standing struct {
	head store.Position
	left chan struct{}
}

// New returns a view that is empty until Load. It caches up to cacheBytes of bodies.
func New(s *store.Store, x *index.Index, cacheBytes int) *View {
	v := &View{Index: x, store: s, bodies: lru.New[*index.Entry, string](cacheBytes)}
	v.at.Store(&standing{left: make(chan struct{})})
	return v
}

// Ready reports whether the index has been loaded.
func (v *View) Ready() bool { return v.ready.Load() }

// Head returns the last commit that the index holds, and a channel that closes when it moves.
func (v *View) Head() (store.Position, <-chan struct{}) {
	at := v.at.Load()
	return at.head, at.left
}

func (v *View) head() store.Position { return v.at.Load().head }

func (v *View) moveTo(head store.Position) {
	v.furthest = max(v.furthest, head.Offset)
	close(v.at.Swap(&standing{head, make(chan struct{})}).left)
}

// Load reads the whole store. It corrects the index in place, so a reload keeps
// answering and needs no second copy. It stops as soon as room fails.
func (v *View) Load(ctx context.Context, room func() error) error {
	v.advancing.Lock()
	defer v.advancing.Unlock()
	head, cursor, err := v.store.Head(ctx)
	if err != nil {
		return err
	}
	unseen := map[record.Key]struct{}{}
	for key := range v.Keys() {
		unseen[key] = struct{}{}
	}
	err = v.store.ScanOnly(ctx, store.Selection{Wanted: v.indexes}, func(rows []record.Row) error {
		for _, row := range rows {
			delete(unseen, row.Key())
		}
		if err := room(); err != nil {
			return err
		}
		v.Apply(v.prepare(rows), nil)
		return nil
	})
	if err != nil {
		return fmt.Errorf("loading the index: %w", err)
	}
	v.Apply([]index.Put{cursorPut(cursor)}, slices.Collect(maps.Keys(unseen)))
	v.moveTo(head)
	if err := v.catchUp(ctx); err != nil {
		return err
	}
	v.ready.Store(true)
	return nil
}

// indexes reports whether a row is worth reading.
func (v *View) indexes(key record.Key) bool { return !v.NoteDormant(key) }

func cursorPut(cursor int64) index.Put {
	return index.Put{Row: record.Mark{Name: record.Cursor, Value: cursor}}
}

// prepare reads the facts of the rows that the index does not already hold, on every core.
func (v *View) prepare(rows []record.Row) []index.Put {
	rows = slices.DeleteFunc(rows, v.holds)
	puts := make([]index.Put, len(rows))
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(rows)) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(rows); i = int(next.Add(1)) - 1 {
				puts[i] = v.Prepare(rows[i])
			}
		})
	}
	workers.Wait()
	return puts
}

func (v *View) holds(row record.Row) bool {
	r, ok := row.(record.Record)
	if !ok {
		return false
	}
	e, size := v.Entry(r.URI), len(r.Body)
	r.Body = ""
	return e != nil && e.Header() == r && e.Size() == size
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
		head, err := v.store.Commit(ctx, *commit)
		if errors.Is(err, store.ErrConflict) {
			err = v.catchUp(ctx)
			if err == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
		if commit.Cursor != 0 {
			puts = append(puts, cursorPut(commit.Cursor))
		}
		v.Apply(puts, commit.Drops)
		v.moveTo(head)
		return nil
	}
}
