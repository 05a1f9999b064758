package index

import (
	"math"
	"slices"
)

// placed is an entry with its cursor, less the URI.
type placed struct {
	Cursor
	entry Entry
}

func (o Order) compare(a, b placed) int {
	order := a.Compare(b.Cursor)
	if order == 0 {
		order = ByURI(a.entry, b.entry)
	}
	return int(o.direction()) * order
}

func entriesOf(items []placed) []Entry {
	entries := make([]Entry, len(items))
	for i, item := range items {
		entries[i] = item.entry
	}
	return entries
}

// A top keeps the first few of the items that it is offered, in order.
type top[T any] struct {
	items   []T
	most    int
	compare func(a, b T) int
}

func (t *top[T]) takes(item T) bool {
	return len(t.items) < t.most || t.compare(item, t.items[t.most-1]) < 0
}

// add needs an item that t takes.
func (t *top[T]) add(item T) {
	t.items = t.items[:min(len(t.items), t.most-1)]
	i, _ := slices.BinarySearchFunc(t.items, item, t.compare)
	t.items = slices.Insert(t.items, i, item)
}

// shortlist takes out of a set the entries that their sortAt alone keeps off a page of so many.
func (p *plan) shortlist(set subset, want int) {
	sign := int64(p.Order.direction())
	first, last := int64(math.MinInt64), int64(math.MaxInt64)
	if p.After != nil {
		first = sign * max(p.After.Number, -math.MaxInt64)
	}
	beyond := make([]int64, 0, set.count())
	for bit := range set.bits.EachSet() {
		if rank := sign * set.sortAt(bit); rank > first {
			beyond = append(beyond, rank)
		}
	}
	if len(beyond) > want {
		slices.Sort(beyond)
		last = beyond[want-1]
	}
	for bit := range set.bits.EachSet() {
		if rank := sign * set.sortAt(bit); rank < first || rank > last {
			set.bits.Clear(bit)
		}
	}
}

// sort returns the first entries of a set from the query's cursor on.
func (p *plan) sort(set subset, want int) []Entry {
	if p.Order.Field == "" {
		set = set.clone()
		defer release(set.bits)
		p.shortlist(set, want)
	}
	var after placed
	if p.After != nil {
		after = placed{Cursor{Number: p.After.Number, Text: p.After.Text}, standIn(p.After.URI)}
	}
	place, _ := set.table.placer(p.Order)
	best := top[placed]{make([]placed, 0, min(want, set.count())), want, p.Order.compare}
	// Late slots come first and tend to be new, which rejects most of the rest at once.
	p.scan(set, func(_ uint, e Entry) {
		if item := (placed{place(e), e}); (p.After == nil || p.Order.compare(item, after) > 0) && best.takes(item) {
			best.add(item)
		}
	})
	return entriesOf(best.items)
}

// inOneOrder sorts the entries of several tables.
func (o Order) inOneOrder(entries []Entry) []Entry {
	all := make([]placed, len(entries))
	for i, e := range entries {
		place, _ := e.table.placer(o)
		all[i] = placed{place(e), e}
	}
	slices.SortFunc(all, o.compare)
	return entriesOf(all)
}
