package index_test

import (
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
	both, among := []string{fern, moss}, w.Circle([]string{Cedar, Daisy})
	Same(t, "first page", among.Tally(both, "", 2), index.Tally{Count: 3, Among: 1, Members: []string{Alder, Birch}, More: true})
	Same(t, "last page", w.Circle(nil).Tally(both, syntax.DID(Birch), 1), index.Tally{Count: 3, Members: []string{Cedar}})
	Same(t, "ranking", slices.Collect(w.LargestSets), []index.Ranked{{Subject: fern, Count: 2}, {Subject: moss, Count: 2}})
	Same(t, "sets", w.Sets(), map[string][]string{fern: {Alder, Birch}, moss: {Alder, Cedar}})
}
