package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// The screens are those of an app that nothing is built in for.
const (
	notes, stars, ties = "com.example.note", "com.example.star", "com.example.tie"
	readers, followed  = 10, 1200

	noteProperties = `"text":{"type":"string"},"tags":{"type":"array","items":{"type":"string"}},"replyTo":{"type":"string","format":"at-uri"}`
	starProperties = `"subject":{"type":"ref","ref":"com.atproto.repo.strongRef"},"kind":{"type":"string"}`
	tieProperties  = `"subject":{"type":"string","format":"did"}`
)

func recordLexicon(nsid, properties string) string {
	const document = `{"lexicon":1,"id":%q,"defs":{"main":{"type":"record","key":"tid","record":{"type":"object",
		"properties":{%s,"createdAt":{"type":"string","format":"datetime"}}}}}}`
	return fmt.Sprintf(document, nsid, properties)
}

// A society has as many stars as notes, and an account for every 20 of each. So a larger one has more accounts and a longer
// history, with the same links for each. Stars and replies go to recent notes, and mostly to one in ten of those.
func society(size int) (frames [][]byte) {
	rng, began := rand.New(rand.NewPCG(seed, 0)), time.Now().UnixMicro()
	write := func(did, nsid string, age int, properties string, args ...any) (uri string) {
		at := societyEnd.Add(-time.Duration(age) * 30 * time.Second)
		rkey, body := simnet.TID(at.UnixMicro()), fmt.Sprintf(`{"$type":%q,%s,"createdAt":%q}`, nsid, fmt.Sprintf(properties, args...), at.Format(time.RFC3339))
		frames = append(frames, simnet.Create(began+int64(len(frames)), did, nsid, rkey, body))
		return "at://" + did + "/" + nsid + "/" + rkey
	}
	anyone := func() string { return simnet.Actor(seed, rng.IntN(size/20)) }
	for viewer := range readers {
		for i, account := range rng.Perm(size / 20)[:followed] {
			write(simnet.Actor(seed, viewer), ties, i, `"subject":%q`, simnet.Actor(seed, account))
		}
	}
	var uris []string
	recent := func() string {
		i := len(uris) - 1 - rng.IntN(min(len(uris), 20))
		if rng.IntN(10) > 0 {
			i -= i % 10
		}
		return uris[i]
	}
	for age := size; age > 0; age-- {
		note := fmt.Sprintf(`"text":"Note %d","tags":["t%d","t%d"]`, age, rng.IntN(30), rng.IntN(1000))
		if len(uris) > 0 && rng.IntN(4) == 0 {
			note += fmt.Sprintf(`,"replyTo":%q`, recent())
		}
		uris = append(uris, write(anyone(), notes, age, "%s", note))
		write(anyone(), stars, age, `"subject":{"uri":%q,"cid":%q},"kind":%q`, recent(), simnet.CID(nil), pick(rng, []string{"gold", "silver"}))
	}
	return frames
}

var societyEnd = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func screens() []query {
	const (
		page      = `edges { node { uri text createdAt _author { did handle } } }`
		following = `did: {linkedFrom: {collection: "` + ties + `", authors: $viewer}}`
		groups    = `{ value count record { uri } }`
		aGroup    = "data.*.groups.19"
	)
	lastWeek := fmt.Sprintf(`createdAt: {gte: %q}`, societyEnd.AddDate(0, 0, -7).Format(time.RFC3339))
	viewed := func(fields string) func(*rand.Rand) call {
		return func(rng *rand.Rand) call {
			return graphQL(`query($viewer: [String!]) {`+fields+`}`, vars{"viewer": []string{busy(rng, readers)}})
		}
	}
	plain := func(fields string) func(*rand.Rand) call { return always(graphQL(`{`+fields+`}`, vars{})) }
	return []query{
		{"A following feed of 1,200 follows", "data.*.edges.19", viewed(`comExampleNote(where: {` + following + `}) { totalCount ` + page + ` }`)},
		{"A page of 20 with two filtered `_linked` counts", "data.*.edges.#(node._linked.a.totalCount>0)", plain(`comExampleNote { edges { node { uri text _linked {
			a: comExampleStar(where: {kind: {eq: "gold"}}) { totalCount } b: comExampleNote(where: {` + lastWeek + `}) { totalCount } } } } }`)},
		{"A page of 20, each with the stars of those follows", "data.*.edges.#(node._linked.a.edges.0)", viewed(`comExampleNote { edges { node { uri text _linked {
			a: comExampleStar(first: 3, where: {` + following + `}) { edges { node { did } } } } } } }`)},
		{"The top 20 groups by `subject`", aGroup, plain(`comExampleStar { groups(by: "subject") ` + groups + ` }`)},
		{"The same for the last week, by `AUTHOR_COUNT`", aGroup, plain(`comExampleStar(where: {` + lastWeek + `}) { groups(by: "subject", sortBy: AUTHOR_COUNT) ` + groups + ` }`)},
		{"The top 20 groups by `did`", aGroup, plain(`comExampleStar { groups(by: "did") ` + groups + ` }`)},
		{"Groups by `DAY`", aGroup, plain(`comExampleStar { groups(by: "createdAt", interval: DAY) ` + groups + ` }`)},
		{"The top 20 tags, of two in each record", aGroup, plain(`comExampleNote { groups(by: "tags") ` + groups + ` }`)},
		{"Each account's latest record, grouped", "data.*.groups.1", plain(`comExampleStar(latestBy: ["did"]) { groups(by: "kind") ` + groups + ` }`)},
		{"A count of the last week", "data.*.totalCount", plain(`comExampleStar(where: {` + lastWeek + `}) { totalCount }`)},
	}
}

// BenchmarkScreens times such an app's main screens on two daemons, of which one has ten times the records.
func BenchmarkScreens(b *testing.B) {
	lexicons := testkit.Lexicons(b, recordLexicon(notes, noteProperties), recordLexicon(stars, starProperties), recordLexicon(ties, tieProperties))
	peopled := func(size int) *rig {
		r := newRig(b, nil)
		r.start("--apps", "none", "--lexicons", lexicons)
		r.ingest(society(size))
		r.settle()
		return r
	}
	small, large := peopled(*growth), peopled(10**growth)
	table("An app's screens, median time on one connection", "Query",
		fmt.Sprint(*growth, " records in each collection"), fmt.Sprint(10**growth), "Ratio")
	for _, q := range screens() {
		compare(q, small, large)
	}
}
