package ingest

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// Any goroutine may hand changes to the writer. It parses their records itself, and then sends them
// down a channel, after taking room for their bytes from a semaphore. So a slow store slows the
// sources, and the queue's memory is bounded. The writer moves what has arrived to its pending list,
// plans a commit from that, and settles the items once they are stored.
//
// A Commit that only frees room has a channel of its own, and goes first. Otherwise a full store
// could never be cleaned up, since the changes that it refuses would be in the way.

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
	// resumed marks an event that was delayed, and piggybacks one that joins a commit made for another.
	resumed, piggybacks bool
}

// Submit implements record.Sink. It reads the records on the caller's goroutine,
// which overlaps that work with the commit before.
func (w *Writer) Submit(ctx context.Context, changes ...record.Change) error {
	return w.submit(ctx, changes, nil)
}

// Commit implements record.Sink.
func (w *Writer) Commit(ctx context.Context, changes ...record.Change) error {
	done := make(chan error, 1)
	if err := w.submit(ctx, changes, done); err != nil {
		return err
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *Writer) submit(ctx context.Context, changes []record.Change, done chan error) error {
	if w.superseded.Load() {
		return ErrSuperseded
	}
	items, weight := make([]item, len(changes)), 0
	for i, change := range changes {
		items[i] = w.prepare(change)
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
	room, way := int64(min(weight, queueBytes)), w.submissions
	if done != nil && len(changes) > 0 && !slices.ContainsFunc(changes, takesRoom) {
		room, way = 0, w.freeing
		for i := range items {
			items[i].frees = true
		}
		defer w.nudge()
	} else if err := w.room.Acquire(ctx, room); err != nil {
		return err
	}
	items[len(items)-1].release = room
	select {
	case way <- items:
		return nil
	case <-ctx.Done():
		w.room.Release(room)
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

func (w *Writer) nudge() {
	select {
	case w.retries.Wake <- struct{}{}:
	default:
	}
}

// next returns what the next commit is planned from: a Commit that frees room if there is one, and else all that is pending.
func (w *Writer) next() []item {
	if len(w.freeing) > 0 && (len(w.pending) == 0 || !w.pending[0].frees) {
		rest := w.pending
		w.pending = nil
		w.accept(<-w.freeing)
		w.pending = append(w.pending, rest...)
	}
	if len(w.pending) > 0 && w.pending[0].frees {
		return w.pending[:1+slices.IndexFunc(w.pending, func(it item) bool { return it.done != nil })]
	}
	return w.pending
}

func (w *Writer) prepare(change record.Change) item {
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
			it.facts, it.weight = w.index.Prepare(r).Facts, changeBytes+len(r.Body)
		}
	case record.Write:
		collection := w.index.Catalog.Get(c.Collection())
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

func (w *Writer) accept(items []item) {
	w.pending = append(w.pending, items...)
	for i := range items {
		w.pendingWeight += items[i].weight
	}
}

// gather takes what is queued, and reports whether that fills a batch.
func (w *Writer) gather() bool {
	for range queueLength {
		if w.pendingWeight >= batchBytes {
			break
		}
		select {
		case items := <-w.submissions:
			w.accept(items)
		default:
			return false
		}
	}
	return true
}

// handOver gives the sources the room of the first count pending items, as those go to the store. The sources
// then work while the writer waits for it, and do not take a processor from the planning of the next batch.
func (w *Writer) handOver(count int) {
	var room int64
	for i := range w.pending[:count] {
		room, w.pending[i].release = room+w.pending[i].release, 0
	}
	w.room.Release(room)
}

// settle lets go of the first count pending items, which are stored unless there is an error.
// Whoever waits for them is answered last, and so never finds a stored event still called delayed.
func (w *Writer) settle(count int, err error) {
	w.handOver(count)
	if w.delayed.items == nil {
		w.delayed.forget()
	}
	for i := range w.pending[:count] {
		it := &w.pending[i]
		w.pendingWeight -= it.weight
		if progress, ok := it.change.(record.Progress); ok && progress.Name == record.Cursor && err == nil && w.delayed.items == nil {
			w.pass(progress)
		}
		if it.done != nil {
			it.done <- err
		}
	}
	w.pending = slices.Delete(w.pending, 0, count)
}

func (w *Writer) pass(cursor record.Progress) {
	if cursor.Reset || cursor.Value > w.cursor.Load() {
		w.cursor.Store(cursor.Value)
	}
}

// Passed is the time_us up to which every event is stored or needs no storing, or zero before the
// first. It runs ahead of the stored cursor while the stream has nothing for us.
func (w *Writer) Passed() int64 { return w.cursor.Load() }
