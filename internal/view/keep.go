package view

import (
	"context"
	"time"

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
	// mostOnHeap is how far new segments may get ahead of the disk.
	mostOnHeap = 16 << 20
)

func (v *View) apply(drops []record.Key, batch *index.Batch, step index.Step) {
	v.Apply(drops, batch, step)
	v.wake()
}

func (v *View) wake() {
	select {
	case v.applied <- struct{}{}:
	default:
	}
}

// makeRoom must come before more rows are taken in. It waits for a disk that is slow, and fails while one is full.
func (v *View) makeRoom(ctx context.Context) error {
	if !v.unsaved.Load() && v.HeapBytes() <= mostOnHeap {
		return nil
	}
	_, err := v.save(ctx)
	return err
}

// save moves the index into its files. If it can, it also makes those the ones that the next process starts from.
func (v *View) save(ctx context.Context) (saved bool, err error) {
	err = v.Checkpoint(func(image index.Checkpoint) error {
		saved = v.loaded.Load() && image.Head.Offset > 0 && v.cache.Own() && v.isExact(ctx, image)
		if !saved {
			return nil
		}
		return v.cache.Save(image)
	})
	v.unsaved.Store(err != nil)
	return saved && err == nil, err
}

// isExact reports whether an image has no row from after its head. If it had, and
// the store then lost that commit, the cache would pass for sound.
func (v *View) isExact(ctx context.Context, image index.Checkpoint) bool {
	if image.Head.Exact || image.Version == v.vouched {
		return true
	}
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	last, _, err := v.store.Head(ctx)
	if err == nil && last == image.Head.Position {
		v.vouched = image.Version
	}
	return image.Version == v.vouched
}

// A keeper knows what the cache was last given.
type keeper struct {
	*View
	stale  bool   // the index has changed since
	offset uint64 // of the head at the last try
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
			k.stale = true
			v.Merge(ctx, index.Lightly)
			if k.offset == 0 || v.head().Offset-k.offset >= saveBytes {
				k.saveIfStale(ctx)
			}
			if lulled == nil {
				lulled = time.After(lull)
			}
		case <-lulled:
			lulled = time.After(lull)
			rows := v.Version() - seen
			seen += rows
			if rows < floodRows && v.Ready() {
				k.mergeThoroughly(ctx)
				lulled = nil
			}
		case <-due.C:
			k.saveIfStale(ctx)
		case <-ctx.Done():
			k.stale = k.stale || len(v.applied) > 0
			k.saveIfStale(ctx)
			v.cache.Close()
			return
		}
	}
}

// mergeThoroughly goes on until all is merged, or there is a new change to see to.
func (k *keeper) mergeThoroughly(ctx context.Context) {
	for merged := true; merged && len(k.applied) == 0; {
		merged = k.Merge(ctx, index.Thoroughly)
		k.stale = k.stale || merged
	}
}

// saveIfStale leaves a failure to makeRoom, which meets it again and reports it.
func (k *keeper) saveIfStale(ctx context.Context) {
	if k.stale && k.Ready() {
		k.offset = k.head().Offset
		saved, _ := k.save(ctx)
		k.stale = !saved
	}
}
