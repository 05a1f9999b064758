package graphql_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"endorsed/internal/app"
	"endorsed/internal/graphql"
	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
)

func catalogOf(t *testing.T, dir string) *index.Catalog {
	t.Helper()
	return nodetest.CatalogOf(app.Choice{Lexicons: []string{dir}})
}

func TestAnAwkwardLexiconIsServed(t *testing.T) {
	r := serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, "testdata/lexicons")}), func(*app.Host) {})
	const things = "example.my-app.thing"
	r.put(ana, things, "small", `"count":-1,"done":false,"null":"z","edge":{"$type":"example.my-app.thing#nothing"}`)
	big := r.put(ana, things, "big",
		`"count":9007199254740993,"done":true,"a-b":"hyphen","a_b":"plain","2nd":"digit","__typename":"mine","_or":"o","null":"a","cid":1,`+
			`"dotted.*":[[1,2],[]],"extra":{"k":[null]},"lost":"text","inline":{"bytes":{"$bytes":"aGk"}},`+
			`"edge":{"$type":"example.my-app.thing#edge","next":{"next":{"n":3}}},"parent":{"count":2,"cid":4}`)
	r.ask(`query($n: Int64) {
		all: exampleMyAppThing { edges { node { count done a_b a_b_ _2nd _typename cid dotted__ extra lost inline { bytes }
			edge { __typename ... on ExampleMyAppThingEdge { next { next { n } } } } parent { __typename count cid } } } }
		exact: exampleMyAppThing(where: {count: {eq: $n, gt: 9007199254740992}, done: {eq: true}, a_b_: {eq: "hyphen"}, _or_: {eq: "o"}}) { totalCount }
		sorted: exampleMyAppThing(sortBy: null_) { edges { node { null } } }
	}`, vars{"n": int64(9007199254740993)}).
		has("all.edges.0.node", `{"count":9007199254740993,"done":true,"a_b":"plain","a_b_":"hyphen","_2nd":"digit","_typename":"mine","cid":%q,
			"dotted__":[[1,2],[]],"extra":{"k":[null]},"lost":"text","inline":{"bytes":"aGk"},
			"edge":{"__typename":"ExampleMyAppThingEdge","next":{"next":{"n":3}}},"parent":{"__typename":"ExampleMyAppThingValue","count":2,"cid":4}}`, big.cid).
		has("all.edges.1.node.[count,done,edge]", `[-1,false,{"__typename":"ExampleMyAppThingNothing"}]`).
		has("exact.totalCount", `1`).has("sorted.edges.#.node.null", `["z","a"]`)
	r.ask(`{ __type(name: "Evil") { name } }`, nil).has("__type", `null`)
}

func TestADottedNameIsNoPath(t *testing.T) {
	const text = `{"type":"string"}`
	dir := testkit.Lexicons(t, `{"lexicon":1,"id":"com.example.dot","defs":{"main":{"type":"record","record":{"type":"object","properties":{
		"a.b":`+text+`,".a":`+text+`,"a":{"type":"object","properties":{"b":`+text+`}}}}}}}`)
	r := serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, dir)}), func(*app.Host) {})
	r.put(ana, "com.example.dot", "1", `"a.b":"dotted",".a":"leading","a":{"b":"nested"}`)
	for where, want := range map[string]string{
		`a_b: {eq: "dotted"}`: "1", `a_b: {eq: "nested"}`: "0", `a_b: {eqi: "DOTTED"}`: "1", `_a: {eq: "leading"}`: "1",
		`a: {b: {eq: "nested"}}`: "1", `a: {b: {eq: "dotted"}}`: "0",
	} {
		r.ask(`{ comExampleDot(where: {`+where+`}) { totalCount } }`, nil).has("*.totalCount", want)
	}
}

func TestAListIsNoNumberOrTime(t *testing.T) {
	const scalars = `"n":{"type":"integer"},"at":{"type":"string","format":"datetime"}`
	dir := testkit.Lexicons(t, `{"lexicon":1,"id":"com.example.tally","defs":{"main":{"type":"record","record":{"type":"object","properties":{
		`+scalars+`,"inner":{"type":"object","properties":{`+scalars+`}}}}}}}`)
	r := serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, dir)}), func(*app.Host) {})
	r.put(ana, "com.example.tally", "1", `"n":1,"inner":{"n":1}`)
	count := func(where string) reply { return r.ask(`{ comExampleTally(where: {`+where+`}) { totalCount } }`, nil) }
	for _, test := range []string{`n: {eq: [2, 1]}`, `n: {eq: [1]}`, `n: {eq: []}`, `n: {in: [[1]]}`, `at: {eq: ["2026-01-01T00:00:00Z"]}`} {
		count(test).fails(200, "BAD_USER_INPUT")
		count(`inner: {`+test+`}`).fails(200, "BAD_USER_INPUT")
	}
	count(`n: {in: [2, 1]}, inner: {n: {eq: 1}}`).has("*.totalCount", "1")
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
	r := serve(t, nodetest.Start(t, node.Config{Catalog: catalog}), func(*app.Host) {})
	for _, c := range catalog.All {
		name := graphql.Pascal(string(c.NSID))
		r.ask(`{ `+strings.ToLower(name[:1])+name[1:]+` { totalCount edges { node { uri } } } }`, nil).has("*.totalCount", `0`)
	}
}

func TestPropertiesWithNoLatinLetterKeepApart(t *testing.T) {
	const text = `{"type":"string"}`
	dir := testkit.Lexicons(t, `{"lexicon":1,"id":"com.example.card","defs":{"main":{"type":"record","record":{"type":"object","properties":{
		"住所":`+text+`,"名前":`+text+`,"電話":`+text+`}}}}}`)
	r := serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, dir)}), func(*app.Host) {})
	r.put(ana, "com.example.card", "1", `"住所":"a","名前":"b","電話":"c"`)
	r.ask(`{ comExampleCard(where: {_0: {eq: "b"}}, sortBy: _0_) { edges { node { _ _0 _0_ } } } }`, nil).
		has("*.edges.0.node", `{"_":"a","_0":"b","_0_":"c"}`)
}
