package apps_test

import (
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/app"
	"endorsed/internal/apps/semble"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
	. "endorsed/internal/testing/world"
)

// looseFolder has every app's lexicons, with plain strings where they declare links.
func looseFolder(t *testing.T) string {
	formats := regexp.MustCompile(`"format": *"(did|at-uri)"`)
	documents := []string{`{"lexicon":1,"id":"com.example.looseRef","defs":{"main":
		{"type":"object","required":["uri","cid"],"properties":{"uri":{"type":"string"},"cid":{"type":"string"}}}}}`}
	for _, a := range nodetest.Apps() {
		names, _ := fs.Glob(a.Lexicons, "lexicons/*")
		for _, name := range names {
			text, _ := fs.ReadFile(a.Lexicons, name)
			loose := strings.ReplaceAll(string(text), `"ref": "com.atproto.repo.strongRef"`, `"ref": "com.example.looseRef"`)
			documents = append(documents, formats.ReplaceAllString(loose, `"format": "other"`))
		}
	}
	return testkit.Lexicons(t, documents...)
}

func TestJoinsSurviveLexiconsThatDeclareNoLinks(t *testing.T) {
	l := NewLibrary(t, 6, semble.Prefix)
	l.Churn(600, slices.Sorted(maps.Keys(Keys))...)
	for range 200 {
		l.Step()
	}
	l.Put(Alder, Receipt, "1", Object{"for": Ref(URIOf(Alder, Activity, "1")), "matchingReceipt": Ref(URIOf(Birch, Receipt, "1"))})
	l.Flush()
	loose := nodetest.CatalogOf(app.Choice{Lexicons: []string{looseFolder(t)}})
	compared := map[string]bool{}
	for _, d := range l.Docs {
		strict, row := l.Index.Catalog.Get(syntax.NSID(d.NSID)), record.Record{Ref: record.Ref{URI: d.URI}, CID: syntax.CID(d.CID), Body: d.Raw}
		want, got := strict.Facts(row), loose.Get(strict.NSID).Facts(row)
		for _, relied := range loose.Get(strict.NSID).Relies {
			// Without formats, a bare string in a union cannot be told from another member's.
			if want.Link(relied) != "" && d.Get("subject").Str == "" && d.NSID != Activity || d.NSID == Follow {
				Same(t, d.URI+" "+string(relied), got.Link(relied), want.Link(relied))
				compared[d.NSID+" "+string(relied)] = true
			}
		}
	}
	if len(compared) < 18 {
		t.Errorf("a weak test: it compared %v", compared)
	}
}

func TestARemovalOutlastsARunThatIndexesItWithoutItsApp(t *testing.T) {
	l := NewLibrary(t, 0, semble.Prefix)
	shelf, card := l.Put(Alder, l.Shelf, "1", Shelf("OPEN")), l.Put(Alder, l.Card, "1", URLCard("https://fern.example"))
	link := l.Put(Alder, l.Link, "1", Link(card.URI, shelf.URI))
	l.Remove(l.Put(Alder, l.Removal, "1", Removal(link.URI, shelf.URI)).URI)
	l.Pass(2 * record.Retention)

	for _, collections := range [][]string{nil, {l.Removal}} { // with the link, and without it
		plain := nodetest.CatalogOf(app.Choice{
			Apps: []string{app.None}, Lexicons: []string{filepath.Join("semble", "lexicons")}, Collections: collections,
		})
		if err := nodetest.Join(t, l.Redis, node.Config{Catalog: plain, Now: l.Time}).Sweep(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	l.Reboot()
	resolved, err := l.Snapshot().Resolve(link.URI, "")
	Same(t, "the link", resolved.Reason, semble.Removed)
	Same(t, "the error", err, nil)
}
