package browser_test

import (
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// explore opens the explorer of the example stream, and waits for its first example.
func explore(t *testing.T) (*tab, *testkit.Daemon) {
	b, d := newTab(t), serveExample(t)
	b.device(375, "dark")
	b.open(d.URL + "/explorer")
	b.shows("#result", "OK")
	return b, d
}

func TestAQueryIsKeptAndCanBeShared(t *testing.T) {
	const query, variables = `query($n: String!) { mine: __type(name: $n) { name } } # 100% & more+`, `{"n": "Blob"}`
	b, d := explore(t)
	showsMine := func(b *tab) {
		t.Helper()
		b.is("query.value + variables.value", query+variables)
		b.shows("#result", `"mine"`, `"Blob"`)
	}
	b.enter("#query", query)
	b.enter("#variables", variables)
	b.is(`new URLSearchParams(location.hash).get("variables")`, variables)
	b.reload()
	showsMine(b)

	b.pick("examples", "Who saved a URL")
	b.shows("#result", "cardsForUrl")
	b.travel(-1)
	showsMine(b)
	b.pick("examples", "A viewer's closure")
	b.enter("#query", "{ __typename }") // another draft does not replace the first
	b.pick("examples", query[:60])
	showsMine(b)
	testkit.Equal(t, "drafts", len(b.texts(`[label="Your queries"] option`)), 2)

	link, other := b.copied("#share"), newTab(t)
	other.open(link)
	showsMine(other)
	b.open(d.URL + "/explorer")
	b.is("query.value", "{ __typename }")
	b.isSound()
}

func TestNothingOfAnEarlierQueryStays(t *testing.T) {
	const data = `document.querySelector("#result pre")`
	b, _ := explore(t)
	eval[bool](b, "navigator.clipboard.writeText = null, true") // as on a page that is not secure
	b.click("#share")
	b.is("link.hidden", "false")
	b.is(data+".scrollTop = 100", "100")
	b.pick("examples", "What can be asked")
	b.shows("#result", "queryType")
	b.is("[link.hidden, "+data+".scrollTop]", "true,0")

	eval[string](b, `location.hash = ""`)
	b.is("query.value + result.textContent", "")
}

func TestAnOddRecordSpoilsNoExample(t *testing.T) {
	const cards = "network.cosmik.card"
	b, d := newTab(t), serveFrames(t,
		write(simnet.DID(1), cards, "a", `"type":"URL","content":{"$type":"com.example.other","url":[null,{"length":1}]}`),
		write(simnet.DID(1), cards, "b", `"type":"URL","content":{"$type":"%s#urlContent","url":"https://fern.example"}`, cards))
	b.open(d.URL + "/explorer")
	b.shows("#result", `"totalCount": 2`)
	b.shows("#examples", "Who saved a URL")
}

func TestAnErrorLooksLikeOne(t *testing.T) {
	b, _ := explore(t)
	b.enter("#query", "{\n  aFieldThatNoSchemaHasAndWhoseNameIsTooLongForOneLineOfAPhone }")
	b.press("#request button")
	b.shows("#result", "1 error", "GRAPHQL_VALIDATION_FAILED", "Cannot query field")
	b.is(`getComputedStyle(document.querySelector(".failure p")).color`, "rgb(255, 162, 116)")
	b.is(`[...document.querySelectorAll("#result *")].some((e) => e.clientWidth && e.scrollWidth > e.clientWidth)`, "false")
	b.click(".failure .link")
	b.is("[document.activeElement.id, query.selectionStart]", "query,4")

	b.enter("#variables", "{")
	b.press("#request button")
	b.shows("#result .problem", "The variables are not JSON")
	b.isSound()
}

func TestOneOfTwoOperationsIsChosen(t *testing.T) {
	b, _ := explore(t)
	b.is("operations.hidden", "true")
	b.enter("#query", `# query No
query One($n: String! = "} query Nor {") { one: __type(name: $n) { name } }
fragment query on Query { query: __typename }
query Two { two: __typename ...query }`)
	testkit.Equal(t, "operations", b.texts("#operation option"), []string{"One", "Two"})
	b.press("#request button")
	b.shows("#result", `"one"`)
	b.pick("operation", "Two")
	b.shows("#result", `"two"`)
	b.reload()
	b.shows("#result", `"two"`)
	b.isSound()
}

func TestTheSchemaIsBrowsedAndSearched(t *testing.T) {
	b, _ := explore(t)
	b.shows("#schema", "endorsementClosure: EndorsementClosure", "orgHypercertsClaimActivity")
	b.press("#schema .quiet .link")
	b.shows("#schema", "Query › Subscription", "recordEvents")
	b.is("document.activeElement.className", "trail")

	b.enter("#search", "cardsforurl")
	b.shows("#schema .member", "Query.cardsForUrl: NetworkCosmikCardConnection", "URL")
	description := b.texts("#schema .member p")[0]
	b.enter("#search", description)
	b.shows("#schema", "Query.cardsForUrl")
	b.enter("#search", "closure degree")
	b.shows("#schema", "Query.endorsementClosure(degree)")
	b.enter("#search", "label")
	b.shows("#schema .member", "Query.externalLabels")
	b.enter("#search", "zzzz")
	b.shows("#schema", "0 results")
	b.enter("#search", "Blob.mimeType")
	b.click("#schema .member .link")
	b.shows("#schema", "Search results › Blob", "size")
	b.isSound()
}

func TestASearchHitOpensAtItsFieldWithAWayBack(t *testing.T) {
	const focused = `document.activeElement.querySelector("code")?.textContent`
	b, _ := explore(t)
	b.shows("#schema", "endorsementClosure")
	for _, c := range []struct{ search, hit, member string }{
		{"cardsForUrl", "Query.cardsForUrl: NetworkCosmikCardConnection", "cardsForUrl: NetworkCosmikCardConnection"},
		{"endorsementClosure.degree", "Query.endorsementClosure(degree): Int!", "degree: Int!"},
	} {
		b.enter("#search", c.search)
		b.shows("#schema .member", c.hit)
		b.click("#schema .member .link")
		b.is(focused+".startsWith('"+c.member+"')", "true")
		b.sees(":focus b")
		b.sees(".trail .link")
		b.is("search.value", c.search)
		b.press(".trail .link")
		b.is(focused+".startsWith('"+c.hit+"')", "true")
	}

	// The way back from a field's type also leads to the field.
	b.enter("#search", "cardsForUrl")
	b.click("#schema .member .link")
	b.typeOn("\t\r")
	b.shows(".trail", "Search results › Query › NetworkCosmikCardConnection")
	b.press(".trail .link:nth-child(2)")
	b.is(focused+".startsWith('cardsForUrl')", "true")
	b.sees(":focus b")
	b.isSound()
}

func TestNoQueryThatRanOrWasReplacedIsLost(t *testing.T) {
	const yours = `[label="Your queries"] option`
	b, d := newTab(t), serveExample(t)
	b.open(d.URL + "/explorer#query={linked:__typename}")
	b.shows("#result", `"linked"`)
	b.shows("#examples", "Who saved a URL")
	b.paste("", "{ran:__typename}")
	b.press("#request button")
	b.shows("#result", `"ran"`)
	b.paste("", "{pasted:__typename}")
	b.paste("", "{step:__typename}")
	b.paste("step", "typed") // a step in typing is not kept
	b.press("#request button")
	b.paste("typed", "changed")
	want := []string{"{changed:__typename}", "{typed:__typename}", "{pasted:__typename}", "{ran:__typename}", "{linked:__typename}"}
	testkit.Equal(t, "your queries", b.texts(yours), want)

	b.pick("examples", "Who saved a URL")
	b.paste("name", "uri")
	b.press("#request button")
	b.paste("uri", "cid")
	offered := b.texts(yours)
	if len(offered) != len(want)+2 || offered[0] == offered[1] {
		t.Errorf("two versions of an example are offered as %q", offered)
	}
	b.pick("examples", "{ran:__typename}")
	b.shows("#result", `"ran"`)
	b.isSound()
}

func TestTheChosenOperationOutlastsEdits(t *testing.T) {
	b, _ := explore(t)
	runs := func(operation, answer string) {
		t.Helper()
		b.is("operation.value", operation)
		b.press("#request button")
		b.shows("#result", answer)
	}
	b.paste("", "query One { one: __typename } query Two { two: __typename }")
	b.pick("operation", "Two")
	b.shows("#result", `"two"`)
	b.paste("Two", "T")
	b.typeOn("\bOneMore") // on the way it has no name, and then the other's
	runs("OneMore", `"two"`)

	b.paste("query OneMore", "q")
	b.typeOn("uery New { new: __typename } query OneMore")
	runs("OneMore", `"two"`)
	b.isSound()
}

func TestASlowQuerySaysThatItIsRunning(t *testing.T) {
	b := newTab(t)
	address, slow := slowly(t, "slow:")
	b.open(address + "/explorer")
	b.shows("#result", "OK")
	b.paste("", "{slow:__typename}")
	b.press("#request button")
	slow.begun(t)
	b.is("result.textContent", "Running…")
	slow.end()
	b.shows("#result", "OK", `"slow"`)
	b.isSound()
}

func TestLateExamplesLeaveWhatWasTypedMeanwhile(t *testing.T) {
	b := newTab(t)
	address, slow := slowly(t, "__schema")
	b.open(address + "/explorer")
	slow.begun(t)
	b.enter("#variables", `{"mine": 1}`)
	b.enter("#search", "Blob.mimeType")
	slow.end()
	b.shows("#schema", "1 result")
	b.is("[query.value, variables.value, search.value]", `,{"mine": 1},Blob.mimeType`)
}

func TestEveryExampleHasResults(t *testing.T) {
	const search, backlinks, closure, feed, cards, fields = "Search every collection", "What points at a record",
		"A viewer's closure", "A feed of some authors", "Who saved a URL", "What can be asked"
	trails := filepath.Join(testkit.Root(), "examples", "trails")
	mix, frames := simnet.NewMix(1, 20), [][]byte{}
	for range 1000 {
		frames = append(frames, mix.Next())
	}
	hasRows := regexp.MustCompile(`"(edges|accounts|fields)": \[\s+{`)
	b := newTab(t)
	for name, c := range map[string]struct {
		daemon *testkit.Daemon
		want   []string
	}{
		"the example": {serveExample(t), []string{endorsements, search, backlinks, closure, feed, cards}},
		"other data":  {serveFrames(t, frames...), []string{endorsements, search, backlinks, closure, feed, cards}},
		"one app":     {serveExample(t, "ENDORSED_APPS=semble"), []string{"network.cosmik.card", cards}},
		"no records":  {serveExample(t, "ENDORSED_APPS=none"), []string{fields}},
		"only lexicons": {
			serveFile(t, filepath.Join(trails, "stream.jsonl"), "ENDORSED_APPS=none", "ENDORSED_LEXICONS="+filepath.Join(trails, "lexicons")),
			[]string{"com.example.trail.post", "com.example.trail.like", search, backlinks},
		},
	} {
		b.open(c.daemon.URL + "/explorer")
		b.shows("#result", "OK")
		offered := b.texts("#examples optgroup option")
		for _, example := range c.want {
			if !slices.Contains(offered, example) {
				t.Errorf("%s: %q is not among %q", name, example, offered)
			}
		}
		for _, example := range offered {
			b.pick("examples", example)
			b.shows("#result", "HTTP 200")
			if answer := b.texts("#result")[0]; answer[:2] != "OK" || !hasRows.MatchString(answer) {
				t.Errorf("%s: %q gives %.300s", name, example, answer)
			}
		}
		b.isSound()
	}
}

func TestTheExplorerIsFoundWithASlash(t *testing.T) {
	b, d := newTab(t), serveExample(t)
	b.open(d.URL + "/explorer/#query={slash:__typename}")
	b.shows("#result", `"slash"`)
	b.is("location.pathname", "/explorer")
	b.isSound()
}
