package index

import (
	"iter"
	"slices"

	"github.com/bits-and-blooms/bitset"
)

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
func (d *draft) count(e Entry, counts bool) {
	counter := e.table.rules.Counter
	if counter == nil || e.Has(inCounter) == counts {
		return
	}
	d.set(e, inCounter, counts)
	if row := counter.Row(e); row != "" {
		d.gain(counter, row, counts)
	}
}

func (d *draft) gain(c *Counter, row string, more bool) {
	if d.gains[c] == nil {
		d.gains[c] = map[string]int{}
	}
	if more {
		d.gains[c][row]++
	} else {
		d.gains[c][row]--
	}
}

// settleCounter writes the rows that have gained or lost. It keeps no zero.
func (d *draft) settleCounter(c *Counter) {
	t := d.Counted(c).table
	s := newStager(t)
	place := func(list List, owner string, at int64) {
		key := s.seed.hash(owner).in(list.space())
		s.Post(key)
		s.Place(key, at)
	}
	for row, gain := range d.gains[c] {
		if gain == 0 {
			continue
		}
		old := t.find(row)
		count := int(old.number()) + gain
		if count > 0 {
			s.add(row, row, appendNumber(s.value, int64(count)), "")
			c.Post(row, count, place)
		} else {
			d.drop(old)
		}
		if c.Then != nil && old.Exists() != (count > 0) {
			d.gain(c.Then, c.Group(row), count > 0)
		}
	}
	d.seat(t.place, s.finish())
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
	return int(c.table.find(row).number())
}

// A ListPosition is where a row is on a list.
type ListPosition struct {
	At  int64
	Row string
}

// Read yields the rows on some owners' lists as if those were one, from beyond a place unless that is nil. The names are views.
func (c Counted) Read(list List, after *ListPosition, owners ...string) iter.Seq[ListPosition] {
	return func(yield func(ListPosition) bool) {
		s := c.table.snapshot
		var from *moment
		if after != nil {
			from = c.table.momentOf(after.At, after.Row)
		}
		if !s.allows(len(owners)) {
			return
		}
		for at, e := range c.table.rising(held, from, s.seed.keys(list.space(), owners)...) {
			if !s.allows(1) || !yield(ListPosition{at, e.doc.Name()}) {
				return
			}
		}
	}
}

// Len counts the rows on one owner's list, and reads none of them.
func (c Counted) Len(list List, owner string) int {
	t := c.table
	slots := t.none()
	defer release(slots)
	copy(slots.Words(), t.flag(held).Words())
	return t.count(t.key(list.space(), owner), slots)
}

// CountedRows are some of a counter's rows. They are safe for concurrent use.
type CountedRows struct {
	table *Table
	slots *bitset.BitSet // nil for none
}

// Select selects the rows on some owners' lists.
func (c Counted) Select(list List, owners []string) CountedRows {
	t := c.table
	if len(owners) == 0 || !t.snapshot.allows(len(owners)) {
		return CountedRows{}
	}
	slots := t.none()
	t.addUnder(slots, list.space(), owners)
	slots.InPlaceIntersection(t.flag(held))
	return CountedRows{t, slots}
}

// Len counts the selected rows on one owner's list, which has size rows in all.
func (s CountedRows) Len(list List, owner string, size int) int {
	if s.slots == nil || !s.table.snapshot.allows(size/slotsPerRow) {
		return 0
	}
	return s.table.count(s.table.key(list.space(), owner), s.slots)
}
