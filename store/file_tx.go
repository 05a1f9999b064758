package store

import (
	"context"
	"errors"
	"os"

	bolt "go.etcd.io/bbolt"
)

// watched runs one use of the file. The first to meet damage ends all others,
// then and later. It takes a goroutine because a panic can leave bbolt's locks
// held, and whoever waits for them never returns.
func watched[T any](f *fileBackend, do func() (T, error)) (T, error) {
	var result, none T
	if f.sound.Err() != nil {
		return none, context.Cause(f.sound)
	}
	done := make(chan error, 1)
	go func() {
		err := guard(f.path, func() (err error) {
			result, err = do()
			return err
		})
		if errors.Is(err, ErrUnusable) {
			f.condemn(err)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-f.sound.Done():
		return none, context.Cause(f.sound)
	}
}

func viewFile[T any](f *fileBackend, read func(*bolt.Tx) T) (T, error) {
	return watched(f, func() (result T, err error) {
		err = f.db.View(func(tx *bolt.Tx) error {
			result = read(tx)
			return nil
		})
		return result, err
	})
}

// update avoids DB.Update, which answers a panic by reading the damaged file again.
func (f *fileBackend) update(write func(*bolt.Tx) error) error {
	_, err := watched(f, func() (none struct{}, err error) {
		tx, err := f.db.Begin(true)
		if err != nil {
			return none, err
		}
		defer func() { _ = tx.Rollback() }()
		// A write past the end would fill the gap with zeros, and hide the cut.
		if info, err := os.Stat(f.path); err == nil && info.Size() < tx.Size() {
			return none, damaged(f.path, cutShort(info.Size(), tx.Size()))
		}
		if err := write(tx); err != nil {
			return none, err
		}
		if f.sound.Err() != nil {
			return none, context.Cause(f.sound)
		}
		return none, tx.Commit()
	})
	return err
}

// close does not wait for a damaged file, whose locks may be held for good.
func (f *fileBackend) close() error {
	done := make(chan error, 1)
	go func() { done <- f.db.Close() }()
	select {
	case err := <-done:
		return err
	case <-f.sound.Done():
		return nil
	}
}
