package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// ErrLocked means that another process has the file open.
var ErrLocked = errors.New("another endorsed process has the embedded store open")

var (
	stampBucket  = []byte("stamp")
	rowsBucket   = []byte("rows")
	logBucket    = []byte("log")
	claimsBucket = []byte("claims")

	formatKey, headKey, cursorKey = []byte("format"), []byte("head"), []byte("cursor")
)

type fileBackend struct {
	db *bolt.DB

	mu        sync.Mutex
	committed chan struct{} // closed and replaced by each commit
}

const fileName = "endorsed.db"

// HasFile reports whether dir holds an embedded store.
func HasFile(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, fileName))
	return err == nil
}

// OpenFile opens or creates the embedded store in dir, for this process alone.
func OpenFile(dir string) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	db, err := bolt.Open(filepath.Join(dir, fileName), 0o600, &bolt.Options{Timeout: 200 * time.Millisecond})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s: %w", dir, ErrLocked)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	err = db.Update(func(tx *bolt.Tx) error {
		for _, name := range [][]byte{stampBucket, rowsBucket, logBucket, claimsBucket} {
			if _, err := tx.CreateBucketIfNotExists(name); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Store{backend: &fileBackend{db: db, committed: make(chan struct{})}, LogBytes: defaultLogBytes}, nil
}

func (f *fileBackend) stamp(context.Context) (s stamp, err error) {
	err = f.db.View(func(tx *bolt.Tx) error {
		b := tx.Bucket(stampBucket)
		s = stamp{string(b.Get(formatKey)), string(b.Get(headKey)), string(b.Get(cursorKey))}
		return nil
	})
	return s, err
}

func (f *fileBackend) commit(_ context.Context, c encodedCommit) error {
	err := f.db.Update(func(tx *bolt.Tx) error {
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

func (f *fileBackend) get(_ context.Context, _ source, keys []string, visit visitor) error {
	for len(keys) > 0 {
		var values []string
		err := f.db.View(func(tx *bolt.Tx) error {
			rows := tx.Bucket(rowsBucket)
			for bytes := 0; len(values) < len(keys) && bytes < pageBytes; {
				value := rows.Get([]byte(keys[len(values)]))
				values, bytes = append(values, string(value)), bytes+len(value)
			}
			return nil
		})
		if err != nil {
			return err
		}
		if err := visit(keys[:len(values)], values); err != nil {
			return err
		}
		keys = keys[len(values):]
	}
	return nil
}

func (f *fileBackend) scan(ctx context.Context, prefix string, wanted func(string) bool, visit visitor) error {
	for from := prefix; ctx.Err() == nil; {
		var keys, values []string
		err := f.db.View(func(tx *bolt.Tx) error {
			cursor, bytes := tx.Bucket(rowsBucket).Cursor(), 0
			for key, value := cursor.Seek([]byte(from)); key != nil && bytes < pageBytes; key, value = cursor.Next() {
				name := string(key)
				if !strings.HasPrefix(name, prefix) {
					break
				}
				if wanted(name) {
					keys, values = append(keys, name), append(values, string(value))
					bytes += len(key) + len(value)
				}
			}
			return nil
		})
		if err != nil || len(keys) == 0 {
			return err
		}
		from = keys[len(keys)-1] + "\x00"
		if err := visit(keys, values); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func logKey(p Position) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, p.Offset), p.Nonce)
}

func (f *fileBackend) log(_ context.Context, from Position, limit int) (entries []Entry, err error) {
	err = f.db.View(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(logBucket).Cursor()
		for key, value := cursor.Seek(logKey(from)); key != nil && len(entries) < limit; key, value = cursor.Next() {
			position := Position{binary.BigEndian.Uint64(key), binary.BigEndian.Uint64(key[8:])}
			if len(entries) > 0 && position.Offset > from.Offset+pageBytes {
				break
			}
			entries = append(entries, Entry{position, string(value)})
		}
		return nil
	})
	return entries, err
}

func (f *fileBackend) await(ctx context.Context, after Position, wait time.Duration) ([]Entry, error) {
	for timeout := time.After(wait); ; {
		f.mu.Lock()
		committed := f.committed
		f.mu.Unlock()
		entries, err := f.log(ctx, after.next(), awaitLimit)
		if err != nil || len(entries) > 0 {
			return entries, err
		}
		select {
		case <-committed:
		case <-timeout:
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// claim keeps each name under its expiry time, which makes dropping old ones
// cheap. The live ones are few enough to search.
func (f *fileBackend) claim(_ context.Context, name string, ttl time.Duration) (first bool, err error) {
	now, sum := time.Now(), sha256.Sum256([]byte(name))
	err = f.db.Update(func(tx *bolt.Tx) error {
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
	return first, err
}

func (f *fileBackend) size(context.Context) (bytes int64, err error) {
	err = f.db.View(func(tx *bolt.Tx) error {
		bytes = tx.Size()
		return nil
	})
	return bytes, err
}

func (f *fileBackend) close() error { return f.db.Close() }
