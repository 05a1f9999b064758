package changes

import (
	"errors"
	"hash/maphash"
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// A moment orders the steps of all commits. Offsets count bytes, so there is room for one below each commit's.
type moment uint64

func (c commit) moment(step int) moment { return moment(c.at.Offset) - moment(c.steps()-step) }

// isBirth holds if a reader may not have had the record before an event.
func isBirth(e record.Event) bool { return e.Op == record.Create || e.Moved }

// births looks ahead in the log, so that a reader who is behind can tell which of today's records it has
// been given. It has when each record was last born, and when each account last returned and was last hidden.
// All readers share it.
type births struct {
	sync.Mutex
	since, until record.Position
	moments      map[uint64]moment // by a hash of the URI, the DID or its hiding
}

var birthSeed = maphash.MakeSeed()

// of is zero for a birth that no reader has ahead of it.
func (b *births) of(name string) moment { return b.moments[maphash.String(birthSeed, name)] }

// hiding is the name under which an account's last hiding is noted.
func hiding(did syntax.DID) string { return "hiding " + string(did) }

// cover reads what it lacks of the log from a position to a snapshot's head.
func (b *births) cover(f *Feed, s *index.Snapshot, since record.Position) error {
	head, _ := s.Head()
	covers := b.moments != nil && b.since.Offset <= since.Offset && since.Offset <= b.until.Offset
	outgrown := b.until.Offset-b.since.Offset > f.logBytes*5/4 && b.since != since
	if covers && !outgrown {
		err := b.extend(f, s, head)
		if !errors.Is(err, ErrTooOld) { // else it may be of a history that the store has lost
			return err
		}
	}
	if _, found := s.LogAfter(since); !found && since != head {
		return ErrTooOld // before the table is lost, so that it costs the other readers nothing
	}
	b.since, b.until, b.moments = since, since, map[uint64]moment{}
	return b.extend(f, s, head)
}

func (b *births) extend(f *Feed, s *index.Snapshot, head record.Position) error {
	for b.until.Offset < head.Offset {
		c, err := f.following(s, b.until)
		if err != nil {
			return err
		}
		for i, event := range c.events {
			if isBirth(event) {
				b.moments[maphash.String(birthSeed, event.URI)] = c.moment(i + 1)
			}
		}
		for i, did := range c.returned {
			b.moments[maphash.String(birthSeed, string(did))] = c.moment(len(c.events) + i + 1)
		}
		for i, h := range c.hidden {
			b.moments[maphash.String(birthSeed, hiding(h.DID))] = c.moment(len(c.events) + len(c.returned) + i + 1)
		}
		b.until = c.at
	}
	if b.until != head {
		return ErrTooOld
	}
	return nil
}
