package index

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"strings"

	"github.com/bits-and-blooms/bitset"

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

// inOrder returns the entries of a set from the query's cursor on, or nil if its order has no lane.
func (r *run) inOrder(set *bitset.BitSet) iter.Seq2[int64, Entry] {
	key := bySortAt
	switch {
	case (r.Order.Field == createdAtField || r.Order.Field == OwnTime) && r.createdAt != nil:
		key = byCreatedAt
	case r.Order.Field != "":
		return nil
	}
	return func(yield func(int64, Entry) bool) {
		lanes := newLanes(r.Order.direction())
		lanes.open(&source{table: r.Table, among: set}, r.After.moment(), key)
		lanes.all(yield)
	}
}

// pageOf takes up to one entry more than the query asks for.
func (r *run) pageOf(entries []Entry, total int) Page {
	return Page{Entries: entries[:min(len(entries), r.First)], More: len(entries) > r.First, Total: total}
}

func (r *run) page(set *bitset.BitSet) (Page, error) {
	total, want := int(set.Count()), r.First+1
	place, ok := r.placer(r.Order)
	if !ok {
		return Page{}, fmt.Errorf("%s cannot be sorted by %q", r.collection.NSID, r.Order.Field)
	}
	if r.First == 0 {
		return Page{More: total > 0, Total: total}, nil
	}
	// A walk meets a match every size/total steps, and sorting looks at each match
	// once, at the price of many steps. The cheaper grows with the root of the table.
	const stepsToSort = 16
	ordered := r.inOrder(set)
	if ordered == nil || total*total*stepsToSort <= want*int(r.size()) {
		entries, err := r.sort(set, want, place)
		return r.pageOf(entries, total), err
	}
	entries := make([]Entry, 0, min(want, total))
	for _, e := range ordered {
		entries = append(entries, e)
		if len(entries) == cap(entries) {
			break
		}
	}
	return r.pageOf(entries, total), nil
}

// shortcut answers a query that is one filter with many matches, by testing the
// table's first entries in turn. It gives up once finding them all would be as quick.
func (r *run) shortcut(set *bitset.BitSet) (page Page, found bool) {
	c := r.Where.sole()
	filter, ordered := r.filter(c.Field), r.inOrder(set)
	others := len(r.Labels) + len(r.ExcludeLabels) + len(r.AuthorLabels) + len(r.ExcludeAuthorLabels) + len(r.Search)
	if filter.Probe == nil || c.Op != Equal || len(c.Values) != 1 || ordered == nil || r.Authors != nil || others > 0 {
		return Page{}, false
	}
	total, matches := filter.Probe(r.snapshot, c.Values[0])
	if total*total <= (r.First+1)*int(r.size()) {
		return Page{}, false
	}
	var entries []Entry
	tested := 0
	for _, e := range ordered {
		tested++
		err := r.afford(1)
		if tested > total || err != nil {
			return Page{}, false
		}
		if matches(e) {
			entries = append(entries, e)
		}
		if len(entries) > r.First {
			break
		}
	}
	return r.pageOf(entries, total), r.afford(0) == nil
}
