package cli

import (
	"context"
	"fmt"
	"os"

	"endorsed/backfill"
	"endorsed/internal/node"
	"endorsed/internal/node/backup"
	"endorsed/internal/record"
	"endorsed/store"
)

func mustHoldAStore(ctx context.Context, s *store.Store) (record.Position, error) {
	head, empty, err := backup.Head(ctx, s)
	if empty {
		return head, backfill.ErrNoStore
	}
	return head, err
}

// spareOtherBackup refuses to replace a whole export of another store, or one from before a loss.
// A daemon fetches the records again, but not the blocks or the seen marks.
func spareOtherBackup(path string, newer backup.Summary) error {
	file, err := os.Open(path)
	if os.IsNotExist(err) {
		return nil
	}
	if err != nil {
		return usage("%w", err)
	}
	defer file.Close()
	switch older, err := backup.Summarize(file); {
	case err != nil:
	case !newer.SameStoreAs(older):
		return usage("%s is the backup of another store, so it may be the only copy of a lost one; import it if you need it, and then move it away", path)
	case newer.Lost > older.Lost:
		return usage("the store has lost rows since %s was written; import it, and then move it away", path)
	}
	return nil
}

// once fails work if the node calls it again, which it does after it has had to load the index anew.
func once(what string, work func(context.Context, *node.Node) error) func(context.Context, *node.Node) error {
	begun := false
	return func(ctx context.Context, n *node.Node) error {
		if begun {
			return fmt.Errorf("the store was emptied, went back or outran its log during %s, or the index's files were damaged; run it again", what)
		}
		begun = true
		return work(ctx, n)
	}
}
