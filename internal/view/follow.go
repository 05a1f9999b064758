package view

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/store"
)

// quietWait outlasts the writer's idle cursor, so a quiet day needs no timeouts.
const quietWait = 6 * time.Minute

// Follow applies other processes' commits until ctx ends or the store fails.
// It calls inStep once it has caught up.
func (v *View) Follow(ctx context.Context, inStep func()) error {
	for {
		// Waiting alone would never notice a head that went back.
		if err := v.CatchUp(ctx); err != nil {
			return err
		}
		inStep()
		for {
			entries, err := v.store.Await(ctx, v.head(), quietWait)
			if err != nil {
				return err
			}
			if len(entries) == 0 {
				break
			}
			if err := v.take(ctx, entries); err != nil {
				return err
			}
		}
	}
}

var errStrayEntries = errors.New("the change log has entries that no commit made; the next commit drops them")

// take applies awaited entries. Where they are in doubt it asks the head:
// loading again for entries that lead nowhere would never end.
func (v *View) take(ctx context.Context, entries []store.Entry) error {
	v.advancing.Lock()
	defer v.advancing.Unlock()
	before := v.head()
	if before != (record.Position{}) {
		err := v.replay(ctx, entries)
		if !errors.Is(err, store.ErrDiverged) {
			return err
		}
	}
	err := v.catchUp(ctx)
	if err != nil || v.head() != before {
		return err
	}
	return errStrayEntries
}

// CatchUp applies every commit made before the call.
func (v *View) CatchUp(ctx context.Context) error {
	v.advancing.Lock()
	defer v.advancing.Unlock()
	return v.catchUp(ctx)
}

func (v *View) catchUp(ctx context.Context) error {
	if err := v.makeRoom(ctx); err != nil { // first, so that a try on a full disk costs no command
		return err
	}
	target, _, err := v.store.Head(ctx)
	if err != nil {
		return err
	}
	if target.Offset <= v.head().Offset && target != v.head() {
		return fmt.Errorf("%w: the store went back to %s from %s", store.ErrDiverged, target, v.head())
	}
	for v.head().Offset < target.Offset {
		before := v.head()
		entries, err := v.store.Await(ctx, before, 0)
		if err != nil {
			return err
		}
		if err := v.replay(ctx, entries); err != nil {
			return err
		}
		if v.head() == before {
			return fmt.Errorf("%w: commit %s was not logged", store.ErrDiverged, target)
		}
	}
	return nil
}

// replay reads the rows that entries name. They may already be newer than the
// entries, which does no harm: later entries name them again.
func (v *View) replay(ctx context.Context, entries []store.Entry) error {
	head, cursor := v.head(), int64(0)
	changed := map[record.Key]struct{}{}
	var commits []index.LogEntry
	for _, entry := range entries {
		if entry.Offset < head.Offset || entry.Position == head {
			continue // our own commit
		}
		commit, summary, err := decode(entry)
		if err != nil || commit.Before != head {
			return fmt.Errorf("%w: %s does not follow %s", store.ErrDiverged, entry.Position, head)
		}
		for _, key := range summary.Keys {
			changed[key] = struct{}{}
		}
		head, cursor, commits = entry.Position, max(cursor, summary.Cursor), append(commits, commit)
	}
	if commits == nil {
		return nil
	}
	if _, lost := changed[record.Meta{Name: record.Lost}.Key()]; lost {
		return ErrLoss
	}
	gone, batch, err := v.reread(ctx, head, slices.Collect(maps.Keys(changed)))
	if err != nil {
		return err
	}
	if cursor != 0 {
		batch.AddStored([]record.Row{cursorPut(cursor).Row})
	}
	v.apply(gone, batch, v.stepTo(index.Head{Position: head}, commits...))
	return nil
}

// reread returns what makes the index agree with the store on some rows, as of head or later.
// That is all of it, so that they show at once, unless they are too many to hold.
func (v *View) reread(ctx context.Context, head record.Position, keys []record.Key) (gone []record.Key, batch *index.Batch, err error) {
	batch = v.NewBatch(nil)
	err = v.store.GetEach(ctx, head, keys, func(keys []record.Key, rows []record.Row) error {
		if batch.Size() >= loadBytes {
			v.apply(gone, batch, index.Step{})
			gone = nil
		}
		var found []record.Row
		for i, row := range rows {
			if row == nil {
				gone = append(gone, keys[i])
			} else {
				found = append(found, row)
			}
		}
		batch.AddStored(found)
		return v.makeRoom(ctx)
	})
	return gone, batch, err
}
