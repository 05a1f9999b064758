package index

import (
	"errors"
	"iter"
	"sync"
)

// Strangers choose how many records link to one, and how large they are. So a snapshot may have a
// meter, and whatever is read through it is charged there: by a query, and by each method with which
// an app goes from one record to others. The app's code does not know. Once the meter refuses,
// its lists end early, and whoever set the meter throws the result away.

// A Meter is told how many rows a read is about to visit one by one, and reports whether it may go on.
// Once it has refused, it always does. Sets and counts, which take 64 rows at a step, are not metered.
type Meter func(rows int) bool

// ErrRefused means that a meter stopped a query.
var ErrRefused = errors.New("the query would visit too many rows")

// What is read in the time of one row.
const (
	slotsPerRow = 16 // of a posting or a lane
	bytesPerRow = 256
	jsonPerRow  = 32 // bytes that are parsed, with a visit to each value
)

// What is charged for work that reads no row. A row pays for about ten bytes of memory.
const (
	lookupRows = 2 // to find a posting
	keyRows    = 4 // to remember a value
	authorRows = 2 // to read a record's author, and find that among the others
	keptPerRow = 8 // bytes of a text that is copied
)

// Metered returns s with a meter. The two are one reader, and only one of them is released.
func (s *Snapshot) Metered(meter Meter) *Snapshot {
	metered := s.copyTo(spareSnapshots.Get().(*Snapshot))
	metered.meter, metered.borrowed, metered.borrowedSlots = meter, nil, 0
	return metered
}

// spareSnapshots saves each request its largest allocation.
var spareSnapshots = sync.Pool{New: func() any { return new(Snapshot) }}

// copyTo makes next a snapshot whose entries lead back to it, and not to s.
func (s *Snapshot) copyTo(next *Snapshot) *Snapshot {
	tables := next.tables[:0]
	*next = *s
	next.tables = append(tables, s.tables...) //nolint:gocritic // it keeps its own room
	for i := range next.tables {
		next.tables[i].snapshot = next
	}
	return next
}

// allows takes the nil snapshot of an entry that is being staged.
func (s *Snapshot) allows(rows int) bool { return s == nil || s.meter == nil || s.meter(rows) }

// chargeText charges for a long text, which is read even if the meter refuses.
func (s *Snapshot) chargeText(size int) {
	if size >= bytesPerRow {
		s.allows(size / bytesPerRow)
	}
}

func (s *Snapshot) charged(entries iter.Seq[Entry]) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		entries(func(e Entry) bool { return s.allows(1) && yield(e) })
	}
}
