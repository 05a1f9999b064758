package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"time"

	"endorsed/internal/record"
	"endorsed/store"
)

// An emptied Redis does not stay empty: a daemon beside it notes a gap, begins the
// stream anew and fetches the records again, but not the blocks or the seen marks.
// The checks here keep export and verify from taking that store for the one that was lost.

var errLost = errors.New("the store was emptied, went back or noted a gap while it was read; run the command again")

// witness refuses a store that has lost everything. The function that it returns fails if the store has lost anything since.
func witness(ctx context.Context, s *store.Store) (intact func() error, err error) {
	look := func() (store.Position, map[record.MarkName]int64, error) {
		head, _, errHead := s.Head(ctx)
		marks, errMarks := readMarks(ctx, s, record.Began, record.Gap)
		return head, marks, errors.Join(errHead, errMarks)
	}
	head, marks, err := look()
	if err == nil && (head == store.Position{} || marks[record.Gap] != 0) {
		err = mustHoldAnAccount(ctx, s)
	}
	return func() error {
		later, laterMarks, err := look()
		if err == nil && (later != head && later.Offset <= head.Offset || !maps.Equal(laterMarks, marks)) {
			return errLost
		}
		return err
	}, err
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

// spareOlderBackup refuses to replace an export that was written before the store began.
func spareOlderBackup(ctx context.Context, s *store.Store, path string) error {
	marks, err := readMarks(ctx, s, record.Began)
	began := time.UnixMicro(marks[record.Began])
	if info, absent := os.Stat(path); err != nil || absent != nil || !info.ModTime().Before(began) || !isExport(path) {
		return err
	}
	return usage("%s is older than this store, which began at %s, so it may be the only copy of a lost one; import it if you need it, and then move it away",
		path, began.UTC().Format(time.RFC3339))
}

func isExport(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 64))
	return bytes.Contains(start, []byte(`"endorsedExport"`))
}
