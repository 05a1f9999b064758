package view

import (
	"context"
	"time"
	"weak"

	"endorsed/internal/base/memory"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

const (
	// The index is merged thoroughly once fewer than floodRows have come in a lull.
	lull, floodRows = 250 * time.Millisecond, 250
	// The cache is saved every saveEvery, or sooner once the log has grown by saveBytes.
	// That is a quarter of what the log keeps, and bounds what a start after a crash reads.
	saveEvery = 5 * time.Second
	saveBytes = 4 << 20
)

func (v *View) apply(drops []record.Key, batch *index.Batch) {
	v.Apply(drops, batch)
	v.wake()
}

func (v *View) wake() {
	select {
	case v.applied <- struct{}{}:
	default:
	}
}

// A keeper knows what the cache was last given.
type keeper struct {
	*View
	head     record.Position
	snapshot weak.Pointer[index.Snapshot]
}

// Keep merges the index's segments and saves its cache until ctx ends, and then saves once more.
func (v *View) Keep(ctx context.Context) {
	k := keeper{View: v}
	due := time.NewTicker(saveEvery)
	defer due.Stop()
	var lulled <-chan time.Time // nil while there is nothing to merge
	var seen uint64             // the index's version at the last look for a lull
	for {
		select {
		case <-v.applied:
			k.merge(ctx, index.Lightly)
			if k.head == (record.Position{}) || v.head().Offset-k.head.Offset >= saveBytes {
				k.save(ctx)
			}
			if lulled == nil {
				lulled = time.After(lull)
			}
		case <-lulled:
			lulled = time.After(lull)
			rows := v.Snapshot().Version() - seen
			seen += rows
			if rows < floodRows && v.Ready() {
				k.mergeThoroughly(ctx)
				lulled = nil
			}
		case <-due.C:
			k.save(ctx)
		case <-ctx.Done():
			k.save(ctx)
			if v.cache != nil {
				v.cache.Close()
			}
			return
		}
	}
}

// mergeThoroughly goes on until all is merged, or there is a new change to see to.
// Near the memory limit it does only what frees room, as readers keep the old copies alive.
func (k *keeper) mergeThoroughly(ctx context.Context) {
	for merged := true; merged && len(k.applied) == 0; {
		effort := index.Thoroughly
		if memory.Scarce() {
			effort = index.Lightly
		}
		merged = k.merge(ctx, effort)
	}
}

func (v *View) merge(ctx context.Context, effort index.Effort) bool {
	merged := v.Merge(ctx, effort)
	if v.cache != nil && merged {
		v.cache.Prune(v.Snapshot().Segments())
	}
	return merged
}

// save does nothing while the index is between two commits, as it is during a load.
func (k *keeper) save(ctx context.Context) {
	at, snapshot := k.at.Load(), weak.Make(k.Snapshot())
	if k.cache == nil || !k.Ready() || snapshot == k.snapshot || at.head == (record.Position{}) {
		return
	}
	possible := k.cache.CanSave()
	if !possible {
		return
	}
	image, current := k.Image(at.version)
	if !current || !at.exact && !k.isLast(ctx, at.head) {
		return
	}
	saved := k.cache.Save(at.head, image)
	k.cache.Prune(k.Snapshot().Segments())
	if saved {
		k.head, k.snapshot = at.head, snapshot
	}
}

// isLast reports whether the store has no commit after head. If it had, and then
// lost it, a cache with one of its rows would pass for sound.
func (k *keeper) isLast(ctx context.Context, head record.Position) bool {
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	last, _, err := k.store.Head(ctx)
	return err == nil && last == head
}
