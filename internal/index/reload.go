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

// Confirm returns rows without the records that the index holds just as they are.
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

func (s *Snapshot) holding(row record.Row) Entry {
	r, isRecord := row.(record.Record)
	if !isRecord {
		return Entry{}
	}
	e, size := s.entry(r.URI), len(r.Body)
	r.Body = ""
	if e.Exists() && e.Header() == r && e.Size() == size {
		return e
	}
	return Entry{}
}

// DropDoubted ends a reload.
func (x *Index) DropDoubted() {
	const page = 10_000
	for dropped := page; dropped == page; {
		dropped = 0
		x.change(func(d *draft) {
			d.version++
			for place := range d.tables {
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
