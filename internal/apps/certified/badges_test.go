package certified_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"endorsed/internal/apps/certified"
	"endorsed/internal/testing/simnet"
	. "endorsed/internal/testing/world"
)

// A world has the naive models of Certified.
type world struct{ *World }

func newWorld(t *testing.T, seed uint64) *world { return &world{NewWorld(t, seed)} }

func search(edges []*Doc, viewer string, degree int) (reached []certified.Reached) {
	distance := map[string]int{viewer: 0}
	for d := 1; d <= degree; d++ {
		via := map[string][]string{}
		for _, edge := range edges {
			from, started := distance[edge.DID]
			if _, known := distance[SubjectOf(edge)]; started && from == d-1 && !known {
				via[SubjectOf(edge)] = append(via[SubjectOf(edge)], edge.DID)
			}
		}
		for _, did := range slices.Sorted(maps.Keys(via)) {
			account := certified.Reached{DID: did, Degree: d}
			distance[did] = d
			if d > 1 {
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
		w.Churn(80, Definition, Award, Award, Award, Award, Response)
		open := Ref(w.Put(w.AnyDID(), Definition, "open", nil).URI)
		for range 8 { // most of the random awards are no edges
			w.Put(w.AnyDID(), Award, w.AnyKey(Keys[Award]), Object{"badge": open, "subject": w.AnyDID()})
		}
		w.Shuffle()
		if w.OneIn(3) {
			w.ChangeStatuses()
		}
		w.Upset()
		edges, responses := w.edges(), w.All(Response)
		for n := range Accounts + 1 {
			for degree := 1; degree <= certified.MaxDegree; degree++ {
				got, truncated := certified.Closure(w.Snapshot(), simnet.DID(n), degree)
				Same(t, fmt.Sprintf("account %d to degree %d", n, degree), got, search(edges, simnet.DID(n), degree))
				Same(t, "truncated", truncated, false)
				for _, account := range got {
					atDegree[account.Degree]++
					shared += len(account.Via) / 2
				}
			}
		}
		for _, a := range w.All(Award) {
			got, want := certified.Response(w.Snapshot().Served(a.URI)), w.responseTo(a, responses)
			if got.Exists() != (want != nil) || got.Exists() && got.URI() != want.URI {
				t.Fatalf("the response to %s is %v, want %v", a.URI, got, want)
			} else if got.Exists() {
				answered++
			}
		}
	}
	if atDegree[3] < 5 || shared < 20 || answered < 20 {
		t.Errorf("a weak test: %v by degree, %d with several endorsers, %d responses", atDegree[1:], shared, answered)
	}
}

func endorse(x Direct, from, to int) {
	x.Put(simnet.DID(from), Award, fmt.Sprint(to), Object{"badge": Ref(URIOf(Alder, Definition, "1")), "subject": simnet.DID(to)})
}

func TestAClosureIsCutAtItsOutermostRing(t *testing.T) {
	t.Parallel()
	const inner, limit = 70, 3000
	x := NewDirect(t)
	x.Put(Alder, Definition, "1", nil)
	var endorsers []string
	for n := 1; n <= inner; n++ {
		endorse(x, 0, n)
		endorse(x, n, 0)
		endorse(x, n, inner+1)
		endorsers = append(endorsers, simnet.DID(n))
	}
	for n := limit; n > inner+1; n-- {
		endorse(x, 1, n)
	}
	check := func(degree int, wantTruncated bool) {
		t.Helper()
		got, truncated := certified.Closure(x.Snapshot(), Alder, degree)
		if len(got) != limit || got[limit-1].DID != simnet.DID(limit) || truncated != wantTruncated {
			t.Fatalf("degree %d: %d accounts, truncated %v", degree, len(got), truncated)
		}
		Same(t, "via", got[inner].Via, endorsers[:64])
	}
	check(3, false)
	endorse(x, limit, limit+1)
	check(2, false)
	check(3, true)
	endorse(x, 2, limit+2)
	check(2, true)
}

func TestAClosureFollowsSoManyAwardsOfARing(t *testing.T) {
	t.Parallel()
	x := NewDirect(t)
	x.Put(Alder, Definition, "1", nil)
	for _, edge := range [][2]int{{0, 1}, {0, 2}, {1, 3}, {1, 4}, {2, 5}, {3, 6}} {
		endorse(x, edge[0], edge[1])
	}
	for fanOut, want := range map[int]int{3: 6, 2: 4} {
		got, truncated := certified.ClosureWithin(x.Snapshot(), Alder, 3, fanOut)
		if len(got) != want || truncated != (want < 6) {
			t.Errorf("following %d awards: %v, truncated %v", fanOut, got, truncated)
		}
	}
}

func (w *world) responseTo(a *Doc, responses []*Doc) (newest *Doc) {
	for _, r := range responses {
		if r.DID == SubjectOf(a) && r.Get("badgeAward.uri").Str == a.URI {
			newest = r
		}
	}
	return newest
}

// edges returns the awards that make up the endorsement graph.
func (w *world) edges() []*Doc {
	responses := w.All(Response)
	return slices.DeleteFunc(w.All(Award), func(a *Doc) bool {
		badge, subject, answer := w.Visible(a.Get("badge.uri").Str), SubjectOf(a), w.responseTo(a, responses)
		return badge == nil || badge.Get("badgeType").Str != "endorsement" ||
			badge.Get("allowedIssuers").Exists() && !slices.Contains(Issuers(badge), a.DID) ||
			strings.Contains(a.Get("subject").Raw, "at://") || subject == a.DID || w.Hidden[subject] ||
			answer != nil && answer.Get("response").Str == "rejected"
	})
}
