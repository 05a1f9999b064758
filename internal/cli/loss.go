package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"endorsed/backfill"
	"endorsed/internal/node"
	"endorsed/internal/node/backup"
	"endorsed/internal/record"
	"endorsed/store"
)

// An emptied Redis does not stay empty: a daemon beside it notes a gap, begins the
// stream anew and fetches the records again, but not the blocks or the seen marks.
// The checks here keep export and verify from taking that store for the one that was lost.

// mustHoldAStore returns the head, unless Redis holds nothing, or only a daemon's notes of a loss.
func mustHoldAStore(ctx context.Context, s *store.Store) (record.Position, error) {
	head, _, errHead := s.Head(ctx)
	marks, errMarks := readMarks(ctx, s, record.Gap)
	err := errors.Join(errHead, errMarks)
	if err == nil && (head == record.Position{} || marks[record.Gap] != 0) {
		err = mustHoldAnAccount(ctx, s)
	}
	return head, err
}

func mustHoldAnAccount(ctx context.Context, s *store.Store) error {
	found := errors.New("found one")
	accounts := store.Selection{Wanted: func(key record.Key) bool { return key.Space == record.Actors }}
	switch err := s.Scan(ctx, accounts, func([]record.Row) error { return found }); {
	case errors.Is(err, found):
		return nil
	case err != nil:
		return err
	}
	return backfill.ErrNoStore
}

// spareOtherBackup refuses to replace a whole export of another store.
func spareOtherBackup(ctx context.Context, s *store.Store, path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil //nolint:nilerr // there is nothing to spare
	}
	file, err := os.Open(path)
	if err != nil {
		return usage("%w", err)
	}
	defer file.Close()
	same, err := isOrigin(ctx, s, backup.ReadOrigin(ctx, file))
	if err != nil || same {
		return cmp.Or(err, ctx.Err())
	}
	return usage("%s is the backup of another store, so it may be the only copy of a lost one; import it if you need it, and then move it away", path)
}

// isOrigin goes by the time at which a store began, which an import into an empty store
// carries over. A backup that has no such time is of this store if all its accounts are here.
func isOrigin(ctx context.Context, s *store.Store, origin backup.Origin) (bool, error) {
	if origin.Began == 0 {
		accounts, err := s.Get(ctx, origin.Accounts)
		return !slices.Contains(accounts, nil), err
	}
	marks, err := readMarks(ctx, s, record.Began)
	return marks[record.Began] == origin.Began, err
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
