package ingest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/semaphore"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

const (
	// A commit takes changes until they weigh batchBytes. Each weighs its body and changeBytes.
	batchBytes  = 1 << 20
	changeBytes = 256
	// The queue holds the batch being stored, and enough more that its source seldom waits.
	queueBytes  = 3 * batchBytes
	queueLength = 4096
)

var errDiscarded = errors.New("the index was loaded again before the change was stored")

// An item is a change made ready for the planner or, with done, a request to
// store all before it.
type item struct {
	change record.Change
	facts  record.Facts
	// arrived is the cursor that its source gave with it, if any.
	arrived int64
	weight  int
	done    chan error
	// release is the queue's room that comes free with it.
	release int64
	// frees marks the parts of a Commit that only frees room.
	frees bool
	// resumed marks an event that was delayed, and rides one whose commit is not made for it.
	resumed, rides bool
}

// A queue lets any goroutine hand changes to the writer's.
type queue struct {
	index       *index.Index
	submissions chan []item
	// freeing has the Commits that go ahead, and wake tells of one to a writer that waits for the store.
	freeing    chan []item
	wake       chan struct{}
	room       *semaphore.Weighted
	cursor     atomic.Int64
	superseded atomic.Bool

	// pending has what the writer has taken and not yet stored.
	pending       []item
	pendingWeight int
	delayed       delayed
}

// Submit implements record.Sink. It reads the records on the caller's goroutine,
// which overlaps that work with the commit before.
func (q *queue) Submit(ctx context.Context, changes ...record.Change) error {
	return q.submit(ctx, changes, nil)
}

// Commit implements record.Sink.
func (q *queue) Commit(ctx context.Context, changes ...record.Change) error {
	done := make(chan error, 1)
	if err := q.submit(ctx, changes, done); err != nil {
		return err
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (q *queue) submit(ctx context.Context, changes []record.Change, done chan error) error {
	if q.superseded.Load() {
		return ErrSuperseded
	}
	items, weight := make([]item, len(changes)), 0
	for i, change := range changes {
		items[i] = q.prepare(change)
		weight += items[i].weight
		if progress, ok := change.(record.Progress); ok && progress.Name == record.Cursor {
			items[0].arrived = progress.Value
		}
	}
	if done != nil {
		items = append(items, item{done: done})
	}
	if len(items) == 0 {
		return nil
	}
	room, way := int64(min(weight, queueBytes)), q.submissions
	if done != nil && len(changes) > 0 && !slices.ContainsFunc(changes, takesRoom) {
		room, way = 0, q.freeing
		for i := range items {
			items[i].frees = true
		}
		defer q.nudge()
	} else if err := q.room.Acquire(ctx, room); err != nil {
		return err
	}
	items[len(items)-1].release = room
	select {
	case way <- items:
		return nil
	case <-ctx.Done():
		q.room.Release(room)
		return ctx.Err()
	}
}

// takesRoom is false for the lifting of a block too, which must stay in order with the block.
func takesRoom(change record.Change) bool {
	switch change.(type) {
	case record.Block, record.Expire, record.TrimLog:
		return false
	}
	return true
}

func (q *queue) nudge() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// next returns what the next commit is planned from: a Commit that frees room if there is one, and else all that is pending.
func (q *queue) next() []item {
	if len(q.freeing) > 0 && (len(q.pending) == 0 || !q.pending[0].frees) {
		rest := q.pending
		q.pending = nil
		q.accept(<-q.freeing)
		q.pending = append(q.pending, rest...)
	}
	if len(q.pending) > 0 && q.pending[0].frees {
		return q.pending[:1+slices.IndexFunc(q.pending, func(it item) bool { return it.done != nil })]
	}
	return q.pending
}

func (q *queue) prepare(change record.Change) item {
	it := item{change: change, weight: changeBytes}
	switch c := change.(type) {
	case record.Progress:
		it.weight = 0
	case record.Repair:
		for _, member := range slices.Concat(c.Missing, c.Extra) {
			it.weight += len(member) + changeBytes/4
		}
	case record.Restore:
		if r, ok := c.Row.(record.Record); ok {
			if len(r.Body) > record.MaxBody {
				r.Body = ""
				it.change = record.Restore{Row: r}
			}
			it.facts, it.weight = q.index.Prepare(r).Facts, changeBytes+len(r.Body)
		}
	case record.Write:
		collection := q.index.Catalog.Get(c.Collection())
		if c.Body == "" || collection == nil || c.CID == "" || len(c.Body) > record.MaxBody {
			c.Body = ""
			c.Rev, c.CID = syntax.TID(strings.Clone(string(c.Rev))), syntax.CID(strings.Clone(string(c.CID))) // or they would pin its frame
			it.change = c
		}
		if collection != nil {
			it.facts = collection.Facts(record.Record{Ref: c.Ref, CID: c.CID, Body: c.Body})
			it.weight += len(c.Body)
		}
	}
	return it
}

func (q *queue) accept(items []item) {
	q.pending = append(q.pending, items...)
	for i := range items {
		q.pendingWeight += items[i].weight
	}
}

// gather takes what is queued, and reports whether that fills a batch.
func (q *queue) gather() bool {
	for range queueLength {
		if q.pendingWeight >= batchBytes {
			break
		}
		select {
		case items := <-q.submissions:
			q.accept(items)
		default:
			return false
		}
	}
	return true
}

// handOver gives the sources the room of the first count pending items, as those go to the store. The sources
// then work while the writer waits for it, and do not take a processor from the planning of the next batch.
func (q *queue) handOver(count int) {
	var room int64
	for i := range q.pending[:count] {
		room, q.pending[i].release = room+q.pending[i].release, 0
	}
	q.room.Release(room)
}

// settle lets go of the first count pending items, which are stored unless there is an error.
func (q *queue) settle(count int, err error) {
	q.handOver(count)
	for i := range q.pending[:count] {
		it := &q.pending[i]
		q.pendingWeight -= it.weight
		if progress, ok := it.change.(record.Progress); ok && progress.Name == record.Cursor && err == nil && q.delayed.items == nil {
			q.pass(progress)
		}
		if it.done != nil {
			it.done <- err
		}
	}
	q.pending = slices.Delete(q.pending, 0, count)
	if q.delayed.items == nil {
		q.delayed.forget()
	}
}

func (q *queue) pass(cursor record.Progress) {
	if cursor.Reset || cursor.Value > q.cursor.Load() {
		q.cursor.Store(cursor.Value)
	}
}

// Passed is the time_us up to which every event is stored or needs no storing, or zero before the
// first. It runs ahead of the stored cursor while the stream has nothing for us.
func (q *queue) Passed() int64 { return q.cursor.Load() }

// Supersede has the writer refuse all changes from now on, and returns the error that they get.
func (q *queue) Supersede() error {
	q.superseded.Store(true)
	return ErrSuperseded
}

// Superseded reports whether that has happened.
func (q *queue) Superseded() bool { return q.superseded.Load() }
