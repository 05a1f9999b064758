package index

import (
	"sync"

	"endorsed/internal/record"
)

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

// A Batch gathers rows for Apply. Of two rows with one key, the later wins.
type Batch struct {
	index *Index
	puts  [][]*Put // by the table's place
	size  int
}

// NewBatch begins a batch with some rows.
func (x *Index) NewBatch(puts []Put) *Batch {
	b := &Batch{index: x, puts: make([][]*Put, firstCollection+len(x.Catalog.All))}
	for i := range puts {
		b.add(&puts[i])
	}
	return b
}

// AddStored takes rows whose facts are still to be read.
func (b *Batch) AddStored(rows []record.Row) {
	for _, row := range rows {
		b.add(new(b.index.Prepare(row)))
	}
}

// rowBytes is what a row takes besides its body and its lists, with what staging it takes.
const rowBytes = 512

func (b *Batch) add(put *Put) {
	const listBytes = 32
	place := markTable
	switch row := put.Row.(type) {
	case record.Record:
		place = dormantTable
		if collection, indexed := b.index.Catalog.places[row.Collection()]; indexed {
			place = firstCollection + collection
		}
		b.size += len(row.Body) + listBytes*(len(put.Facts.Links)+len(put.Facts.Terms)+len(put.Facts.Tokens))
	case record.Actor:
		place = actorTable
	case record.Label:
		place = labelTable
	}
	b.puts[place], b.size = append(b.puts[place], put), b.size+rowBytes
}

// Size is about the bytes that b holds.
func (b *Batch) Size() int { return b.size }

// finish returns a segment for each table's place, and leaves b empty. It is the part of the work that needs no lock.
func (b *Batch) finish() []staged {
	segments := make([]staged, len(b.puts))
	var staging sync.WaitGroup
	for place, puts := range b.puts {
		if puts != nil {
			staging.Go(func() { segments[place] = newStager(&b.index.current.Load().tables[place]).stage(puts) })
		}
	}
	staging.Wait()
	clear(b.puts)
	b.size = 0
	return segments
}
