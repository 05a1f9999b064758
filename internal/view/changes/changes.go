// Package changes reads the store's log as a feed of events, from any place that the log still holds.
// The plain feed is the log as it stands. The feed of records is made from the log and the index together.
package changes

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/lru"
	"endorsed/internal/record"
	"endorsed/internal/view"
	"endorsed/store"
)

// ErrTooOld means that events after a place are no longer in the log.
var ErrTooOld = errors.New("the change log no longer reaches back to this event")

const (
	cacheBytes = 4 << 20
	logPage    = 32
)

// A Feed shares recent commits among its readers, so that however many keep up,
// a commit costs one command.
type Feed struct {
	view   *view.View
	store  *store.Store
	births births
	// filling is held through a read of bodies, which the other readers then find cached.
	filling sync.Mutex

	mu     sync.Mutex                         // held through a read of the log, which the other readers then find cached
	recent *lru.Cache[store.Position, commit] // by the position before
}

// A commit's steps are its events, and then its returns. They count from one.
type commit struct {
	before, at store.Position
	events     []record.Event
	returned   []syntax.DID
}

func (c commit) steps() int { return len(c.events) + len(c.returned) }

// after returns the place after a step.
func (c commit) after(step int) Place {
	if step >= c.steps() {
		return Place{commit: c.at}
	}
	return Place{commit: c.at, steps: step}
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

// Snapshot returns the place before every record that the view holds.
func (f *Feed) Snapshot() Place {
	place := f.Now()
	place.walk.begun = true
	return place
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
	return f.remember(entries[0])
}

func (f *Feed) following(ctx context.Context, before store.Position) (commit, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c, ok := f.recent.Get(before); ok {
		return c, nil
	}
	entries, err := f.store.Log(ctx, store.Position{Offset: before.Offset + 1}, logPage)
	if err != nil {
		return commit{}, err
	}
	// The nearest is added last, so that it stays longest.
	for _, entry := range slices.Backward(entries) {
		_, err := f.remember(entry)
		if err != nil {
			return commit{}, err
		}
	}
	if c, ok := f.recent.Get(before); ok {
		return c, nil
	}
	return commit{}, ErrTooOld
}

func (f *Feed) remember(entry store.Entry) (commit, error) {
	summary, err := entry.Summary()
	if err != nil {
		return commit{}, err
	}
	c := commit{summary.Previous, entry.Position, summary.Events, summary.Returned}
	f.recent.Add(c.before, c, int(c.at.Offset-c.before.Offset))
	return c, nil
}
