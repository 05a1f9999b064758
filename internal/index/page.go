package index

import (
	"cmp"
	"iter"
	"math"
	"strings"

	"endorsed/normalize"
)

// An Order sorts by a top-level scalar, then by URI. The zero Order is sortAt, newest first.
// Absent values come last when descending.
type Order struct {
	Field     string
	Ascending bool
}

// The fields of an Order that are no properties.
const (
	IndexedAt = "#indexedAt"
	// OwnTime is createdAt in any collection. It leaves out the records that have none.
	OwnTime = "#createdAt"
)

// A Cursor is a place in an Order. It holds no in-memory id, so any process can resume from it.
type Cursor struct {
	Number int64  // a time, an integer or a boolean
	Text   string // the first sortText bytes of a string, which may split a character
	URI    string
}

// sortText keeps cursors short enough for the clients that cap them.
const sortText = 128

// Compare orders cursors, ascending.
func (c Cursor) Compare(other Cursor) int {
	if c.Number != other.Number {
		return cmp.Compare(c.Number, other.Number)
	}
	return cmp.Or(strings.Compare(c.Text, other.Text), strings.Compare(c.URI, other.URI))
}

// moment places a cursor of an order by time. Nil stays nil.
func (c *Cursor) moment() *moment {
	if c == nil {
		return nil
	}
	return &moment{c.Number, standIn(c.URI)}
}

// Cursor returns e's place in an order that Query has accepted.
func (e Entry) Cursor(order Order) Cursor {
	place, _ := e.table.placer(order)
	cursor := place(e)
	cursor.Text, cursor.URI = strings.Clone(cursor.Text), e.URI()
	return cursor
}

// placer returns what gives an entry's cursor less its URI, which only ties need.
func (t *Table) placer(order Order) (place func(Entry) Cursor, ok bool) {
	switch order.Field {
	case "":
		return func(e Entry) Cursor { return Cursor{Number: e.SortAt()} }, true
	case IndexedAt:
		return func(e Entry) Cursor { return Cursor{Number: e.IndexedAt()} }, true
	case OwnTime:
		return func(e Entry) Cursor { return Cursor{Number: e.ownTime()} }, true
	}
	s, ok := t.scalar(order.Field)
	return s.place, ok
}

func (s scalar) place(e Entry) Cursor {
	text, present := s.read(e)
	switch {
	case !present:
		return Cursor{Number: math.MinInt64}
	case s.number != nil:
		number, _ := s.number(text)
		return Cursor{Number: number}
	}
	return Cursor{Text: text[:min(len(text), sortText)]}
}

func (o Order) direction() direction {
	if o.Ascending {
		return oldestFirst
	}
	return newestFirst
}

const createdAtField = "createdAt"

// Each table has a lane for these two orders. Any other is sorted when it is asked for.
var bySortAt, byCreatedAt = numbered(0), numbered(1)

func (s *stager) placeInOrders(e Entry) {
	s.Rank(e.SortAt())
	s.Place(bySortAt, e.SortAt())
	if createdAt := s.table.createdAt; createdAt != nil {
		s.Place(byCreatedAt, createdAt.place(e).Number)
	}
	if e.Dated() {
		s.Post(byCreatedAt)
	}
}

// ownTime is exactly what the lane has, where CreatedAt would move the time zero.
func (e Entry) ownTime() int64 {
	text, _ := e.Value(e.table.collection.Column(createdAtField))
	if at, ok := normalize.Time(text); ok {
		return at
	}
	return e.CreatedAt()
}

// inOrder returns the entries of a set from the query's cursor on, or nil if there is no lane to walk for them.
func (p *plan) inOrder(set subset) iter.Seq2[int64, Entry] {
	key := bySortAt
	switch {
	case set.slots != nil:
		return nil
	case (p.Order.Field == createdAtField || p.Order.Field == OwnTime) && set.table.createdAt != nil:
		key = byCreatedAt
	case p.Order.Field != "":
		return nil
	}
	return func(yield func(int64, Entry) bool) {
		lanes := newLanes(p.Order.direction())
		lanes.open(&source{table: set.table, among: set.bits}, p.After.moment(), key)
		lanes.all(yield)
	}
}

// A Page is part of a selection.
type Page struct {
	Entries []Entry
	More    bool
}

// Page returns the records that the query's Order, After and First ask for.
func (s *Selection) Page() (Page, error) {
	want := s.First + 1 // to tell whether more follow
	entries, found := s.shortcut(want)
	if !found {
		for _, set := range s.matches() {
			entries = append(entries, s.firstOf(set, want)...)
		}
	}
	if len(s.found) > 1 {
		entries = s.Order.inOneOrder(entries)
	}
	return Page{entries[:min(len(entries), s.First)], len(entries) > s.First}, s.failure()
}

func (s *Selection) firstOf(set subset, want int) []Entry {
	// A walk meets a match every size/total steps, and sorting looks at each match
	// once, at the price of many steps. The cheaper grows with the root of the table.
	const stepsToSort = 16
	total, size, ordered := set.count(), int(set.table.size()), s.inOrder(set)
	if ordered == nil || total*total*stepsToSort <= want*size {
		return s.sort(set, want)
	}
	// One query may walk for many targets, and old links lie at the far end.
	if s.targets != nil && !s.afford(size/(slotsPerRow*stepsToSort)) {
		return nil
	}
	entries := make([]Entry, 0, min(want, total))
	for _, e := range ordered {
		entries = append(entries, e)
		if len(entries) == cap(entries) {
			break
		}
	}
	return entries
}

// probes reports whether the query is one filter of an app's, which has counted its matches without finding them.
func (s *Selection) probes() bool {
	if s.probe != nil || s.targets != nil || len(s.runs) != 1 {
		return s.probe != nil
	}
	r, c := s.runs[0], s.Where.sole()
	if c.Field == "" {
		c = s.Within.sole()
	}
	if filter := r.filter(c.Field); filter.Probe != nil && c.Op == Equal && len(c.Values) == 1 && len(r.early)+len(r.latestBy)+len(r.late) == 1 {
		s.probed, s.probe = filter.Probe(s.snapshot, c.Values[0])
	}
	return s.probe != nil
}

// shortcut finds the page of such a query if it has many matches, by testing the table's
// first entries in turn. It gives up once finding them all would be as quick.
func (s *Selection) shortcut(want int) (entries []Entry, found bool) {
	if !s.probes() || s.probed*s.probed <= want*int(s.runs[0].size()) {
		return nil, false
	}
	ordered := s.inOrder(s.runs[0].listed())
	if ordered == nil {
		return nil, false
	}
	tested := 0
	for _, e := range ordered {
		tested++
		if !s.afford(1) || tested > s.probed {
			return nil, false
		}
		if s.probe(e) {
			entries = append(entries, e)
		}
		if len(entries) == want {
			break
		}
	}
	return entries, true
}
