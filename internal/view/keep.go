package view

import (
	"context"
	"time"
	"weak"

	"endorsed/internal/index"
	"endorsed/store"
)

const (
	// quietAfter is how long the index must go unchanged before it is merged thoroughly.
	quietAfter = 250 * time.Millisecond
	// The cache is saved every saveEvery, or sooner once the log has grown by saveBytes.
	// That is a quarter of what the log keeps, and bounds what a start after a crash reads.
	saveEvery = 5 * time.Second
	saveBytes = 4 << 20
)

func (v *View) wake() {
	select {
	case v.applied <- struct{}{}:
	default:
	}
}

// A keeper knows what the cache was last given.
type keeper struct {
	*View
	head     store.Position
	snapshot weak.Pointer[index.Snapshot]
}

// Keep merges the index's segments and saves its cache until ctx ends, and then saves once more.
func (v *View) Keep(ctx context.Context) {
	k := keeper{View: v}
	quiet, due := time.NewTimer(quietAfter), time.NewTicker(saveEvery)
	defer quiet.Stop()
	defer due.Stop()
	for {
		select {
		case <-v.applied:
			k.merge(ctx, index.Lightly)
			if head := v.head(); k.head == (store.Position{}) || head.Offset-k.head.Offset >= saveBytes {
				k.save()
			}
			quiet.Reset(quietAfter)
		case <-quiet.C:
			merged := k.merge(ctx, index.Thoroughly)
			if merged {
				quiet.Reset(time.Millisecond)
			}
		case <-due.C:
			k.save()
		case <-ctx.Done():
			k.save()
			if v.cache != nil {
				v.cache.Close()
			}
			return
		}
	}
}

func (k *keeper) merge(ctx context.Context, effort index.Effort) bool {
	merged := k.Merge(ctx, effort)
	if k.cache != nil && merged {
		k.cache.Prune(k.Snapshot().Segments())
	}
	return merged
}

// save does nothing while the index is between two commits, as it is during a load.
func (k *keeper) save() {
	at, snapshot := k.at.Load(), weak.Make(k.Snapshot())
	if k.cache == nil || !k.Ready() || snapshot == k.snapshot || at.head == (store.Position{}) {
		return
	}
	image, current := k.Image(at.version)
	if !current {
		return
	}
	k.cache.Save(at.head, image)
	k.cache.Prune(k.Snapshot().Segments())
	k.head, k.snapshot = at.head, snapshot
}
