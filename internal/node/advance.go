package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"endorsed/internal/index"
	"endorsed/internal/ingest"
	"endorsed/internal/record"
	"endorsed/store"
)

// Once it is loaded, the index advances in two ways: by this process's commits, whose rows it has at hand, and
// by following the log for those of others, whose rows it reads back. Both hold Node.advancing.

// A committer lets the writer, and nobody else, call Node.advance.
type committer func(context.Context, ingest.Planner) error

func (c committer) Advance(ctx context.Context, planner ingest.Planner) error { return c(ctx, planner) }

// advance calls planner while the rows stand still, stores what it returns and applies
// that to the index. When another writer came first, it catches up and plans again.
func (n *Node) advance(ctx context.Context, planner ingest.Planner) error {
	n.advancing.Lock()
	defer n.advancing.Unlock()
	for {
		if err := n.makeRoom(ctx); err != nil {
			return err
		}
		plan, err := n.plan(planner)
		if plan == nil || err != nil {
			return err
		}
		if err := n.commit(ctx, plan); !errors.Is(err, store.ErrConflict) {
			return err
		}
		if err := n.catchUp(ctx); err != nil {
			return err
		}
	}
}

func (n *Node) plan(planner ingest.Planner) (*ingest.Plan, error) {
	s := n.Index.Acquire()
	defer s.Release()
	plan, err := planner(s)
	if s.Err() != nil {
		return nil, errDamaged
	}
	return plan, err
}

// commit builds the next snapshot while the store begins its work, and makes it visible if the store
// succeeds. The public keys' changes come from that snapshot, so Redis waits for it; a file need not.
func (n *Node) commit(ctx context.Context, plan *ingest.Plan) error {
	commit, puts := *plan.Commit, plan.Puts
	commit.After, commit.Beyond = n.head(), n.furthest
	for _, put := range puts {
		commit.Puts = append(commit.Puts, put.Row)
	}
	if commit.Cursor != 0 {
		puts = append(puts, index.Put{Row: cursorRow(commit.Cursor)})
	}
	keys, stored := make(chan []record.KeyChange, 1), make(chan index.Step, 1)
	commit.Keys = func() ([]record.KeyChange, error) {
		if changes := <-keys; n.Index.Err() == nil {
			return changes, nil
		}
		return nil, errDamaged
	}
	var building sync.WaitGroup
	defer n.wakeCompactor()
	defer building.Wait()
	defer close(stored) // even if the store panics
	building.Go(func() {
		n.Index.ApplyIf(plan.Drops, n.Index.NewBatch(puts), func(delta *index.Delta) (index.Step, bool) {
			if plan.KeyChanges != nil {
				keys <- plan.KeyChanges(delta)
			}
			close(keys)
			step, ok := <-stored
			return step, ok
		})
	})
	entry, err := n.Store.Commit(ctx, commit)
	if err == nil {
		logged := index.LogEntry{Before: commit.After, At: entry.Position, Time: commit.At, Summary: entry.Payload}
		stored <- n.stepTo(index.Head{Position: entry.Position, Exact: true}, logged)
	}
	return err
}

// quietWait outlasts the writer's idle cursor, so a quiet day needs no timeouts.
const quietWait = 6 * time.Minute

// follow applies other processes' commits, and waits out the store's faults, until ctx ends or the index diverges.
func (n *Node) follow(ctx context.Context) error {
	return n.reading.Do(ctx, func() error {
		// Waiting on the log would never show a head that went back. So each try, and each wait that ends empty, asks the head.
		var entries []store.Entry
		for {
			err := n.take(ctx, entries)
			if err == nil {
				n.reading.Recovered()
				entries, err = n.Store.Await(ctx, n.head(), quietWait)
			}
			if err != nil {
				return err
			}
		}
	})
}

// take applies awaited entries. If there are none, or they do not follow the index, it goes
// by the store's head: loading again for entries that lead nowhere would never end.
func (n *Node) take(ctx context.Context, entries []store.Entry) error {
	n.advancing.Lock()
	defer n.advancing.Unlock()
	before := n.head()
	if len(entries) > 0 && before != (record.Position{}) {
		if err := n.replay(ctx, entries); !errors.Is(err, store.ErrDiverged) {
			return err
		}
	}
	if err := n.catchUp(ctx); err != nil || len(entries) == 0 || n.head() != before {
		return err
	}
	return errors.New("the change log has entries that no commit made; the next commit drops them")
}

// CatchUp applies every commit made before the call, and fails if the store has lost any.
func (n *Node) CatchUp(ctx context.Context) error { return n.take(ctx, nil) }

func (n *Node) catchUp(ctx context.Context) error {
	if err := n.makeRoom(ctx); err != nil { // first, so that a try on a full disk costs no command
		return err
	}
	target, _, err := n.Store.Head(ctx)
	if err != nil {
		return err
	}
	if n.head().LostAt(target) {
		return fmt.Errorf("%w: the store went back to %s from %s", store.ErrDiverged, target, n.head())
	}
	for before := n.head(); before.Offset < target.Offset; before = n.head() {
		entries, err := n.Store.Await(ctx, before, 0)
		if err != nil {
			return err
		}
		if err := n.replay(ctx, entries); err != nil {
			return err
		}
		if n.head() == before {
			return fmt.Errorf("%w: commit %s was not logged", store.ErrDiverged, target)
		}
	}
	return nil
}

// replay reads the rows that entries name. They may already be newer than the
// entries, which does no harm: later entries name them again.
func (n *Node) replay(ctx context.Context, entries []store.Entry) error {
	head, cursor := n.head(), int64(0)
	changed := map[record.Key]bool{}
	var followed []index.LogEntry
	for _, entry := range entries {
		if entry.Offset < head.Offset || entry.Position == head {
			continue // our own commit
		}
		logged, summary, err := decode(entry)
		if err != nil || logged.Before != head {
			return fmt.Errorf("%w: %s does not follow %s", store.ErrDiverged, entry.Position, head)
		}
		for _, key := range summary.Keys {
			changed[key] = true
		}
		head, cursor, followed = entry.Position, max(cursor, summary.Cursor), append(followed, logged)
	}
	if followed == nil {
		return nil
	}
	if changed[record.Meta{Name: record.Lost}.Key()] {
		return errLoss
	}
	// The rows become visible all at once, unless they are too many to hold.
	var gone []record.Key
	batch := n.Index.NewBatch(nil)
	err := n.Store.GetEach(ctx, head, slices.Collect(maps.Keys(changed)), func(keys []record.Key, rows []record.Row) error {
		if batch.Size() >= loadBytes {
			n.apply(gone, batch, index.Step{})
			gone = nil
		}
		for i, row := range rows {
			if row == nil {
				gone = append(gone, keys[i])
			}
		}
		batch.AddStored(slices.DeleteFunc(rows, func(row record.Row) bool { return row == nil }))
		return n.makeRoom(ctx)
	})
	if err != nil {
		return err
	}
	if cursor != 0 {
		batch.AddStored([]record.Row{cursorRow(cursor)})
	}
	n.apply(gone, batch, n.stepTo(index.Head{Position: head}, followed...))
	return nil
}

// decode reads an entry of the store's log.
func decode(entry store.Entry) (index.LogEntry, store.Summary, error) {
	summary, err := entry.Summary()
	return index.LogEntry{Before: summary.Previous, At: entry.Position, Time: summary.At, Summary: entry.Payload}, summary, err
}

// cursorRow is how the index keeps the cursor, which in the store is no row.
func cursorRow(cursor int64) record.Row { return record.Meta{Name: record.Cursor, Value: cursor} }

// stepTo returns the step that moves the index through some log entries to a head.
func (n *Node) stepTo(head index.Head, entries ...index.LogEntry) index.Step {
	n.furthest = max(n.furthest, head.Offset)
	return index.Step{Entries: entries, Head: &head, LogBytes: n.Store.LogBytes}
}

func (n *Node) apply(drops []record.Key, batch *index.Batch, step index.Step) {
	n.Index.Apply(drops, batch, step)
	n.wakeCompactor()
}
