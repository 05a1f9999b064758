package graphql_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	. "endorsed/internal/testing/querytest"
	"endorsed/internal/testing/simnet"
)

const (
	benchActors = 5000

	activityPage = `query($authors: [String!], $search: String, $after: String) {
		orgHypercertsClaimActivity(first: 20, authors: $authors, search: $search, after: $after) {
			totalCount pageInfo { hasNextPage endCursor }
			edges { cursor node { uri cid did title shortDescription createdAt startDate endDate labels
				image { __typename ... on OrgHypercertsDefsUri { uri } }
				workScope { ... on OrgHypercertsClaimActivityWorkScopeString { scope } } } } } }`
	awardPage = `query($did: String!) { appCertifiedBadgeAward(first: 20, where: {subject: {eq: $did}}) {
		totalCount pageInfo { hasNextPage endCursor }
		edges { node { uri cid did createdAt note badge { uri cid } issuer { did handle displayName description avatarCid pds } response { state weight createdAt } } } } }`
	feedPage = `query($authors: [String!]!) { followerEvents(first: 20, authors: $authors) {
		pageInfo { hasNextPage endCursor } edges { cursor node { id kind subjectUri sortAt actor { did handle displayName avatarCid } } } } }`
	wholeClosure = `query($did: String!) { endorsementClosure(viewer: $did, degree: 3) {
		truncated accounts { did degree via issuer { did handle displayName description avatarCid pds } } } }`
)

// discard is a ResponseWriter that costs nothing.
type discard http.Header

func (d discard) Header() http.Header          { return http.Header(d) }
func (discard) Write(body []byte) (int, error) { return len(body), nil }
func (discard) WriteHeader(int)                {}

// web makes each of the first accounts endorse so many others, so that closures reach their cap.
func web(random *rand.Rand, name string, accounts, each int) (frames [][]byte) {
	at, author := time.Now().UnixMicro(), simnet.DID(0)
	const created = `"createdAt":"2020-01-01T00:00:00Z"`
	frames = append(frames, simnet.Create(at, author, Definitions, "web", `{"badgeType":"endorsement","title":"t",`+created+`}`))
	badge := Ref{URI: "at://" + author + "/" + Definitions + "/web", CID: SomeCID}
	for i := range accounts * each {
		frames = append(frames, simnet.Create(at, simnet.Actor(1, i/each), Awards, fmt.Sprint(name, i),
			fmt.Sprintf(`{"badge":%v,"subject":{"did":%q},%s}`, badge, simnet.Actor(1, random.IntN(benchActors)), created)))
	}
	return frames
}

// BenchmarkRequests times the handler, with warm bodies, on a stream of 100,000 events.
func BenchmarkRequests(b *testing.B) {
	n := nodetest.Start(b, node.Config{})
	n.Feed(simnet.Generate(1, 100_000, benchActors)...)
	handler, random := NewServer(b, n), rand.New(rand.NewPCG(1, 1))
	actors := func(count, among int) (list []string) {
		for _, i := range random.Perm(among)[:count] {
			list = append(list, simnet.Actor(1, i))
		}
		return list
	}
	after := ""
	run := func(name, query, filled string, variables func() Vars) {
		b.Run(name, func(b *testing.B) {
			requests := make([][]byte, 50)
			for i := range requests {
				requests[i] = Payload(query, "", variables())
				answer := httptest.NewRecorder()
				handler.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(requests[i])))
				if !gjson.Get(answer.Body.String(), filled).Exists() {
					b.Fatalf("no %s in %.300s", filled, answer.Body)
				}
				after = gjson.Get(answer.Body.String(), "data.*.pageInfo.endCursor").Str
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				request, _ := http.NewRequest(http.MethodPost, "/", bytes.NewReader(requests[i%len(requests)]))
				handler.ServeHTTP(discard{}, request)
			}
		})
	}
	const fullPage = "data.*.edges.19"
	words := []string{"water", "forest", "reef", "community project", "solar", "open data", "mangrove", "school"}
	run("newest", activityPage, fullPage, func() Vars { return Vars{"after": after} })
	run("200 authors", activityPage, fullPage, func() Vars { return Vars{"authors": actors(200, benchActors)} })
	run("search", activityPage, fullPage, func() Vars { return Vars{"search": words[random.IntN(len(words))]} })
	run("awards", awardPage, fullPage, func() Vars { return Vars{"did": actors(1, 40)[0]} })
	run("feed of 200", feedPage, fullPage, func() Vars { return Vars{"authors": actors(200, benchActors)} })
	run("feed of 500", feedPage, fullPage, func() Vars { return Vars{"authors": actors(500, benchActors)} })
	viewer := func() Vars { return Vars{"did": actors(1, 10)[0]} }
	n.Feed(append(web(random, "sparse", benchActors, 4), web(random, "viewer", 10, 300)...)...)
	run("closure at its cap, 100,000 records", wholeClosure, "data.*.accounts.2999", viewer)
	n.Feed(web(random, "dense", benchActors, 16)...)
	run("closure at its cap, 180,000 records", wholeClosure, "data.*.accounts.2999", viewer)
}
