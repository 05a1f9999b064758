package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"endorsed/internal/record"
)

// ErrLocked means that another process has the file open.
var ErrLocked = errors.New("another endorsed process has the file store open")

const fileName = "endorsed.db"

var (
	stampBucket  = []byte("stamp")
	rowsBucket   = []byte("rows")
	logBucket    = []byte("log")
	claimsBucket = []byte("claims")
	buckets      = [][]byte{stampBucket, rowsBucket, logBucket, claimsBucket}

	formatKey, headKey, cursorKey = []byte("format"), []byte("head"), []byte("cursor")
)

// A fileBackend is the file store. One process has it at a time.
type fileBackend struct {
	db   *bolt.DB
	path string

	sound   context.Context // ends at the first damage, which is its cause
	condemn context.CancelCauseFunc

	mu        sync.Mutex
	committed chan struct{} // closed and replaced by each commit
}

// HasFile reports whether dir holds a file store.
func HasFile(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, fileName))
	return err == nil
}

// OpenFile opens or creates the file store in dir, for this process alone.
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
	temporary, err := os.CreateTemp(dir, fileName+".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	if err := errors.Join(temporary.Close(), createBuckets(temporary.Name())); err != nil {
		return err
	}
	// Unlike a rename, a link never replaces a store that another process has just made.
	path := filepath.Join(dir, fileName)
	if err := os.Link(temporary.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		if err := os.Rename(temporary.Name(), path); err != nil { // this file system has no links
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

func (f *fileBackend) stamp(context.Context) (stamp, error) { return viewFile(f, readStamp) }

func readStamp(tx *bolt.Tx) stamp {
	b := tx.Bucket(stampBucket)
	return stamp{string(b.Get(formatKey)), string(b.Get(headKey)), string(b.Get(cursorKey))}
}

func (f *fileBackend) commit(_ context.Context, c encodedCommit) error {
	err := f.update(func(tx *bolt.Tx) error {
		stamp, rows := tx.Bucket(stampBucket), tx.Bucket(rowsBucket)
		if string(stamp.Get(headKey)) != c.expected.head {
			return ErrConflict
		}
		errs := []error{stamp.Put(formatKey, []byte(c.stamp.format)), stamp.Put(headKey, []byte(c.stamp.head))}
		if c.stamp.cursor != "" {
			errs = append(errs, stamp.Put(cursorKey, []byte(c.stamp.cursor)))
		}
		for _, key := range c.dropKeys {
			errs = append(errs, rows.Delete([]byte(key)))
		}
		for i, key := range c.putKeys {
			errs = append(errs, rows.Put([]byte(key), c.values[i]))
		}
		log := tx.Bucket(logBucket)
		errs = append(errs, dropBelow(log, c.keepFrom), log.Put(logKey(c.entry.Position), []byte(c.entry.Payload)))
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

func logKey(p record.Position) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, p.Offset), p.Nonce)
}

func logPosition(key []byte) record.Position {
	return record.Position{Offset: binary.BigEndian.Uint64(key), Nonce: binary.BigEndian.Uint64(key[8:])}
}

func (f *fileBackend) log(_ context.Context, from record.Position, limit int) ([]Entry, error) {
	return viewFile(f, func(tx *bolt.Tx) (entries []Entry) {
		cursor := tx.Bucket(logBucket).Cursor()
		for key, value := cursor.Seek(logKey(from)); key != nil && len(entries) < limit; key, value = cursor.Next() {
			position := logPosition(key)
			if len(entries) > 0 && position.Offset > from.Offset+pageBytes {
				break
			}
			entries = append(entries, Entry{position, string(value)})
		}
		return entries
	})
}

func (f *fileBackend) await(ctx context.Context, after record.Position, wait time.Duration) ([]Entry, error) {
	for timeout := time.After(wait); ; {
		f.mu.Lock()
		committed := f.committed
		f.mu.Unlock()
		entries, err := f.log(ctx, after.Next(), awaitLimit)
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
