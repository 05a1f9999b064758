package index

import (
	"math"
	"slices"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/record"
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

// shortlist takes out of a set the entries that their sortAt alone keeps off a page of so many.
// That is each one's rank, so it reads no row, where each might be a page of the disk.
func (r *run) shortlist(set *bitset.BitSet, want int) {
	sign := int64(r.Order.direction())
	rankOf := func(slot uint) int64 {
		p := r.partOf(uint32(slot))
		return sign * p.Rank(uint32(slot)-p.base)
	}
	first, last := int64(math.MinInt64), int64(math.MaxInt64)
	if r.After != nil {
		first = sign * max(r.After.Number, -math.MaxInt64)
	}
	beyond := make([]int64, 0, set.Count())
	for slot := range set.EachSet() {
		if rank := rankOf(slot); rank > first {
			beyond = append(beyond, rank)
		}
	}
	if len(beyond) > want {
		slices.Sort(beyond)
		last = beyond[want-1]
	}
	for slot := range set.EachSet() {
		if rank := rankOf(slot); rank < first || rank > last {
			set.Clear(slot)
		}
	}
}

func (r *run) sort(set *bitset.BitSet, want int, place func(Entry) Cursor) ([]Entry, error) {
	if r.Order.Field == "" {
		r.shortlist(set, want)
	}
	compare := r.Order.compare
	var after placed
	if r.After != nil {
		after = placed{Cursor{Number: r.After.Number, Text: r.After.Text}, standIn(r.After.URI)}
	}
	best := make([]placed, 0, min(want, int(set.Count())))
	// Late slots come first and tend to be new, which rejects most of the rest at once.
	err := r.scan(r.Table, set, func(e Entry) {
		item := placed{place(e), e}
		if r.After != nil && compare(item, after) <= 0 || len(best) == want && compare(item, best[want-1]) >= 0 {
			return
		}
		best = best[:min(len(best), want-1)]
		i, _ := slices.BinarySearchFunc(best, item, compare)
		best = slices.Insert(best, i, item)
	})
	return entriesOf(best), err
}

// mergePages makes one page of those that q gets from some collections.
func mergePages(collections []*record.Collection, q Query, pageIn func(*record.Collection) (Page, error)) (merged Page, err error) {
	var all []placed
	for _, c := range collections {
		page, err := pageIn(c)
		if err != nil {
			return Page{}, err
		}
		merged.Total += page.Total
		merged.More = merged.More || page.More
		for _, e := range page.Entries {
			place, _ := e.table.placer(q.Order)
			all = append(all, placed{place(e), e})
		}
	}
	slices.SortFunc(all, q.Order.compare)
	merged.More = merged.More || len(all) > q.First
	merged.Entries = entriesOf(all[:min(len(all), q.First)])
	return merged, nil
}
