package backfill

import (
	"context"
	"fmt"
	"sync"
	"time"

	"endorsed/internal/record"
)

const (
	batchChanges = 500
	batchBytes   = 1 << 20
	batchWait    = time.Second
)

// A batch gathers the changes of many repos into few commits, since each is
// billed. After a failed commit it stores nothing more, or a Visit could vouch
// for writes that were lost.
type batch struct {
	ctx  context.Context
	sink record.Sink
	fail func(error)

	mu      sync.Mutex // held through a commit, which makes the workers wait for the store
	changes []record.Change
	bytes   int
	waiting []func()
	timer   *time.Timer
	err     error
}

func (b *batch) add(change record.Change) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.changes) == 0 {
		b.timer = time.AfterFunc(batchWait, func() { _ = b.flush() }) // fail has the error
	}
	b.changes = append(b.changes, change)
	if write, ok := change.(record.Write); ok {
		b.bytes += len(write.Body)
	}
	if len(b.changes) >= batchChanges || b.bytes >= batchBytes {
		b.commit()
	}
}

// then calls done once all that was added so far is stored, or has failed to be.
func (b *batch) then(done func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.changes) == 0 {
		done()
		return
	}
	b.waiting = append(b.waiting, done)
}

func (b *batch) flush() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.changes) > 0 {
		b.commit()
	}
	return b.err
}

func (b *batch) commit() {
	b.timer.Stop()
	if b.err == nil {
		if err := b.sink.Commit(b.ctx, b.changes...); err != nil {
			b.err = fmt.Errorf("storing what was found: %w", err)
			b.fail(b.err)
		}
	}
	for _, done := range b.waiting {
		done()
	}
	b.changes, b.bytes, b.waiting = nil, 0, nil
}
