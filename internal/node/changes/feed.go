// Package changes serves the tail of the change log, which the index has, as a feed. It asks nothing of the store.
//
// There are two feeds. The plain feed has the log's events in their order. The feed of records has bodies, puts parents
// before their children, and can begin with an initial sync of all that is indexed. Both tell nothing of what is
// hidden by the time that it is read, and both ask the index for an account's records when the log says only that
// the account was hidden or reactivated.
//
// A reader keeps nothing but its Cursor, so it can resume in any process, even in the middle of an account's records.
package changes

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/maphash"
	"strconv"
	"strings"
	"sync"
	"time"
	"weak"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/lru"
	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/store"
)

// ErrTooOld means that events after a cursor are no longer in the log.
var ErrTooOld = errors.New("the change log no longer reaches back to this event")

const cacheBytes = 4 << 20

// A Feed shares the decoding of recent log entries among its readers.
type Feed struct {
	index     *index.Index
	logBytes  uint64
	lookahead lookahead
	scans     *lru.Cache[scanStart, *scan]

	mu     sync.Mutex // held while an entry is decoded, which the other readers then find cached
	recent *lru.Cache[record.Position, entry]
}

// An entry of the log is told in steps: its events, then its reactivated accounts, and then its hidden ones. They count from one.
type entry struct {
	before, at  record.Position
	events      []record.Event
	reactivated []syntax.DID
	hidden      []record.Hiding
}

func (c entry) steps() int { return len(c.events) + len(c.reactivated) + len(c.hidden) }

// after returns the cursor after a step.
func (c entry) after(step int) Cursor {
	if step >= c.steps() {
		return Cursor{entry: c.at}
	}
	return Cursor{entry: c.at, steps: step}
}

// New returns the feed of an index whose log keeps so many bytes.
func New(x *index.Index, logBytes uint64) *Feed {
	return &Feed{index: x, logBytes: logBytes, recent: lru.New[record.Position, entry](cacheBytes), scans: lru.New[scanStart, *scan](cacheBytes)}
}

// Now returns the cursor after all that the index has.
func (f *Feed) Now() Cursor {
	head, _ := f.head()
	return Cursor{entry: head}
}

// InitialSync returns the cursor at which an initial sync begins.
func (f *Feed) InitialSync() Cursor {
	cursor := f.Now()
	cursor.walk.begun = true
	return cursor
}

func (f *Feed) following(s *index.Snapshot, before record.Position) (entry, error) {
	logged, found := s.LogAfter(before)
	if !found {
		return entry{}, ErrTooOld
	}
	return f.decode(s, logged)
}

func (f *Feed) decode(s *index.Snapshot, logged index.LogEntry) (entry, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c, ok := f.recent.Get(logged.At); ok {
		return c, nil
	}
	summary, err := store.Entry{Position: logged.At, Payload: s.Summary(logged)}.Summary()
	if err != nil {
		return entry{}, err
	}
	c := entry{summary.Previous, logged.At, summary.Events, summary.Reactivated, summary.Hidden}
	for i := range c.events {
		if e := &c.events[i]; e.Op == record.Delete { // a log of format 1 has the whole body of a deleted record, and no cause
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

// A moment orders the steps of all entries. Offsets count bytes, so each step has room below its entry's offset.
type moment uint64

func (c entry) moment(step int) moment { return moment(c.at.Offset) - moment(c.steps()-step) }

// isCreation reports whether a reader may not have had the record before an event.
func isCreation(e record.Event) bool { return e.Op == record.Create || e.Moved }

// A lookahead has the moments at which each record was last created, and each account last reactivated and last hidden.
// The index has only the present, so this is how a reader who is behind tells which of today's records it has been
// given: those whose moment is not ahead of it. All readers share it, and hold its lock for a page.
type lookahead struct {
	sync.Mutex
	since, until record.Position
	moments      map[uint64]moment // by a hash of the URI, the DID or its hiding
}

var seed = maphash.MakeSeed()

// of is zero if no reader has that moment ahead of it.
func (l *lookahead) of(name string) moment { return l.moments[maphash.String(seed, name)] }

func (l *lookahead) set(name string, at moment) { l.moments[maphash.String(seed, name)] = at }

// hiding is the name under which an account's last hiding is noted.
func hiding(did syntax.DID) string { return "hiding " + string(did) }

// cover reads what it lacks of the log from a position to a snapshot's head.
func (l *lookahead) cover(f *Feed, s *index.Snapshot, since record.Position) error {
	head, _ := s.Head()
	covers := l.moments != nil && l.since.Offset <= since.Offset && since.Offset <= l.until.Offset
	outgrown := l.until.Offset-l.since.Offset > f.logBytes*5/4 && l.since != since
	if covers && !outgrown {
		if err := l.extend(f, s, head); !errors.Is(err, ErrTooOld) { // else it may be of a history that the store has lost
			return err
		}
	}
	if _, found := s.LogAfter(since); !found && since != head {
		return ErrTooOld // before the table is lost, so that it costs the other readers nothing
	}
	l.since, l.until, l.moments = since, since, map[uint64]moment{}
	return l.extend(f, s, head)
}

func (l *lookahead) extend(f *Feed, s *index.Snapshot, head record.Position) error {
	for l.until.Offset < head.Offset {
		c, err := f.following(s, l.until)
		if err != nil {
			return err
		}
		for i, event := range c.events {
			if isCreation(event) {
				l.set(event.URI, c.moment(i+1))
			}
		}
		for i, did := range c.reactivated {
			l.set(string(did), c.moment(len(c.events)+i+1))
		}
		for i, h := range c.hidden {
			l.set(hiding(h.DID), c.moment(len(c.events)+len(c.reactivated)+i+1))
		}
		l.until = c.at
	}
	if l.until != head {
		return ErrTooOld
	}
	return nil
}

// A Change is an event with the cursor just after it.
type Change struct {
	record.Event
	Cursor Cursor
	// Record is the body as it was written.
	Record string
}

// size is about the bytes that a change takes.
func (c Change) size() int {
	const eventBytes = 384
	return eventBytes + len(c.URI) + len(c.Subject) + len(c.Removed) + len(c.Record)
}

// A Reader follows some collections. A copy of it goes on from the same cursor.
type Reader struct {
	Cursor Cursor
	// Records chooses the feed of records.
	Records bool
	// PageBytes bounds a page, but for its last change.
	PageBytes int

	feed   *Feed
	wanted map[syntax.NSID]bool
	// The rest only spares work. current is the scan of a walk while the feed keeps it, of which the reader has taken some.
	current weak.Pointer[scan]
	taken   int
}

// Reader returns one that begins after a cursor. Only the feed of records has an initial sync.
// It waits a moment for a cursor that may come from a process which was ahead of this one.
func (f *Feed) Reader(ctx context.Context, after Cursor, wanted map[syntax.NSID]bool, records bool) Reader {
	f.await(ctx, after.entry)
	return Reader{Cursor: after, Records: records || after.InInitialSync(), PageBytes: 256 << 10, feed: f, wanted: wanted}
}

// Next moves on, and returns the changes that it passed: in the plain feed, some or all of one log entry.
// At the end of the feed it returns a channel that closes when there may be more. After an error, the reader is of no use.
func (r *Reader) Next() (changes []Change, wait <-chan struct{}, err error) {
	head, moved := r.feed.head()
	switch {
	case r.feed.index.Err() != nil:
		return nil, nil, index.ErrDamaged
	case r.Cursor == Cursor{entry: head}:
		return nil, moved, nil
	case r.Cursor.entry != head && r.Cursor.entry.Offset >= head.Offset:
		return nil, nil, ErrTooOld
	}
	changes, err = r.page(r.Records)
	if errors.Is(err, errLooksAhead) {
		changes, err = r.page(true)
	}
	return changes, nil, err
}

// errLooksAhead means that a page of the plain feed needs the lookahead after all. Few do, and the rest wait for no other reader.
var errLooksAhead = errors.New("the entry has the step of an account")

func (r *Reader) page(looksAhead bool) ([]Change, error) {
	if looksAhead { // first, so that it is never ahead of the snapshot
		r.feed.lookahead.Lock()
		defer r.feed.lookahead.Unlock()
	}
	p := &page{Reader: r, index: r.feed.index.Acquire(), room: r.PageBytes}
	defer p.index.Release()
	err := p.fill(looksAhead)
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

func (p *page) fill(looksAhead bool) error {
	if p.Records {
		return p.records()
	}
	c, err := p.unfinished()
	if err == nil && c.steps() > len(c.events) {
		if !looksAhead {
			return errLooksAhead
		}
		err = p.feed.lookahead.cover(p.feed, p.index, c.before)
	}
	if err == nil {
		p.steps(c)
	}
	return err
}

// unfinished returns the entry that has the reader's next step.
func (p *page) unfinished() (entry, error) {
	if p.Cursor.steps == 0 {
		return p.feed.following(p.index, p.Cursor.entry)
	}
	logged, found := p.index.LogAt(p.Cursor.entry)
	if !found {
		return entry{}, ErrTooOld
	}
	return p.feed.decode(p.index, logged)
}

// A Cursor is a point in the feed: after a whole entry, or after some of its steps.
type Cursor struct {
	entry record.Position
	steps int // zero for all of them
	// walk, if it has begun, is how far the last of those steps has come. After a whole entry it is an initial sync's.
	walk walk
}

// A walk goes through records by their depth, and then by key.
type walk struct {
	begun bool
	depth int
	after string
}

// Beyond reports whether c is in a later entry than another cursor.
func (c Cursor) Beyond(other Cursor) bool { return c.entry.Offset > other.entry.Offset }

// InInitialSync reports whether an initial sync has yet to end.
func (c Cursor) InInitialSync() bool { return c.walk.begun && c.steps == 0 }

func (c Cursor) String() string {
	text := c.entry.String()
	if c.steps > 0 {
		text += "." + strconv.Itoa(c.steps)
	}
	if c.walk.begun {
		text += "~" + strconv.Itoa(c.walk.depth) + "~" + base64.RawURLEncoding.EncodeToString([]byte(c.walk.after))
	}
	return text
}

// ParseCursor reverses String.
func ParseCursor(text string) (Cursor, error) {
	inLog, inWalk, walking := strings.Cut(text, "~")
	position, count, partial := strings.Cut(inLog, ".")
	entry, err := record.ParsePosition(position)
	steps, _ := strconv.ParseUint(count, 10, 31)
	walk := parseWalk(inWalk)
	if err != nil || partial && steps == 0 || walking != walk.begun {
		return Cursor{}, fmt.Errorf("%.60q is not an event ID of this feed", text)
	}
	return Cursor{entry, int(steps), walk}, nil
}

// parseWalk returns the zero walk for any text that is not one.
func parseWalk(text string) walk {
	number, encoded, _ := strings.Cut(text, "~")
	depth, errDepth := strconv.ParseUint(number, 10, 8)
	after, errAfter := base64.RawURLEncoding.DecodeString(encoded)
	_, errURI := record.ParseRef(string(after))
	if errDepth != nil || depth > maxDepth || errAfter != nil || encoded != "" && errURI != nil {
		return walk{}
	}
	return walk{true, int(depth), string(after)}
}
