package semble_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/apps/semble"
	"endorsed/internal/index"
	"endorsed/internal/testing/simnet"
	. "endorsed/internal/testing/world"
)

// A library has the naive model of Semble.
type library struct{ *Library }

// reasons returns every true reason why a URI is not served.
func (l *library) reasons(uri string) []index.Absence {
	switch d := l.Docs[uri]; {
	case !l.Written[uri]:
		return []index.Absence{index.NeverSeen}
	case d == nil:
		return []index.Absence{index.Deleted}
	case l.Hidden[d.DID]:
		return []index.Absence{index.Inactive}
	case d.Get("type").Str == "NOTE" && !d.Get("parentCard").Exists():
		return []index.Absence{index.Invalid}
	case d.Get("type").Str == "NOTE":
		return l.lacks(d.Get("parentCard.uri").Str)
	case d.NSID != l.Link:
		return nil
	}
	d := l.Docs[uri]
	if faults := l.faults(d); faults != nil {
		return faults
	}
	for _, twin := range l.Docs {
		if twin.NSID == l.Link && twin.DID == d.DID && twin.URI < uri && slices.Equal(ends(twin), ends(d)) && l.faults(twin) == nil {
			return []index.Absence{semble.Superseded}
		}
	}
	return nil
}

// detail says why a note or a link is invalid.
func (l *library) detail(d *Doc) string {
	switch {
	case d.NSID == l.Link:
		return `property "card.uri" names a card whose type is not "URL"`
	case d.Get("parentCard").Exists():
		return `property "parentCard.uri" names a card whose type is not "URL"`
	}
	return `property "parentCard" is missing or not a valid strongRef, and a note needs it`
}

func ends(link *Doc) []string { return link.Texts("card.uri", "collection.uri") }

func (l *library) lacks(targets ...string) (reasons []index.Absence) {
	for _, uri := range targets {
		switch target := l.Visible(uri); {
		case !l.Written[uri]:
			reasons = append(reasons, semble.Waiting)
		case target == nil || target.Get("type").Str == "NOTE" && !target.Get("parentCard").Exists():
			reasons = append(reasons, index.Cascade)
		case target.Get("type").Str == "NOTE":
			reasons = append(reasons, index.Invalid)
		}
	}
	return reasons
}

func (l *library) faults(link *Doc) []index.Absence {
	if reasons := l.lacks(ends(link)...); reasons != nil {
		return reasons
	}
	card, collection := l.Docs[ends(link)[0]], l.Docs[ends(link)[1]]
	// In an open collection, an adder has the same say over their own link as a collaborator has in a closed one.
	entitled := []string{collection.DID, link.DID}
	if collection.Get("accessType").Str == "CLOSED" {
		entitled = append(collection.Texts("collaborators"), collection.DID)
	}
	if card.DID != link.DID || !slices.Contains(entitled, link.DID) {
		return []index.Absence{semble.NotPermitted}
	}
	for _, r := range l.Removals {
		if slices.Contains(entitled, r.DID) && r.Get("removedLink.uri").Str == link.URI {
			return []index.Absence{semble.Removed}
		}
	}
	return nil
}

func (l *library) check(seen map[index.Absence]int) {
	l.T.Helper()
	served := map[string][]*Doc{}
	for _, uri := range append(slices.Sorted(maps.Keys(l.Written)), URIOf(Alder, l.Card, "unseen")) {
		d, reasons := l.Docs[uri], l.reasons(uri)
		want := index.Resolution{URI: uri, Deleted: reasons != nil}
		want.Type = map[string]string{l.Card: "card", l.Shelf: "collection", l.Link: "collection_link", l.Removal: l.Removal}[strings.Split(uri, "/")[3]]
		asked := simnet.CID(nil)
		if d != nil && !l.Hidden[d.DID] {
			want.CID, want.Duplicate = new(syntax.CID(d.CID)), l.OneIn(2)
			if want.Duplicate {
				asked = d.CID
			}
			if d.NSID == l.Link {
				want.Ends = map[string]string{"cardUri": ends(d)[0], "collectionUri": ends(d)[1]}
			}
		}
		got, err := l.Snapshot().Resolve(uri, asked)
		if reasons != nil {
			want.Reason = reasons[max(slices.Index(reasons, got.Reason), 0)]
		} else {
			served[d.NSID] = append(served[d.NSID], d)
		}
		if want.Reason == index.Invalid {
			want.Detail = l.detail(d)
		}
		if err != nil || l.Snapshot().Served(uri).Exists() == want.Deleted {
			l.T.Fatalf("%s: %v; served %v, want reasons %v", uri, err, l.Snapshot().Served(uri).Exists(), reasons)
		}
		Same(l.T, uri, got, want)
		seen[got.Reason]++
	}
	for _, nsid := range []string{l.Card, l.Shelf, l.Link} {
		l.Lists(index.Query{Collections: Only(nsid), First: 7}, served[nsid]...)
	}
	by := func(nsid, field, value string) index.Query {
		return index.Query{Collections: Only(nsid), Where: Where(field, index.Equal, value)}
	}
	for end, side := range []struct{ nsid, field, other string }{{l.Card, "cardUri", l.Shelf}, {l.Shelf, "collectionUri", l.Card}} {
		for _, d := range l.All(side.nsid) {
			var links, others []*Doc
			for _, link := range served[l.Link] {
				if ends(link)[end] == d.URI {
					links, others = append(links, link), append(others, l.Docs[ends(link)[1-end]])
				}
			}
			l.Lists(by(l.Link, side.field, d.URI), links...)
			l.Lists(by(side.other, side.field, d.URI), others...)
		}
	}
	for _, d := range l.All(l.Link) {
		Same(l.T, "served alone", len(l.List(by(l.Link, "uri", d.URI))) == 1, slices.Contains(served[l.Link], d))
	}
	const url = "https://fern.example/0"
	l.Lists(by(l.Card, "cardUrl", url), slices.DeleteFunc(served[l.Card], func(d *Doc) bool { return d.Texts("content.url", "url")[0] != url })...)
}

func TestShuffledSembleHistoriesAgreeWithAModel(t *testing.T) {
	t.Parallel()
	seen := map[index.Absence]int{}
	for seed, prefix := range []string{semble.Prefix, semble.Prefix + ".dev", semble.Prefix} {
		l := &library{NewLibrary(t, uint64(seed), prefix)}
		for range 250 {
			l.Step()
		}
		l.Shuffle()
		for part := range slices.Chunk(slices.Clone(l.Frames), 100) {
			l.Frames = part
			l.Pass(time.Second)
		}
		l.check(seen)
		l.SetStatus(Cedar, "deactivated")
		l.Reboot()
		l.check(seen)
	}
	if len(seen) != 10 || seen[semble.Removed] < 5 || seen[semble.Superseded] < 5 {
		t.Errorf("a weak test: it saw %v", seen)
	}
}

func TestServedRecordsFollowEachFewChanges(t *testing.T) {
	t.Parallel()
	l := &library{NewLibrary(t, 3, semble.Prefix)}
	for round := range 3 * Upsets {
		for range 15 {
			l.Step()
		}
		l.Shuffle()
		l.SetStatus(Pick(l.World, Alder, Birch, Cedar), Pick(l.World, "", "", "", "deactivated"))
		if round%3 == 0 {
			l.Upset()
		}
		l.Flush()
		l.check(map[index.Absence]int{})
	}
}
