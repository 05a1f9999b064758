// Package changes reads the tail of the change log, which the index has, as a feed of events. It asks nothing of the store.
// The plain feed has the log's events in their order. The feed of records has parents first, and bodies.
// Both ask the index for an account's records when the log says that it was hidden or has returned,
// and both tell nothing of what is hidden by the time that they are read.
package changes

import (
	"cmp"
	"errors"
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/lru"
	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/store"
)

// ErrTooOld means that events after a place are no longer in the log.
var ErrTooOld = errors.New("the change log no longer reaches back to this event")

const cacheBytes = 4 << 20

// A Feed shares the decoding of recent commits among its readers.
type Feed struct {
	index    *index.Index
	logBytes uint64
	births   births
	scans    *lru.Cache[scanStart, *scan]

	mu     sync.Mutex // held while a commit is decoded, which the other readers then find cached
	recent *lru.Cache[record.Position, commit]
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
func (c commit) after(step int) Cursor {
	if step >= c.steps() {
		return Cursor{commit: c.at}
	}
	return Cursor{commit: c.at, steps: step}
}

// New returns the feed of an index whose log keeps so many bytes.
func New(x *index.Index, logBytes uint64) *Feed {
	return &Feed{index: x, logBytes: logBytes, recent: lru.New[record.Position, commit](cacheBytes), scans: lru.New[scanStart, *scan](cacheBytes)}
}

// Now returns the place after all that the index holds.
func (f *Feed) Now() Cursor {
	head, _ := f.head()
	return Cursor{commit: head}
}

// Snapshot returns the place before every record that the index holds.
func (f *Feed) Snapshot() Cursor {
	place := f.Now()
	place.walk.begun = true
	return place
}

func (f *Feed) following(s *index.Snapshot, before record.Position) (commit, error) {
	logged, found := s.LogAfter(before)
	if !found {
		return commit{}, ErrTooOld
	}
	return f.decode(s, logged)
}

func (f *Feed) decode(s *index.Snapshot, logged index.LogEntry) (commit, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c, ok := f.recent.Get(logged.At); ok {
		return c, nil
	}
	summary, err := store.Entry{Position: logged.At, Payload: s.Summary(logged)}.Summary()
	if err != nil {
		return commit{}, err
	}
	c := commit{summary.Previous, logged.At, summary.Events, summary.Reactivated, summary.Hidden}
	for i := range c.events {
		if e := &c.events[i]; e.Op == record.Delete { // format 1 allows a whole body, and no cause
			e.Removed, e.Cause = f.index.Catalog.Redact(e.Ref, e.Removed), cmp.Or(e.Cause, record.AuthorDeleted)
		}
	}
	f.recent.Add(c.at, c, int(c.at.Offset-c.before.Offset))
	return c, nil
}

func (f *Feed) head() (head record.Position, moved <-chan struct{}) {
	s := f.index.Acquire()
	defer s.Release()
	return s.Head()
}
