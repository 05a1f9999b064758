package index_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
)

// A library is a world with Semble's collections under one prefix.
type library struct {
	*world
	card, shelf, link, removal string
	written                    map[string]bool
	removals                   []*doc // deleted ones too
}

func newLibrary(t *testing.T, seed uint64, prefix string) *library {
	catalog, err := record.NewCatalog("", prefix)
	if err != nil {
		t.Fatal(err)
	}
	return &library{
		world: newWorldOf(t, seed, catalog), written: map[string]bool{},
		card: prefix + ".card", shelf: prefix + ".collection", link: prefix + ".collectionLink", removal: prefix + ".collectionLinkRemoval",
	}
}

func urlCard(url string) object { return object{"type": "URL", "content": object{"url": url}} }

func note(parent any) object {
	return object{"type": "NOTE", "content": object{"text": "Worth a look"}, "parentCard": parent, "url": "https://fern.example/0"}
}

func shelf(access string, collaborators ...string) object {
	return object{"name": "Reading", "accessType": access, "collaborators": collaborators}
}

// Neither a link nor a removal needs a createdAt, so their sortAt follows their arrival.
func link(card, shelf string) object {
	return object{"card": ref(card), "collection": ref(shelf), "addedBy": alder, "addedAt": stamp(start), "createdAt": nil}
}

func removal(link, shelf string) object {
	return object{"removedLink": ref(link), "collection": ref(shelf), "removedAt": stamp(start), "createdAt": nil}
}

func (l *library) step() {
	anyone := func() string { return pick(l.world, alder, birch, cedar) }
	did := anyone()
	card := uriOf(pick(l.world, did, did, did, did, anyone()), l.card, pick(l.world, "0", "0", "1", "1", "2", "3", "unseen"))
	collection := uriOf(anyone(), l.shelf, pick(l.world, "0", "0", "0", "1", "1", "unseen"))
	var d *doc
	switch l.random.IntN(12) {
	case 0, 1:
		d = l.put(did, l.card, l.anyKey(3), urlCard("https://fern.example/"+l.anyKey(2)))
	case 2:
		d = l.put(did, l.card, pick(l.world, "3", "4", "5"), note(pick[any](l.world, ref(card), ref(card), ref(card), nil)))
	case 3, 4:
		d = l.put(did, l.shelf, l.anyKey(2), shelf(pick(l.world, "OPEN", "CLOSED"), some(l.world, 3, anyone)...))
	case 5:
		d = l.put(did, l.removal, simnet.TID(l.tick()), removal(uriOf(anyone(), l.link, l.anyKey(25)), collection))
		l.removals = append(l.removals, d)
	default:
		d = l.put(did, l.link, l.anyKey(25), link(card, collection))
	}
	if l.written[d.uri] = true; l.oneIn(7) || d.nsid == l.removal && l.oneIn(2) {
		l.remove(d.uri)
	}
}

// reasons returns every true reason why a URI is not served.
func (l *library) reasons(uri string) []index.Absence {
	switch d := l.docs[uri]; {
	case !l.written[uri]:
		return []index.Absence{index.NeverSeen}
	case d == nil:
		return []index.Absence{index.Deleted}
	case l.hidden[d.did]:
		return []index.Absence{index.Inactive}
	case d.Get("type").Str == "NOTE" && !d.Get("parentCard").Exists():
		return []index.Absence{index.Invalid}
	case d.Get("type").Str == "NOTE":
		return l.lacks(d.Get("parentCard.uri").Str)
	case d.nsid != l.link:
		return nil
	}
	d := l.docs[uri]
	if faults := l.faults(d); faults != nil {
		return faults
	}
	for _, twin := range l.docs {
		if twin.nsid == l.link && twin.did == d.did && twin.uri < uri && slices.Equal(ends(twin), ends(d)) && l.faults(twin) == nil {
			return []index.Absence{index.Superseded}
		}
	}
	return nil
}

func ends(link *doc) []string { return link.texts("card.uri", "collection.uri") }

func (l *library) lacks(targets ...string) (reasons []index.Absence) {
	for _, uri := range targets {
		switch target := l.shown(uri); {
		case !l.written[uri]:
			reasons = append(reasons, index.Waiting)
		case target == nil:
			reasons = append(reasons, index.Cascade)
		case target.Get("type").Str == "NOTE":
			reasons = append(reasons, index.Invalid)
		}
	}
	return reasons
}

func (l *library) faults(link *doc) []index.Absence {
	if reasons := l.lacks(ends(link)...); reasons != nil {
		return reasons
	}
	card, collection := l.docs[ends(link)[0]], l.docs[ends(link)[1]]
	// In an open collection, an adder has the same say over their own link as a collaborator has in a closed one.
	entitled := []string{collection.did, link.did}
	if collection.Get("accessType").Str == "CLOSED" {
		entitled = append(collection.texts("collaborators"), collection.did)
	}
	if card.did != link.did || !slices.Contains(entitled, link.did) {
		return []index.Absence{index.NotPermitted}
	}
	for _, r := range l.removals {
		if slices.Contains(entitled, r.did) && r.Get("removedLink.uri").Str == link.uri {
			return []index.Absence{index.Removed}
		}
	}
	return nil
}

func (l *library) check(seen map[index.Absence]int) {
	l.t.Helper()
	served := map[string][]*doc{}
	for _, uri := range append(slices.Sorted(maps.Keys(l.written)), uriOf(alder, l.card, "unseen")) {
		d, reasons := l.docs[uri], l.reasons(uri)
		want := index.Resolution{URI: uri, Deleted: reasons != nil}
		want.Type = map[string]string{l.card: "card", l.shelf: "collection", l.link: "collection_link", l.removal: l.removal}[strings.Split(uri, "/")[3]]
		asked := simnet.CID(nil)
		if d != nil && !l.hidden[d.did] {
			if want.CID, want.Duplicate = new(syntax.CID(d.cid)), l.oneIn(2); want.Duplicate {
				asked = d.cid
			}
			if d.nsid == l.link {
				want.CardURI, want.CollectionURI = ends(d)[0], ends(d)[1]
			}
		}
		got, err := l.Resolve(uri, asked)
		if reasons != nil {
			want.Reason = reasons[max(slices.Index(reasons, got.Reason), 0)]
		} else {
			served[d.nsid] = append(served[d.nsid], d)
		}
		if err != nil || (l.Get(uri) == nil) != want.Deleted {
			l.t.Fatalf("%s: %v; served %v, want reasons %v", uri, err, l.Get(uri) != nil, reasons)
		}
		same(l.t, uri, got, want)
		seen[got.Reason]++
	}
	for _, nsid := range []string{l.card, l.shelf, l.link} {
		l.lists(index.Query{Collection: syntax.NSID(nsid), First: 7}, served[nsid]...)
	}
	by := func(nsid, field, value string) index.Query {
		return index.Query{Collection: syntax.NSID(nsid), Where: where(field, index.Equal, value)}
	}
	for end, side := range []struct{ nsid, field, other string }{{l.card, "cardUri", l.shelf}, {l.shelf, "collectionUri", l.card}} {
		for _, d := range l.all(side.nsid) {
			var links, others []*doc
			for _, link := range served[l.link] {
				if ends(link)[end] == d.uri {
					links, others = append(links, link), append(others, l.docs[ends(link)[1-end]])
				}
			}
			l.lists(by(l.link, side.field, d.uri), links...)
			l.lists(by(side.other, side.field, d.uri), others...)
		}
	}
	for _, d := range l.all(l.link) {
		same(l.t, "listed alone", len(l.list(by(l.link, "uri", d.uri))) == 1, slices.Contains(served[l.link], d))
	}
	const url = "https://fern.example/0"
	l.lists(by(l.card, "cardUrl", url), slices.DeleteFunc(served[l.card], func(d *doc) bool { return d.texts("content.url", "url")[0] != url })...)
}

func TestShuffledSembleHistoriesAgreeWithAModel(t *testing.T) {
	t.Parallel()
	seen := map[index.Absence]int{}
	for seed, prefix := range []string{record.SemblePrefix, record.SemblePrefix + ".dev", record.SemblePrefix} {
		l := newLibrary(t, uint64(seed), prefix)
		for range 250 {
			l.step()
		}
		l.shuffle()
		for part := range slices.Chunk(slices.Clone(l.frames), 100) {
			l.frames = part
			l.pass(time.Second)
		}
		l.check(seen)
		l.setStatus(cedar, "deactivated")
		l.reboot()
		l.check(seen)
	}
	if len(seen) != 10 || seen[index.Removed] < 5 || seen[index.Superseded] < 5 {
		t.Errorf("a weak test: it saw %v", seen)
	}
}

func TestResolveRefusesWhatItCannotKnow(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, 0, record.SemblePrefix+".dev")
	production := l.put(alder, record.SemblePrefix+".card", "1", urlCard("https://fern.example"))
	l.flush()
	same(t, "rows of another environment", l.Footprint().Rows, 0)
	for uri, why := range map[string]string{
		production.uri: record.SemblePrefix + ".card is not indexed", "fern": `"fern"`,
		"at://" + alder + "/" + l.card: "record key", uriOf("alder.test", l.card, "1"): "must be a DID",
	} {
		if _, err := l.Resolve(uri, ""); !strings.Contains(fmt.Sprint(err), why) {
			t.Errorf("%s: got %v, want %q", uri, err, why)
		}
	}
}
