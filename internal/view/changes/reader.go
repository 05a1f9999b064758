package changes

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// A Change is an event with the place just after it.
type Change struct {
	record.Event
	Place Place
	// Record is the body as it was written.
	Record string
}

// Size is about the bytes that a change holds.
func (c Change) Size() int {
	const eventBytes = 384
	return eventBytes + len(c.URI) + len(c.Subject) + len(c.Removed) + len(c.Record)
}

// A Reader follows some collections. A copy of it goes on from the same place.
type Reader struct {
	Place Place
	// Records chooses the feed of records.
	Records bool

	feed   *Feed
	wanted map[syntax.NSID]bool
	// The rest only spares work. ahead has the next records of a walk, of which it has taken some.
	// drained says that they are the last at its depth.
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
	head, moved := r.feed.await(ctx, r.Place.commit)
	switch {
	case r.feed.index.Err() != nil:
		return nil, nil, index.ErrDamaged
	case r.Place == Place{commit: head}:
		return nil, moved, nil
	case r.Place.commit != head && r.Place.commit.Offset >= head.Offset:
		return nil, nil, ErrTooOld
	}
	changes, err = r.page(r.Records)
	if errors.Is(err, errLooksAhead) {
		changes, err = r.page(true)
	}
	return changes, nil, err
}

// errLooksAhead means that a page of the plain feed needs births after all. Few do, and the rest wait for no other reader.
var errLooksAhead = errors.New("the commit has the step of an account")

func (r *Reader) page(withBirths bool) ([]Change, error) {
	if withBirths { // first, so that they are never ahead of the snapshot
		r.feed.births.Lock()
		defer r.feed.births.Unlock()
	}
	p := &page{Reader: r, index: r.feed.index.Acquire(), room: pageBytes}
	defer p.index.Release()
	err := p.fill(withBirths)
	return p.changes, cmp.Or(p.index.Err(), err)
}

// followerLag is how long a commit of another process may take to arrive.
const followerLag = time.Second

// await returns the head, once that has reached a reader who may come from a process that was ahead of this one.
func (f *Feed) await(ctx context.Context, at record.Position) (head record.Position, moved <-chan struct{}) {
	head, moved = f.index.Head()
	if at.Offset <= head.Offset || at.Offset > head.Offset+f.logBytes {
		return head, moved
	}
	ctx, cancel := context.WithTimeout(ctx, followerLag)
	defer cancel()
	for head.Offset < at.Offset && ctx.Err() == nil {
		select {
		case <-moved:
			head, moved = f.index.Head()
		case <-ctx.Done():
		}
	}
	return head, moved
}

func (p *page) fill(withBirths bool) error {
	if p.Records {
		return p.records()
	}
	c, err := p.unfinished()
	if err == nil && c.steps() > len(c.events) {
		if !withBirths {
			return errLooksAhead
		}
		err = p.feed.births.cover(p.feed, p.index, c.before)
	}
	if err == nil {
		p.events(c)
	}
	return err
}

// unfinished returns the commit that has the reader's next step.
func (p *page) unfinished() (commit, error) {
	if p.Place.steps == 0 {
		return p.feed.following(p.index, p.Place.commit)
	}
	logged, found := p.index.CommitAt(p.Place.commit)
	if !found {
		return commit{}, ErrTooOld
	}
	return p.feed.decode(p.index, logged)
}
