package store

import (
	"context"
	"encoding/binary"
	"time"

	bolt "go.etcd.io/bbolt"

	"endorsed/internal/record"
)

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
