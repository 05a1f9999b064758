package store

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
	"syscall"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// damaged is the one message for a file that cannot be trusted.
func damaged(path string, what error) error {
	return fmt.Errorf("%w: %s is damaged: %w. It was left untouched. "+
		"To recover, move it aside, then run 'endorsed import BACKUP', or start afresh and let the backfill refill it; "+
		"seen marks and blocks come back only from a backup", ErrUnusable, path, what)
}

func cutShort(size, needed int64) error {
	return fmt.Errorf("it is cut short, to %d of at least %d bytes", size, needed)
}

// guard reports a panic as damage, for that is how bbolt meets a bad page.
func guard(path string, do func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch reason := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = damaged(path, errors.New("a part of it is gone or cannot be read"))
		default:
			err = damaged(path, fmt.Errorf("a page is malformed (%.200s)", fmt.Sprint(reason)))
		}
	}()
	return do()
}

// checkFile cannot write: it opens the file only for reading, under a lock that keeps writers out.
func checkFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() == 0 {
		return damaged(path, errors.New("it is empty")) // bbolt would make a new store of it
	}
	db, err := openBolt(path, bolt.Options{ReadOnly: true})
	switch {
	case errors.Is(err, ErrLocked), errors.As(err, new(syscall.Errno)):
		return err
	case errors.Is(err, bolterrors.ErrInvalid):
		return damaged(path, errors.New("it does not begin as a bbolt file does"))
	case err != nil:
		return damaged(path, fmt.Errorf("its header is cut short or malformed (%w)", err))
	}
	defer db.Close()
	info, err := file.Stat() // only now can it no longer grow
	if err != nil {
		return err
	}
	err = checkPages(file, info.Size(), db.Info().PageSize)
	if err == nil {
		err = db.View(checkBuckets)
	}
	if err != nil {
		return damaged(path, err)
	}
	return nil
}

// checkBuckets finds what is sound to bbolt, but is not a store.
func checkBuckets(tx *bolt.Tx) error {
	if tx.Bucket(stampBucket) != nil {
		format, err := strconv.Atoi(readStamp(tx).format)
		if err == nil && format > Format {
			return nil // its layout is unknown here, and Head says to upgrade
		}
	}
	for _, name := range buckets {
		if tx.Bucket(name) == nil {
			return fmt.Errorf("it has no %q bucket", name)
		}
	}
	if !keysHaveSize(tx.Bucket(logBucket), 16) || !keysHaveSize(tx.Bucket(claimsBucket), 8+sha256.Size) {
		return errors.New("a key of its log or claims is malformed")
	}
	var want stamp
	got := readStamp(tx)
	if last, _ := tx.Bucket(logBucket).Cursor().Last(); last != nil {
		want = stamp{strconv.Itoa(Format), logPosition(last).String(), got.cursor}
	}
	if got != want {
		return errors.New("its stamp does not match its last commit")
	}
	if _, err := strconv.ParseInt(got.cursor, 10, 64); err != nil && got.cursor != "" {
		return errors.New("its cursor is not a time")
	}
	return nil
}

func keysHaveSize(b *bolt.Bucket, size int) bool {
	cursor := b.Cursor()
	for key, _ := cursor.First(); key != nil; key, _ = cursor.Next() {
		if len(key) != size {
			return false
		}
	}
	return true
}
