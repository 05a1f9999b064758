package graphql_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"endorsed/internal/app"
	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
)

const crate = `{"lexicon":1,"id":"com.example.crate","defs":{"main":{"type":"record","record":{"type":"object","properties":{
	"cargo":{"type":"unknown"},
	"label":{"type":"object","properties":{"n":{"type":"integer"},"notes":{"type":"unknown"}}}}}}}}`

func TestLargeRecordsSpoilNoPage(t *testing.T) {
	r := serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, testkit.Lexicons(t, crate))}), func(*app.Host) {})
	bulk := `{"text":"` + strings.Repeat("x", 1_000_000) + `"}`
	// The bulk is in an unknown property, an unselected one, or an unselected part of a selected one.
	shapes := []string{`"label":{"n":%d},"padding":%s`, `"label":{"n":%d},"cargo":%s`, `"label":{"n":%d,"notes":%s}`}
	var want []string
	for i := range 100 {
		r.put(ana, "com.example.crate", fmt.Sprintf("%03d", i), shapes[i%len(shapes)], i, bulk)
		want = append(want, fmt.Sprintf(`{"label":{"n":%d},"rkey":"%03[1]d","again":{"n":%[1]d}}`, i))
	}
	const page = `comExampleCrate(first: 100, sortDirection: ASC) { edges { node { label { n } rkey again: label { n } } } }`
	r.ask(`{`+page+`}`, nil).has("*.edges.#.node", "[%s]", strings.Join(want, ","))
	r.ask(`{ comExampleCrate(first: 21) { edges { node { cargo } } } }`, nil).has("*.edges.#", `21`)
}

func TestAPageThatIsTooLargeEndsEarly(t *testing.T) {
	r := serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, testkit.Lexicons(t, crate))}), func(*app.Host) {})
	var all []string
	for i := range 20 {
		size := []int{1_000_000, 1_000_000, 10}[i%3]
		r.put(ana, "com.example.crate", fmt.Sprintf("%02d", i), `"label":{"n":1},"cargo":{"text":%q}`, strings.Repeat("x", size))
		all = append(all, fmt.Sprintf("%02d", i))
	}
	// Each walk selects the cursors ahead of the edges, and a second list that needs room too.
	walk := func(paging, more, cursor string, join func(seen, page []string) []string) (seen []string, pages int) {
		query := `query($at: String) { page: comExampleCrate(` + paging + `: $at, sortDirection: ASC) {
			pageInfo { more: ` + more + ` at: ` + cursor + ` } totalCount edges { node { rkey cargo } } }
			other: comExampleCrate(first: 1) { edges { node { _value } } } }`
		for at, goOn := "", true; goOn; pages++ {
			page := r.ask(query, vars{"at": at}).has("page.totalCount", "20").has("other.edges.#", "1").Get("data.page")
			var rkeys []string
			for _, rkey := range page.Get("edges.#.node.rkey").Array() {
				rkeys = append(rkeys, rkey.Str)
			}
			seen, at, goOn = join(seen, rkeys), page.Get("pageInfo.at").Str, page.Get("pageInfo.more").Bool()
		}
		return seen, pages
	}
	forward, pages := walk("first: 100, after", "hasNextPage", "endCursor", func(seen, page []string) []string { return append(seen, page...) })
	testkit.Equal(t, "forward", forward, all)
	testkit.Equal(t, "it took several pages", pages > 1, true)
	backward, _ := walk("last: 100, before", "hasPreviousPage", "startCursor", func(seen, page []string) []string { return append(page, seen...) })
	testkit.Equal(t, "backward", backward, all)

	r.ask(`{ records(collection: "com.example.crate") { edges { node { value } } pageInfo { hasNextPage } } }`, nil).has("*.pageInfo.hasNextPage", "true")
	r.ask(`{ comExampleCrate(first: 1) { edges { node {`+repeat(9, ` a%d: cargo`)+` } } } }`, nil).fails(http.StatusOK, "RESPONSE_TOO_LARGE")
}

func TestWhatIsNotSelectedOfALargeRecordCostsNothing(t *testing.T) {
	r := start(t)
	r.fill(12, `,"padding":"`+strings.Repeat("x", 800_000)+`"`)
	r = r.idle()
	before := r.Redis.Billed()
	const want = `["w11","w10","w9","w8","w7","w6","w5","w4","w3","w2","w1","w0"]`
	r.ask(`{`+repeat(14, `a%d: orgHypercertsClaimActivity { `+scopes+` }`)+`}`, nil).has("a13.edges.#.node.workScope.scope", want)
	r.ask(nested, nil).has("*.edges.#.node.workScope.scope", want)
	testkit.Equal(t, "commands", r.Redis.Billed()-before, 0)
}

func TestLargeValuesAreReadUpToALimit(t *testing.T) {
	r := serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, testkit.Lexicons(t, crate))}), func(*app.Host) {})
	for i := range 12 {
		r.put(ana, "com.example.crate", fmt.Sprint(i), `"label":{"n":1,"notes":{"text":%q}}`, strings.Repeat("x", 800_000))
	}
	const page = `a%d: comExampleCrate { edges { node { label { n } } } }`
	r.ask(`{`+spending(449)+repeat(1, page)+`}`, nil).has("a0.edges.#", `12`)
	r.ask(`{`+spending(449)+repeat(2, page)+`}`, nil).fails(http.StatusOK, "QUERY_TOO_COMPLEX")
}
