package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"endorsed/internal/base/fair"

	"github.com/tidwall/gjson"
)

// A source counts its uses.
type source struct {
	acquired, released int
	err                error
}

func (s *source) Err() error { return s.err }

func (s *source) Release() { s.released++ }

// toy has a field for each way that a value can end.
func toy(t testing.TB) (e *Endpoint, data *source) {
	t.Helper()
	const about = "A toy."
	b := new(Builder)
	b.Enum("Mood", about, Declare("UP", about), Declare("DOWN", about))
	b.Input("Filter", about, Declare("name: String!", about), Declare("any: [Filter!]", about))
	b.Union("Either", about, []string{"Query", "Leaf"})
	Define[int](b, "Leaf", about).Get("n: Int", about, Int)
	o := Define[int](b, "Query", about)
	o.Get("n: Int", about, Int)
	for suffix, bang := range map[string]string{"": "", "Required": "!"} {
		o.Get("self"+suffix+": Query"+bang, about, Of[int])
		o.Get("fail"+suffix+": Int"+bang, about, func(int) Value { return Fail(errors.New("no")) })
		o.Get("odd"+suffix+": Int"+bang, about, func(n int) Value { return []Value{Null, Int(n)}[n%2] })
		o.Get("items"+suffix+": [Query"+bang+"]", about, func(int) Value { return List([]int{1, 2}, Of[int]) })
	}
	o.Get("either: [Either]", about, func(int) Value {
		return List([]string{"Query", "Leaf"}, func(name string) Value { return Member(name, 7) })
	})
	o.Get("text: String!", about, func(n int) Value { return String(fmt.Sprint("text ", n)) })
	o.Get("big: String", about, func(int) Value { return String(strings.Repeat("x", 1<<20)) })
	o.Field("slow: Int", about, func(c *Call, _ int) Value { <-c.Context.Done(); return Fail(c.Context.Err()) })
	o.Field("echo: String", about, func(c *Call, _ int) Value {
		return String(fmt.Sprintf("%d %s %v %s", c.Args.Int("i"), c.Args.Text("m"), c.Args.Texts("l"), c.Args.Object("f").Text("name")))
	}, Declare("i: Int = 3", about), Declare("m: Mood", about), Declare("l: [String!]", about), Declare("f: Filter", about))
	schema, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	data = new(source)
	return &Endpoint{Schemas: []*Schema{schema}, Acquire: func(*Call) Source {
		data.acquired++
		return data
	}}, data
}

func post(e *Endpoint, w http.ResponseWriter, body string) {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	e.Respond(w, r, Read(w, r), 0)
}

func body(query, variables string) string {
	quoted, _ := json.Marshal(query)
	return fmt.Sprintf(`{"query":%s,"variables":{%s}}`, quoted, variables)
}

// outcome is the status, the data, and the code and path of each error.
func outcome(e *Endpoint, body string) string {
	w := httptest.NewRecorder()
	post(e, w, body)
	if !json.Valid(w.Body.Bytes()) {
		return "not JSON: " + w.Body.String()
	}
	answer := gjson.Parse(w.Body.String())
	parts := []string{fmt.Sprint(w.Code), answer.Get("data").Raw}
	for _, fault := range answer.Get("errors").Array() {
		parts = append(parts, fault.Get("extensions.code").Str+fault.Get("path").Raw)
	}
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

var specCases = []struct{ query, variables, want string }{
	{`{ b: n a: n __typename n }`, ``, `{"b":0,"a":0,"__typename":"Query","n":0}`},
	{`{ self { n } ...F ... { self { a: n } } ...F } fragment F on Query { n self { odd } }`, ``, `{"self":{"n":0,"odd":null,"a":0},"n":0}`},
	{`{ either { __typename ... on Leaf { n } ... on Either { ... on Query { odd } } } }`, ``, `{"either":[{"__typename":"Query","odd":7},{"__typename":"Leaf","n":7}]}`},
	{`query($x: Boolean!) { a: n @skip(if: $x) b: n @include(if: $x) c: n @include(if: $x) @skip(if: $x) }`, `"x":true`, `{"b":0}`},
	{`query($x: Boolean!) { a: n @skip(if: $x) b: n @include(if: $x) c: n @include(if: $x) @skip(if: $x) }`, `"x":false`, `{"a":0}`},
	{`{ ...F @skip(if: true) ... @include(if: false) { odd } self { n @skip(if: true) } ...F } fragment F on Query { n }`, ``, `{"self":{},"n":0}`},
	{`{ fail n }`, ``, `{"fail":null,"n":0} BAD_USER_INPUT["fail"]`},
	{`{ n failRequired }`, ``, `null BAD_USER_INPUT["failRequired"]`},
	{`{ a: self { selfRequired { n failRequired fail } } n }`, ``, `{"a":null,"n":0} BAD_USER_INPUT["a","selfRequired","failRequired"]`},
	{`{ items { oddRequired } }`, ``, `{"items":[{"oddRequired":1},null]} INTERNAL_SERVER_ERROR["items",1,"oddRequired"]`},
	{`{ itemsRequired { fail oddRequired } }`, ``,
		`{"itemsRequired":null} BAD_USER_INPUT["itemsRequired",0,"fail"] BAD_USER_INPUT["itemsRequired",1,"fail"] INTERNAL_SERVER_ERROR["itemsRequired",1,"oddRequired"]`},
	{`{ text items { text oddRequired } z: text }`, ``,
		`{"text":"text 0","items":[{"text":"text 1","oddRequired":1},null],"z":"text 0"} INTERNAL_SERVER_ERROR["items",1,"oddRequired"]`},
	{`{ echo(m: UP, l: "one", f: {name: "x"}) }`, ``, `{"echo":"3 UP [one] x"}`},
	{`query($i: Int = 4, $l: [String!], $s: String!) { echo(i: $i, l: $l, f: {name: $s}) }`, `"l":"one","s":"\u00e9","unused":1`, `{"echo":"4 [one] é"}`},
	{`query($i: Int, $m: Mood, $f: Filter) { echo(i: $i, m: $m, f: $f) }`, `"i":2.0,"m":"DOWN","f":{"name":"y","any":{"name":"z"}}`, `{"echo":"2 DOWN [] y"}`},
	{`query($i: Int!) { echo(i: $i) }`, ``, `BAD_USER_INPUT`},
	{`query($i: Int!) { echo(i: $i) }`, `"i":null`, `BAD_USER_INPUT`},
	{`query($i: Int) { echo(i: $i) }`, `"i":"5"`, `BAD_USER_INPUT`},
	{`query($i: Int) { echo(i: $i) }`, `"i":1.5`, `BAD_USER_INPUT`},
	{`query($i: Int) { echo(i: $i) }`, `"i":2147483648`, `BAD_USER_INPUT`},
	{`query($m: Mood) { echo(m: $m) }`, `"m":"up"`, `BAD_USER_INPUT`},
	{`query($l: [String!]) { echo(l: $l) }`, `"l":["a",null]`, `BAD_USER_INPUT`},
	{`query($l: [String!]) { echo(l: $l) }`, `"l":[1]`, `BAD_USER_INPUT`},
	{`query($f: Filter) { echo(f: $f) }`, `"f":{}`, `BAD_USER_INPUT`},
	{`query($f: Filter) { echo(f: $f) }`, `"f":{"name":"a","other":1}`, `BAD_USER_INPUT`},
	{`query A { n } query B { n }`, ``, `BAD_USER_INPUT`},
	{`{ n`, ``, `GRAPHQL_PARSE_FAILED`},
	{`{ nothing }`, ``, `GRAPHQL_VALIDATION_FAILED`},
	{`{ echo(i: 2147483648) }`, ``, `GRAPHQL_VALIDATION_FAILED`},
	{`{ a: n a: odd }`, ``, `GRAPHQL_VALIDATION_FAILED`},
	{`{ ...F } fragment F on Query { self { ...F } }`, ``, `GRAPHQL_VALIDATION_FAILED`},
	{`{ ... @defer { n } }`, ``, `GRAPHQL_VALIDATION_FAILED`},
	{`mutation { n }`, ``, `GRAPHQL_VALIDATION_FAILED`},
	{`{ __type(name: "Either") { kind fields { name } possibleTypes { name } } no: __type(name: "No") { name } }`, ``,
		`{"__type":{"kind":"UNION","fields":null,"possibleTypes":[{"name":"Query"},{"name":"Leaf"}]},"no":null}`},
}

func TestSpecifiedBehaviour(t *testing.T) {
	e, data := toy(t)
	for _, c := range specCases {
		if got := outcome(e, body(c.query, c.variables)); got != "200 "+c.want {
			t.Errorf("%s with %s:\n got %s\nwant 200 %s", c.query, c.variables, got, c.want)
		}
	}
	if data.acquired == 0 || data.released != data.acquired {
		t.Errorf("the source was left at %+v", data)
	}
}

func TestASchemaNeedsEveryDescription(t *testing.T) {
	b := new(Builder)
	Define[int](b, "Query", "").Field("n: Int", "", func(*Call, int) Value { return Null }, Declare("a: Int", ""), Declare("b: Int", "Given."))
	_, err := b.Build()
	if want := `in Query, no description is given for ["type Query" "n" "a: Int"]`; err == nil || !strings.HasSuffix(err.Error(), want) {
		t.Errorf("got %v", err)
	}
}

func TestNullVariablesInAURLAreNone(t *testing.T) {
	e, _ := toy(t)
	w := httptest.NewRecorder()
	r := httptest.NewRequest(http.MethodGet, "/?query={n}&variables=null", nil)
	e.Respond(w, r, Read(w, r), 0)
	if got := w.Body.String(); got != `{"data":{"n":0}}` {
		t.Errorf("got %s", got)
	}
}

func TestEveryIntrospectionFieldResolves(t *testing.T) {
	e, _ := toy(t)
	for name, definition := range e.Schemas[0].types.Types {
		for _, field := range definition.Fields {
			if definition.IsCompositeType() && e.Schemas[0].resolvers[coordinate{name, field.Name}] == nil {
				t.Errorf("%s.%s has no resolver", name, field.Name)
			}
		}
	}
	unwrap := "fragment T on __Type { " + nest(20, "kind name ofType {", "name") + " }"
	got := outcome(e, body(`{ __schema { directives { name locations } types { fields { args { defaultValue type { ...T } } } } } }`+unwrap, ""))
	if !strings.Contains(got, `{"defaultValue":null,"type":{"kind":"LIST","name":null,"ofType":{"kind":"NON_NULL"`) {
		t.Errorf("got %.500s", got)
	}
}

func nest(depth int, open, inner string) string {
	return strings.Repeat(open, depth) + inner + strings.Repeat("}", depth)
}

func repeat(n int, part func(i int) string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(part(i) + " ")
	}
	return text.String()
}

func TestLimits(t *testing.T) {
	e, _ := toy(t)
	aliases := func(n int, field string) string {
		return "{" + repeat(n, func(i int) string { return fmt.Sprintf("a%d: %s", i, field) }) + "}"
	}
	chain := func(n int, spreads string) string {
		return repeat(n, func(i int) string { return fmt.Sprintf("fragment F%d on Query { "+spreads+" }", i, i+1) }) +
			fmt.Sprintf("fragment F%d on Query { n }", n)
	}
	const filter = `query($f: Filter, $l: [String!]) { echo(f: $f, l: $l) }`
	for name, c := range map[string]struct{ body, want string }{
		"deepest":             {body("{"+nest(14, "self {", "n")+"}", ""), `200 {"self"`},
		"too deep":            {body("{"+nest(15, "self {", "n")+"}", ""), "400 QUERY_TOO_DEEP"},
		"deep by fragments":   {body("{ ...F0 }"+chain(15, "self { ...F%d }"), ""), "400 QUERY_TOO_DEEP"},
		"fragment chain":      {body("{ ...F0 }"+chain(1000, "...F%d"), ""), "400 QUERY_TOO_DEEP"},
		"fragment bomb":       {body("{ ...F0 }"+chain(40, "...F%[2]d ...F%[2]d"), ""), "400 QUERY_TOO_COMPLEX"},
		"unused bomb":         {body("{ n }"+chain(40, "...F%[2]d ...F%[2]d"), ""), "400 QUERY_TOO_COMPLEX"},
		"brackets":            {body("{ echo(l: "+strings.Repeat("[", 100_000), ""), "400 QUERY_TOO_DEEP"},
		"tokens":              {body("{"+strings.Repeat("n ", 100_000)+"}", ""), "400 QUERY_TOO_COMPLEX"},
		"repeats":             {body("{"+strings.Repeat("n ", 14_000)+"}", ""), `200 {"n":0}`},
		"long name":           {body("{"+strings.Repeat("n", 100_000)+"}", ""), "400 QUERY_TOO_COMPLEX"},
		"a literal, often":    {body(strings.Repeat("{ ...F }", 100)+`fragment F on Query { echo(i: "`+strings.Repeat("x", 500_000)+`") }`, ""), "400 QUERY_TOO_COMPLEX"},
		"a variable, often":   {body(`query($s: String!) { echo(l: [`+strings.Repeat("$s ", 1000)+`]) }`, `"s":"`+strings.Repeat("x", 500_000)+`"`), `200 {"echo":null} QUERY_TOO_COMPLEX`},
		"most aliases":        {body(aliases(500, "n"), ""), `200 {"a0":0`},
		"too many aliases":    {body(aliases(501, "n"), ""), "400 QUERY_TOO_COMPLEX"},
		"large answer":        {body(aliases(7, "big"), ""), `200 {"a0":"xxx`},
		"too large an answer": {body(aliases(9, "big"), ""), "200 null RESPONSE_TOO_LARGE"},
		"deep variable":       {body(filter, `"f":`+nest(1000, `{"name":"a","any":`, "null")), "400 QUERY_TOO_DEEP"},
		"long variable":       {body(filter, `"l":[`+strings.Repeat(`"",`, 100_000)+`""]`), "400 QUERY_TOO_COMPLEX"},
		"large body":          {body("{ n }"+strings.Repeat(" ", maxBody), ""), "400 REQUEST_TOO_LARGE"},
		"deep JSON":           {body("{ n }", `"x":`+strings.Repeat("[", 500_000)), "400 BAD_REQUEST"},
		"cut JSON":            {`{"query":"{ n }"`, "400 BAD_REQUEST"},
		"batch":               {"[" + body("{ n }", "") + "]", "400 BAD_REQUEST"},
		"no query":            {`{"query":null}`, "400 BAD_REQUEST"},
		"variables as text":   {`{"query":"{ n }","variables":"{}"}`, "400 BAD_REQUEST"},
	} {
		if got := outcome(e, c.body); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %.200s, want %s", name, got, c.want)
		}
	}
	if got := outcome(e, body("{"+strings.Repeat("nothing ", 5000)+"}", "")); strings.Count(got, "VALIDATION") != maxErrors {
		t.Errorf("many faults gave %.1000s", got)
	}
}

func TestTimeLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, _ := toy(t)
		began := time.Now()
		if got := outcome(e, body("{ n slow }", "")); got != "200 null QUERY_TIMEOUT" || time.Since(began) != fair.TimeLimit {
			t.Errorf("got %s after %v", got, time.Since(began))
		}
	})
}

func TestASourceThatFailsVoidsTheAnswer(t *testing.T) {
	e, data := toy(t)
	data.err = errors.New("damaged")
	if got := outcome(e, body("{ n fail }", "")); got != "503 SERVER_BUSY" || data.acquired != 1 || data.released != 1 {
		t.Errorf("got %s from %+v", got, data)
	}
}

func TestTheDocumentCacheIsBounded(t *testing.T) {
	e, _ := toy(t)
	query := func(i int) string { return fmt.Sprintf("{ a%d: n }%*s", i, 100_000, "") }
	for i := range 50 {
		outcome(e, body(query(i), ""))
	}
	oldest, _ := e.documents.Get(query(0))
	newest, _ := e.documents.Get(query(49))
	if e.documents.Len()*len(query(0)) > cacheBytes || oldest != nil || newest == nil {
		t.Errorf("%d documents of %d bytes are kept", e.documents.Len(), len(query(0)))
	}
}

func FuzzRequest(f *testing.F) {
	for _, c := range specCases {
		f.Add(c.query, c.variables)
	}
	e, _ := toy(f)
	f.Fuzz(func(t *testing.T, query, variables string) {
		if strings.Contains(query, "slow") {
			t.Skip()
		}
		if got := outcome(e, body(query, variables)); strings.HasPrefix(got, "not JSON") {
			t.Error(got)
		}
	})
}
