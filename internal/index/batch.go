package index

import "endorsed/internal/record"

// A Put is a row to hold, with its facts if it is a record.
type Put struct {
	Row   record.Row
	Facts record.Facts
}

// Prepare works out the facts of a stored row.
func (x *Index) Prepare(row record.Row) Put {
	if r, ok := row.(record.Record); ok {
		if collection := x.Catalog.Get(r.Collection()); collection != nil {
			return Put{row, collection.Facts(r)}
		}
	}
	return Put{Row: row}
}

// A Batch gathers rows for Apply, which is the part of the work that needs no lock.
// Of two rows with one key, the later wins.
type Batch struct {
	index   *Index
	stagers []*stager // by the table's place
}

// Stage begins a batch with some rows.
func (x *Index) Stage(puts []Put) *Batch {
	b := &Batch{index: x, stagers: make([]*stager, len(x.Snapshot().tables))}
	for i := range puts {
		b.add(&puts[i])
	}
	return b
}

// AddStored takes rows whose facts are still to be read.
func (b *Batch) AddStored(rows []record.Row) {
	for _, row := range rows {
		put := b.index.Prepare(row)
		b.add(&put)
	}
}

func (b *Batch) add(put *Put) {
	switch row := put.Row.(type) {
	case record.Record:
		if place, indexed := b.index.Catalog.places[row.Collection()]; indexed {
			b.to(firstCollection+place).addRecord(row, put.Facts)
		} else {
			b.index.NoteDormant(row.Key())
		}
	case record.Actor:
		b.to(actorTable).addActor(row, true)
	case record.Label:
		if !b.index.Catalog.IsDormant(row.Key()) {
			b.to(labelTable).addLabel(row)
		}
	case record.Mark:
		b.to(markTable).addMark(row)
	}
}

func (b *Batch) to(place int) *stager {
	if b.stagers[place] == nil {
		b.stagers[place] = newStager(&b.index.Snapshot().tables[place])
	}
	return b.stagers[place]
}

// Size is about the bytes that b holds.
func (b *Batch) Size() (size int) {
	for _, s := range b.stagers {
		if s != nil {
			size += s.Size()
		}
	}
	return size
}

// finish returns a segment for each table's place, and leaves b empty.
func (b *Batch) finish() []staged {
	segments := make([]staged, len(b.stagers))
	for place, s := range b.stagers {
		if s != nil {
			segments[place] = s.finish()
		}
	}
	clear(b.stagers)
	return segments
}
