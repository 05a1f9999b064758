package index

import (
	"cmp"
	"errors"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index/segment"
	"endorsed/internal/index/table"
	"endorsed/internal/record"
)

// The IDs of the tables. The counters follow the collections.
const (
	actorTable = iota
	labelTable
	metaTable
	logTable
	unindexedTable
	firstCollection
)

// A Snapshot is the index at one moment, and all that a request or an app's joins see of it. It never changes.
type Snapshot struct {
	index   *Index
	seed    seed
	tables  []Table // by ID
	version uint64
	head    Head
	moved   chan struct{} // closes once readers get another head
	// partial is set from a Restart until the index has a head again.
	partial bool
	// nextExpiry is the earliest expiry of a label that has a flag; zero for none.
	nextExpiry int64

	readers *atomic.Int32 // being current counts as one, and so does being served
	// All the snapshots since one start share these.
	damaged      chan struct{}
	reportDamage func()
	// These are worked out when a reader first asks.
	coverage   func() Coverage
	labellings func() [][]labelling

	meter Meter
	// borrowed has the sets that a metered snapshot's queries have, and borrowedRows their size.
	borrowed     []*bitset.BitSet
	borrowedRows int
	// gains is what each author gains in the Delta that the snapshot is one end of, if any.
	gains map[hash]Usage
}

func (x *Index) emptySnapshot(seed seed) *Snapshot {
	damaged := make(chan struct{})
	s := &Snapshot{index: x, seed: seed, moved: make(chan struct{}), damaged: damaged, reportDamage: sync.OnceFunc(func() { close(damaged) })}
	s.tables = make([]Table, firstCollection+len(x.Catalog.All)+len(x.Catalog.counters))
	for id := range s.tables {
		s.tables[id] = Table{layout: &layout{id: id}, rules: noTable.rules}
	}
	for i, c := range x.Catalog.All {
		t := &s.tables[firstCollection+i]
		t.collection, t.rules = c, new(x.Catalog.Rules(c.NSID))
		t.layout.describe(c)
	}
	return s.successor()
}

// clone returns a snapshot whose entries lead back to it, and not to s. It does not count as another reader.
func (s *Snapshot) clone() *Snapshot {
	c := *s
	c.tables, c.borrowed, c.borrowedRows = slices.Clone(s.tables), nil, 0
	for i := range c.tables {
		c.tables[i].snapshot = &c
	}
	return &c
}

// successor returns a copy that may be changed until it is sealed.
func (s *Snapshot) successor() *Snapshot {
	next := s.clone()
	next.coverage, next.labellings = sync.OnceValue(next.findCoverage), sync.OnceValue(next.findLabellings)
	return next
}

// seal gives a finished snapshot its first reader.
func (s *Snapshot) seal() {
	s.readers = new(atomic.Int32)
	s.readers.Store(1)
	for each := range s.segments {
		each.Hold()
	}
}

// Release ends one reader's use of s.
func (s *Snapshot) Release() {
	if s.readers.Add(-1) == 0 {
		for each := range s.segments {
			each.Release()
		}
	}
	if s.meter != nil {
		for _, set := range s.borrowed {
			table.ReleaseSet(set)
		}
	}
}

func (s *Snapshot) segments(yield func(*segment.Segment) bool) {
	for id := range s.tables {
		for _, each := range s.tables[id].rows.Segments {
			if !yield(each) {
				return
			}
		}
	}
}

// Err is ErrDamaged if damage has been met by now, in s or in any snapshot since the same start.
func (s *Snapshot) Err() error {
	select {
	case <-s.damaged:
		return ErrDamaged
	default:
		return nil
	}
}

// Catalog has the collections.
func (s *Snapshot) Catalog() *Catalog { return s.index.Catalog }

// Counts returns the number of visible records in each collection.
func (s *Snapshot) Counts() map[syntax.NSID]int {
	counts := make(map[syntax.NSID]int, len(s.Catalog().All))
	for t := range s.collections {
		counts[t.collection.NSID] = int(t.rows.Flag(visible).Count())
	}
	return counts
}

var noTable = &Table{snapshot: &Snapshot{}, layout: &layout{}, rules: &Rules{}}

// Table returns a collection's records. One that is not indexed has none.
func (s *Snapshot) Table(nsid syntax.NSID) *Table {
	if id, indexed := s.index.Catalog.tables[nsid]; indexed {
		return &s.tables[id]
	}
	return noTable
}

func (s *Snapshot) collections(yield func(*Table) bool) {
	for i := range s.index.Catalog.All {
		if !yield(&s.tables[firstCollection+i]) {
			return
		}
	}
}

// Entry returns the current version at a URI, even a hidden record or a tombstone.
func (s *Snapshot) Entry(uri string) Entry {
	return s.Table(record.Ref{URI: uri}.Collection()).find(uri)
}

// Stores reports whether the store has a row.
func (s *Snapshot) Stores(key record.Key) bool {
	e := s.row(key)
	return e.Exists() && (key.Space != record.Actors || e.row().is(storedBit))
}

// row returns the entry of any stored row.
func (s *Snapshot) row(key record.Key) Entry {
	switch key.Space {
	case record.Records:
		return cmp.Or(s.Entry(key.ID), s.tables[unindexedTable].find(key.ID))
	case record.Actors:
		return s.tables[actorTable].find(key.ID)
	case record.Labels:
		return s.tables[labelTable].find(key.ID)
	case record.Metadata:
		return s.tables[metaTable].find(key.ID)
	}
	return Entry{}
}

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
	ordinalsPerRow = 16 // of a posting
	bytesPerRow    = 256
	jsonPerRow     = 32 // bytes that are parsed, with a visit to each value
)

// What is charged for work that reads no row. A row stands for about ten bytes of memory.
const (
	lookupRows = 2 // to find a posting
	keyRows    = 4 // to remember a value
	authorRows = 2 // to read a record's author, and find that among the others
	keptPerRow = 8 // bytes of a text that is copied
)

// Metered returns s with a meter. The two are one reader, and only one of them is released.
func (s *Snapshot) Metered(meter Meter) *Snapshot {
	metered := s.clone()
	metered.meter = meter
	return metered
}

// allows charges for some rows. It takes the nil snapshot of an entry whose segment is being built.
func (s *Snapshot) allows(rows int) bool { return s == nil || s.meter == nil || s.meter(rows) }

// chargeText charges for a long text, which is read even if the meter refuses.
func (s *Snapshot) chargeText(size int) {
	if size >= bytesPerRow {
		s.allows(size / bytesPerRow)
	}
}

// A Table is one kind of row in one snapshot. Outside this package, it is the records of a collection.
type Table struct {
	snapshot   *Snapshot
	rows       table.Table
	layout     *layout
	collection *record.Collection // nil for the other kinds of row
	rules      *Rules
	// lastBody is that of the last entry of a builder, whose table has neither a snapshot nor rows.
	lastBody string
}

// A layout is what is worked out once about a table. Only a collection's has more than an ID.
type layout struct {
	id   int
	path string // its part of a URI
	// textColumns has the columns that are compared as text.
	textColumns []int
	// createdAt reads that column, if it is a time or a number.
	createdAt *scalar
}

func pathOf(collection syntax.NSID) string { return string(collection) + "/" }

func (l *layout) describe(c *record.Collection) {
	l.path = pathOf(c.NSID)
	for _, field := range c.Schema.Fields {
		switch s, isScalar := columnOf(c, field.Name); {
		case isScalar && s.number == nil:
			l.textColumns = append(l.textColumns, c.Column(field.Name))
		case isScalar && field.Name == createdAtField:
			l.createdAt = &s
		}
	}
}

// The engine's main flags. Any other is stale on a row that is not current.
const (
	current      = table.Current // even if it is hidden, or a tombstone
	visible Flag = "#visible"    // it is current, fits its lexicon, and is neither deleted nor hidden
)

func (t *Table) key(in space, text string) segment.Key { return t.snapshot.seed.hash(text).in(in) }

func (t *Table) linkKey(path record.Path, target string) segment.Key {
	return t.key(t.snapshot.seed.space(string(path)), target)
}

// posted yields the entries under a key that have a flag.
func (t *Table) posted(key segment.Key, flag Flag) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		t.rows.Posted(key, flag, func(ord uint32, doc segment.Doc) bool { return yield(Entry{t, ord, doc}) })
	}
}

// charged is posted, with a charge for each entry.
func (t *Table) charged(key segment.Key, flag Flag) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		t.rows.Posted(key, flag, func(ord uint32, doc segment.Doc) bool { return t.snapshot.allows(1) && yield(Entry{t, ord, doc}) })
	}
}

// first returns the first entry of posted, if any.
func (t *Table) first(key segment.Key, flag Flag) Entry {
	for e := range t.posted(key, flag) {
		return e
	}
	return Entry{}
}

// find returns the current entry of a record's URI, or of another row's ID.
func (t *Table) find(id string) Entry {
	for e := range t.posted(t.key(names, id), current) {
		if e.isAt(id) {
			return e
		}
	}
	return Entry{}
}

func (t *Table) entry(ord uint32) Entry { return Entry{t, ord, t.rows.Doc(ord)} }

// each yields the entries of a set.
func (t *Table) each(set *bitset.BitSet) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		set.EachSet()(func(ord uint) bool { return yield(t.entry(uint32(ord))) })
	}
}

// sorted yields with their times the entries of a set that are in some sorted postings, from beyond a position unless that is nil.
func (t *Table) sorted(set *bitset.BitSet, direction table.Direction, after *table.Position, keys ...segment.Key) iter.Seq2[int64, Entry] {
	return func(yield func(int64, Entry) bool) {
		reader := table.NewReader(direction, nil)
		reader.Open(&table.Source{Table: &t.rows, Among: set}, after, keys...)
		reader.Read(0, func(hit table.Hit) bool { return yield(hit.At, Entry{t, hit.Ord, hit.Doc}) })
	}
}

// Current yields every entry, hidden ones and tombstones too.
func (t *Table) Current(yield func(Entry) bool) { t.each(t.rows.Flag(current))(yield) }

// Get returns the visible entry at a URI, if any.
func (t *Table) Get(uri string) Entry {
	if e := t.find(uri); t.snapshot.allows(1) && e.Visible() {
		return e
	}
	return Entry{}
}

// Contains reports whether there is a row at a URI, even a hidden one or a tombstone.
func (t *Table) Contains(uri string) bool { return t.snapshot.allows(1) && t.find(uri).Exists() }

// By yields an account's visible entries, in no order.
func (t *Table) By(did string) iter.Seq[Entry] { return t.charged(t.key(authors, did), visible) }

// Self returns an account's visible record under record.Self, if any.
func (t *Table) Self(did string) Entry { return t.first(t.key(selves, did), visible) }

// Linking yields the visible entries that link a target at a path, in no order.
func (t *Table) Linking(path record.Path, target string) iter.Seq[Entry] {
	return t.charged(t.linkKey(path, target), visible)
}

// AllLinking is Linking with the hidden entries and the tombstones too.
func (t *Table) AllLinking(path record.Path, target string) iter.Seq[Entry] {
	return t.charged(t.linkKey(path, target), current)
}

// CountLinking counts those of Linking that have a flag, and reads none of them.
func (t *Table) CountLinking(path record.Path, target string, flag Flag) int {
	among := table.CloneSet(t.rows.Flag(visible))
	defer table.ReleaseSet(among)
	among.InPlaceIntersection(t.rows.Flag(flag))
	return t.rows.Count(t.linkKey(path, target), among)
}

// visibleWith returns the visible records that have a flag too, unless that is "".
func (t *Table) visibleWith(flag Flag) table.Source {
	source := table.Source{ID: t.layout.id, Table: &t.rows, Among: t.rows.Flag(visible)}
	if flag != "" {
		source.Also = t.rows.Flag(flag)
	}
	return source
}
