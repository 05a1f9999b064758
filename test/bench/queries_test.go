package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"endorsed/internal/testing/simnet"
)

// The selections are those of a feed of cards: some fields need the record's body.
const (
	counted      = `totalCount pageInfo { hasNextPage endCursor }`
	activityPage = counted + ` edges { cursor node { uri cid did title shortDescription createdAt startDate endDate
		workScope { ... on OrgHypercertsClaimActivityWorkScopeString { scope } } } }`

	activities = `query($authors: [String!], $search: String) {
		orgHypercertsClaimActivity(first: 20, authors: $authors, search: $search) { ` + activityPage + ` } }`
	// This is activityPage of internal/graphql/bench_test.go. Its nested fields are image and workScope.
	nested = `query($authors: [String!], $search: String, $after: String) {
		orgHypercertsClaimActivity(first: 20, authors: $authors, search: $search, after: $after) { ` + counted + `
		edges { cursor node { uri cid did title shortDescription createdAt startDate endDate labels
		image { __typename ... on OrgHypercertsDefsUri { uri } }
		workScope { ... on OrgHypercertsClaimActivityWorkScopeString { scope } } } } } }`
	labelled = `query($labels: [String!]) {
		orgHypercertsClaimActivity(first: 20, labels: $labels, excludeAuthorLabels: ["likely-test"]) { ` + activityPage + ` } }`
	awards = `query($did: String!) { appCertifiedBadgeAward(first: 20, where: { subject: { eq: $did } }) { ` + counted + `
		edges { node { uri cid did createdAt note badge { uri cid } issuer { did handle displayName } response { state } } } } }`
	feed = `query($authors: [String!]!) { followerEvents(first: 20, authors: $authors) { pageInfo { hasNextPage endCursor }
		edges { cursor node { id kind subjectUri sortAt actor { did handle displayName avatarCid } } } } }`
	links = `{ networkCosmikCollectionLink(first: 20) { ` + counted + `
		edges { node { uri did addedAt card { uri } collection { uri } } } } }`
	shelfCards = `query($uri: String!) { networkCosmikCollectionByUri(uri: $uri) { name cards(first: 20) { ` + counted + `
		edges { node { uri did type createdAt content { ... on NetworkCosmikCardUrlContent { url metadata { title } } } } } } } }`
	receipts = `{ orgHypercertsFundingReceipt(first: 20) { ` + counted + `
		edges { node { uri did amount currency createdAt for { uri } attestations { role did } } } } }`
	// These need nothing of an app.
	backlinks = `query($authors: [String!], $me: String!) { orgHypercertsClaimActivity(first: 20, authors: $authors) { ` + counted + `
		edges { node { uri title createdAt _author { did handle displayName }
		paid: _backlinks(collection: "org.hypercerts.funding.receipt") { totalCount authorCount }
		mine: _backlinks(collection: "org.hypercerts.funding.receipt", authors: [$me]) { totalCount } } } } }`
	joins = `query($uri: String!) { networkCosmikCollectionLink(first: 20, where: {collection: {uri: {eq: $uri}}}) { ` + counted + `
		edges { node { uri card { record { ... on NetworkCosmikCard { uri content { ... on NetworkCosmikCardUrlContent { url } } } } } } } } }`
	notifications = `{ notifications(first: 20) { pageInfo { hasNextPage endCursor }
		edges { node { id reason reasonSubject sortAt count latestRecordUri latestAuthor isRead } } } }`
	unread       = `{ unreadNotificationCount { count more } }`
	wholeClosure = `query($did: String!) { endorsementClosure(viewer: $did, degree: 3) {
		truncated accounts { did degree via issuer { did handle displayName description avatarCid pds } } } }`

	anEdge = "data.*.edges.0"
)

var (
	health    = query{"/health", "ready", always(call{path: "/health"})}
	byAuthors = query{"200 authors", anEdge, withAuthors(activities, 200)}
	// closure needs a web.
	closure = query{"Closure at its cap", "data.*.accounts.2999", func(rng *rand.Rand) call {
		return graphQL(wholeClosure, vars{"did": busy(rng, viewers)})
	}}
)

// commonQueries are those that peers answer too.
var commonQueries = []query{
	{"Newest", anEdge, always(graphQL(activities, vars{}))},
	byAuthors,
	{"Search", anEdge, search},
	{"Awards", anEdge, func(rng *rand.Rand) call { return graphQL(awards, vars{"did": busy(rng, 100)}) }},
	{"Feed, 200 authors", anEdge, withAuthors(feed, 200)},
	{"Feed, 500 authors", anEdge, withAuthors(feed, 500)},
}

// queries asks about the largest shelves and the busiest accounts, whose costs grow the most.
func queries(shelves []string) []query {
	return slices.Concat([]query{health}, commonQueries, []query{
		{"Label filter", anEdge, func(rng *rand.Rand) call {
			return graphQL(labelled, vars{"labels": []string{pick(rng, simnet.LabelValues)}})
		}},
		{"Semble's links", anEdge, always(graphQL(links, vars{}))},
		{"A collection's cards", "data.*.cards.edges.0", func(rng *rand.Rand) call {
			return graphQL(shelfCards, vars{"uri": pick(rng, shelves[:min(5, len(shelves))])})
		}},
		{"Receipts", anEdge, always(graphQL(receipts, vars{}))},
		{"Authors and backlink counts", "data.*.edges.#(node.paid.totalCount>0)", func(rng *rand.Rand) call {
			return graphQL(backlinks, vars{"authors": []string{busy(rng, 100)}, "me": busy(rng, 100)})
		}},
		{"A nested filter, with joins", "data.*.edges.0.node.card.record.uri", func(rng *rand.Rand) call {
			return graphQL(joins, vars{"uri": pick(rng, shelves[:min(5, len(shelves))])})
		}},
		{"Notifications", anEdge, signed(notifications)},
		{"Unread count", "data.[*].#(count>0)", signed(unread)},
		{"/endorsements", "endorsers.0", about("/endorsements?limit=20&subject=")},
		{"/endorsements/by", "subjects.0", about("/endorsements/by?limit=20&did=")},
		{"/endorsements/top", "subjects.0", always(call{path: "/endorsements/top?limit=20"})},
		{"/endorsements/counts, 50 subjects and 300 follows", "counts.#(networkCount>0)", networkCounts},
	})
}

func pick(rng *rand.Rand, from []string) string { return from[rng.IntN(len(from))] }

// busy returns one of the accounts that write most and are most written about.
func busy(rng *rand.Rand, among int) string { return simnet.Actor(seed, rng.IntN(among)) }

func someAccounts(rng *rand.Rand, count int) (dids []string) {
	for _, n := range rng.Perm(actors)[:count] {
		dids = append(dids, simnet.Actor(seed, n))
	}
	return dids
}

func withAuthors(document string, count int) func(*rand.Rand) call {
	return func(rng *rand.Rand) call { return graphQL(document, vars{"authors": someAccounts(rng, count)}) }
}

var searchWords = strings.Fields(`mangrove reef forest water community soil carbon solar library wetland seeds
	monitoring volunteers drought compost wildlife satellite canopy literacy biochar`)

func search(rng *rand.Rand) call {
	words := make([]string, 1+rng.IntN(2))
	for i := range words {
		words[i] = pick(rng, searchWords)
	}
	return graphQL(activities, vars{"search": strings.Join(words, " ")})
}

func signed(document string) func(*rand.Rand) call {
	return func(rng *rand.Rand) call {
		c := post("/notifications/graphql", vars{"query": document})
		c.signer = busy(rng, 10)
		return c
	}
}

func about(path string) func(*rand.Rand) call {
	return func(rng *rand.Rand) call { return call{path: path + busy(rng, 10)} }
}

func networkCounts(rng *rand.Rand) call {
	var subjects []string
	for n := range 25 {
		subjects = append(subjects, simnet.Actor(seed, n), fmt.Sprintf("project%d.example", n))
	}
	return post("/endorsements/counts", vars{"subjects": subjects, "follows": someAccounts(rng, 300)})
}
