// Package changes reads the store's log as a feed of events, from any place that the log still holds.
// The plain feed has the log's events in their order. The feed of records has parents first, and bodies.
// Both ask the index for an account's records when the log says that it was hidden or has returned,
// and both tell nothing of what is hidden by the time that they are read.
package changes

import (
	"cmp"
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

	mu     sync.Mutex                          // held through a read of the log, which the other readers then find cached
	recent *lru.Cache[record.Position, commit] // by the position before
}

// A commit's steps are its events, then its returns and then its hidings. They count from one.
type commit struct {
	before, at record.Position
	events     []record.Event
	returned   []syntax.DID
	hidden     []record.Hiding
}

func (c commit) steps() int { return len(c.events) + len(c.returned) + len(c.hidden) }

// after returns the place after a step.
func (c commit) after(step int) Place {
	if step >= c.steps() {
		return Place{commit: c.at}
	}
	return Place{commit: c.at, steps: step}
}

// New returns the feed of the store behind a view.
func New(s *store.Store, v *view.View) *Feed {
	return &Feed{view: v, store: s, recent: lru.New[record.Position, commit](cacheBytes)}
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

func (f *Feed) exactly(ctx context.Context, at record.Position) (commit, error) {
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

func (f *Feed) following(ctx context.Context, before record.Position) (commit, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c, ok := f.recent.Get(before); ok {
		return c, nil
	}
	entries, err := f.store.Log(ctx, record.Position{Offset: before.Offset + 1}, logPage)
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
	c := commit{summary.Previous, entry.Position, summary.Events, summary.Returned, summary.Hidden}
	for i := range c.events {
		if e := &c.events[i]; e.Op == record.Delete { // format 1 allows a whole body, and no cause
			e.Removed, e.Cause = f.view.Catalog.Remains(e.Ref, e.Removed), cmp.Or(e.Cause, record.AuthorDeleted)
		}
	}
	f.recent.Add(c.before, c, int(c.at.Offset-c.before.Offset))
	return c, nil
}
