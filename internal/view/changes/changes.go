// Package changes reads the store's log as a feed of events: each once, in
// commit order, from any place that the log still holds.
package changes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"endorsed/internal/base/lru"
	"endorsed/internal/record"
	"endorsed/internal/view"
	"endorsed/store"
)

// ErrTooOld means that events after a place are no longer in the log.
var ErrTooOld = errors.New("the change log no longer reaches back to this event; read the current state again, then follow from now")

// A Place is a point in the feed: after a whole commit, or after some of its events.
type Place struct {
	commit store.Position
	events int // zero for all of them
}

func (p Place) String() string {
	if p.events == 0 {
		return p.commit.String()
	}
	return p.commit.String() + "." + strconv.Itoa(p.events)
}

// ParsePlace reverses String.
func ParsePlace(text string) (Place, error) {
	position, count, partial := strings.Cut(text, ".")
	commit, err := store.ParsePosition(position)
	events, _ := strconv.ParseUint(count, 10, 31)
	if err != nil || partial && events == 0 {
		return Place{}, fmt.Errorf("%.60q is not an event ID of this feed", text)
	}
	return Place{commit, int(events)}, nil
}

// A Change is an event with the place just after it.
type Change struct {
	record.Event
	Place Place
}

const (
	cacheBytes = 4 << 20
	page       = 32
)

// A Feed shares recent commits among its readers, so that however many keep up,
// a commit costs one command.
type Feed struct {
	view  *view.View
	store *store.Store

	mu     sync.Mutex                         // held through a read of the log, which the other readers then find cached
	recent *lru.Cache[store.Position, commit] // by the position before
}

type commit struct {
	at     store.Position
	events []record.Event
}

// New returns the feed of the store behind a view.
func New(s *store.Store, v *view.View) *Feed {
	return &Feed{view: v, store: s, recent: lru.New[store.Position, commit](cacheBytes)}
}

// Now returns the place after all that the view holds.
func (f *Feed) Now() Place {
	head, _ := f.view.Head()
	return Place{commit: head}
}

// Next returns the rest of the first unfinished commit after a place, and the
// place after that. At the end of the feed it returns a channel that closes
// when there may be more.
func (f *Feed) Next(ctx context.Context, after Place) (changes []Change, next Place, wait <-chan struct{}, err error) {
	if head, _ := f.view.Head(); after.commit.Offset > head.Offset {
		// The reader comes from a process that was ahead of this one.
		if err := f.view.CatchUp(ctx); err != nil {
			return nil, after, nil, err
		}
	}
	var c commit
	switch head, moved := f.view.Head(); {
	case after.events > 0:
		c, err = f.exactly(ctx, after.commit)
	case after.commit == head:
		return nil, after, moved, nil
	case after.commit.Offset >= head.Offset:
		err = ErrTooOld
	default:
		c, err = f.following(ctx, after.commit)
	}
	if err != nil {
		return nil, after, nil, err
	}
	for i := after.events; i < len(c.events); i++ {
		changes = append(changes, Change{c.events[i], Place{c.at, (i + 1) % len(c.events)}})
	}
	return changes, Place{commit: c.at}, nil, nil
}

func (f *Feed) exactly(ctx context.Context, at store.Position) (commit, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	entries, err := f.store.Log(ctx, at, 1)
	if err != nil {
		return commit{}, err
	}
	if len(entries) == 0 || entries[0].Position != at {
		return commit{}, ErrTooOld
	}
	summary, err := entries[0].Summary()
	return commit{at, summary.Events}, err
}

func (f *Feed) following(ctx context.Context, before store.Position) (commit, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c, ok := f.recent.Get(before); ok {
		return c, nil
	}
	entries, err := f.store.Log(ctx, store.Position{Offset: before.Offset + 1}, page)
	if err != nil {
		return commit{}, err
	}
	// The nearest is added last, so that it stays longest.
	for _, entry := range slices.Backward(entries) {
		summary, err := entry.Summary()
		if err != nil {
			return commit{}, err
		}
		f.recent.Add(summary.Previous, commit{entry.Position, summary.Events}, int(entry.Offset-summary.Previous.Offset))
	}
	if c, ok := f.recent.Get(before); ok {
		return c, nil
	}
	return commit{}, ErrTooOld
}
