package index_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	. "endorsed/internal/testing/world"
)

// Each link that a lexicon declares, with the ways in which the history writes it.
var declared = []struct {
	nsid    string
	path    record.Path
	written func(*Doc) []string
}{
	{Activity, "contributors.contributorIdentity.uri", textsAt("contributors.#.contributorIdentity.uri")},
	{Project, "items.itemIdentifier.uri", textsAt("items.#.itemIdentifier.uri")},
	{Measurement, "subjects.uri", textsAt("subjects.#.uri")},
	{Board, "subject.uri", textsAt("subject.uri")}, // no app reads this one
	{Definition, "allowedIssuers.did", Issuers},
	{Award, "badge.uri", textsAt("badge.uri")},
	{Follow, "subject", textsAt("subject")},
}

func textsAt(path string) func(*Doc) []string {
	return func(d *Doc) []string { return d.Texts(path) }
}

func TestLinksAgreeWithAScan(t *testing.T) {
	t.Parallel()
	w := NewWorld(t, 5)
	found := map[record.Path]int{}
	for range 4 {
		w.Churn(400, Activity, Project, Measurement, Board, Definition, Award, Follow)
		w.Shuffle()
		w.ChangeStatuses()
		w.Upset()
		targets := []string{"nothing"}
		for range 60 {
			targets = append(targets, w.AnyDID(), w.AnyURI(Pick(w, Activity, Contributor, Definition), 2))
		}
		for _, link := range declared {
			for _, target := range targets {
				want := slices.DeleteFunc(w.All(link.nsid), func(d *Doc) bool { return !slices.Contains(link.written(d), target) })
				Same(t, fmt.Sprint(link.nsid, " ", link.path, " ", target), linking(w, link.nsid, link.path, target), slices.Sorted(slices.Values(URIsOf(want))))
				found[link.path] += len(want)
			}
		}
	}
	for path, count := range found {
		if count < 10 {
			t.Errorf("a weak test: %d links at %s", count, path)
		}
	}
}

// linking also checks that both ends of each link agree.
func linking(w *World, nsid string, path record.Path, target string) (uris []string) {
	s := w.Snapshot()
	table := s.Table(syntax.NSID(nsid))
	for e := range table.Linking(path, target) {
		if !e.LinksTo(path, target) || !slices.Contains(slices.Collect(e.Links(path)), target) {
			w.T.Errorf("%s does not link %s", e.URI(), target)
		}
		uris = append(uris, e.URI())
	}
	return slices.Sorted(slices.Values(uris))
}

func TestALinkIsFoundAmongManyOnEitherSide(t *testing.T) {
	const issuers record.Path = "allowedIssuers.did"
	x := NewDirect(t)
	allow := func(rkey string, from, to int) string {
		var list []Object
		for n := from; n < to; n++ {
			list = append(list, Object{"did": simnet.DID(n)})
		}
		return x.Put(Alder, Definition, rkey, Object{"allowedIssuers": list})
	}
	long := allow("long", 1, 100)
	for n := range 200 {
		allow(fmt.Sprint(n), 0, 2)
	}
	allow("other", 100, 101)
	s := x.Snapshot()
	table := s.Table(Definition)
	for n, want := range map[int]bool{0: false, 1: true, 99: true, 100: false, 101: false} {
		Same(t, fmt.Sprint("issuer ", n), table.Get(long).LinksTo(issuers, simnet.DID(n)), want)
	}
	Same(t, "a collection that is off", s.Table("com.example.nothing").Get(long).Exists(), false)
}
