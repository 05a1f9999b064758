package node

import (
	"context"
	"time"

	"endorsed/internal/index"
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

// compact merges the index's segments and saves its cache until ctx ends, and then saves once more.
// Each batch adds a segment, on the heap. While batches keep coming it merges lightly, to
// keep up with them, and in a lull it merges until queries have few segments to visit.
func (n *Node) compact(ctx context.Context) {
	var (
		stale   bool             // the index has changed since the cache was saved
		tried   uint64           // the head's offset at the last try to save
		version uint64           // the index's at the last look for a lull
		lulled  <-chan time.Time // nil while there is nothing to merge
	)
	save := func() {
		if stale && n.Ready() {
			tried = n.head().Offset
			saved, _ := n.save(ctx) // makeRoom meets a failure again, and reports it
			stale = !saved
		}
	}
	for due := time.Tick(saveEvery); ; {
		select {
		case <-n.applied:
			stale = true
			n.Index.Merge(ctx, index.Lightly)
			if tried == 0 || n.head().Offset-tried >= saveBytes {
				save()
			}
			if lulled == nil {
				lulled = time.After(lull)
			}
		case <-lulled:
			rows := n.Index.Version() - version
			version, lulled = version+rows, time.After(lull)
			if rows < floodRows && n.Ready() {
				for len(n.applied) == 0 && n.Index.Merge(ctx, index.Thoroughly) {
					stale = true
				}
				lulled = nil
			}
		case <-due:
			save()
		case <-ctx.Done():
			stale = stale || len(n.applied) > 0
			save()
			n.folder.Close()
			return
		}
	}
}

func (n *Node) wakeCompactor() {
	select {
	case n.applied <- struct{}{}:
	default:
	}
}

// makeRoom must come before more rows are taken in. It waits for a disk that is slow, and fails while one is full.
func (n *Node) makeRoom(ctx context.Context) error {
	if !n.saveFailed.Load() && n.Index.HeapBytes() <= mostOnHeap {
		return nil
	}
	_, err := n.save(ctx)
	return err
}

// save moves the index into its files. If it can, it also makes those the ones that the next process starts from.
func (n *Node) save(ctx context.Context) (saved bool, err error) {
	err = n.Index.Checkpoint(func(checkpoint index.Checkpoint) error {
		saved = n.loaded.Load() && checkpoint.Head.Offset > 0 && n.folder.Own() && n.isExact(ctx, checkpoint)
		if !saved {
			return nil
		}
		return n.folder.Save(checkpoint)
	})
	n.saveFailed.Store(err != nil)
	return saved && err == nil, err
}

// isExact reports whether a checkpoint has no row from after its head, as one that was read back from the store
// may. If the store then lost the later commit, the cache would pass for sound. The store is asked once for each version.
func (n *Node) isExact(ctx context.Context, checkpoint index.Checkpoint) bool {
	if checkpoint.Head.Exact || checkpoint.Version == n.exactVersion {
		return true
	}
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if head, _, err := n.Store.Head(ctx); err != nil || head != checkpoint.Head.Position {
		return false
	}
	n.exactVersion = checkpoint.Version
	return true
}
