package index

import (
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

func (r *run) sort(set *bitset.BitSet, want int, place func(Entry) Cursor) ([]Entry, error) {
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
