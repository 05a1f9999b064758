package node

import (
	"context"
	"log/slog"
	"slices"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/store"
)

// takeOver makes a loaded store ready for this node's writes. It must come before a stream
// or a labeler is followed, since their cursors pass over whatever is not indexed.
func (n *Node) takeOver(ctx context.Context, loss record.Loss) error {
	if n.role == Reader {
		n.setback = ""
		n.doubted.Store(loss != record.Loss{}) // until a writer notes it, which has this one load again
		return nil
	}
	if n.accept != nil {
		if err := n.accept(ctx); err != nil {
			return err
		}
	}
	if err := n.migrate(ctx); err != nil {
		return err
	}
	var changes []record.Change
	if n.role == Leader {
		changes = n.nameLabelers()
	}
	// Two daemons must not take turns at it. So one that loads again leaves a choice that was made after its own.
	standing, since := index.Read(n.Index, (*index.Snapshot).Coverage), n.ledSince.Load()
	if standing.Chosen == 0 || standing.Chosen != n.Index.Catalog.ID && n.role == Leader && (since == 0 || standing.Gap < since) {
		changes = append(changes, record.Choose{})
		if standing.Unfollowed != nil {
			slog.Warn("the last daemon left out some collections, which are behind until a backfill; without --auto-backfill, run endorsed backfill --discover",
				"collections", standing.Unfollowed)
		}
	} else if standing.Chosen == n.Index.Catalog.ID && n.Meta(record.Kept) != n.Index.Catalog.KeptID {
		switch {
		case !n.view.KeepsOtherKeys(), n.role == Leader && since == 0:
			changes = append(changes, record.Choose{})
		case n.role != Leader:
			return errOtherKeys
		}
	}
	if loss != (record.Loss{}) {
		slog.Warn("Redis has lost rows, so every repo will be read again; turn its eviction off")
		changes = append(changes, loss)
	} else if n.doubted.Load() { // it has gone back, and may say that it is complete, as it once was
		gap := record.NextGap(n.Meta(record.Gap), n.Now().UnixMicro())
		changes = append(changes, record.Raise(record.Gap, gap))
		if n.setback != "" {
			slog.Warn(n.describe(n.setback) + ", so every repo will be read again")
			changes = append(changes, record.Raise(n.setback, gap))
		}
	}
	if changes != nil {
		if err := n.Commit(ctx, changes...); err != nil {
			return err
		}
	}
	n.doubted.Store(false)
	n.setback = ""
	if n.Meta(record.CatalogID) == n.Index.Catalog.ID {
		n.ledSince.Store(n.Meta(record.Gap) + 1)
	}
	return nil
}

// Begin dates a store that no stream has dated, so that its lag is measured from its first listings.
func (n *Node) Begin(ctx context.Context) error {
	if n.Meta(record.Cursor) != 0 || n.Meta(record.Began) != 0 {
		return nil
	}
	return n.Submit(ctx, record.Raise(record.Began, n.Now().UnixMicro()))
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

// nameLabelers returns what makes our labelers the only ones whose takedowns count.
func (n *Node) nameLabelers() (changes []record.Change) {
	named := index.Read(n.Index, (*index.Snapshot).Coverage).Labelers
	for did := range named {
		if !slices.Contains(n.labelers, did) {
			changes = append(changes, record.Reset(record.Named(did), 0))
		}
	}
	for _, did := range n.labelers {
		if named[did] == 0 {
			changes = append(changes, record.Raise(record.Named(did), 1))
		}
	}
	if led := n.Meta(record.Led); changes != nil || led == 0 {
		changes = append(changes, record.Raise(record.Led, led+1))
	}
	return changes
}
