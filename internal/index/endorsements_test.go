package index_test

import (
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
)

func TestTalliesCountEachVisibleEndorserOnce(t *testing.T) {
	t.Parallel()
	const fern, moss = "fern.example", "moss.example"
	w := newWorld(t, 0)
	for did, subjects := range map[string][]string{alder: {fern, moss}, birch: {fern}, cedar: {moss}, daisy: {fern, "lichen.example"}} {
		for _, subject := range subjects {
			w.put(did, fund, subject, object{"subject": subject})
		}
	}
	w.put(alder, "fund.at.endorse", "1", object{"uri": "https://" + fern})
	w.setStatus(daisy, "deactivated")
	w.flush()
	both, among := []string{fern, moss}, map[syntax.DID]bool{syntax.DID(cedar): true, syntax.DID(daisy): true}
	same(t, "first page", w.Tally(both, among, "", 2), index.Tally{Count: 3, Among: 1, Endorsers: []string{alder, birch}, More: true})
	same(t, "last page", w.Tally(both, nil, syntax.DID(birch), 1), index.Tally{Count: 3, Endorsers: []string{cedar}})
	same(t, "ranking", w.MostEndorsed(5), []index.Ranked{{Subject: fern, Count: 2}, {Subject: moss, Count: 2}})
	same(t, "sets", w.Sets(), map[string][]string{fern: {alder, birch}, moss: {alder, cedar}})
}
