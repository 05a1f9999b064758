package index

import (
	"context"

	"endorsed/internal/record"
)

// Apply makes some drops, a batch and a step visible, all at once. It leaves the batch empty, to be filled again.
func (x *Index) Apply(drops []record.Key, batch *Batch, step Step) {
	x.apply(drops, batch, nil, func(*Delta) (Step, bool) { return step, true })
}

// ApplyIf does the work of Apply on the rows, and then waits for stored to say whether to go on.
func (x *Index) ApplyIf(drops []record.Key, batch *Batch, stored func(*Delta) (Step, bool)) {
	x.apply(drops, batch, &Delta{Records: make([]Changed, 0, batch.size/rowBytes)}, stored)
}

func (x *Index) apply(drops []record.Key, batch *Batch, change *Delta, stored func(*Delta) (Step, bool)) {
	segments := batch.finish()
	x.changeIf(func(d *draft) {
		d.change = change
		d.version += 1 + uint64(len(drops))
		for _, key := range drops {
			d.drop(d.row(key))
		}
		for place, s := range segments {
			d.seat(place, s)
			d.version += uint64(len(s.hashes))
		}
	}, func(d *draft) bool {
		if change != nil {
			change.Before, change.After = x.current.Load().copyTo(new(Snapshot)), d.copyTo(new(Snapshot))
			change.Before.gained, change.After.gained, change.Costs = d.usage, d.usage, d.strain
		}
		step, ok := stored(change)
		d.head.Exact = false
		d.take(step)
		return ok
	})
	if x.overdue() {
		x.Merge(context.Background(), Lightly)
	}
}

func (d *draft) drop(e Entry) {
	if e.Exists() {
		d.replace(e.table, e, Entry{}, 0)
	}
}

func (d *draft) replaceRecord(old, next Entry, uri hash) {
	if old.Exists() {
		d.countRecord(old, d.seed.hash(old.did()), -1)
		d.count(old, false)
	}
	if !next.Exists() {
		d.unsure[old.did()] = true
		d.noteLabelsOn(old)
		return
	}
	author := d.seed.hash(next.did())
	d.labelRecord(next, uri, author)
	d.countRecord(next, author, +1)
	actor := d.tables[actorTable].findHashed(author, next.did())
	if !actor.Exists() {
		d.unsure[next.did()] = true
	}
	d.showRecord(next, !actor.Has(hidden))
}

// countRecord follows a record that comes or goes.
func (d *draft) countRecord(e Entry, author hash, sign int) {
	d.usage[author] = d.usage[author].with(e, sign)
	d.noteChange(e)
}

func (d *draft) noteChange(e Entry) {
	d.change.noteRecord(e, e.did())
	if t := e.table; t.rules.Reflag != nil {
		d.changed[t.place] = append(d.changed[t.place], e)
	}
}
