package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"

	"endorsed/internal/index"
	"endorsed/internal/node/cache"
	"endorsed/internal/record"
	"endorsed/store"
)

// Load brings the index to the store's head: the first time from the cache and the log if it can, and
// otherwise by reading every row. It returns the rows that it finds the store to have lost. Run calls it.
func (n *Node) Load(ctx context.Context) (loss record.Loss, err error) {
	n.advancing.Lock()
	defer n.advancing.Unlock()
	head, cursor, err := n.Store.Head(ctx)
	if err != nil {
		return loss, err
	}
	loss, _, err = n.Store.FindLoss(ctx) // first, so that the next count finds a row that goes during the load
	if loss != (record.Loss{}) {
		n.triedCache = true // the cache may have those rows
		n.desynced.Store(true)
	}
	from := head
	if err == nil {
		from, err = n.fill(ctx, head)
	}
	if err != nil {
		return loss, fmt.Errorf("loading the index: %w", err)
	}
	moveTo := func(at index.Head) {
		n.apply(nil, n.Index.NewBatch([]index.Put{{Row: cursorRow(cursor)}}), n.stepTo(at))
	}
	moveTo(index.Head{Position: from})
	// A store that is away for a moment must not cost another reading of every row.
	if err := n.loading.Do(ctx, func() error { return n.catchUp(ctx) }); err != nil {
		return loss, err
	}
	if n.head() == head {
		// An operator may have set the cursor, which the log does not show. And if the
		// log was not needed, catchUp found the same head after the last row was read.
		moveTo(index.Head{Position: head, Exact: from == head})
	}
	n.loaded.Store(true)
	n.wakeCompactor()
	return loss, nil
}

// fill gives the index its rows, and returns the commit from which it must then follow the log.
func (n *Node) fill(ctx context.Context, head record.Position) (from record.Position, err error) {
	if n.head().LostAt(head) {
		n.noteSetback(head)
	}
	if !n.triedCache {
		if resumed, err := n.resume(ctx, head); resumed || err != nil {
			return n.head(), err
		}
	}
	return head, n.readAll(ctx, head)
}

// noteSetback is for a store, now at head, that has lost commits which the index or its cache had.
func (n *Node) noteSetback(head record.Position) {
	n.desynced.Store(true)
	n.setback = record.WentBack
	if head == (record.Position{}) {
		n.setback = record.Emptied
	}
}

// resume starts the index from its cache, if the log leads from there to head. It fails only if the store does.
func (n *Node) resume(ctx context.Context, head record.Position) (resumed bool, err error) {
	checkpoint, unusable := n.folder.Load(func(saved index.State, storeID string) error {
		var leads bool
		if leads, err = n.leads(ctx, saved, head); !leads {
			if storeID != n.config.StoreID {
				n.setback = "" // it may be a copy that lacks something, so it is still a gap, but no loss is known
			}
			return errors.New("it is too old for the change log, or was made from another store")
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	if unusable == nil {
		unusable = n.Index.Restore(checkpoint)
	}
	n.triedCache = true
	if unusable == nil {
		return true, nil
	}
	if isNew := head == (record.Position{}); !isNew && n.folder.Lasts() || !errors.Is(unusable, cache.ErrNone) {
		slog.Info("rebuilding the index cache from the store", "reason", unusable)
	}
	n.folder.Discard()
	return false, nil
}

// leads reports whether the log leads from a cache to head. A cache that is ahead of
// the store shows a setback, unless it is of a store that began at another time.
func (n *Node) leads(ctx context.Context, saved index.State, head record.Position) (bool, error) {
	if !saved.Head.LostAt(head) {
		return n.Store.Leads(ctx, saved.Head.Position, head)
	}
	meta, err := n.Store.Metadata(ctx, record.Began)
	if began := meta[record.Began].Value; err == nil && (began == 0 || saved.Began == 0 || began == saved.Began) {
		n.noteSetback(head)
	}
	return false, err
}

// A load's batches take loadBytes together. The larger they are, the less is merged.
const loadBytes, maxLoaders = 8 << 20, 4

// readAll builds the index anew, on a core for each batch. Readers keep the
// old index until then, unless it is damaged or the disk is too small for both.
func (n *Node) readAll(ctx context.Context, head record.Position) error {
	n.Index.Restart()
	if n.Index.Err() != nil {
		n.abandon()
	}
	if n.folder.Lasts() { // or else no feed will ever read it
		if err := n.readLog(ctx, head); err != nil {
			return err
		}
	}
	batches := make([]*index.Batch, min(runtime.GOMAXPROCS(0), maxLoaders))
	for i := range batches {
		batches[i] = n.Index.NewBatch(nil)
	}
	take := func(rows []record.Row) error {
		var loaders sync.WaitGroup
		for i, batch := range batches {
			loaders.Go(func() {
				batch.AddStored(rows[i*len(rows)/len(batches) : (i+1)*len(rows)/len(batches)])
				if batch.Size() >= loadBytes/len(batches) {
					n.flush(ctx, batch)
				}
			})
		}
		loaders.Wait()
		return n.awaitRoom(ctx)
	}
	anyUnindexed := false
	indexed := func(key record.Key) bool {
		unindexed := n.Index.Catalog.IsUnindexed(key)
		anyUnindexed = anyUnindexed || unindexed
		return !unindexed
	}
	err := n.Store.Scan(ctx, store.Selection{Wanted: indexed}, take)
	if err == nil && anyUnindexed {
		err = n.Store.Scan(ctx, store.Selection{Wanted: n.Index.Catalog.IsUnindexed, Headers: true}, take)
	}
	if err == nil {
		n.flush(ctx, batches...)
	}
	return err
}

// flush merges at once, or batches would pile up in memory behind a long merge.
func (n *Node) flush(ctx context.Context, batches ...*index.Batch) {
	for _, batch := range batches {
		n.apply(nil, batch, index.Step{})
	}
	n.Index.Merge(ctx, index.Lightly)
}

// readLog copies the store's log as far as head. An entry that cannot be read is left out, and a feed ends there.
func (n *Node) readLog(ctx context.Context, head record.Position) error {
	const page = 10_000
	for from := (record.Position{}); from.Offset < head.Offset; {
		entries, err := n.Store.Log(ctx, from.Next(), page)
		if err != nil || len(entries) == 0 {
			return err
		}
		var step index.Step
		for _, entry := range entries {
			if logged, _, err := decode(entry); err == nil && entry.Offset <= head.Offset {
				step.Entries = append(step.Entries, logged)
			}
			from = entry.Position
		}
		n.apply(nil, n.Index.NewBatch(nil), step)
		if err := n.awaitRoom(ctx); err != nil {
			return err
		}
	}
	return nil
}

// awaitRoom is makeRoom for a load, which would have to read the store again if it failed.
func (n *Node) awaitRoom(ctx context.Context) error {
	return n.loading.Do(ctx, func() error {
		err := n.makeRoom(ctx)
		if err != nil {
			n.abandon()
		}
		return err
	})
}

// abandon frees the files of the index that a load is replacing.
func (n *Node) abandon() {
	n.Index.Abandon()
	n.folder.Discard()
}

// takeOver makes a loaded store ready for this node's writes. It must come before a stream
// or a labeler is followed, since their cursors pass over whatever is not indexed.
func (n *Node) takeOver(ctx context.Context, loss record.Loss) error {
	if n.config.Role == Reader {
		n.desynced.Store(loss != record.Loss{}) // until a writer notes it, which has this node load again
		return nil
	}
	if n.config.Accept != nil {
		if err := n.config.Accept(ctx); err != nil {
			return err
		}
	}
	if err := n.migrate(ctx); err != nil {
		return err
	}
	catalog, err := n.catalogChanges()
	if err != nil {
		return err
	}
	if changes := slices.Concat(n.labelerChanges(), catalog, n.lossChanges(loss)); changes != nil {
		if err := n.Commit(ctx, changes...); err != nil {
			return err
		}
	}
	n.desynced.Store(false)
	n.setback = ""
	if n.Meta(record.CatalogID) == n.Index.Catalog.ID {
		n.ledSince = n.Meta(record.Gap) + 1
	}
	return nil
}

func (n *Node) migrate(ctx context.Context) error {
	if !n.Store.Older() {
		return nil
	}
	slog.Info("migrating the store", "format", store.Format)
	return n.loading.Do(ctx, func() error {
		if err := n.Store.Migrate(ctx, n.Index.Catalog.Choice, n.Index.Catalog.Offered); err != nil {
			return err
		}
		return n.CatchUp(ctx)
	})
}

// labelerChanges returns what makes a leader's labelers the only ones whose takedowns count.
func (n *Node) labelerChanges() (changes []record.Change) {
	if n.config.Role != Leader {
		return nil
	}
	named := n.coverage().Labelers
	for did := range named {
		if !slices.Contains(n.config.Labelers, did) {
			changes = append(changes, record.Reset(record.Named(did), 0))
		}
	}
	for _, did := range n.config.Labelers {
		if named[did] == 0 {
			changes = append(changes, record.Raise(record.Named(did), 1))
		}
	}
	if led := n.Meta(record.Led); changes != nil || led == 0 {
		changes = append(changes, record.Raise(record.Led, led+1))
	}
	return changes
}

// catalogChanges returns what makes this node's catalog the store's, if it may do that. Two daemons must not
// take turns at it, so one that loads again leaves a catalog that was recorded after its own.
func (n *Node) catalogChanges() ([]record.Change, error) {
	coverage, own, leader := n.coverage(), n.Index.Catalog, n.config.Role == Leader
	switch starting := n.ledSince == 0; {
	case coverage.CatalogID == 0, coverage.CatalogID != own.ID && leader && (starting || coverage.Gap < n.ledSince):
		if coverage.Unfollowed != nil {
			slog.Warn("the last daemon left out some collections, which are behind until a backfill; without --auto-backfill, run endorsed backfill --discover",
				"collections", coverage.Unfollowed)
		}
	case coverage.CatalogID != own.ID, n.Meta(record.Kept) == own.KeptID:
		return nil, nil
	case n.keepsOtherKeys() && !leader:
		return nil, errOtherKeys
	case n.keepsOtherKeys() && !starting:
		return nil, nil
	}
	return []record.Change{record.Choose{}}, nil
}

// lossChanges returns what has every repo read again, if the store has lost anything.
// One that has gone back would otherwise say that it is complete, as it once was.
func (n *Node) lossChanges(loss record.Loss) []record.Change {
	if loss != (record.Loss{}) {
		slog.Warn("Redis has lost rows, so every repo will be read again; turn its eviction off")
		return []record.Change{loss}
	}
	if !n.desynced.Load() {
		return nil
	}
	gap := record.NextGap(n.Meta(record.Gap), n.Now().UnixMicro())
	if n.setback == "" {
		return []record.Change{record.Raise(record.Gap, gap)}
	}
	slog.Warn(n.describe(n.setback) + ", so every repo will be read again")
	return []record.Change{record.Raise(record.Gap, gap), record.Raise(n.setback, gap)}
}
