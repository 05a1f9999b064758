package index

import (
	"iter"
	"slices"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index/table"
)

// A Timeline lists records by time for each of many owners, such as their authors.
type Timeline struct {
	Name string
	// Of has the collections whose records it lists.
	Of []syntax.NSID
	// Post puts a valid record on any owners' timelines, at one time. It is called
	// on writing, and may look at the record alone: not at its flags or its snapshot.
	Post func(e Entry, on func(owner string, at int64))
}

// A TimelineQuery asks for the visible records on some owners' timelines.
type TimelineQuery struct {
	Timeline *Timeline
	Owners   []string
	// Sources has the collections to read, each with the flag that its records need, or "".
	Sources map[syntax.NSID]Flag
	After   *Cursor
	// Skip passes over so many records of one owner, and reads none of them.
	Skip int
}

// Timeline yields records with their times, newest first. It reads only as far as it is asked to.
func (s *Snapshot) Timeline(q TimelineQuery) iter.Seq2[int64, Entry] {
	return func(yield func(int64, Entry) bool) {
		s.openTimeline(q).Read(q.Skip, func(hit table.Hit) bool { return s.allows(1) && yield(hit.At, s.entryOf(hit)) })
	}
}

// CountTimeline counts the records on one owner's timeline, and reads none of them.
func (s *Snapshot) CountTimeline(q TimelineQuery) int {
	count := s.openTimeline(q).Count()
	s.allows(count / ordinalsPerRow)
	return count
}

func (s *Snapshot) entryOf(hit table.Hit) Entry {
	return Entry{&s.tables[hit.Source], hit.Ord, hit.Doc}
}

func (s *Snapshot) openTimeline(q TimelineQuery) *table.Reader {
	reader := table.NewReader(table.NewestFirst, func(a, b table.Hit) int { return ByURI(s.entryOf(a), s.entryOf(b)) })
	owners := s.seed.keys(s.seed.space(q.Timeline.Name), q.Owners)
	for nsid, flag := range q.Sources {
		if t := s.Table(nsid); t.rows.Size() > 0 {
			reader.Open(new(t.visibleWith(flag)), t.position(q.After), owners...)
		}
	}
	return reader
}

// A Counter is a table of an app's own that follows from the records. Each of its rows is a name with the number
// of records that give that name. A record counts while it is not hidden, even if it does not fit its lexicon.
type Counter struct {
	// Row names the row that a record counts for, or is "" for none. It may look at the record alone.
	Row func(Entry) string
	// Post puts a row on lists. A list is read by the numbers that its rows are put at, and then by their names.
	Post func(row string, count int, on func(list List, owner string, at int64))
	// Then, if set, counts this counter's rows, each for the row that Group names. It needs no Row.
	Then  *Counter
	Group func(row string) string
}

// A List tells a counter's kinds of list apart. Each owner has one of each kind.
type List uint8

func (l List) space() space { return foldedSpace(int(l)) } // a counter has no columns

const inCounter Flag = "#inCounter"

// count follows a record that begins or ends to count.
func (tx *txn) count(e Entry, counts bool) {
	counter := e.table.rules.Counter
	if counter == nil || e.Has(inCounter) == counts {
		return
	}
	tx.set(e, inCounter, counts)
	if row := counter.Row(e); row != "" {
		tx.gain(counter, row, counts)
	}
}

func (tx *txn) gain(c *Counter, row string, more bool) {
	if tx.gains[c] == nil {
		tx.gains[c] = map[string]int{}
	}
	if more {
		tx.gains[c][row]++
	} else {
		tx.gains[c][row]--
	}
}

// settleCounter writes the rows that have gained or lost. It keeps no zero.
func (tx *txn) settleCounter(c *Counter) {
	t := tx.next.Counted(c).table
	b := newBuilder(t)
	post := func(list List, owner string, at int64) {
		key := b.seed.hash(owner).in(list.space())
		b.docs.Post(key)
		b.docs.PostSorted(key, at)
	}
	for row, gain := range tx.gains[c] {
		if gain == 0 {
			continue
		}
		old := t.find(row)
		count := int(old.row().number(0)) + gain
		if count > 0 {
			b.add(row, row, appendNumber(b.value, int64(count)), "")
			c.Post(row, count, post)
		} else {
			tx.drop(old)
		}
		if c.Then != nil && old.Exists() != (count > 0) {
			tx.gain(c.Then, c.Group(row), count > 0)
		}
	}
	tx.add(t, b.finish())
}

// Counted is a counter's rows in one snapshot.
type Counted struct{ table *Table }

// Counted returns a counter's rows. One that no collection of the catalog has has none.
func (s *Snapshot) Counted(c *Counter) Counted {
	if i := slices.Index(s.index.Catalog.counters, c); i >= 0 {
		return Counted{&s.tables[firstCollection+len(s.index.Catalog.All)+i]}
	}
	return Counted{noTable}
}

// Of returns the number in a row, or zero.
func (c Counted) Of(row string) int {
	c.table.snapshot.allows(1)
	return int(c.table.find(row).row().number(0))
}

// A ListPosition is where a row is on a list.
type ListPosition struct {
	At  int64
	Row string
}

// Read yields the rows on some owners' lists as if those were one, from beyond a position unless that is nil. The names are views.
func (c Counted) Read(list List, after *ListPosition, owners ...string) iter.Seq[ListPosition] {
	return func(yield func(ListPosition) bool) {
		t, s := c.table, c.table.snapshot
		var from *table.Position
		if after != nil {
			from = &table.Position{At: after.At, Name: after.Row}
		}
		if !s.allows(len(owners)) {
			return
		}
		for at, e := range t.sorted(t.rows.Flag(current), table.OldestFirst, from, s.seed.keys(list.space(), owners)...) {
			if !s.allows(1) || !yield(ListPosition{at, e.doc.Name()}) {
				return
			}
		}
	}
}

// Len counts the rows on one owner's list, and reads none of them.
func (c Counted) Len(list List, owner string) int {
	return c.table.rows.Count(c.table.key(list.space(), owner), c.table.rows.Flag(current))
}

// CountedRows are some of a counter's rows. They are safe for concurrent use.
type CountedRows struct {
	table *Table
	set   *bitset.BitSet // nil for none
}

// Select selects the rows on some owners' lists.
func (c Counted) Select(list List, owners []string) CountedRows {
	t := c.table
	if len(owners) == 0 || !t.snapshot.allows(len(owners)) {
		return CountedRows{}
	}
	set := t.rows.NewSet()
	t.addUnder(set, list.space(), owners)
	set.InPlaceIntersection(t.rows.Flag(current))
	return CountedRows{t, set}
}

// Len counts the selected rows on one owner's list, which has size rows in all.
func (s CountedRows) Len(list List, owner string, size int) int {
	if s.set == nil || !s.table.snapshot.allows(size/ordinalsPerRow) {
		return 0
	}
	return s.table.rows.Count(s.table.key(list.space(), owner), s.set)
}
