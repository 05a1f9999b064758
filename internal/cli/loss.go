package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"endorsed/internal/node/backup"
	"endorsed/internal/record"
	"endorsed/store"
)

// An emptied Redis does not stay empty: a daemon beside it notes a gap, begins the
// stream anew and fetches the records again, but not the blocks or the seen marks.
// The checks here keep export and verify from taking that store for the one that was lost.

// mustHoldAStore returns the head, unless Redis holds nothing, or only a daemon's notes of a loss.
func mustHoldAStore(ctx context.Context, s *store.Store) (store.Position, error) {
	head, _, errHead := s.Head(ctx)
	marks, errMarks := readMarks(ctx, s, record.Gap)
	err := errors.Join(errHead, errMarks)
	if err == nil && (head == store.Position{} || marks[record.Gap] != 0) {
		err = mustHoldAnAccount(ctx, s)
	}
	return head, err
}

func mustHoldAnAccount(ctx context.Context, s *store.Store) error {
	found := errors.New("found one")
	accounts := store.Selection{Wanted: func(key record.Key) bool { return key.Space == record.Actors }}
	switch err := s.ScanOnly(ctx, accounts, func([]record.Row) error { return found }); {
	case errors.Is(err, found):
		return nil
	case err != nil:
		return err
	}
	return fmt.Errorf("%w: there is no store; check --key-prefix and the database, or import a backup if it was emptied", store.ErrUnusable)
}

// spareOtherBackup refuses to replace a whole export of another store. The time at which a store
// began tells them apart, and an import into an empty store carries it over.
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
	began := backup.Began(ctx, file)
	marks, err := readMarks(ctx, s, record.Began)
	if err != nil || began == 0 || began == marks[record.Began] {
		return cmp.Or(err, ctx.Err())
	}
	return usage("%s is the backup of another store, which began at %s, so it may be the only copy of a lost one; import it if you need it, and then move it away",
		path, time.UnixMicro(began).UTC().Format(time.RFC3339))
}
