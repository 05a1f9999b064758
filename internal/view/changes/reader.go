package changes

import (
	"context"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// A Change is an event with the place just after it.
type Change struct {
	record.Event
	Place Place
	// Record is the body as it was written, once Fill has read it.
	Record string

	version index.Entry // whose body is still to be read
}

// Size is about the bytes that a filled change holds.
func (c Change) Size() int {
	const eventBytes = 384
	size := eventBytes + len(c.URI) + len(c.Subject) + len(c.Removed) + len(c.Record)
	if c.version.Exists() {
		size += c.version.Size()
	}
	return size
}

// A Reader follows some collections. A copy of it goes on from the same place.
type Reader struct {
	Place Place
	// Records chooses the feed of records.
	Records bool

	feed   *Feed
	wanted map[syntax.NSID]bool
	// The rest only spares work. within is the commit that the place is in, or was last in, without its steps.
	within struct{ before, at record.Position }
	// ahead has the next records of a walk, of which it has taken some. drained says that they are the last at its depth.
	ahead   []index.Bookmark
	taken   int
	drained bool
}

// Reader returns one that begins after a place. Only the feed of records has snapshots.
func (f *Feed) Reader(after Place, wanted map[syntax.NSID]bool, records bool) Reader {
	return Reader{Place: after, Records: records || after.InSnapshot(), feed: f, wanted: wanted}
}

const bookmarkBytes = 8

// Size is about the bytes that a reader holds.
func (r *Reader) Size() int { return len(r.ahead) * bookmarkBytes }

// Shed gives up those bytes, at the price of a scan.
func (r *Reader) Shed() { r.ahead, r.taken, r.drained = nil, 0, false }

// Next moves on, and returns the changes that it passed: in the plain feed, some or all of one commit.
// At the end of the feed it returns a channel that closes when there may be more. After an error, the reader is of no use.
func (r *Reader) Next(ctx context.Context) (changes []Change, wait <-chan struct{}, err error) {
	head, moved := r.feed.view.Head()
	if r.Place.commit.Offset > head.Offset {
		// The reader comes from a process that was ahead of this one.
		if err := r.feed.view.CatchUp(ctx); err != nil {
			return nil, nil, err
		}
		head, moved = r.feed.view.Head()
	}
	switch {
	case r.Place == Place{commit: head}:
		return nil, moved, nil
	case r.Place.commit != head && r.Place.commit.Offset >= head.Offset:
		return nil, nil, ErrTooOld
	case r.Records:
		changes, err = r.nextRecords(ctx)
	default:
		changes, err = r.nextEvents(ctx)
	}
	return changes, nil, err
}

// unfinished returns the commit that has the reader's next step.
func (r *Reader) unfinished(ctx context.Context) (c commit, err error) {
	switch {
	case r.Place.steps == 0:
		c, err = r.feed.following(ctx, r.Place.commit)
	case r.within.at == r.Place.commit:
		c, err = r.feed.following(ctx, r.within.before)
	default:
		c, err = r.feed.exactly(ctx, r.Place.commit)
	}
	r.within.before, r.within.at = c.before, c.at
	return c, err
}

// Fill reads the records of some changes. After index.ErrStale, ask for the changes again.
func (f *Feed) Fill(ctx context.Context, changes []Change) error {
	var wanted []index.Body
	var into []*string
	for i := range changes {
		c := &changes[i]
		if c.version.Exists() && c.version.Size() > 0 {
			wanted = append(wanted, index.Body{Entry: c.version, AsWritten: true})
			into = append(into, &c.Record)
		}
		c.version = index.Entry{} // or a slow client would keep its snapshot alive
	}
	if wanted == nil {
		return nil
	}
	f.filling.Lock()
	defer f.filling.Unlock()
	bodies, err := f.view.Bodies(ctx, wanted)
	for i, body := range bodies {
		*into[i] = body
	}
	return err
}
