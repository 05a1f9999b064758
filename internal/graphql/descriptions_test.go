package graphql_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/99designs/gqlgen/graphql/introspection"
	"github.com/tidwall/gjson"
	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"

	"endorsed/internal/app"
	"endorsed/internal/graphql"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/reviews"
	"endorsed/internal/testing/testkit"
)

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
	return (&rig{t: t, url: listener.URL}).ask(graphiQLQuery, nil).succeeds().Get("data.__schema.types")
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
		answer := start(t).send(http.MethodPost, "/notifications/graphql", ana+" "+string(queryMethod), payload(graphiQLQuery, "", nil))
		if count := checkDescribed(t, "", answer.succeeds().Get("data.__schema.types")); count < 30 {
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
