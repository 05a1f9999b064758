package graphql_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/99designs/gqlgen/graphql/introspection"
	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"

	"endorsed/internal/app"
	"endorsed/internal/graphql"
	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	. "endorsed/internal/testing/querytest"
	"endorsed/internal/testing/reviews"
	"endorsed/internal/testing/testkit"
)

var update = flag.Bool("update", false, "rewrite the golden schema")

func printSchema(catalog *index.Catalog) (string, error) {
	schema, err := graphql.Schema(catalog, app.Extensions(nodetest.Apps()))
	if err != nil {
		return "", err
	}
	return schema.SDL, nil
}

func TestSDLIsGolden(t *testing.T) {
	const golden = "testdata/schema.graphql"
	sdl, err := printSchema(nodetest.Catalog())
	if err != nil {
		t.Fatal(err)
	}
	if *update {
		if err := os.WriteFile(golden, []byte(sdl), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(golden)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), sdl); diff != "" {
		t.Errorf("the schema changed; run this test with -update if that is meant:\n%s", diff)
	}
}

// graphiQLQuery asks for all that introspection has, and unwraps types as deep as any tool does.
var graphiQLQuery = introspection.NewQuery(introspection.QueryOptions{OneOf: true})

// introspect returns the types of the schema that a choice comes to.
func introspect(t *testing.T, choice app.Choice) gjson.Result {
	t.Helper()
	selection, err := choice.Select(append(nodetest.Apps(), reviews.App()))
	testkit.Must(t, err)
	server, err := graphql.New(nodetest.NewIndex(t, selection.Catalog, nil, time.Now), app.Extensions(selection.Apps))
	testkit.Must(t, err)
	listener := httptest.NewServer(server)
	defer listener.Close()
	return (&Rig{T: t, URL: listener.URL}).Ask(graphiQLQuery, nil).Succeeds().Get("data.__schema.types")
}

// checkDescribed walks some types, or some parts of one.
func checkDescribed(t *testing.T, within string, parts gjson.Result) (count int) {
	t.Helper()
	for _, part := range parts.Array() {
		name := part.Get("name").Str
		if strings.HasPrefix(name, "__") { // the specification's own
			continue
		}
		if strings.TrimSpace(part.Get("description").Str) == "" {
			t.Errorf("%s%s has no description", within, name)
		}
		count++
		for _, kind := range []string{"fields", "args", "inputFields", "enumValues"} {
			count += checkDescribed(t, within+name+".", part.Get(kind))
		}
	}
	return count
}

func TestEveryPartOfTheSchemaIsDescribed(t *testing.T) {
	all := app.Names(nodetest.Apps())
	check := func(t *testing.T, choice app.Choice) {
		if count := checkDescribed(t, "", introspect(t, choice)); count < 200 {
			t.Errorf("only %d parts were seen", count)
		}
	}
	t.Run("all", func(t *testing.T) { check(t, app.Choice{Apps: all}) })
	for _, name := range append(app.Names(nodetest.Apps()), "reviews", app.None) {
		t.Run(name, func(t *testing.T) { check(t, app.Choice{Apps: []string{name}}) })
	}
	t.Run("awkward", func(t *testing.T) { check(t, app.Choice{Apps: all, Lexicons: []string{"testdata/lexicons"}}) })
	t.Run("published", func(t *testing.T) {
		folders := []string{testkit.Shared(t, "lexicons"), testkit.Shared(t, "lexicons-more")}
		check(t, app.Choice{Apps: all, Lexicons: folders})
		check(t, app.Choice{Apps: []string{app.None}, Lexicons: folders})
	})
	t.Run("notifications", func(t *testing.T) {
		answer := Start(t).Send(http.MethodPost, "/notifications/graphql", Ana+" "+string(QueryMethod), Payload(graphiQLQuery, "", nil))
		if count := checkDescribed(t, "", answer.Succeeds().Get("data.__schema.types")); count < 30 {
			t.Errorf("only %d parts were seen", count)
		}
	})
}

func TestALexiconsDescriptionStaysText(t *testing.T) {
	for _, text := range []string{
		`""" type Evil { a: Int } """`, `"`, `""`, `ends in \`, `\u0041 \" \n`, "  two\n\tlines\r\n", "\x00\x1f\x7f \u2028\ufeff é\"😀", "# , $a",
	} {
		quoted, _ := json.Marshal(text)
		dir := testkit.Lexicons(t, fmt.Sprintf(`{"lexicon":1,"id":"com.example.t","defs":{
			"main":{"type":"record","description":%[1]s,"record":{"type":"object","properties":{
				"a":{"type":"string","description":%[1]s},"b":{"type":"ref","ref":"#o"},"c":{"type":"string","format":"did","description":" "},
				"u":{"type":"union","refs":["#o"],"description":%[1]s}}}},
			"o":{"type":"object","description":%[1]s,"properties":{"n":{"type":"integer","description":%[1]s}}}}}`, quoted))
		types := introspect(t, app.Choice{Apps: []string{app.None}, Lexicons: []string{dir}})
		for _, path := range []string{
			`#(name=="ComExampleT")`, `#(name=="ComExampleT").fields.#(name=="a")`, `#(name=="ComExampleT").fields.#(name=="b")`,
			`#(name=="ComExampleTU")`, `#(name=="ComExampleTO")`, `#(name=="ComExampleTO").fields.0`,
			`#(name=="ComExampleTWhereInput").inputFields.#(name=="a")`, `#(name=="ComExampleTOFilterInput").inputFields.#(name=="n")`,
			`#(name=="ComExampleTSortField").enumValues.#(name=="a")`,
		} {
			testkit.Equal(t, path, types.Get(path+".description").Str, text)
		}
		testkit.Equal(t, "a blank description", types.Get(`#(name=="ComExampleT").fields.#(name=="c").description`).Str,
			"The property c: text in the format did.")

		sdl, err := printSchema(catalogOf(t, dir))
		testkit.Must(t, err)
		parsed, err := gqlparser.LoadSchema(&ast.Source{Input: sdl})
		testkit.Must(t, err)
		testkit.Equal(t, "in SDL", parsed.Types["ComExampleT"].Fields.ForName("a").Description, text)
	}
}

func catalogOf(t *testing.T, dir string) *index.Catalog {
	t.Helper()
	return nodetest.CatalogOf(app.Choice{Lexicons: []string{dir}})
}

func TestAnAwkwardLexiconIsServed(t *testing.T) {
	r := Serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, "testdata/lexicons")}))
	const things = "example.my-app.thing"
	r.Put(Ana, things, "small", `"count":-1,"done":false,"null":"z","edge":{"$type":"example.my-app.thing#nothing"}`)
	big := r.Put(Ana, things, "big",
		`"count":9007199254740993,"done":true,"a-b":"hyphen","a_b":"plain","2nd":"digit","__typename":"mine","_or":"o","null":"a","cid":1,`+
			`"dotted.*":[[1,2],[]],"extra":{"k":[null]},"lost":"text","inline":{"bytes":{"$bytes":"aGk"}},`+
			`"edge":{"$type":"example.my-app.thing#edge","next":{"next":{"n":3}}},"parent":{"count":2,"cid":4}`)
	r.Ask(`query($n: Int64) {
		all: exampleMyAppThing { edges { node { count done a_b a_b_ _2nd _typename cid dotted__ extra lost inline { bytes }
			edge { __typename ... on ExampleMyAppThingEdge { next { next { n } } } } parent { __typename count cid } } } }
		exact: exampleMyAppThing(where: {count: {eq: $n, gt: 9007199254740992}, done: {eq: true}, a_b_: {eq: "hyphen"}, _or_: {eq: "o"}}) { totalCount }
		sorted: exampleMyAppThing(sortBy: null_) { edges { node { null } } }
	}`, Vars{"n": int64(9007199254740993)}).
		Has("all.edges.0.node", `{"count":9007199254740993,"done":true,"a_b":"plain","a_b_":"hyphen","_2nd":"digit","_typename":"mine","cid":%q,
			"dotted__":[[1,2],[]],"extra":{"k":[null]},"lost":"text","inline":{"bytes":"aGk"},
			"edge":{"__typename":"ExampleMyAppThingEdge","next":{"next":{"n":3}}},"parent":{"__typename":"ExampleMyAppThingValue","count":2,"cid":4}}`, big.CID).
		Has("all.edges.1.node.[count,done,edge]", `[-1,false,{"__typename":"ExampleMyAppThingNothing"}]`).
		Has("exact.totalCount", `1`).Has("sorted.edges.#.node.null", `["z","a"]`)
	r.Ask(`{ __type(name: "Evil") { name } }`, nil).Has("__type", `null`)
}

func TestADottedNameIsNoPath(t *testing.T) {
	const text = `{"type":"string"}`
	dir := testkit.Lexicons(t, `{"lexicon":1,"id":"com.example.dot","defs":{"main":{"type":"record","record":{"type":"object","properties":{
		"a.b":`+text+`,".a":`+text+`,"a":{"type":"object","properties":{"b":`+text+`}}}}}}}`)
	r := Serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, dir)}))
	r.Put(Ana, "com.example.dot", "1", `"a.b":"dotted",".a":"leading","a":{"b":"nested"}`)
	for where, want := range map[string]string{
		`a_b: {eq: "dotted"}`: "1", `a_b: {eq: "nested"}`: "0", `a_b: {eqi: "DOTTED"}`: "1", `_a: {eq: "leading"}`: "1",
		`a: {b: {eq: "nested"}}`: "1", `a: {b: {eq: "dotted"}}`: "0",
	} {
		r.Ask(`{ comExampleDot(where: {`+where+`}) { totalCount } }`, nil).Has("*.totalCount", want)
	}
}

func TestAListIsNoNumberOrTime(t *testing.T) {
	const scalars = `"n":{"type":"integer"},"at":{"type":"string","format":"datetime"}`
	dir := testkit.Lexicons(t, `{"lexicon":1,"id":"com.example.tally","defs":{"main":{"type":"record","record":{"type":"object","properties":{
		`+scalars+`,"inner":{"type":"object","properties":{`+scalars+`}}}}}}}`)
	r := Serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, dir)}))
	r.Put(Ana, "com.example.tally", "1", `"n":1,"inner":{"n":1}`)
	count := func(where string) Reply { return r.Ask(`{ comExampleTally(where: {`+where+`}) { totalCount } }`, nil) }
	for _, test := range []string{`n: {eq: [2, 1]}`, `n: {eq: [1]}`, `n: {eq: []}`, `n: {in: [[1]]}`, `at: {eq: ["2026-01-01T00:00:00Z"]}`} {
		count(test).Fails(200, "BAD_USER_INPUT")
		count(`inner: {`+test+`}`).Fails(200, "BAD_USER_INPUT")
	}
	count(`n: {in: [2, 1]}, inner: {n: {eq: 1}}`).Has("*.totalCount", "1")
}

func TestAddedLexiconsTakeNoBuiltInName(t *testing.T) {
	var documents []string
	for _, nsid := range []string{
		"app.certified.badge.award.edge", "app.certified.badgeAward", "app.certified.badge.award.byUri", "com.atproto.repo.strong.ref",
		"feed.event.edge", "cards.for.url", "string.filter.input", "example.a-b.c", "example.a.b.c",
	} {
		doc := fmt.Sprintf(`{"lexicon":1,"id":%q,"defs":{"main":{"type":"record","record":{"type":"object","properties":{}}}}}`, nsid)
		documents = append(documents, doc)
	}
	extended, err := printSchema(catalogOf(t, testkit.Lexicons(t, documents...)))
	if err != nil {
		t.Fatal(err)
	}
	listsEveryCollection := regexp.MustCompile(`union IndexedRecord|type Subscription|type Linked`)
	builtIn, _ := printSchema(nodetest.Catalog())
	for _, definition := range strings.Split(builtIn, "\n\n")[1:] { // the first is Query
		if !strings.Contains(extended, definition) && !listsEveryCollection.MatchString(definition) {
			t.Errorf("lost:\n%s", definition)
		}
	}
}

func TestThePublishedLexiconsAreServed(t *testing.T) {
	catalog := catalogOf(t, testkit.Shared(t, "lexicons"))
	r := Serve(t, nodetest.Start(t, node.Config{Catalog: catalog}))
	for _, c := range catalog.All {
		name := graphql.Pascal(string(c.NSID))
		r.Ask(`{ `+strings.ToLower(name[:1])+name[1:]+` { totalCount edges { node { uri } } } }`, nil).Has("*.totalCount", `0`)
	}
}

func TestPropertiesWithNoLatinLetterKeepApart(t *testing.T) {
	const text = `{"type":"string"}`
	dir := testkit.Lexicons(t, `{"lexicon":1,"id":"com.example.card","defs":{"main":{"type":"record","record":{"type":"object","properties":{
		"住所":`+text+`,"名前":`+text+`,"電話":`+text+`}}}}}`)
	r := Serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, dir)}))
	r.Put(Ana, "com.example.card", "1", `"住所":"a","名前":"b","電話":"c"`)
	r.Ask(`{ comExampleCard(where: {_0: {eq: "b"}}, sortBy: _0_) { edges { node { _ _0 _0_ } } } }`, nil).
		Has("*.edges.0.node", `{"_":"a","_0":"b","_0_":"c"}`)
}
