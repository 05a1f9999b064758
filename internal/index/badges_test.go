package index_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"endorsed/internal/index"
	"endorsed/internal/testing/simnet"
)

func search(edges []*doc, viewer string, degree int) (reached []index.Reached) {
	distance := map[string]int{viewer: 0}
	for d := 1; d <= degree; d++ {
		via := map[string][]string{}
		for _, edge := range edges {
			from, started := distance[edge.did]
			if _, known := distance[subjectOf(edge)]; started && from == d-1 && !known {
				via[subjectOf(edge)] = append(via[subjectOf(edge)], edge.did)
			}
		}
		for _, did := range slices.Sorted(maps.Keys(via)) {
			account := index.Reached{DID: did, Degree: d}
			if distance[did] = d; d > 1 {
				account.Via = slices.Compact(slices.Sorted(slices.Values(via[did])))
			}
			reached = append(reached, account)
		}
	}
	return reached
}

func TestClosuresAndResponsesAgreeWithASearch(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 3)
	var atDegree [4]int
	var shared, answered int
	for range 15 {
		w.churn(80, definition, award, award, award, award, response)
		open := ref(w.put(w.anyDID(), definition, "open", nil).uri)
		for range 8 { // most of the random awards are no edges
			w.put(w.anyDID(), award, w.anyKey(keys[award]), object{"badge": open, "subject": w.anyDID()})
		}
		if w.shuffle(); w.oneIn(3) {
			w.changeStatuses()
		}
		w.flush()
		edges, responses := w.edges(), w.all(response)
		for n := range accounts + 1 {
			for degree := 1; degree <= index.MaxDegree; degree++ {
				got, truncated := w.Closure(simnet.DID(n), degree)
				same(t, fmt.Sprintf("account %d to degree %d", n, degree), got, search(edges, simnet.DID(n), degree))
				same(t, "truncated", truncated, false)
				for _, account := range got {
					atDegree[account.Degree]++
					shared += len(account.Via) / 2
				}
			}
		}
		for _, a := range w.all(award) {
			got, want := w.Response(w.Get(a.uri)), w.responseTo(a, responses)
			if (got == nil) != (want == nil) || got != nil && got.URI() != want.uri {
				t.Fatalf("the response to %s is %v, want %v", a.uri, got, want)
			} else if got != nil {
				answered++
			}
		}
	}
	if atDegree[3] < 5 || shared < 20 || answered < 20 {
		t.Errorf("a weak test: %v by degree, %d with several endorsers, %d responses", atDegree[1:], shared, answered)
	}
}

func (x direct) endorse(from, to int) {
	x.put(simnet.DID(from), award, fmt.Sprint(to), object{"badge": ref(uriOf(alder, definition, "1")), "subject": simnet.DID(to)})
}

func TestAClosureIsCutAtItsOutermostRing(t *testing.T) {
	t.Parallel()
	const inner, limit = 70, 3000
	x := newDirect()
	x.put(alder, definition, "1", nil)
	var endorsers []string
	for n := 1; n <= inner; n++ {
		x.endorse(0, n)
		x.endorse(n, 0)
		x.endorse(n, inner+1)
		endorsers = append(endorsers, simnet.DID(n))
	}
	for n := limit; n > inner+1; n-- {
		x.endorse(1, n)
	}
	check := func(degree int, wantTruncated bool) {
		t.Helper()
		got, truncated := x.Closure(alder, degree)
		if len(got) != limit || got[limit-1].DID != simnet.DID(limit) || truncated != wantTruncated {
			t.Fatalf("degree %d: %d accounts, truncated %v", degree, len(got), truncated)
		}
		same(t, "via", got[inner].Via, endorsers[:64])
	}
	check(3, false)
	x.endorse(limit, limit+1)
	check(2, false)
	check(3, true)
	x.endorse(2, limit+2)
	check(2, true)
}

func TestAClosureFollowsSoManyAwardsOfARing(t *testing.T) {
	t.Parallel()
	x := newDirect()
	x.put(alder, definition, "1", nil)
	for _, edge := range [][2]int{{0, 1}, {0, 2}, {1, 3}, {1, 4}, {2, 5}, {3, 6}} {
		x.endorse(edge[0], edge[1])
	}
	for fanOut, want := range map[int]int{3: 6, 2: 4} {
		got, truncated := x.ClosureWithin(alder, 3, fanOut)
		if len(got) != want || truncated != (want < 6) {
			t.Errorf("following %d awards: %v, truncated %v", fanOut, got, truncated)
		}
	}
}
