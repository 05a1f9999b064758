package index

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/bits-and-blooms/bitset"
)

// An Order sorts by a top-level scalar, then by URI. The zero Order is sortAt, newest first.
// Absent values come last when descending.
type Order struct {
	Field     string
	Ascending bool
}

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

// Cursor returns e's place in an order that Query has accepted.
func (e *Entry) Cursor(order Order) Cursor {
	place, _ := e.table.placer(order)
	cursor := place(e)
	cursor.URI = e.URI()
	return cursor
}

// placer returns what gives an entry's cursor less its URI, which only ties need.
func (t *Table) placer(order Order) (place func(*Entry) Cursor, ok bool) {
	if order.Field == "" {
		return func(e *Entry) Cursor { return Cursor{Number: e.sortAt} }, true
	}
	s, ok := t.scalar(order.Field)
	return s.place, ok
}

func (s scalar) place(e *Entry) Cursor {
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

func (t *Table) page(bits *bitset.BitSet, q Query) (Page, error) {
	page := Page{Total: int(bits.Count())}
	place, ok := t.placer(q.Order)
	if !ok {
		return Page{}, fmt.Errorf("%s cannot be sorted by %q", t.collection.NSID, q.Order.Field)
	}
	// Walking the order meets a match every len/Total steps; sorting looks at
	// each match once. The cheaper of the two grows with the root of the table.
	switch want := q.First + 1; {
	case q.First == 0:
		page.More = page.Total > 0
		return page, nil
	case q.Order.Field == "" && page.Total*page.Total > want*t.order.Len():
		page.Entries = t.walk(bits, q, min(want, page.Total))
	default:
		page.Entries = t.sort(bits, q, want, place)
	}
	page.More = len(page.Entries) > q.First
	if page.More {
		page.Entries = page.Entries[:q.First]
	}
	return page, nil
}

func (t *Table) walk(bits *bitset.BitSet, q Query, want int) []*Entry {
	entries := make([]*Entry, 0, want)
	visit := func(m moment) bool {
		if bits.Test(uint(m.entry.slot)) && (q.After == nil || m.at != q.After.Number || !m.entry.isAt(q.After.URI)) {
			entries = append(entries, m.entry)
		}
		return len(entries) < want
	}
	switch {
	case q.After == nil && q.Order.Ascending:
		t.order.Ascend(visit)
	case q.After == nil:
		t.order.Descend(visit)
	case q.Order.Ascending:
		t.order.AscendGreaterOrEqual(q.After.moment(), visit)
	default:
		t.order.DescendLessOrEqual(q.After.moment(), visit)
	}
	return entries
}

func (t *Table) sort(bits *bitset.BitSet, q Query, want int, place func(*Entry) Cursor) []*Entry {
	type placed struct {
		Cursor
		entry *Entry
	}
	direction := -1
	if q.Order.Ascending {
		direction = +1
	}
	compare := func(a, b placed) int {
		if order := a.Compare(b.Cursor); order != 0 {
			return direction * order
		}
		return direction * ByURI(a.entry, b.entry)
	}
	var after placed
	if q.After != nil {
		after = placed{Cursor{Number: q.After.Number, Text: q.After.Text}, standIn(q.After.URI)}
	}
	best := newFirsts(want, compare)
	// Late slots tend to be new, so going backwards rejects most at once.
	for slot, ok := bits.PreviousSet(bits.Len() - 1); ok; slot, ok = bits.PreviousSet(slot - 1) {
		e := t.slots[slot]
		if item := (placed{place(e), e}); q.After == nil || compare(item, after) > 0 {
			best.offer(item)
		}
		if slot == 0 {
			break // one less would wrap round to the end
		}
	}
	entries := make([]*Entry, len(best.items))
	for i, item := range best.items {
		entries[i] = item.entry
	}
	return entries
}

// firsts keeps the first few of the items offered, in order.
type firsts[T any] struct {
	items   []T
	compare func(a, b T) int
}

func newFirsts[T any](limit int, compare func(a, b T) int) *firsts[T] {
	return &firsts[T]{make([]T, 0, limit), compare}
}

func (f *firsts[T]) offer(item T) {
	if last := len(f.items) - 1; len(f.items) == cap(f.items) {
		if last < 0 || f.compare(item, f.items[last]) >= 0 {
			return
		}
		f.items = f.items[:last]
	}
	i, _ := slices.BinarySearchFunc(f.items, item, f.compare)
	f.items = slices.Insert(f.items, i, item)
}
