package semble_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/apps/semble"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
	. "endorsed/internal/testing/world"
)

// published returns a folder of the lexicons that Semble ships, rewritten for a prefix.
func published(t *testing.T, prefix string) string {
	var documents []string
	for _, dir := range []string{"lexicons/network/cosmik", "lexicons-more/network/cosmik", "lexicons-more/at/margin"} {
		names, _ := filepath.Glob(filepath.Join(testkit.Shared(t, dir), "*.json"))
		for _, name := range names {
			text, err := os.ReadFile(name)
			testkit.Must(t, err)
			documents = append(documents, strings.ReplaceAll(string(text), semble.Prefix+".", prefix+"."))
		}
	}
	return testkit.Lexicons(t, documents...)
}

func rootOf(nsid string) string {
	parts := strings.Split(nsid, ".")
	for i := 1; i < len(parts); i++ {
		parts[i] = strings.ToUpper(parts[i][:1]) + parts[i][1:]
	}
	return strings.Join(parts, "")
}

func TestWhatSembleTakesIsServedWhole(t *testing.T) {
	t.Parallel()
	const dev = semble.Prefix + ".dev"
	for name, test := range map[string]struct{ prefix, folder string }{
		"built in":                    {semble.Prefix, ""},
		"built in, under a prefix":    {dev, ""},
		"its folder":                  {semble.Prefix, semble.Prefix},
		"its folder, under a prefix":  {dev, semble.Prefix},
		"a folder for that very name": {dev, dev},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var folders []string
			if test.folder != "" {
				folders = []string{published(t, test.folder)}
			}
			s := newSite(t, test.prefix, folders...)
			Same(t, "the warnings", s.warnings, nil)
			Same(t, "the collections", len(s.Index.Catalog.All), 10)
			checkForms(s, test.prefix)
		})
	}
}

func checkForms(s *site, prefix string) {
	const spaced, epoch, hidden = "https://fern.example/a b.pdf", "1970-01-01T00:00:00Z", "(hidden)"
	card, shelf, link := prefix+".card", prefix+".collection", prefix+".collectionLink"
	cjk := func(count int) string { return strings.Repeat("書", count) }
	saved := s.Put(Alder, card, "saved", URLCard(spaced)).URI
	open := s.Put(Alder, shelf, "open", Shelf("OPEN")).URI
	other := s.Put(Alder, shelf, "other", Shelf("OPEN")).URI
	note := func(nsid, text string) Object {
		return Object{"type": "NOTE", "parentCard": Ref(saved), "content": Object{"$type": nsid + "#noteContent", "text": text}}
	}
	pictured := Object{"type": "URL", "content": Object{"url": "https://fern.example", "metadata": Object{"imageUrl": "//fern.example/a b.png"}}}
	linked := func(to string, at any) Object {
		return Object{"card": Object{"uri": saved}, "collection": Object{"uri": to}, "addedBy": Alder, "addedAt": at}
	}
	union := "content { ... on N" + rootOf(card)[1:]
	text, address := union+"NoteContent { text } }", union+"UrlContent { url } }"
	long := "https://fern.example/" + strings.Repeat("x", 9000)
	tests := []struct {
		nsid            string
		fields          Object
		selection, want string
	}{
		{shelf, Object{"name": cjk(100), "accessType": "OPEN"}, "name", cjk(100)},
		{shelf, Object{"name": " " + cjk(100) + "\n", "accessType": "OPEN"}, "name", " " + cjk(100) + "\n"},
		{shelf, Object{"name": cjk(101), "accessType": "OPEN"}, "name", cjk(101)},
		{shelf, Object{"name": "a", "description": cjk(500), "accessType": "OPEN"}, "description", cjk(500)},
		{shelf, Object{"name": "a"}, "accessType", "CLOSED"},
		{shelf, Object{"name": 7}, "name", hidden},
		{card, note(card, cjk(10001)), text, cjk(10001)},
		{card, note(semble.Prefix+".card", "As production names it"), text, "As production names it"},
		{card, Object{"type": "NOTE", "content": Object{"text": "a"}, "parentCard": Object{"uri": saved}}, "parentCard { uri }", saved},
		{card, Object{"type": "NOTE", "content": Object{"text": "a"}, "parentCard": Ref(saved), "url": spaced}, "url", spaced},
		{card, Object{"type": "URL", "content": Object{"$type": card + "#urlContent", "url": spaced}}, address, spaced},
		{card, URLCard(" https://fern.example/\u3000x\t"), address, " https://fern.example/\u3000x\t"},
		{card, URLCard(long), address, long},
		{card, URLCard("fern.example/a b"), address, hidden},
		{card, pictured, union + "UrlContent { metadata { imageUrl } } }", "//fern.example/a b.png"},
		{link, linked(open, "2026-01-15"), "addedAt", "2026-01-15T00:00:00Z"},
		{link, linked(other, "yesterday"), "addedAt", hidden},
		{link + "Removal", Object{"collection": Ref(open), "removedLink": Object{"uri": URIOf(Birch, link, "1")}, "removedAt": "now"}, "removedAt", epoch},
		{prefix + ".follow", Object{"subject": Birch, "createdAt": "yesterday"}, "createdAt", epoch},
		{prefix + ".connection", Object{"source": spaced, "target": saved, "note": cjk(1000), "createdAt": nil}, "note", cjk(1000)},
		{marginCollection, Object{"name": cjk(100)}, "name", cjk(100)},
		{marginCollection, Object{"name": "a", "description": cjk(500)}, "description", cjk(500)},
		{marginCollection, Object{"name": "a", "createdAt": "Thu, 15 Jan 2026 10:30:00 GMT"}, "createdAt", "2026-01-15T10:30:00Z"},
		{marginBookmark, Object{"source": spaced}, "source", spaced},
		{marginBookmark, Object{"source": spaced, "createdAt": 1768473000500}, "createdAt", "2026-01-15T10:30:00.5Z"},
		{marginBookmark, Object{"source": spaced, "createdAt": int64(1) << 60}, "createdAt", epoch},
		{marginBookmark, Object{"source": spaced, "createdAt": nil}, "createdAt", epoch},
		{marginBookmark, Object{"source": "no address"}, "source", hidden},
		{marginNote, Object{"motivation": "bookmarking", "target": Object{"source": spaced}}, "target { source }", spaced},
		{marginNote, Object{"target": Object{"source": spaced}}, "motivation", ""},
		{marginItem, Object{"collection": open, "annotation": saved, "createdAt": "2026-01-15 12:30:00+02:00"}, "createdAt", "2026-01-15T10:30:00Z"},
	}
	for i, test := range tests {
		s.Put(Alder, test.nsid, fmt.Sprint(i), test.fields)
	}
	s.Flush()
	for i, test := range tests {
		value := s.ask(fmt.Sprintf("%sByUri(uri: %q) { %s }", rootOf(test.nsid), URIOf(Alder, test.nsid, fmt.Sprint(i)), test.selection))
		got := hidden
		for value.IsObject() {
			value = value.Get("*")
			got = value.Str
		}
		Same(s.T, fmt.Sprintf("case %d, %s", i, test.selection), got, test.want)
	}
	for root, want := range map[string]int64{
		fmt.Sprintf("cardsForUrl(url: %q)", spaced):                              3,
		fmt.Sprintf("atMarginNote(where: {target: {source: {eq: %q}}})", spaced): 2,
	} {
		Same(s.T, root, s.ask(root+" { totalCount }").Get("totalCount").Int(), want)
	}
}

func TestAFolderKeepsTheEnvironmentsThatItNames(t *testing.T) {
	t.Parallel()
	var documents []string
	for _, nsid := range []string{"network.cosmik.card", "network.cosmik.dev.card", "network.cosmik.local.card"} {
		documents = append(documents, fmt.Sprintf(`{"lexicon":1,"id":%q,"defs":{"main":{"type":"record","record":{"type":"object"}}}}`, nsid))
	}
	s := newSite(t, semble.Prefix+".dev", testkit.Lexicons(t, documents...))
	var cards []syntax.NSID
	for _, nsid := range s.Index.Catalog.Streamed() {
		if nsid.Name() == "card" {
			cards = append(cards, nsid)
		}
	}
	Same(t, "the cards", cards, []syntax.NSID{"network.cosmik.card", "network.cosmik.dev.card", "network.cosmik.local.card"})
}

func TestARecordsParentsAreWhatSembleLooksUp(t *testing.T) {
	t.Parallel()
	l := NewLibrary(t, 0, semble.Prefix)
	card, shelf, link := URIOf(Alder, l.Card, "1"), URIOf(Alder, l.Shelf, "1"), URIOf(Alder, l.Link, "1")
	stray := URLCard("https://fern.example")
	stray["parentCard"], stray["provenance"] = Ref(card), Object{"via": Ref(card)}
	for _, test := range []struct {
		nsid   string
		fields Object
		want   []string
	}{
		{l.Card, Note(Ref(card)), []string{card}},
		{l.Card, stray, nil},
		{l.Link, Link(card, shelf), []string{card, shelf}},
		{l.Removal, Removal(link, shelf), []string{link}},
		{"network.cosmik.follow", Object{"subject": shelf}, []string{shelf}},
		{"network.cosmik.follow", Object{"subject": Birch}, nil},
		{"network.cosmik.connection", Object{"source": card, "target": card}, nil},
		{marginItem, Object{"annotation": card, "collection": shelf}, []string{card, shelf}},
	} {
		d := l.Put(Birch, test.nsid, "1", test.fields)
		collection := nodetest.Catalog().Get(syntax.NSID(test.nsid))
		facts := collection.Facts(record.Record{Ref: record.Ref{URI: d.URI}, CID: syntax.CID(d.CID), Body: d.Raw})
		var got []string
		for _, path := range collection.Parents {
			if parent := facts.Link(path); parent != "" {
				got = append(got, parent)
			}
		}
		Same(t, d.Raw, got, test.want)
		Same(t, d.Raw, facts.Violation, nil)
	}
}
