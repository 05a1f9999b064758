package index_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	. "endorsed/internal/testing/world"
)

func TestTalliesCountEachVisibleEndorserOnce(t *testing.T) {
	t.Parallel()
	const fern, moss = "fern.example", "moss.example"
	w := newWorld(t, 0)
	for did, subjects := range map[string][]string{Alder: {fern, moss}, Birch: {fern}, Cedar: {moss}, Daisy: {fern, "lichen.example"}} {
		for _, subject := range subjects {
			w.Put(did, Fund, subject, Object{"subject": subject})
		}
	}
	w.Put(Alder, "fund.at.endorse", "1", Object{"uri": "https://" + fern})
	w.SetStatus(Daisy, "deactivated")
	w.Flush()
	both, among := []string{fern, moss}, w.Snapshot().Circle([]string{Cedar, Daisy})
	Same(t, "first page", among.Tally(both, "", 2), index.Tally{Count: 3, Among: 1, Members: []string{Alder, Birch}, More: true})
	Same(t, "last page", w.Snapshot().Circle(nil).Tally(both, syntax.DID(Birch), 1), index.Tally{Count: 3, Members: []string{Cedar}})
	Same(t, "ranking", slices.Collect(w.Snapshot().SetsBelow(index.Ranked{})), []index.Ranked{{Subject: fern, Count: 2}, {Subject: moss, Count: 2}})
	Same(t, "the rest of it", slices.Collect(w.Snapshot().SetsBelow(index.Ranked{Subject: fern, Count: 2})), []index.Ranked{{Subject: moss, Count: 2}})
	Same(t, "sets", w.Sets(), map[string][]string{fern: {Alder, Birch}, moss: {Alder, Cedar}})
}

func firstOf(sorted []string, after string, limit int) (page []string, more bool) {
	rest := slices.DeleteFunc(slices.Clone(sorted), func(text string) bool { return text <= after })
	return rest[:min(len(rest), limit)], len(rest) > limit
}

func TestTalliesAndMembershipsAgreeWithAScan(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 8)
	dids := []string{Alder, Birch, Cedar, "did:web:a.example", "did:web:a.example.org", "did:web:a.example-b.org"}
	anyDID := func() string { return Pick(w.World, dids...) }
	anySet := func() string { return Pick(w.World, "a.example", "a.example.org", "b.example", "c.example", Alder) }
	// ends returns the other ends of the endorsements that have any of some values at one end.
	ends := func(from int, values ...string) (found []string) {
		for _, d := range w.All(Fund) {
			if both := []string{d.DID, d.Get("subject").Str}; slices.Contains(values, both[from]) {
				found = append(found, both[1-from])
			}
		}
		return slices.Compact(slices.Sorted(slices.Values(found)))
	}
	for range 2 * Upsets {
		for range 15 {
			d := w.Put(anyDID(), Fund, w.AnyKey(4), Object{"subject": anySet()})
			if w.OneIn(4) {
				w.Remove(d.URI)
			}
		}
		w.Shuffle()
		w.SetStatus(anyDID(), Pick(w.World, "", "deactivated", "deleted"))
		w.Upset()
		for range 30 {
			sets, circle := append(Some(w.World, 3, anySet), anySet()), Some(w.World, 4, anyDID)
			after, limit, members := Pick(w.World, "", anyDID()), w.Random.IntN(4), ends(1, sets...)
			want := index.Tally{Count: len(members)}
			if limit == 0 {
				after = ""
			}
			want.Members, want.More = firstOf(members, after, limit)
			want.Among = len(slices.DeleteFunc(members, func(did string) bool { return !slices.Contains(circle, did) }))
			Same(t, fmt.Sprint(sets, " among ", circle, " after ", after), w.Snapshot().Circle(circle).Tally(sets, syntax.DID(after), limit), want)
			Same(t, "the size of "+sets[0], w.Count(sets[0]), len(ends(1, sets[0])))

			distinct := slices.Compact(slices.Sorted(slices.Values(circle)))
			var among []string
			for set, places := range w.Snapshot().SetsAmong(distinct) {
				among = append(among, set)
				var members []string
				for _, place := range places {
					members = append(members, distinct[place])
				}
				Same(t, "the circle in "+set, members, slices.DeleteFunc(ends(1, set), func(did string) bool { return !slices.Contains(circle, did) }))
			}
			Same(t, fmt.Sprint("the sets among ", circle), fmt.Sprint(among), fmt.Sprint(ends(0, circle...)))

			did, afterSet := anyDID(), Pick(w.World, "", anySet())
			page, more := firstOf(ends(0, did), afterSet, limit)
			Same(t, "the sets of "+did, fmt.Sprint(w.Snapshot().Memberships(syntax.DID(did), afterSet, limit)), fmt.Sprint(len(ends(0, did)), page, more))
		}
		for _, did := range dids {
			if w.Hidden[did] && w.OneIn(2) {
				w.SetStatus(did, "")
			}
		}
	}
}
