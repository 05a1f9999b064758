package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// BenchmarkGrowth times every query on two daemons, of which one has ten times the records.
func BenchmarkGrowth(b *testing.B) {
	small, large := filled(b, ofRecords(*growth)), filled(b, ofRecords(10**growth))
	table("Growth, median time on one connection", "Query",
		fmt.Sprint(small.records(), " records"), fmt.Sprint(large.records(), " records"), "Ratio")
	for _, q := range append(queries(ofRecords(*growth).shelves), small.firstPages()...) {
		compare(q, small, large)
	}
	small.weave()
	large.weave()
	compare(closure, small, large)
}

// BenchmarkGrowthOfOneSubject does the same for the endorsers of one subject.
func BenchmarkGrowthOfOneSubject(b *testing.B) {
	table("Growth of one subject", "Measure", fmt.Sprint(*endorsers, " endorsers"), fmt.Sprint(10**endorsers, " endorsers"), "Ratio")
	small, few := endorsed(b, *endorsers)
	large, many := endorsed(b, 10**endorsers)
	row("Taking them in; 10 is linear", "%.2f s | %.2f s | %.2f", few, many, many/few)
	compare(query{"/endorsements", "endorsers.0", always(call{path: "/endorsements?limit=20&subject=crowd.example"})}, small, large)
	compare(query{"Network count, 300 follows", "counts.#(networkCount>0)", func(rng *rand.Rand) call {
		return post("/endorsements/counts", vars{"subjects": []string{"crowd.example"}, "follows": someAccounts(rng, 300)})
	}}, small, large)
}

func filled(b *testing.B, s stream) *rig {
	r := newRig(b, s.labels)
	r.start()
	r.ingest(s.frames)
	r.settle()
	return r
}

// endorsed has the accounts endorse one subject. Their DIDs are hashes, so they come in no helpful order.
func endorsed(b *testing.B, accounts int) (r *rig, seconds float64) {
	var frames [][]byte
	at := time.Now().UnixMicro()
	for n := range accounts {
		frames = append(frames, simnet.Create(at+int64(n), simnet.Actor(seed, n), "fund.at.endorse", "k", `{"uri":"crowd.example"}`))
	}
	r = newRig(b, nil)
	r.start()
	seconds = float64(accounts) / r.ingest(frames)
	r.settle()
	return r, seconds
}

// compare sends both daemons the same requests, in short turns, so that the machine's noise falls on both.
func compare(q query, small, large *rig) {
	const turn = 20
	toSmall, toLarge := small.checked(q), large.checked(q)
	var few, many []time.Duration
	for going := lasting(*duration / 2); len(few) == 0 || going(); {
		few = append(few, alone(small.b, small.host(), toSmall, len(few), turn)...)
		many = append(many, alone(large.b, large.host(), toLarge, len(many), turn)...)
	}
	row(q.name, "%.3f ms | %.3f ms | %.2f", ms(median(few)), ms(median(many)), ms(median(many))/ms(median(few)))
}

// required has the arguments of the roots that list records of any collection.
var required = map[string]string{
	"records":        `collection: "org.hypercerts.claim.activity"`,
	"search":         `query: "mangrove"`,
	"recordTimeline": `where: {collection: {in: ["org.hypercerts.claim.activity", "network.cosmik.card"]}}`,
	"_backlinks":     fmt.Sprintf("target: %q", simnet.Actor(seed, 0)),
}

// firstPages has a query for each root that lists records.
func (r *rig) firstPages() (pages []query) {
	roots := graphQL(`{ __schema { queryType { fields { name args { name } } } } }`, vars{})
	c := dial(r.b, r.host())
	defer c.close()
	testkit.Must(r.b, c.do(request(r.host(), roots.path, "", roots.body)))
	for _, root := range gjson.Get(c.body.String(), "data.__schema.queryType.fields").Array() {
		takes := func(argument string) bool { return root.Get(`args.#(name=="` + argument + `")`).Exists() }
		name, arguments := root.Get("name").Str, "first: 20 "+required[root.Get("name").Str]
		if takes("url") {
			arguments += fmt.Sprintf(", url: %q", simnet.CardURL(0))
		}
		if !takes("last") { // the feed has neither that nor a count, and is among the queries
			continue
		}
		page := graphQL(fmt.Sprintf("{ %s(%s) { %s edges { cursor node { uri cid did } } } }", name, arguments, counted), vars{})
		testkit.Must(r.b, c.do(request(r.host(), page.path, "", page.body)))
		if required[name] == "" && !takes("url") && !gjson.Get(c.body.String(), anEdge).Exists() {
			row(name, "the stream has none | | ")
			continue
		}
		pages = append(pages, query{name, anEdge, always(page)})
	}
	return pages
}
