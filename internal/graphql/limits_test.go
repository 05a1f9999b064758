package graphql_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	. "endorsed/internal/testing/querytest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

func repeat(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format+" ", i)
	}
	return text.String()
}

func TestArgumentLimits(t *testing.T) {
	r := Start(t)
	const one = `{title: {neq: "%d"}}`
	for _, c := range []struct{ most, tooMany, code string }{
		{`authors: [` + repeat(1000, `"%d"`) + `]`, `authors: [` + repeat(1001, `"%d"`) + `]`, "AUTHORS_FILTER_TOO_LARGE"},
		{`authorLabels: [` + repeat(50, `"%d"`) + `]`, `authorLabels: [` + repeat(51, `"%d"`) + `]`, "FILTER_TOO_LARGE"},
		{`where: {uri: {in: [` + repeat(1000, `"%d"`) + `]}}`, `where: {uri: {in: [` + repeat(1001, `"%d"`) + `]}}`, "FILTER_TOO_LARGE"},
		{`where: {_or: [` + repeat(20, one) + `]}`, `where: {_or: [` + repeat(21, one) + `]}`, "FILTER_TOO_LARGE"},
		{`where: {_or: [` + strings.Repeat("{}", 20) + `]}`, `where: {_or: [` + strings.Repeat("{}", 21) + `]}`, "FILTER_TOO_LARGE"},
		{`where: {_or: {_and: {_or: {}}}}`, `where: {_or: {_and: {_or: {_and: {}}}}}`, "FILTER_TOO_LARGE"},
	} {
		r.Ask(`{ orgHypercertsClaimActivity(`+c.most+`) { totalCount } }`, nil).Has("*.totalCount", `0`)
		r.Ask(`{ orgHypercertsClaimActivity(`+c.tooMany+`) { totalCount } }`, nil).Fails(http.StatusOK, c.code)
	}
	const closure = `c%d: endorsementClosure(viewer: "@ana", degree: 3) { truncated }`
	r.Ask(`{`+repeat(10, closure)+`}`, nil).Has("c9.truncated", `false`)
	r.Ask(`{`+repeat(11, closure)+`}`, nil).Fails(http.StatusOK, "QUERY_TOO_COMPLEX")
	r.Send(http.MethodPut, "/graphql", "", nil).Fails(http.StatusMethodNotAllowed, "BAD_REQUEST")
}

// shelve puts so many new cards in a Semble collection of ana's.
func shelve(r *Rig, shelf Ref, cards int) {
	var frames [][]byte
	for i := range cards {
		key := fmt.Sprint(i)
		card := Ref{URI: "at://" + Ana + "/network.cosmik.card/" + key, CID: SomeCID}
		frames = append(frames,
			simnet.Create(r.Time.UnixMicro(), Ana, "network.cosmik.card", key, `{"type":"URL","content":{"url":"https://a.example/`+key+`"}}`),
			simnet.Create(r.Time.UnixMicro(), Ana, "network.cosmik.collectionLink", key,
				Spell(fmt.Sprintf(`{"collection":%v,"card":%v,"addedBy":"@ana","addedAt":"2026-01-01T00:00:00Z"}`, shelf, card))))
	}
	r.Feed(frames...)
}

func TestNestedListsAreCharged(t *testing.T) {
	r := Start(t)
	shelf := r.Put(Ana, "network.cosmik.collection", "s", `"name":"Shelf","accessType":"OPEN"`)
	shelve(r, shelf, 30)
	const query = `query($n: Int) { networkCosmikCard(first: $n) { edges { node { collections { edges { node {
		cards(first: $n) { edges { node { collections { totalCount } } } } } } } } } } }`
	r.Ask(query, Vars{"n": 20}).Has("*.edges.19.node.collections.edges.0.node.cards.edges.19.node.collections.totalCount", `1`)
	r.Ask(query, Vars{"n": 30}).Fails(http.StatusOK, "QUERY_TOO_COMPLEX")
}

func TestAScanIsChargedByItsRows(t *testing.T) {
	r := Start(t)
	r.Fill(2000, "")
	// These leave 12 of the budget. A list costs 1, and its 20 scans of 2,000 rows 4 more.
	spent := repeat(9, `c%d: endorsementClosure(viewer: "@ana", degree: 3) { truncated }`) + repeat(38, `l%d: orgHypercertsCollection { totalCount }`)
	ask := func(comparison string, lists int) Reply {
		where := `(where: {_or: [` + repeat(20, `{title: {`+comparison+`: "none%d"}}`) + `]}) { totalCount }`
		return r.Ask(`{`+spent+repeat(lists, `a%d: orgHypercertsClaimActivity`+where)+`}`, nil)
	}
	ask("eq", 3).Has("a2.totalCount", `0`)
	ask("contains", 1).Has("a0.totalCount", `0`)
	ask("contains", 3).Fails(http.StatusOK, "QUERY_TOO_COMPLEX")
}

func TestEveryListOfRecordsGivesPagesOfAThousand(t *testing.T) {
	r := Start(t)
	shelf := r.Put(Ana, "network.cosmik.collection", "s", `"name":"Shelf","accessType":"OPEN"`)
	shelve(r, shelf, 1001)
	for _, c := range []struct{ query, list string }{
		{`{ networkCosmikCard(%s) %s }`, "*"},
		{`{ records(collection: "network.cosmik.card", %s) %s }`, "*"},
		{`{ search(query: "` + shelf.URI + `", %s) %s }`, "*"},
		{`{ _backlinks(target: "` + shelf.URI + `", %s) %s }`, "*"},
		{`{ networkCosmikCollection { edges { node { _backlinks(%s) %s } } } }`, "*.edges.0.node.*"},
		{`{ networkCosmikCollection { edges { node { cards(%s) %s } } } }`, "*.edges.0.node.*"},
	} {
		const page = `{ edges { cursor } pageInfo { hasNextPage hasPreviousPage } }`
		r.Ask(fmt.Sprintf(c.query, "first: 2000", page), nil).Has(c.list+".edges.#", `1000`).Has(c.list+".pageInfo.hasNextPage", `true`)
		r.Ask(fmt.Sprintf(c.query, "last: 1000", page), nil).Has(c.list+".edges.#", `1000`).Has(c.list+".pageInfo.hasPreviousPage", `true`)
	}
}

func TestAnOperationMayAliasFiveHundredLists(t *testing.T) {
	r := Start(t)
	r.Fill(3, "")
	lists := func(count int) string {
		return `{` + repeat(count, `a%d: orgHypercertsClaimActivity { totalCount }`) + `}`
	}
	r.Ask(lists(500), nil).Has("a499.totalCount", `3`)
	r.Ask(lists(501), nil).Fails(http.StatusBadRequest, "QUERY_TOO_COMPLEX")
}

func TestContainsTakesATextOfAnyLength(t *testing.T) {
	r := Start(t)
	r.Activity(Ana, "a", "AI for reefs")
	r.Activity(Ana, "b", "珊瑚")
	for part, count := range map[string]string{"": `2`, "ai": `1`, "瑚": `1`, "z": `0`} {
		r.Ask(`query($part: String) { orgHypercertsClaimActivity(where: {title: {contains: $part}}) { totalCount } }`, Vars{"part": part}).
			Has("*.totalCount", count)
	}
}

// spending gives fields that use up so much of an operation's cost in no time,
// so that even a slow machine reaches its end before the time limit.
func spending(cost int) string {
	return repeat(cost, `spent%d: appBskyActorProfile { totalCount }`)
}

// leavingLittle gives fields that leave 30,000 rows of an operation's cost, of which a list takes 5,000.
func leavingLittle() string {
	return repeat(9, `c%d: endorsementClosure(viewer: "@ana", degree: 3) { truncated }`) + spending(45)
}

// pay writes a receipt of ana's, and so many of bo's that match it.
func pay(r *Rig, name string, confirmations int) Ref {
	const terms = `"amount":"5","currency":"EUR","from":{"did":"@cy"},"to":{"did":"@ana"}`
	hub := r.Put(Ana, Receipts, name, terms)
	frames := make([][]byte, confirmations)
	for i := range frames {
		frames[i] = r.Create(Bo, Receipts, fmt.Sprint(name, i), `{%s,"matchingReceipt":%v,"createdAt":%q}`, terms, hub, hub.CreatedAt)
	}
	r.Feed(frames...)
	return hub
}

func TestWhatAFieldReadsOfOtherRecordsIsCharged(t *testing.T) {
	r := Start(t)
	shelf := r.Put(Ana, "network.cosmik.collection", "s", `"name":"Shelf","accessType":"OPEN"`)
	shelve(r, shelf, 2000)
	for _, c := range []struct {
		parent, field, want string
		few, many           string // records that few others link, and many
	}{
		{`orgHypercertsFundingReceiptByUri(uri: %q)`, `attestations { did }`, `[{"did":"@ana"},{"did":"@bo"}]`, pay(r, "few", 2).URI, pay(r, "many", 2000).URI},
		{`_backlinks(target: %q)`, `authorCount`, `1`, "at://@ana/network.cosmik.card/0", shelf.URI},
	} {
		ask := func(uri string, times int) Reply {
			return r.Ask(`{`+leavingLittle()+`hub: `+fmt.Sprintf(c.parent, uri)+`{`+repeat(times, `a%d: `+c.field)+`}}`, nil)
		}
		ask(c.few, 10).Has("hub.a9", "%s", c.want)
		ask(c.many, 1).Has("hub.a0", "%s", c.want)
		ask(c.many, 10).Fails(http.StatusOK, "QUERY_TOO_COMPLEX")
	}
}

func TestWhatAnAppsFilterReadsIsCharged(t *testing.T) {
	r := Start(t)
	pay(r, "many", 2500)
	ask := func(did string, lists int) Reply {
		return r.Ask(`{`+leavingLittle()+repeat(lists, `a%d: orgHypercertsFundingReceipt(confirmedBy: "`+did+`") { totalCount }`)+`}`, nil)
	}
	ask("@dee", 4).Has("a3.totalCount", `0`)
	ask("@bo", 1).Has("a0.totalCount", `1`)
	ask("@bo", 4).Fails(http.StatusOK, "QUERY_TOO_COMPLEX")
}

func TestAScanIsChargedByTheLengthOfItsTexts(t *testing.T) {
	r := Start(t)
	for i := range 4 {
		r.Put(Ana, "fund.at.funding.plan", fmt.Sprint(i), `"name":"Short"`)
		r.Put(Bo, "fund.at.funding.plan", fmt.Sprint(i), `"name":%q`, strings.Repeat("Long ", 100_000))
	}
	ask := func(author string, lists int) Reply {
		list := `a%d: fundAtFundingPlan(authors: ["` + author + `"], where: {name: {contains: "o"}}) { totalCount }`
		return r.Ask(`{`+leavingLittle()+repeat(lists, list)+`}`, nil)
	}
	ask("@ana", 4).Has("a3.totalCount", `4`)
	ask("@bo", 1).Has("a0.totalCount", `4`)
	ask("@bo", 4).Fails(http.StatusOK, "QUERY_TOO_COMPLEX")
}

const crate = `{"lexicon":1,"id":"com.example.crate","defs":{"main":{"type":"record","record":{"type":"object","properties":{
	"cargo":{"type":"unknown"},
	"label":{"type":"object","properties":{"n":{"type":"integer"},"notes":{"type":"unknown"}}}}}}}}`

func TestLargeRecordsSpoilNoPage(t *testing.T) {
	r := Serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, testkit.Lexicons(t, crate))}))
	bulk := `{"text":"` + strings.Repeat("x", 1_000_000) + `"}`
	// The bulk is in an unknown property, an unselected one, or an unselected part of a selected one.
	shapes := []string{`"label":{"n":%d},"padding":%s`, `"label":{"n":%d},"cargo":%s`, `"label":{"n":%d,"notes":%s}`}
	var want []string
	for i := range 100 {
		r.Put(Ana, "com.example.crate", fmt.Sprintf("%03d", i), shapes[i%len(shapes)], i, bulk)
		want = append(want, fmt.Sprintf(`{"label":{"n":%d},"rkey":"%03[1]d","again":{"n":%[1]d}}`, i))
	}
	const page = `comExampleCrate(first: 100, sortDirection: ASC) { edges { node { label { n } rkey again: label { n } } } }`
	r.Ask(`{`+page+`}`, nil).Has("*.edges.#.node", "[%s]", strings.Join(want, ","))
	r.Ask(`{ comExampleCrate(first: 21) { edges { node { cargo } } } }`, nil).Has("*.edges.#", `21`)
}

func TestAPageThatIsTooLargeEndsEarly(t *testing.T) {
	r := Serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, testkit.Lexicons(t, crate))}))
	var all []string
	for i := range 20 {
		size := []int{1_000_000, 1_000_000, 10}[i%3]
		r.Put(Ana, "com.example.crate", fmt.Sprintf("%02d", i), `"label":{"n":1},"cargo":{"text":%q}`, strings.Repeat("x", size))
		all = append(all, fmt.Sprintf("%02d", i))
	}
	// Each walk selects the cursors ahead of the edges, and a second list that needs room too.
	walk := func(paging, more, cursor string, join func(seen, page []string) []string) (seen []string, pages int) {
		query := `query($at: String) { page: comExampleCrate(` + paging + `: $at, sortDirection: ASC) {
			pageInfo { more: ` + more + ` at: ` + cursor + ` } totalCount edges { node { rkey cargo } } }
			other: comExampleCrate(first: 1) { edges { node { _value } } } }`
		for at, goOn := "", true; goOn; pages++ {
			page := r.Ask(query, Vars{"at": at}).Has("page.totalCount", "20").Has("other.edges.#", "1").Get("data.page")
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

	r.Ask(`{ records(collection: "com.example.crate") { edges { node { value } } pageInfo { hasNextPage } } }`, nil).Has("*.pageInfo.hasNextPage", "true")
	r.Ask(`{ comExampleCrate(first: 1) { edges { node {`+repeat(9, ` a%d: cargo`)+` } } } }`, nil).Fails(http.StatusOK, "RESPONSE_TOO_LARGE")
}

func TestWhatIsNotSelectedOfALargeRecordCostsNothing(t *testing.T) {
	r := Start(t)
	r.Fill(12, `,"padding":"`+strings.Repeat("x", 800_000)+`"`)
	r = idle(r)
	before := r.Redis.Billed()
	const want = `["w11","w10","w9","w8","w7","w6","w5","w4","w3","w2","w1","w0"]`
	r.Ask(`{`+repeat(14, `a%d: orgHypercertsClaimActivity { `+scopes+` }`)+`}`, nil).Has("a13.edges.#.node.workScope.scope", want)
	r.Ask(nested, nil).Has("*.edges.#.node.workScope.scope", want)
	testkit.Equal(t, "commands", r.Redis.Billed()-before, 0)
}

func TestLargeValuesAreReadUpToALimit(t *testing.T) {
	r := Serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, testkit.Lexicons(t, crate))}))
	for i := range 12 {
		r.Put(Ana, "com.example.crate", fmt.Sprint(i), `"label":{"n":1,"notes":{"text":%q}}`, strings.Repeat("x", 800_000))
	}
	const page = `a%d: comExampleCrate { edges { node { label { n } } } }`
	r.Ask(`{`+spending(449)+repeat(1, page)+`}`, nil).Has("a0.edges.#", `12`)
	r.Ask(`{`+spending(449)+repeat(2, page)+`}`, nil).Fails(http.StatusOK, "QUERY_TOO_COMPLEX")
}
