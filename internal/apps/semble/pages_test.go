package semble_test

import (
	"fmt"
	"slices"
	"testing"

	"endorsed/internal/apps/semble"
	"endorsed/internal/index"
	. "endorsed/internal/testing/world"
)

// The first collection has most cards and the first card is in most collections, so a page of either is found by probing.
func TestCrowdedListsArePagedInEveryOrder(t *testing.T) {
	t.Parallel()
	const size = 50
	l := &library{NewLibrary(t, 4, semble.Prefix)}
	card, shelf := func(n int) string { return URIOf(Alder, l.Card, fmt.Sprint(n)) }, func(n int) string { return URIOf(Alder, l.Shelf, fmt.Sprint(n)) }
	put := func(nsid string, n int, fields Object) {
		fields["createdAt"] = l.AnyTime()
		d := l.Put(Alder, nsid, fmt.Sprint(n), fields)
		l.Written[d.URI] = true
		if n > 0 && l.OneIn(12) {
			l.Remove(d.URI)
		}
	}
	for n := range size {
		put(l.Card, n, URLCard("https://fern.example/"))
		put(l.Shelf, n, Shelf("OPEN"))
		put(l.Link, n, Link(card(n), shelf(0)))
		put(l.Link, size+n, Link(card(0), shelf(n)))
		put(l.Link, 2*size+n, Pick(l.World, Link(card(n), shelf(0)), Link(card(0), shelf(n)), Link(card(n), shelf(n))))
	}
	l.Shuffle()
	l.Flush()
	for end, side := range []struct{ nsid, field, uri string }{{l.Shelf, "cardUri", card(0)}, {l.Card, "collectionUri", shelf(0)}} {
		var want []*Doc
		for _, link := range l.All(l.Link) {
			if ends(link)[end] == side.uri && l.reasons(link.URI) == nil {
				want = append(want, l.Docs[ends(link)[1-end]])
			}
		}
		q := index.Query{Collections: Only(side.nsid), Where: Where(side.field, index.Equal, side.uri)}
		for _, field := range []string{"", "createdAt"} {
			slices.SortFunc(want, func(a, b *Doc) int {
				if field == "" {
					return ByTime(a.SortAt, b.SortAt, a, b)
				}
				return ByTime(a.Get(field).Time(), b.Get(field).Time(), a, b)
			})
			for _, ascending := range []bool{true, false} {
				for _, first := range []int{1, 2, 5, size} {
					q.Order, q.First = index.Order{Field: field, Ascending: ascending}, first
					Same(t, fmt.Sprintf("%+v", q), l.List(q), URIsOf(want))
				}
				slices.Reverse(want)
			}
		}
		visited := 0
		q.First = 0
		meter := func(rows int) bool {
			visited += rows
			return true
		}
		page, err := Ask(t.Context(), l.Snapshot().Metered(meter), q)
		if err != nil || page.Total != len(want) || visited > len(want)/3 {
			t.Errorf("%s: a count of %d visited %d rows, want %d and a few: %v", side.field, page.Total, visited, len(want), err)
		}
	}
}
