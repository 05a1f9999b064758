package lexicon

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/google/go-cmp/cmp"

	"endorsed/internal/testing/testkit"
)

func writeFiles(t testing.TB, files map[string]string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(expand(text)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// loadAll reads the built-in apps' documents, and then any in dir.
func loadAll(dir string, rename func(string) string) ([]*Type, error) {
	apps, _ := filepath.Glob(filepath.Join(testkit.Root(), "internal", "apps", "*", "lexicons"))
	var builtIn, folders []Folder
	for _, path := range apps {
		folder, err := Open(path, rename)
		if err != nil {
			return nil, err
		}
		builtIn = append(builtIn, folder)
	}
	if dir != "" {
		folder, err := Open(dir, nil)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", dir, err)
		}
		folders = append(folders, folder)
	}
	return Resolve(builtIn, folders, func(syntax.NSID) bool { return true })
}

func load(t testing.TB, dir string, rename func(string) string) map[string]*Type {
	t.Helper()
	records, err := loadAll(dir, rename)
	if err != nil {
		t.Fatal(err)
	}
	if !slices.IsSortedFunc(records, func(a, b *Type) int { return strings.Compare(a.ID, b.ID) }) {
		t.Error("records are not sorted")
	}
	byID := map[string]*Type{}
	for _, record := range records {
		byID[record.ID] = record
	}
	return byID
}

func loadType(t testing.TB, nsid string) *Type {
	t.Helper()
	return load(t, writeFiles(t, map[string]string{"all.json": everything}), nil)[nsid]
}

// outline describes each field of each object that t leads to, by "ID.name".
func outline(t *Type, fields map[string]string) string {
	switch t.Kind {
	case Array:
		return "[" + outline(t.Items, fields) + "]"
	case Union:
		var members []string
		for _, member := range t.Members {
			members = append(members, outline(member, fields))
		}
		return strings.Join(members, "|")
	case Object:
		if _, seen := fields[t.ID]; !seen {
			fields[t.ID] = "first " + t.primary
			for _, field := range t.Fields {
				fields[t.ID+"."+field.Name] = fmt.Sprint(outline(field.Type, fields), " ", field.Required)
			}
		}
		return t.ID
	case Unknown:
		if t.ID != "" {
			return "missing " + t.ID
		}
	case String:
		return "string(" + t.Format + ")"
	}
	return map[Kind]string{Integer: "integer", Boolean: "boolean", Bytes: "bytes", CIDLink: "link", Blob: "blob", Unknown: "unknown"}[t.Kind]
}

func TestBuiltinsMatchThePublishedLexicons(t *testing.T) {
	sources := map[string]source{}
	for _, dir := range []string{"lexicons", "lexicons-more"} {
		for _, src := range open(t, testkit.Shared(t, dir)).sources {
			sources[src.ID] = src
		}
	}
	// Leaflet adds kinds of block often, so each is kept as plain JSON.
	sources["pub.leaflet.pages.linearDocument"].Defs["block"].Properties["block"] = &schema{Type: "unknown"}
	// Every record's own labels field hides this one.
	delete(sources["app.bsky.actor.profile"].Defs["main"].Record.Properties, "labels")
	// Receipts are written with this property, though it is not published.
	sources["org.hypercerts.funding.receipt"].Defs["main"].Record.Properties["matchingReceipt"] = &schema{Type: "ref", Ref: "com.atproto.repo.strongRef"}
	builtins := load(t, "", nil)
	delete(builtins, "app.certified.temp.graph.endorsement") // never published
	// The data sets have no copy of these.
	delete(builtins, "app.certified.feed.like")
	delete(builtins, "at.margin.note")

	published, ours := map[string]string{}, map[string]string{}
	for _, record := range link(sources) {
		if builtins[record.ID] != nil {
			outline(record, published)
		}
	}
	for _, record := range builtins {
		outline(record, ours)
	}
	// at.fund's funding records are served without the published formats, so only their shapes are compared.
	format := regexp.MustCompile(`\(.*\)`)
	for _, fields := range []map[string]string{published, ours} {
		for name, shape := range fields {
			if strings.HasPrefix(name, "fund.at.") && !strings.Contains(name, "endorse") {
				fields[name] = format.ReplaceAllString(shape, "")
			}
		}
	}
	if diff := cmp.Diff(published, ours); diff != "" {
		t.Errorf("-published +ours:\n%s", diff)
	}
}

func TestLoadPublishedLexicons(t *testing.T) {
	fields := map[string]string{}
	records := load(t, testkit.Shared(t, "lexicons"), nil)
	outline(records["org.hypercerts.claim.activity"], fields)
	const list = "pub.leaflet.blocks.unorderedList#listItem"
	if got := fields[list+".children"]; got != "["+list+"] false" || records["app.certified.location"] == nil {
		t.Errorf("got %d records, and a list's children are %q", len(records), got)
	}
}

func TestBuiltinsAreCompleteUnderAnotherPrefix(t *testing.T) {
	records := load(t, "", strings.NewReplacer("network.cosmik.", "network.cosmik.dev.").Replace)
	fields := map[string]string{}
	for _, record := range records {
		outline(record, fields)
		if record.Description == "" {
			t.Errorf("%s has no description", record.ID)
		}
	}
	for name, shape := range fields {
		if strings.Contains(shape, "missing") || strings.Contains(name, "cosmik") && !strings.Contains(name, ".dev.") {
			t.Errorf("%s is %s", name, shape)
		}
	}
	const want = "network.cosmik.dev.card#urlContent|network.cosmik.dev.card#noteContent|unlisted.member true"
	if got := fields["network.cosmik.dev.card.content"]; got != want || len(records) != len(load(t, "", nil)) {
		t.Errorf("got %d records, and a card's content is %s", len(records), got)
	}
}

func recordWith(nsid, properties string) string {
	return `{'lexicon':1,'id':'` + nsid + `','defs':{'main':{'type':'record','record':{'type':'object','properties':{` + properties + `}}}}}`
}

var references = expand(`{'lexicon':1,'id':'a.b.c','defs':{
	'main':{'type':'record','record':{'type':'object','required':['list','nullable'],'nullable':['nullable'],'properties':{
		'$type':{'type':'string'}, 'nullable':{'type':'integer'}, 'inline':{'type':'object'},
		'list':{'type':'ref','ref':'#list'}, 'word':{'type':'ref','ref':'lex:a.b.c#word'}, 'token':{'type':'ref','ref':'#token'},
		'loop':{'type':'ref','ref':'#loop'}, 'lost':{'type':'ref','ref':'#lost'},
		'empty':{'type':'union','refs':[]}, 'mixed':{'type':'union','refs':['#main','#word']},
		'partial':{'type':'union','refs':['#main','x.y.z']}, 'twice':{'type':'union','refs':['#main','a.b.c']}}}},
	'list':{'type':'array','maxLength':3,'items':{'type':'ref','ref':'#main'}},
	'loop':{'type':'array','items':{'type':'ref','ref':'#loop'}},
	'word':{'type':'string','format':'did','maxLength':9}, 'token':{'type':'token'}}}`)

func TestLoadFollowsReferences(t *testing.T) {
	got := map[string]string{}
	outline(load(t, writeFiles(t, map[string]string{"c.json": references}), nil)["a.b.c"], got)
	want := map[string]string{
		"a.b.c": "first list", "a.b.c.nullable": "integer false", "a.b.c.inline": " false", "": "first ",
		"a.b.c.list": "[a.b.c] true", "a.b.c.word": "string(did) false", "a.b.c.token": "string() false",
		"a.b.c.loop": "[unknown] false", "a.b.c.lost": "missing a.b.c#lost false", "a.b.c.twice": "a.b.c false",
		"a.b.c.empty": "unknown false", "a.b.c.mixed": "unknown false", "a.b.c.partial": "unknown false",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func FuzzDocument(f *testing.F) {
	f.Add(everything, expand(`{'tree':{'a':'x','r':1},'self':{'ints':[1]}}`))
	f.Add(references, expand(`{'list':[{'list':[]}],'loop':[[]],'twice':{'list':[]}}`))
	f.Fuzz(func(t *testing.T, text, body string) {
		doc, err := parseDocument([]byte(text))
		if err != nil {
			return
		}
		for _, record := range link(map[string]source{doc.ID: {document: doc, rename: func(nsid string) string { return nsid }}}) {
			if outline(record, map[string]string{}) != doc.ID {
				t.Errorf("the record of %s is %+v", doc.ID, record)
			}
			_, _ = record.Clean(body)
		}
	})
}

func TestAReplacedLexiconKeepsItsUnpublishedProperties(t *testing.T) {
	const receipt = "org.hypercerts.funding.receipt"
	document := `{"lexicon":1,"id":"` + receipt + `","defs":{"main":{"type":"record","record":{"type":"object","properties":{"amount":{"type":"string"}}}}}}`
	types, err := loadAll(testkit.Lexicons(t, document), nil)
	if err != nil {
		t.Fatal(err)
	}
	fields := types[slices.IndexFunc(types, func(record *Type) bool { return record.ID == receipt })].Fields
	if len(fields) != 2 || fields[1].Name != "matchingReceipt" || fields[1].Type.Kind != Object {
		t.Fatalf("the fields are %+v", fields)
	}
}
