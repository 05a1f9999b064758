package index

import "endorsed/internal/record"

// The index has the tail of the store's change log as one more table. A snapshot then
// has its rows with the commits that led to them, and a feed needs nothing else.

// A Head is the last commit that the index holds.
type Head struct {
	record.Position
	// Exact is false if some rows were read from the store, and so may be from later commits.
	Exact bool
}

// Head returns the last commit that s holds, and a channel that closes once the index has another.
func (s *Snapshot) Head() (head record.Position, moved <-chan struct{}) {
	return s.head.Position, s.moved
}

// A LogEntry is an entry of the change log.
type LogEntry struct {
	Before, At record.Position
	Time       int64
	// Summary is as the store encodes it.
	Summary string
}

// A Step is what some commits do besides changing rows.
type Step struct {
	Entries []LogEntry
	// Head, if set, is where they lead. The log then drops what lies over LogBytes before it, or is past its retention.
	Head     *Head
	LogBytes uint64
}

var byOffset = numbered(0)

func (s *stager) addCommit(c LogEntry) {
	value := appendNumber(appendNumber(appendNumber(s.value, c.Time), int64(c.At.Offset)), int64(c.At.Nonce))
	s.add(c.Before.String(), c.Before.String(), value, c.Summary)
	s.Post(s.seed.hash(c.At.String()).in(subjects))
	s.Place(byOffset, int64(c.At.Offset))
}

func (e Entry) commit() (c LogEntry) {
	value := unread(e.doc.Value())
	c.Before, _ = record.ParsePosition(e.doc.Name()) // it fails only with damage, which Err reports
	c.Time = value.number()
	c.At = record.Position{Offset: uint64(value.number()), Nonce: uint64(value.number())}
	return c
}

func (d *draft) take(step Step) {
	log := &d.tables[logTable]
	s := newStager(log)
	for _, c := range step.Entries {
		s.addCommit(c)
	}
	d.seat(logTable, s.finish())
	if step.Head == nil {
		return
	}
	if step.Head.Position != d.head.Position {
		d.moved = make(chan struct{})
	}
	d.head, d.partial = *step.Head, false
	// The clock is the last commit's, so that every process keeps the same entries.
	last, _ := d.LogAt(d.head.Position)
	horizon := last.Time - record.Retention.Microseconds()
	for _, e := range log.rising(held, nil, byOffset) {
		if c := e.commit(); c.At.Offset+step.LogBytes >= d.head.Offset && c.Time > horizon {
			break
		}
		d.drop(e)
	}
}

// LogAfter returns the commit that follows a position, without its summary.
func (s *Snapshot) LogAfter(before record.Position) (c LogEntry, found bool) {
	if e := s.tables[logTable].find(before.String()); e.Exists() {
		return e.commit(), true
	}
	return LogEntry{}, false
}

// LogAt is CommitAfter for the commit's own position.
func (s *Snapshot) LogAt(at record.Position) (c LogEntry, found bool) {
	log := &s.tables[logTable]
	for e := range log.posted(log.key(subjects, at.String()), held) {
		return e.commit(), true
	}
	return LogEntry{}, false
}

// Summary returns a view of the summary of a commit that s has.
func (s *Snapshot) Summary(c LogEntry) string {
	if e := s.tables[logTable].find(c.Before.String()); e.Exists() {
		return e.Body()
	}
	return ""
}
