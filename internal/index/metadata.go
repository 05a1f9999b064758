package index

import (
	"cmp"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index/table"
	"endorsed/internal/record"
)

// ofLabelers has the metadata that is about a labeler.
var ofLabelers = numbered(0)

func (b *builder) addMeta(m record.Meta) {
	b.add(string(m.Name), string(m.Name), appendNumber(b.value, m.Value), m.Text)
	if m.Name.Labeler() != "" {
		b.docs.Post(ofLabelers)
	}
}

// Meta returns the value of some stored metadata, or zero.
func (s *Snapshot) Meta(name record.MetaKey) int64 {
	return s.tables[metaTable].find(string(name)).row().number(0)
}

// Labelers lists those that have any metadata, some twice.
func (s *Snapshot) Labelers() (labelers []syntax.DID) {
	for e := range s.tables[metaTable].posted(ofLabelers, current) {
		labelers = append(labelers, record.MetaKey(strings.Clone(e.doc.Name())).Labeler())
	}
	return labelers
}

// Choice returns the store's, or nil if it has recorded none.
func (s *Snapshot) Choice() *record.Choice {
	if e := s.tables[metaTable].find(string(record.CatalogID)); e.Exists() {
		return record.ChoiceIn(record.Meta{Text: e.Body()})
	}
	return nil
}

// KeepsOtherKeys reports whether the store's writers keep other public keys than this index would.
func (s *Snapshot) KeepsOtherKeys() bool {
	kept := s.Meta(record.Kept)
	return kept != 0 && kept != s.Catalog().KeptID
}

// A Coverage is the store's, as a process with this catalog sees it.
type Coverage struct {
	record.Coverage
	// CatalogID is the ID of the store's choice, and Unfollowed has the collections of the catalog that it lacks.
	CatalogID  int64
	Unfollowed []syntax.NSID
	// Cursor and Began are record.Cursor and record.Began.
	Cursor, Began int64
	Limited       record.Limited
}

// Coverage is worked out once for each snapshot, since every answer needs it.
func (s *Snapshot) Coverage() Coverage { return s.coverage() }

func (s *Snapshot) findCoverage() Coverage {
	c := Coverage{
		Coverage:  record.NewCoverage(s.Repos(), s.Labelers(), s.Meta),
		CatalogID: s.Meta(record.CatalogID), Cursor: s.Meta(record.Cursor), Began: s.Meta(record.Began),
		Limited: record.Limited{OverSize: s.countActors(overSize), OverAllowance: s.countActors(overAllowance)},
	}
	if own := s.Catalog().Choice; c.CatalogID != s.Catalog().ID {
		c.Unfollowed = cmp.Or(s.Choice(), &own).Lacks(own)
	}
	return c
}

// The tail of the store's change log is one more table. A snapshot then has its rows together with the entries
// that led to them, and a feed needs nothing else. An entry is found by the position before it, and by its own.

// A Head is the last entry of the log that the index has applied.
type Head struct {
	record.Position
	// Exact is false if some rows, read back from the store, may be from later commits.
	Exact bool
}

// Head returns the position of s in the log, and a channel that closes once the index has another.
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

func (b *builder) addLogEntry(entry LogEntry) {
	value := appendNumber(appendNumber(appendNumber(b.value, entry.Time), int64(entry.At.Offset)), int64(entry.At.Nonce))
	b.add(entry.Before.String(), entry.Before.String(), value, entry.Summary)
	b.post(subjects, entry.At.String())
	b.docs.PostSorted(byOffset, int64(entry.At.Offset))
}

// logEntry leaves out the summary.
func (e Entry) logEntry() (entry LogEntry, found bool) {
	value := unread(e.row())
	entry.Before, _ = record.ParsePosition(e.doc.Name()) // it fails only for the zero Entry, or with damage, which Err reports
	entry.Time = value.number()
	entry.At = record.Position{Offset: uint64(value.number()), Nonce: uint64(value.number())}
	return entry, e.Exists()
}

func (tx *txn) advance(step Step) {
	s := tx.next
	log := &s.tables[logTable]
	b := newBuilder(log)
	for _, entry := range step.Entries {
		b.addLogEntry(entry)
	}
	tx.add(log, b.finish())
	if step.Head == nil {
		s.head.Exact = false
		return
	}
	if step.Head.Position != s.head.Position {
		s.moved = make(chan struct{})
	}
	s.head, s.partial = *step.Head, false
	// The clock is the last entry's, so that every process keeps the same entries.
	last, _ := s.LogAt(s.head.Position)
	horizon := last.Time - record.Retention.Microseconds()
	for _, e := range log.sorted(log.rows.Flag(current), table.OldestFirst, nil, byOffset) {
		if entry, _ := e.logEntry(); entry.At.Offset+step.LogBytes >= s.head.Offset && entry.Time > horizon {
			break
		}
		tx.drop(e)
	}
}

// LogAfter returns the entry that follows a position, without its summary.
func (s *Snapshot) LogAfter(before record.Position) (entry LogEntry, found bool) {
	return s.tables[logTable].find(before.String()).logEntry()
}

// LogAt is LogAfter for the entry's own position.
func (s *Snapshot) LogAt(at record.Position) (entry LogEntry, found bool) {
	log := &s.tables[logTable]
	return log.first(log.key(subjects, at.String()), current).logEntry()
}

// Summary returns a view of the summary of an entry that s has.
func (s *Snapshot) Summary(entry LogEntry) string {
	if e := s.tables[logTable].find(entry.Before.String()); e.Exists() {
		return e.Body()
	}
	return ""
}
