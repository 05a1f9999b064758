package view

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/view/cache"
	"endorsed/store"
)

// UseCache must come before Load and Keep.
func (v *View) UseCache(folder *cache.Folder) { v.cache, v.Shelf, v.resume = folder, folder, true }

// Load brings the index to the store's head: the first time from the cache and the
// log if it can, and otherwise by reading every row. That stops as soon as room fails.
func (v *View) Load(ctx context.Context, room func() error) error {
	v.advancing.Lock()
	defer v.advancing.Unlock()
	head, cursor, err := v.store.Head(ctx)
	if err != nil {
		return err
	}
	if v.resume {
		err = v.resumeFromCache(ctx, head)
	}
	from := v.head()
	if err == nil && !v.resumed {
		from, err = head, v.readAll(ctx, room)
	}
	if err != nil {
		return fmt.Errorf("loading the index: %w", err)
	}
	v.putCursor(cursor)
	v.moveTo(from, false)
	err = v.catchUp(ctx)
	// A store that is away for a moment must not cost a reading of every row.
	v.resumed = v.resumed && err != nil && !errors.Is(err, ErrDiverged)
	if err != nil {
		return err
	}
	if from != head && v.head() == head {
		v.putCursor(cursor) // an operator may have set it, which the log does not show
		v.moveTo(head, false)
	}
	v.ready.Store(true)
	v.wake()
	return nil
}

// Outran reports whether the cache had commits that the store has lost. It must follow Load.
func (v *View) Outran() bool { return v.outran }

var errOtherHistory = errors.New("it is too old for the change log, or was made from another store")

// resumeFromCache starts the index at a commit from which the log leads to head. It fails only if the store does.
func (v *View) resumeFromCache(ctx context.Context, head record.Position) (err error) {
	at, image, unusable := v.cache.Load(func(saved record.Position) error {
		var leads bool
		leads, err = v.store.Leads(ctx, saved, head)
		v.outran = saved != head && saved.Offset >= head.Offset
		if !leads {
			return errOtherHistory
		}
		return nil
	})
	if err != nil {
		return err
	}
	if unusable == nil {
		unusable = v.Restore(image)
	}
	v.resume, v.resumed = false, unusable == nil
	if v.resumed {
		v.moveTo(at, false)
		return nil
	}
	if isNew := head == (record.Position{}); !isNew || !errors.Is(unusable, cache.ErrNone) {
		slog.Info("rebuilding the index cache from the store", "reason", unusable)
	}
	v.cache.Discard()
	return nil
}

// A load's batches take loadBytes together. The larger they are, the less is merged.
const loadBytes, maxLoaders = 6 << 20, 4

// readAll corrects the index in place, so a reload keeps answering and needs no second copy.
func (v *View) readAll(ctx context.Context, room func() error) error {
	reloading := v.Doubt()
	loaders := make([]*index.Batch, min(runtime.GOMAXPROCS(0), maxLoaders))
	for i := range loaders {
		loaders[i] = v.Stage(nil)
	}
	err := v.store.ScanOnly(ctx, store.Selection{Wanted: v.indexes}, func(rows []record.Row) error {
		full := room()
		if full != nil {
			v.flush(ctx, loaders, index.Thoroughly) // merged rows take less, or none with a cache
			full = room()
		}
		if full != nil {
			return full
		}
		if reloading {
			rows = v.Confirm(rows)
		}
		v.share(ctx, rows, loaders)
		return nil
	})
	if err != nil {
		return err
	}
	v.flush(ctx, loaders, index.Lightly)
	v.DropDoubted()
	return nil
}

// share stages some rows on a core for each loader, and applies those that are full.
func (v *View) share(ctx context.Context, rows []record.Row, loaders []*index.Batch) {
	var working sync.WaitGroup
	for i, batch := range loaders {
		working.Go(func() {
			batch.AddStored(rows[i*len(rows)/len(loaders) : (i+1)*len(rows)/len(loaders)])
			if batch.Size() >= loadBytes/len(loaders) {
				v.flush(ctx, loaders[i:i+1], index.Lightly)
			}
		})
	}
	working.Wait()
}

// flush merges at once, or batches would pile up in memory behind a long merge.
func (v *View) flush(ctx context.Context, loaders []*index.Batch, effort index.Effort) {
	for _, batch := range loaders {
		v.apply(nil, batch)
	}
	v.merge(ctx, effort)
}

// indexes reports whether a row is worth reading.
func (v *View) indexes(key record.Key) bool { return !v.NoteDormant(key) }

func cursorPut(cursor int64) index.Put {
	return index.Put{Row: record.Mark{Name: record.Cursor, Value: cursor}}
}

func (v *View) putCursor(cursor int64) { v.Apply(nil, v.Stage([]index.Put{cursorPut(cursor)})) }
