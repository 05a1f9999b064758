package lexicon

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/jsontree"
)

const linkingLexicon = `{'lexicon':1, 'id':'com.example.links', 'defs':{
	'main': {'type':'record', 'record':{'type':'object', 'properties':{
		'did':   {'type':'string', 'format':'did'},
		'uri':   {'type':'string', 'format':'at-uri'},
		'ref':   {'type':'ref', 'ref':'com.atproto.repo.strongRef'},
		'inner': {'type':'object', 'properties':{'did':{'type':'ref', 'ref':'#id'}, 'text':{'type':'string'}}},
		'refs':  {'type':'array', 'maxLength':2, 'items':{'type':'ref', 'ref':'com.atproto.repo.strongRef'}},
		'grid':  {'type':'array', 'items':{'type':'array', 'items':{'type':'ref', 'ref':'#id'}}},
		'party': {'type':'union', 'refs':['#name', '#account', 'com.atproto.repo.strongRef']},
		'crowd': {'type':'array', 'items':{'type':'union', 'refs':['#name', '#account']}},
		'mixed': {'type':'union', 'refs':['#word', '#id', 'com.atproto.repo.strongRef']},
		'open':  {'type':'union', 'refs':['com.example.absent', '#account']},
		'one':   {'type':'union', 'refs':['#named']},
		'self':  {'type':'ref', 'ref':'#main'},
		'text':  {'type':'string'},
		'texts': {'type':'array', 'items':{'type':'string'}},
		'url':   {'type':'string', 'format':'uri'},
		'who':   {'type':'string', 'format':'at-identifier'},
		'any':   {'type':'unknown'},
		'lost':  {'type':'ref', 'ref':'com.example.absent'}}}},
	'id':      {'type':'string', 'format':'did'},
	'word':    {'type':'string'},
	'name':    {'type':'object', 'required':['name'], 'properties':{'name':{'type':'string'}}},
	'named':   {'type':'object', 'required':['name','did'], 'properties':{'name':{'type':'string'}, 'did':{'type':'string', 'format':'did'}}},
	'account': {'type':'object', 'required':['did'], 'properties':{'did':{'type':'string', 'format':'did'}}}}}`

// Each link is written as path=target.
var linkings = []struct{ name, body, want string }{
	{"at the top", `{'uri':'URI','ref':{'uri':'URI','cid':'CID'},'did':'DID'}`, "did=DID ref.uri=URI uri=URI"},
	{"nested", `{'inner':{'did':'DID','text':'DID'}}`, "inner.did=DID"},
	{"in an array", `{'refs':[{'uri':'URIb','cid':'CID'},{'uri':'URIa','cid':'CID'}]}`, "refs.uri=URIb refs.uri=URIa"},
	{"in arrays of arrays", `{'grid':[['did:web:b.example','DID'],[],['DID']]}`, "grid=did:web:b.example grid=DID grid=DID"},
	{"in a recursive type", `{'self':{'did':'DID','self':{'self':{'uri':'URI'}}}}`, "self.did=DID self.self.self.uri=URI"},

	{"in a union, by $type", `{'party':{'$type':'com.atproto.repo.strongRef','did':'DID','uri':'URI','cid':'CID'}}`, "party.uri=URI"},
	{"in a union, by shape", `{'party':{'did':'DID'}}`, "party.did=DID"},
	{"in an array of unions", `{'crowd':[{'name':'DID'},{'did':'DID'},'did:web:b.example']}`, "crowd.did=DID crowd.did=did:web:b.example"},
	{"a bare DID in a union", `{'party':'DID'}`, "party.did=DID"},
	{"a bare AT-URI in a union", `{'party':'URI'}`, "party.uri=URI"},
	{"a bare name in a union", `{'party':'Alice'}`, ""},
	{"a bare name whose member also has a DID", `{'one':'Alice'}`, ""},
	{"a primitive member", `{'mixed':'DID'}`, "mixed=DID"},
	{"a primitive member that is no link", `{'mixed':'Alice'}`, ""},
	{"an object beside a primitive member", `{'mixed':{'uri':'URI','cid':'CID'}}`, "mixed.uri=URI"},
	{"an object beside an unresolved member", `{'open':{'did':'DID'}}`, "open.did=DID"},
	{"an unresolved member", `{'open':{'$type':'com.example.absent','subject':'DID'}}`, ""},

	{"invalid values", `{'did':'URI','uri':'https://a.example','ref':{'uri':'URI'},'party':{'did':'x'},'mixed':[1],'open':{'did':'x'}}`, ""},
	{"invalid items", `{'grid':['DID',['x',1,'DID',null]]}`, "grid=DID"},
	{"items past the limit", `{'refs':[{'uri':'URIa','cid':'CID'},{'uri':'URIb','cid':'CID'},{'uri':'URIc','cid':'CID'}]}`, "refs.uri=URIa refs.uri=URIb refs.uri=URIc"},
	{"other strings", `{'text':'DID','texts':['URI'],'url':'URI','who':'DID','lost':'DID'}`, ""},
	{"unknown and undeclared values", `{'any':{'did':'DID','uri':'URI','cid':'CID'},'extra':'DID'}`, ""},
}

func loadLinking(t testing.TB) *Type {
	t.Helper()
	dir := writeFiles(t, map[string]string{"links.json": linkingLexicon})
	return load(t, dir, nil)["com.example.links"]
}

func scan(clean string) jsontree.Value {
	v := new(jsontree.Scanner).Scan(clean)
	return v
}

func eachLink(record *Type, clean string, visit func(path, target string)) {
	record.Survey(scan(clean), func(leaf Leaf) {
		if leaf.IsLink() {
			visit(leaf.Path, leaf.Text)
		}
	})
}

func TestLinksAreFoundWhereTheLexiconDeclaresThem(t *testing.T) {
	record := loadLinking(t)
	for _, c := range linkings {
		clean, err := record.Clean(expand(c.body))
		if err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		var links []string
		eachLink(record, clean, func(path, target string) { links = append(links, path+"="+target) })
		if got := strings.Join(links, " "); got != expand(c.want) {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, expand(c.want))
		}
	}
}

// countValidLinks fails the test for a link that is neither a DID nor an AT-URI.
func countValidLinks(t *testing.T, record *Type, body string) (count int) {
	t.Helper()
	clean, err := record.Clean(body)
	if err != nil {
		return 0
	}
	eachLink(record, clean, func(path, target string) {
		_, errDID := syntax.ParseDID(target)
		_, errURI := syntax.ParseATURI(target)
		if errDID != nil && errURI != nil {
			t.Fatalf("%s links %q at %s", body, target, path)
		}
		count++
	})
	return count
}

// anyObject puts the lexicon's names and values together in shapes that it does not expect.
func anyObject(random *rand.Rand, names []string, depth int) string {
	leaves := []string{`'DID'`, `'URI'`, `'CID'`, `''`, `'did:'`, `'com.example.links#account'`, `'com.atproto.repo.strongRef'`, `1`, `null`, `[]`}
	var properties []string
	for range random.IntN(6) {
		value := leaves[random.IntN(len(leaves))]
		if depth > 0 && random.IntN(2) == 0 {
			value = anyObject(random, names, depth-1)
		}
		for random.IntN(4) == 0 {
			value = "[" + value + "]"
		}
		properties = append(properties, "'"+names[random.IntN(len(names))]+"':"+value)
	}
	return "{" + strings.Join(properties, ",") + "}"
}

func TestRecordsOfAnyShapeGiveOnlyValidLinks(t *testing.T) {
	record := loadLinking(t)
	names := slices.Repeat([]string{"$type", "cid", "did", "name", "uri"}, 2)
	for _, field := range record.Fields {
		names = append(names, field.Name)
	}
	random := rand.New(rand.NewPCG(1, 2))
	links := 0
	for range 5000 {
		links += countValidLinks(t, record, expand(anyObject(random, names, 3)))
	}
	if links < 100 {
		t.Errorf("only %d links were found, which shows little", links)
	}
}

func FuzzLinks(f *testing.F) {
	record := loadLinking(f)
	for _, c := range linkings {
		f.Add(expand(c.body))
	}
	f.Add(`{"any":1{,"mixed":{"x":1,"party":{}}}`)
	f.Add(`{"any":1{,"mixed":{"x":1,"uri":"junk"}}`)
	f.Fuzz(func(t *testing.T, body string) {
		countValidLinks(t, record, body)
	})
}
