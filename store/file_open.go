package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// ErrLocked means that another process has the file open.
var ErrLocked = errors.New("another endorsed process has the embedded store open")

const fileName = "endorsed.db"

// HasFile reports whether dir holds an embedded store.
func HasFile(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, fileName))
	return err == nil
}

// OpenFile opens or creates the embedded store in dir, for this process alone.
// It refuses a damaged file with ErrUnusable, and writes nothing to one that exists.
func OpenFile(dir string) (*Store, error) {
	fresh := !HasFile(dir)
	if fresh {
		if err := createFile(dir); err != nil {
			return nil, err
		}
	}
	f := &fileBackend{path: filepath.Join(dir, fileName), committed: make(chan struct{})}
	err := guard(f.path, func() (err error) {
		if err := checkFile(f.path, fresh); err != nil {
			return err
		}
		f.db, err = openBolt(f.path, bolt.Options{})
		return err
	})
	if err != nil {
		return nil, err
	}
	f.sound, f.condemn = context.WithCancelCause(context.Background())
	return &Store{backend: f, LogBytes: defaultLogBytes}, nil
}

func openBolt(path string, options bolt.Options) (*bolt.DB, error) {
	options.Timeout = 200 * time.Millisecond
	db, err := bolt.Open(path, 0o600, &options)
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = ErrLocked
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Dir(path), err)
	}
	return db, nil
}

// createFile names the store only once it is whole, so a crash leaves nothing that looks damaged.
func createFile(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, fileName+".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(draft.Close(), createBuckets(draft.Name())); err != nil {
		return err
	}
	// Unlike a rename, a link never replaces a store that another process has just made.
	path := filepath.Join(dir, fileName)
	err = os.Link(draft.Name(), path)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		err = os.Rename(draft.Name(), path) // this file system has no links
		if err != nil {
			return err
		}
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	_ = folder.Sync() // so that the name outlasts a power cut, where the file system can
	return folder.Close()
}

func createBuckets(path string) error {
	db, err := openBolt(path, bolt.Options{})
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		for _, name := range buckets {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return nil
	})
	return errors.Join(err, db.Close())
}
