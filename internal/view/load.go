package view

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"

	"endorsed/internal/index"
	"endorsed/internal/node/cache"
	"endorsed/internal/record"
	"endorsed/store"
)

// Load brings the index to the store's head: the first time from the cache and the log
// if it can, and otherwise by reading every row. It returns what it finds that the store has lost.
func (v *View) Load(ctx context.Context) (record.Loss, error) {
	v.advancing.Lock()
	defer v.advancing.Unlock()
	head, cursor, err := v.store.Head(ctx)
	if err != nil {
		return record.Loss{}, err
	}
	loss, err := v.store.FindLoss(ctx) // first, so that a row which goes during the load is missed by the next count
	if err != nil {
		return loss, fmt.Errorf("loading the index: %w", err)
	}
	v.triedCache = v.triedCache || loss != record.Loss{}
	return loss, v.load(ctx, head, cursor)
}

func (v *View) load(ctx context.Context, head record.Position, cursor int64) (err error) {
	v.outran = v.outran || isLost(v.head(), head)
	resumed := false
	if !v.triedCache {
		resumed, err = v.resumeFromCache(ctx, head)
	}
	from := v.head()
	if err == nil && !resumed {
		from, err = head, v.readAll(ctx, head)
	}
	if err != nil {
		return fmt.Errorf("loading the index: %w", err)
	}
	v.moveTo(from, cursor)
	// A store that is away for a moment must not cost a reading of every row.
	if err := v.Persist(ctx, func() error { return v.catchUp(ctx) }); err != nil {
		return err
	}
	if from != head && v.head() == head {
		v.moveTo(head, cursor) // an operator may have set it, which the log does not show
	}
	v.loaded.Store(true)
	v.wake()
	return nil
}

func (v *View) moveTo(head record.Position, cursor int64) {
	v.apply(nil, v.NewBatch([]index.Put{cursorPut(cursor)}), v.stepTo(index.Head{Position: head}))
}

// isLost reports whether a store that is at head can no longer have a commit.
func isLost(commit, head record.Position) bool { return commit != head && commit.Offset >= head.Offset }

// Outran reports, once, that the index had commits which the store has lost. It must follow Load.
func (v *View) Outran() (outran bool) {
	outran, v.outran = v.outran, false
	return outran
}

var errOtherHistory = errors.New("it is too old for the change log, or was made from another store")

// resumeFromCache starts the index at a commit from which the log leads to head. It fails only if the store does.
func (v *View) resumeFromCache(ctx context.Context, head record.Position) (resumed bool, err error) {
	image, unusable := v.cache.Load(func(saved index.State) error {
		var leads bool
		leads, err = v.store.Leads(ctx, saved.Head.Position, head)
		if err == nil && isLost(saved.Head.Position, head) {
			v.outran, err = v.mayHaveBegunAt(ctx, saved.Began)
		}
		if !leads {
			return errOtherHistory
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	if unusable == nil {
		unusable = v.Restore(image)
	}
	v.triedCache = true
	if unusable == nil {
		return true, nil
	}
	if isNew := head == (record.Position{}); !isNew && v.cache.Lasts() || !errors.Is(unusable, cache.ErrNone) {
		slog.Info("rebuilding the index cache from the store", "reason", unusable)
	}
	v.cache.Discard()
	return false, nil
}

// mayHaveBegunAt is false only for a store that began at another time. A cache that is ahead of that one is no sign of a loss.
func (v *View) mayHaveBegunAt(ctx context.Context, began int64) (bool, error) {
	marks, err := v.store.Metadata(ctx, record.Began)
	own := marks[record.Began].Value
	return err == nil && (began == 0 || own == 0 || own == began), err
}

// A load's batches take loadBytes together. The larger they are, the less is merged.
const loadBytes, maxLoaders = 8 << 20, 4

// readAll builds the index anew, while readers keep the old one if there is any.
func (v *View) readAll(ctx context.Context, head record.Position) error {
	v.Restart()
	if v.Err() != nil {
		v.abandon()
	}
	if v.cache.Lasts() { // or else no feed will ever read it
		if err := v.readLog(ctx, head); err != nil {
			return err
		}
	}
	loaders := make([]*index.Batch, min(runtime.GOMAXPROCS(0), maxLoaders))
	for i := range loaders {
		loaders[i] = v.NewBatch(nil)
	}
	take := func(rows []record.Row) error {
		v.share(ctx, rows, loaders)
		return v.awaitRoom(ctx)
	}
	anyDormant := false
	indexed := func(key record.Key) bool {
		dormant := v.Catalog.IsUnindexed(key)
		anyDormant = anyDormant || dormant
		return !dormant
	}
	err := v.store.Scan(ctx, store.Selection{Wanted: indexed}, take)
	if err == nil && anyDormant {
		err = v.store.Scan(ctx, store.Selection{Wanted: v.Catalog.IsUnindexed, Headers: true}, take)
	}
	if err != nil {
		return err
	}
	v.flush(ctx, loaders...)
	return nil
}

func (v *View) abandon() {
	v.Abandon()
	v.cache.Discard()
}

// awaitRoom is makeRoom for a load, which would have to read the store again if it failed. The disk may be too small for two indexes.
func (v *View) awaitRoom(ctx context.Context) error {
	return v.Persist(ctx, func() error {
		err := v.makeRoom(ctx)
		if err != nil {
			v.abandon()
		}
		return err
	})
}

// readLog copies the store's log as far as head. An entry that cannot be read is left out, and a feed ends there.
func (v *View) readLog(ctx context.Context, head record.Position) error {
	const page = 10_000
	for from := (record.Position{}); from.Offset < head.Offset; {
		entries, err := v.store.Log(ctx, from.Next(), page)
		if err != nil || len(entries) == 0 {
			return err
		}
		var step index.Step
		for _, entry := range entries {
			if commit, _, err := decode(entry); err == nil && entry.Offset <= head.Offset {
				step.Entries = append(step.Entries, commit)
			}
			from = entry.Position
		}
		v.apply(nil, v.NewBatch(nil), step)
		if err := v.awaitRoom(ctx); err != nil {
			return err
		}
	}
	return nil
}

// share stages some rows on a core for each loader, and applies those that are full.
func (v *View) share(ctx context.Context, rows []record.Row, loaders []*index.Batch) {
	var working sync.WaitGroup
	for i, batch := range loaders {
		working.Go(func() {
			batch.AddStored(rows[i*len(rows)/len(loaders) : (i+1)*len(rows)/len(loaders)])
			if batch.Size() >= loadBytes/len(loaders) {
				v.flush(ctx, batch)
			}
		})
	}
	working.Wait()
}

// flush merges at once, or batches would pile up in memory behind a long merge.
func (v *View) flush(ctx context.Context, loaders ...*index.Batch) {
	for _, batch := range loaders {
		v.apply(nil, batch, index.Step{})
	}
	v.Merge(ctx, index.Lightly)
}

func cursorPut(cursor int64) index.Put {
	return index.Put{Row: record.Meta{Name: record.Cursor, Value: cursor}}
}
