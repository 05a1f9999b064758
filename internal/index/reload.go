package index

import (
	"slices"

	"endorsed/internal/record"
)

// A reload corrects the index in place, at one bit a row: it doubts every row,
// confirms or replaces those that the store has, and drops the rest.
const doubted Flag = "#doubted"

// Doubt begins a reload, and reports whether there is any row to doubt.
func (x *Index) Doubt() (some bool) {
	x.change(func(d *draft) {
		d.version++
		d.head.Exact = false
		for place := range d.tables {
			if t := &d.tables[place]; place != memberTable && place != tallyTable {
				d.own(t)
				t.flags[doubted] = t.flag(held).Clone()
				some = some || t.flag(held).Any()
			}
		}
	})
	return some
}

// Confirm returns rows without those that the index holds just as they are.
func (x *Index) Confirm(rows []record.Row) (others []record.Row) {
	x.change(func(d *draft) {
		others = slices.DeleteFunc(rows, func(row record.Row) bool {
			e := d.holding(row)
			d.set(e, doubted, false)
			return e.Exists()
		})
	})
	return others
}

// holding returns a row's entry, if that is of this very version.
func (s *Snapshot) holding(row record.Row) Entry {
	e := s.row(row.Key())
	if !e.Exists() {
		return e
	}
	same := false
	switch row := row.(type) {
	case record.Record:
		size := len(row.Body)
		row.Body, row.SortAt = "", e.table.collection.SortAt(row, e.Dated())
		same = e.Header() == row && e.Size() == size
	case record.Actor:
		same = e.doc.Value() == string(appendActor(nil, row, true))
	case record.Label:
		same = e.doc.Value() == string(appendLabel(nil, row))
	case record.Mark:
		same = e.number() == row.Value
	}
	if !same {
		return Entry{}
	}
	return e
}

// DropDoubted ends a reload.
func (x *Index) DropDoubted() {
	const page = 10_000
	for dropped := page; dropped == page; {
		dropped = 0
		x.change(func(d *draft) {
			d.version++
			// Actors go last, or a hidden account's records would show for a moment.
			for place := range slices.Backward(d.tables) {
				dropped += d.dropDoubted(&d.tables[place], page-dropped)
			}
		})
	}
}

func (d *draft) dropDoubted(t *Table, limit int) (dropped int) {
	for e := range t.each(t.flag(doubted).Intersection(t.flag(held))) {
		if dropped == limit {
			return dropped
		}
		d.drop(e)
		dropped++
	}
	d.own(t)
	delete(t.flags, doubted)
	return dropped
}
