package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"endorsed/internal/record"
)

var (
	stampBucket  = []byte("stamp")
	rowsBucket   = []byte("rows")
	logBucket    = []byte("log")
	claimsBucket = []byte("claims")
	buckets      = [][]byte{stampBucket, rowsBucket, logBucket, claimsBucket}

	formatKey, headKey, cursorKey = []byte("format"), []byte("head"), []byte("cursor")
)

type fileBackend struct {
	db   *bolt.DB
	path string

	sound   context.Context // ends at the first damage, which is its cause
	condemn context.CancelCauseFunc

	mu        sync.Mutex
	committed chan struct{} // closed and replaced by each commit
}

func (f *fileBackend) stamp(context.Context) (stamp, error) { return viewFile(f, readStamp) }

func readStamp(tx *bolt.Tx) stamp {
	b := tx.Bucket(stampBucket)
	return stamp{string(b.Get(formatKey)), string(b.Get(headKey)), string(b.Get(cursorKey))}
}

func (f *fileBackend) commit(_ context.Context, c encodedCommit) error {
	err := f.update(func(tx *bolt.Tx) error {
		stamp, rows := tx.Bucket(stampBucket), tx.Bucket(rowsBucket)
		if string(stamp.Get(headKey)) != c.after {
			return ErrConflict
		}
		errs := []error{stamp.Put(formatKey, []byte(c.stamp.format)), stamp.Put(headKey, []byte(c.stamp.head))}
		if c.stamp.cursor != "" {
			errs = append(errs, stamp.Put(cursorKey, []byte(c.stamp.cursor)))
		}
		for _, key := range c.drops {
			errs = append(errs, rows.Delete([]byte(key)))
		}
		for i, key := range c.keys {
			errs = append(errs, rows.Put([]byte(key), c.values[i]))
		}
		log := tx.Bucket(logBucket)
		errs = append(errs, dropBelow(log, c.keepFrom), log.Put(logKey(c.head), c.payload))
		return errors.Join(errs...)
	})
	if err == nil {
		f.mu.Lock()
		close(f.committed)
		f.committed = make(chan struct{})
		f.mu.Unlock()
	}
	return err
}

// dropBelow empties the start of a bucket whose keys begin with a big-endian number.
func dropBelow(b *bolt.Bucket, floor uint64) error {
	cursor := b.Cursor()
	for key, _ := cursor.First(); key != nil && binary.BigEndian.Uint64(key) < floor; key, _ = cursor.First() {
		if err := cursor.Delete(); err != nil {
			return err
		}
	}
	return nil
}

func (f *fileBackend) get(_ context.Context, _ record.Position, keys []string, visit visitor) error {
	read := func(keys []string) ([]string, error) {
		return viewFile(f, func(tx *bolt.Tx) (values []string) {
			rows := tx.Bucket(rowsBucket)
			for bytes := 0; len(values) < len(keys) && bytes < pageBytes; {
				value := rows.Get([]byte(keys[len(values)]))
				values, bytes = append(values, string(value)), bytes+len(value)
			}
			return values
		})
	}
	return eachPage(keys, read, visit)
}

func (f *fileBackend) scan(ctx context.Context, wanted func(string) bool, _ bool, visit visitor) error {
	type batch struct{ keys, values []string }
	for from := ""; ctx.Err() == nil; {
		found, err := viewFile(f, func(tx *bolt.Tx) (found batch) {
			cursor, bytes := tx.Bucket(rowsBucket).Cursor(), 0
			for key, value := cursor.Seek([]byte(from)); key != nil && bytes < pageBytes; key, value = cursor.Next() {
				if name := string(key); wanted(name) {
					found.keys, found.values = append(found.keys, name), append(found.values, string(value))
					bytes += len(key) + len(value)
				}
			}
			return found
		})
		if err != nil || len(found.keys) == 0 {
			return err
		}
		from = found.keys[len(found.keys)-1] + "\x00"
		if err := visit(found.keys, found.values); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// claim keeps each name under its expiry time, which makes dropping old ones
// cheap. The live ones are few enough to search.
func (f *fileBackend) claim(_ context.Context, name string, ttl time.Duration) (bool, error) {
	now, sum := time.Now(), sha256.Sum256([]byte(name))
	first := false
	err := f.update(func(tx *bolt.Tx) error {
		claims := tx.Bucket(claimsBucket)
		if err := dropBelow(claims, uint64(now.UnixMicro())); err != nil {
			return err
		}
		cursor := claims.Cursor()
		for key, _ := cursor.First(); key != nil; key, _ = cursor.Next() {
			if [sha256.Size]byte(key[8:]) == sum {
				return nil
			}
		}
		first = true
		return claims.Put(append(binary.BigEndian.AppendUint64(nil, uint64(now.Add(ttl).UnixMicro())), sum[:]...), nil)
	})
	return err == nil && first, err
}

func (f *fileBackend) size(context.Context) (int64, error) { return viewFile(f, (*bolt.Tx).Size) }
