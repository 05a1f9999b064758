package bench

import (
	"math/rand/v2"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"

	"endorsed/internal/testing/simnet"
)

// The selections are those of a feed of cards: some fields need the record's body.
const (
	activities = `query($first: Int!, $authors: [String!], $search: String) {
		orgHypercertsClaimActivity(first: $first, authors: $authors, search: $search) {
			totalCount pageInfo { hasNextPage endCursor }
			edges { cursor node { uri cid did title shortDescription createdAt startDate endDate
				workScope { ... on OrgHypercertsClaimActivityWorkScopeString { scope } } } } } }`
	awards = `query($first: Int!, $did: String!) {
		appCertifiedBadgeAward(first: $first, where: { subject: { eq: $did } }) {
			totalCount pageInfo { hasNextPage endCursor }
			edges { node { uri cid did createdAt note badge { uri cid } issuer { did handle displayName } response { state } } } } }`
	feed = `query($first: Int!, $authors: [String!]!) {
		followerEvents(first: $first, authors: $authors) {
			pageInfo { hasNextPage endCursor }
			edges { cursor node { id kind subjectUri sortAt actor { did handle displayName avatarCid } } } } }`
)

var searchWords = strings.Fields(`mangrove reef forest water community soil carbon solar library wetland seeds
	monitoring volunteers drought compost wildlife satellite canopy literacy biochar`)

type variables struct {
	First   int      `json:"first"`
	Authors []string `json:"authors,omitzero"`
	Search  string   `json:"search,omitzero"`
	DID     string   `json:"did,omitzero"`
}

type query struct {
	name, document string
	vary           func(*rand.Rand) variables
}

func someAuthors(count int) func(*rand.Rand) variables {
	return func(rng *rand.Rand) (v variables) {
		for _, n := range rng.Perm(actors)[:count] {
			v.Authors = append(v.Authors, simnet.Actor(seed, n))
		}
		return v
	}
}

var queries = []query{
	{"Newest", activities, func(*rand.Rand) variables { return variables{} }},
	{"200 authors", activities, someAuthors(200)},
	{"Search", activities, func(rng *rand.Rand) variables {
		words := make([]string, 1+rng.IntN(2))
		for i := range words {
			words[i] = searchWords[rng.IntN(len(searchWords))]
		}
		return variables{Search: strings.Join(words, " ")}
	}},
	{"Awards", awards, func(rng *rand.Rand) variables { return variables{DID: simnet.Actor(seed, rng.IntN(100))} }},
	{"Feed, 200 authors", feed, someAuthors(200)},
	{"Feed, 500 authors", feed, someAuthors(500)},
}

// requests returns many forms of a query, the same ones in every run.
func (q query) requests(target *url.URL) (requests [][]byte) {
	rng := rand.New(rand.NewPCG(seed, 0))
	for range 1001 {
		v := q.vary(rng)
		v.First = 20
		body, _ := json.Marshal(struct {
			Query     string    `json:"query"`
			Variables variables `json:"variables"`
		}{q.document, v})
		requests = append(requests, request(target, string(body)))
	}
	return requests
}
