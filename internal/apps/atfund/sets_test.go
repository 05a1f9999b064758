package atfund_test

import (
	"fmt"
	"slices"
	"testing"

	"endorsed/internal/apps/atfund"
	. "endorsed/internal/testing/world"
)

func TestTalliesCountEachVisibleEndorserOnce(t *testing.T) {
	t.Parallel()
	const fern, moss = "fern.example", "moss.example"
	w := NewWorld(t, 0)
	for did, subjects := range map[string][]string{Alder: {fern, moss}, Birch: {fern}, Cedar: {moss}, Daisy: {fern, "lichen.example"}} {
		for _, subject := range subjects {
			w.Put(did, Fund, subject, Object{"subject": subject})
		}
	}
	w.Put(Alder, "fund.at.endorse", "1", Object{"uri": "https://" + fern})
	w.SetStatus(Daisy, "deactivated")
	w.Flush()
	both, s := []string{fern, moss}, w.Snapshot()
	Same(t, "all, and those in a circle", fmt.Sprint(atfund.Tally(s, []string{Cedar, Daisy}, both)), "3 1")
	Same(t, "first page", fmt.Sprint(atfund.EndorsersOfAny(s, both, "", 2)), fmt.Sprint([]string{Alder, Birch}, true))
	Same(t, "last page", fmt.Sprint(atfund.EndorsersOfAny(s, both, Birch, 1)), fmt.Sprint([]string{Cedar}, false))
	Same(t, "ranking", atfund.Ranking(s, 0, ""), []string{"2 " + fern, "2 " + moss})
	Same(t, "the rest of it", atfund.Ranking(s, 2, fern), []string{"2 " + moss})
	Same(t, "sets", w.Sets(), map[string][]string{fern: {Alder, Birch}, moss: {Alder, Cedar}})
}

func firstOf(sorted []string, after string, limit int) (page []string, more bool) {
	rest := slices.DeleteFunc(slices.Clone(sorted), func(text string) bool { return text <= after })
	return rest[:min(len(rest), limit)], len(rest) > limit
}

func TestTalliesAndMembershipsAgreeWithAScan(t *testing.T) {
	t.Parallel()
	w := NewWorld(t, 8)
	dids := []string{Alder, Birch, Cedar, "did:web:a.example", "did:web:a.example.org", "did:web:a.example-b.org"}
	anyDID := func() string { return Pick(w, dids...) }
	anySet := func() string {
		return Pick(w, "a.example", "a.example.org", "b.example", "a.example\x00", Alder, Alder+"\x00"+Birch, Alder+" b")
	}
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
		w.SetStatus(anyDID(), Pick(w, "", "deactivated", "deleted"))
		w.Upset()
		for range 30 {
			sets, circle := append(Some(w, 3, anySet), anySet()), Some(w, 4, anyDID)
			after, limit, members := Pick(w, "", anyDID()), w.Random.IntN(4), ends(1, sets...)
			s := w.Snapshot()
			Same(t, fmt.Sprint(sets, " after ", after), fmt.Sprint(atfund.EndorsersOfAny(s, sets, after, limit)), fmt.Sprint(firstOf(members, after, limit)))
			outside := func(did string) bool { return !slices.Contains(circle, did) }
			Same(t, fmt.Sprint(sets, " among ", circle), fmt.Sprint(atfund.Tally(s, circle, sets)), fmt.Sprint(len(members), len(slices.DeleteFunc(members, outside))))
			Same(t, "the size of "+sets[0], w.Count(sets[0]), len(ends(1, sets[0])))

			var among []string
			for set, endorsers := range atfund.EndorsedAmong(s, slices.Compact(slices.Sorted(slices.Values(circle)))) {
				among = append(among, set)
				Same(t, "the circle in "+set, endorsers, slices.DeleteFunc(ends(1, set), outside))
			}
			Same(t, fmt.Sprint("the sets among ", circle), fmt.Sprint(among), fmt.Sprint(ends(0, circle...)))

			did, afterSet := anyDID(), Pick(w, "", anySet())
			rest, _ := firstOf(ends(0, did), afterSet, 100)
			Same(t, "the sets of "+did, slices.Collect(atfund.EndorsedBy(s, did, afterSet)), rest)
		}
		for _, did := range dids {
			if w.Hidden[did] && w.OneIn(2) {
				w.SetStatus(did, "")
			}
		}
	}
}
