package changes

import (
	"cmp"
	"context"
	"errors"
	"time"
	"weak"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// A Change is an event with the place just after it.
type Change struct {
	record.Event
	Cursor Cursor
	// Record is the body as it was written.
	Record string
}

// size is about the bytes that a change holds.
func (c Change) size() int {
	const eventBytes = 384
	return eventBytes + len(c.URI) + len(c.Subject) + len(c.Removed) + len(c.Record)
}

// A Reader follows some collections. A copy of it goes on from the same place.
type Reader struct {
	Cursor Cursor
	// Records chooses the feed of records.
	Records bool
	// PageBytes bounds a page, but for its last change.
	PageBytes int

	feed   *Feed
	wanted map[syntax.NSID]bool
	// The rest only spares work. ahead has the next records of a walk while the feed keeps them, of which the reader has taken some.
	ahead weak.Pointer[scan]
	taken int
}

// Reader returns one that begins after a place. Only the feed of records has snapshots.
// It waits a moment for a place that may come from a process which was ahead of this one.
func (f *Feed) Reader(ctx context.Context, after Cursor, wanted map[syntax.NSID]bool, records bool) Reader {
	f.await(ctx, after.commit)
	return Reader{Cursor: after, Records: records || after.InSnapshot(), PageBytes: 256 << 10, feed: f, wanted: wanted}
}

// Next moves on, and returns the changes that it passed: in the plain feed, some or all of one commit.
// At the end of the feed it returns a channel that closes when there may be more. After an error, the reader is of no use.
func (r *Reader) Next() (changes []Change, wait <-chan struct{}, err error) {
	head, moved := r.feed.head()
	switch {
	case r.feed.index.Err() != nil:
		return nil, nil, index.ErrDamaged
	case r.Cursor == Cursor{commit: head}:
		return nil, moved, nil
	case r.Cursor.commit != head && r.Cursor.commit.Offset >= head.Offset:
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
	p := &page{Reader: r, index: r.feed.index.Acquire(), room: r.PageBytes}
	defer p.index.Release()
	err := p.fill(withBirths)
	return p.changes, cmp.Or(p.index.Err(), err)
}

// followerLag is how long a commit of another process may take to arrive.
const followerLag = time.Second

func (f *Feed) await(ctx context.Context, at record.Position) {
	ctx, cancel := context.WithTimeout(ctx, followerLag)
	defer cancel()
	for head, moved := f.head(); head.Offset < at.Offset && at.Offset <= head.Offset+f.logBytes; head, moved = f.head() {
		select {
		case <-moved:
		case <-ctx.Done():
			return
		}
	}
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
	if p.Cursor.steps == 0 {
		return p.feed.following(p.index, p.Cursor.commit)
	}
	logged, found := p.index.LogAt(p.Cursor.commit)
	if !found {
		return commit{}, ErrTooOld
	}
	return p.feed.decode(p.index, logged)
}
