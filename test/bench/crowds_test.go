package bench

import (
	"fmt"
	"slices"
	"strings"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// A crowd is many clients at once, on a daemon of their own.
type crowd struct {
	name    string
	clients int
	// spreads has, for each time that it is run, the number of addresses that share its clients.
	spreads []int
	act     act
	prepare func(*trial)
}

// One address gets a quarter of anything. So four can take it all, and eight must compete.
var one, four, oneAndEight = []int{1}, []int{4}, []int{1, 8}

const (
	cardCollection    = "network.cosmik.card"
	likeCollection    = "app.certified.feed.like"
	receiptCollection = "org.hypercerts.funding.receipt"

	smallCard = `{"type":"URL","content":{"url":"https://a.example"}}`
	cardURL   = `content { ... on NetworkCosmikCardUrlContent { url } }`
	createdAt = `"createdAt":"2026-01-01T00:00:00Z"`
)

// slowCrowds send the same bytes slowly, and wait before they read.
func slowCrowds() []crowd {
	const most = 1020 // a few of the daemon's connections are left for the small requests
	upload := func(path, body string, size int) act {
		return slowly(call{path: path, body: body + strings.Repeat(" ", size-len(body))}.text(""))
	}
	const counts, subjects = "/endorsements/counts", `{"subjects":["fern.example"]}`
	chunked := fmt.Sprintf("POST %s HTTP/1.1\r\n%sTransfer-Encoding: chunked\r\n\r\n%x\r\n%s%s\r\n0\r\n\r\n",
		counts, hostHeader, 2_000_000, subjects, strings.Repeat(" ", 2_000_000-len(subjects)))
	var short strings.Builder
	for i := 0; short.Len() < 64_000; i++ {
		fmt.Fprintf(&short, "%x:\r\n", i)
	}
	cards := func(first int, fields string) string {
		return graphQL(fmt.Sprintf(`{ networkCosmikCard(first: %d) { edges { node { %s } } } }`, first, fields), nil).text("")
	}
	pages := graphQL("{"+aliased(500, "networkCosmikCard(first:1000){...P}")+
		"} fragment P on NetworkCosmikCardConnection { edges { node { uri cid did rkey } } }", nil)
	get := func(path, headers string) act { return slowly(call{path: path}.text(headers)) }
	return []crowd{
		{"Uploads of 2 MB", 150, oneAndEight, upload(counts, subjects, 2_000_000), nil},
		{"Chunked uploads of 2 MB", 150, oneAndEight, slowly(chunked), nil},
		{"GraphQL uploads of 1 MB", 300, oneAndEight, upload("/graphql", `{"query":"{__typename}"}`, 1_000_000), nil},
		{"Uploads of 19 KB", most, one, upload("/graphql", `{"query":"{__typename}"}`, 19_000), nil},
		{"One header of 64 KB", most, one, get("/ready", "A: "+strings.Repeat("a", 64_000)+"\r\n"), nil},
		{"Short headers, 64 KB in all", most, one, get("/ready", short.String()), nil},
		{"Readers of 0.8 MB answers", 250, oneAndEight, slowly(strings.Repeat(cards(100, cardURL), 6)), withCards(100, 8000, 0)},
		{"Pages of 100 records of 1 MB", 20, oneAndEight, slowly(cards(100, cardURL)), withCards(100, 10, 1_000_000)},
		{"Pages of 1,000 records", most, oneAndEight, slowly(cards(1000, "uri "+cardURL)), withCards(1000, 100, 0)},
		{"Queries of 500 pages of 1,000", most, oneAndEight, slowly(pages.text("")), withCards(1000, 100, 0)},
		{"Readers of a hidden account's deletes", 1000, four, get("/changes?after=0-0", ""), withHiddenCards},
		{"Readers of a snapshot", 1000, []int{4, 8}, get("/changes?after=snapshot", ""), withCards(40, 10, 900_000)},
	}
}

// promptCrowds take their answers at once. They cost the daemon work, or room.
func promptCrowds() []crowd {
	// Each of these two spends most of an allowance.
	scans := graphQL("{"+aliased(80, `networkCosmikCard(where:{type:{contains:"x"}}){totalCount}`)+"}", nil)
	likers := "subscription { appCertifiedFeedLikeEvents {" + aliased(20, "subject{...L}") + `} } fragment L on ComAtprotoRepoStrongRef {
		record { ... on NetworkCosmikCard { _backlinks(collection: "` + likeCollection + `") { authorCount } } } }`
	newest := graphQL(`{ networkCosmikCard { pageInfo { hasNextPage } edges { node { `+cardURL+` } } } }`, nil)
	tags := graphQL(`{ comExampleNote { groups(by: "tags") { value count } } }`, nil)
	const page = `data.*.{"records":edges.#,pageInfo.hasNextPage}`
	merged := post("/endorsements/network", vars{"follows": []string{author}, "merge": true, "limit": 1000})
	const list = `{"rows":subjects.#,unmerged}`
	return []crowd{
		{"A costly query, repeated", 400, oneAndEight, repeating(scans), withSmallCards},
		{"Groups of as many values as a query may have", 60, oneAndEight, once(tags, "data.*.groups.#"), withTags(450, 1000)},
		{"Idle connections", 2000, one, idling, nil},
		{"Idle readers and sockets", 1000, four, either(following, subscribing(1, `subscription { recordEvents { uri record } }`)), nil},
		{"Sockets with 32 costly subscriptions", 100, oneAndEight, subscribing(32, likers), withLikes},
		{"First pages of 40,000 receipts that match one", 60, oneAndEight, once(graphQL(receipts, nil), page), withReceipts},
		{"The newest page of eleven records of 1 MB", 1, one, once(newest, page), withCards(11, 1_000_000, 0)},
		{"Merge of 1,000 DIDs and no hostname", 1, one, once(merged, list), withEndorsements(0)},
		{"Merge with a hanging resolver", 60, one, once(merged, list), func(t *trial) {
			// Only a Slingshot is asked about a hostname that is reserved.
			t.Stop()
			t.directory.hangs.Store(true)
			t.start("--slingshot-url", t.directory.url)
			withEndorsements(100)(t)
		}},
	}
}

func aliased(count int, field string) string {
	var fields strings.Builder
	for i := range count {
		fmt.Fprintf(&fields, "a%d:%s", i, field)
	}
	return fields.String()
}

// author writes whatever comes from one account.
var author = simnet.Actor(seed, 0)

// firstOf refers to the first record that the author has in a collection.
func firstOf(collection, body string) string {
	return fmt.Sprintf(`{"uri":"at://%s/%s/0","cid":%q}`, author, collection, simnet.CID([]byte(body)))
}

var like = `{"subject":` + firstOf(cardCollection, smallCard) + "," + createdAt + "}"

func withCards(count, urlBytes, padding int) func(*trial) {
	return func(t *trial) {
		body := fmt.Sprintf(`{"type":"URL","content":{"url":"https://a.example/%s"},"padding":%q}`, strings.Repeat("u", urlBytes), strings.Repeat("p", padding))
		t.fill(t.creates(count, "", cardCollection, body))
	}
}

func withSmallCards(t *trial) { t.fill(t.creates(20_000, author, cardCollection, smallCard)) }

// withHiddenCards deactivates an account that has many records, which each reader must then walk through.
func withHiddenCards(t *trial) {
	cards := t.creates(40_000, author, cardCollection, smallCard)
	t.fill(append(cards, simnet.Account(t.tick(), author, "deactivated")))
}

// withLikes has many accounts like the card that each event of a trial likes too.
func withLikes(t *trial) {
	t.fill(slices.Concat(t.creates(1, author, cardCollection, smallCard), t.creates(40_000, "", likeCollection, like)))
}

// withTags writes notes in which no two tags are the same.
func withTags(count, each int) func(*trial) {
	return func(t *trial) {
		t.Stop()
		t.start("--lexicons", testkit.Lexicons(t.b, recordLexicon(notes, noteProperties)))
		var frames [][]byte
		for note := range count {
			tags := make([]string, each)
			for i := range tags {
				tags[i] = fmt.Sprintf(`"%x"`, note*each+i)
			}
			frames = append(frames, t.creates(1, "", notes, `{"tags":[`+strings.Join(tags, ",")+"]}")...)
		}
		t.fill(frames)
	}
}

func withReceipts(t *trial) {
	const terms = `"to":{"$type":"app.certified.defs#did","did":"did:plc:aaaaaaaaaaaaaaaaaaaaaaaa"},"amount":"1","currency":"USD",` + createdAt
	const first = "{" + terms + "}"
	matching := "{" + terms + `,"matchingReceipt":` + firstOf(receiptCollection, first) + "}"
	t.fill(slices.Concat(t.creates(1, author, receiptCollection, first), t.creates(40_000, author, receiptCollection, matching)))
	var further tally
	for range 5 {
		further.time(func() string { return t.send(t.creates(1, author, receiptCollection, matching)) })
	}
	t.note("five further receipts: %s", &further)
}

// withEndorsements has the author endorse 1,000 DIDs, and some hostnames.
func withEndorsements(hostnames int) func(*trial) {
	return func(t *trial) {
		t.merges = true
		var frames [][]byte
		for i := range 1000 + hostnames {
			subject := simnet.DID(i)
			if i < hostnames {
				subject = fmt.Sprintf("project%d.example", i)
			}
			frames = append(frames, t.creates(1, author, "fund.at.graph.endorse", fmt.Sprintf(`{"subject":%q,%s}`, subject, createdAt))...)
		}
		t.fill(frames)
	}
}
