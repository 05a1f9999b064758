package graphql_test

import (
	"strings"
	"testing"

	"endorsed/internal/app"
	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
)

const reviewNSID = "com.example.review"

func serveReviews(t *testing.T) *rig {
	dir := testkit.Lexicons(t, `{"lexicon":1,"id":"com.example.review","defs":{"planned":{"type":"token"},"main":{"type":"record","record":{
		"type":"object","required":["status"],"properties":{
			"status":   {"type":"string","default":"going","knownValues":["going","com.example.review#planned"]},
			"audience": {"type":"string","default":"everyone"},
			"text":     {"type":"string","maxLength":20},
			"tags":     {"type":"array","maxLength":2,"items":{"type":"string","maxGraphemes":5}},
			"stars":    {"type":"integer","maximum":5},
			"seats":    {"type":"array","items":{"type":"object","properties":{"count":{"type":"integer","default":1,"minimum":1}}}},
			"place":    {"type":"ref","ref":"com.example.absent"}}}}}}`)
	return serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, dir)}), func(*app.Host) {})
}

func (r *rig) countsReviews(want map[string]string) {
	r.t.Helper()
	for arguments, count := range want {
		r.ask(`{ comExampleReview(`+arguments+`) { totalCount } }`, nil).has("*.totalCount", "%s", count)
	}
}

func TestAValueIsServedWholeOrIsInvalid(t *testing.T) {
	r := serveReviews(t)
	const text = "This product is safe only if never eaten"
	review := r.put(ana, reviewNSID, "1", `"text":%q,"tags":["a","b","too long","c"],"stars":999,"seats":[{"count":0}],"place":{"lat":[1]}`, text)
	r.ask(`{ comExampleReview { edges { node { text tags stars seats { count } place } } } }`, nil).
		has("*.edges.0.node", `{"text":%q,"tags":["a","b","c"],"stars":null,"seats":[{"count":null}],"place":{"lat":[1]}}`, text)
	r.countsReviews(map[string]string{
		`where: {text: {eq: "` + text + `"}}`: "1", `search: "eaten"`: "1", `where: {tags: {any: {eq: "c"}}}`: "1", `where: {stars: {gt: 5}}`: "0",
	})
	r.resolves(review.uri, `[null,%q]`, `property "seats.count" breaks the minimum of 1; property "stars" breaks the maximum of 5; `+
		`an item of property "tags" breaks the maxGraphemes of 5`)
}

func TestDefaultsAreServedFilteredAndSorted(t *testing.T) {
	r := serveReviews(t)
	r.put(ana, reviewNSID, "1", `"status":"absent","audience":"friends"`)
	bare := r.put(ana, reviewNSID, "2", `"seats":[{}]`)
	r.put(ana, reviewNSID, "3", `"status":"maybe","audience":"club"`)
	r.ask(`{ comExampleReview(sortBy: audience, sortDirection: ASC) { edges { node { status audience seats { count } } } } }`, nil).
		has("*.edges.1.node", `{"status":"going","audience":"everyone","seats":[{"count":1}]}`)
	r.countsReviews(map[string]string{
		`where: {status: {eq: "going"}}`: "1", `where: {audience: {isNull: true}}`: "0", `where: {seats: {any: {count: {eq: 1}}}}`: "1",
	})
	r.resolves(bare.uri, `[null,null]`)
}

func TestSearchSkipsTokensAndKnownValues(t *testing.T) {
	r := serveReviews(t)
	r.put(ana, reviewNSID, "1", `"status":"com.example.review#planned"`)
	r.put(ana, reviewNSID, "2", `"text":"Plans for spring"`)
	r.countsReviews(map[string]string{`search: "planning"`: "1", `search: "going"`: "0"})
}

func TestABuiltInValuePastItsPublishedLimitsIsServedWhole(t *testing.T) {
	r := start(t)
	long := strings.Repeat("書", 4000)
	r.put(ana, activities, "1", `"title":%q,"shortDescription":%q`, long, long)
	r.ask(`{ orgHypercertsClaimActivity { edges { node { title shortDescription } } } }`, nil).
		has("*.edges.0.node.[title,shortDescription]", `[%q,%q]`, long, long)
}

func TestAForeignRequiredValueIsServedAsUnlisted(t *testing.T) {
	r := start(t)
	badge := r.put(ana, definitions, "d", `"badgeType":"endorsement","title":"Vouched"`)
	r.put(ana, awards, "foreign", `"badge":%v,"subject":{"$type":"com.example.team","did":"@bo"}`, badge)
	r.put(ana, awards, "untyped", `"badge":%v,"subject":{"did":"@cy"}`, badge)
	r.ask(`{
		all: appCertifiedBadgeAward { edges { node { subject {
			__typename ... on AppCertifiedDefsDid { did } ... on UnlistedMember { unlistedType } } } } }
		about: appCertifiedBadgeAward(where: {subject: {in: ["@bo", "@cy"]}}) { edges { node { rkey } } }
		endorsementClosure(viewer: "@ana", degree: 1) { accounts { did } }
	}`, nil).
		has("all.edges.#.node.subject", `[{"__typename":"AppCertifiedDefsDid","did":"@cy"},
			{"__typename":"UnlistedMember","unlistedType":"com.example.team"}]`).
		has("about.edges.#.node.rkey", `["untyped"]`).has("endorsementClosure.accounts.#.did", `["@cy"]`)
}

func TestAForeignOptionalValueOrItemIsLeftOut(t *testing.T) {
	r := start(t)
	const foreign = `{"$type":"com.example.embed","uri":"https://a.example"}`
	r.put(ana, activities, "a", `"title":"Reef","shortDescription":"A claim","image":%s`, foreign)
	r.put(ana, "org.hypercerts.context.attachment", "b", `"title":"Notes","content":[%s,{"uri":"https://b.example"}]`, foreign)
	r.ask(`{
		claims: orgHypercertsClaimActivity { edges { node { title image { __typename } } } }
		notes: orgHypercertsContextAttachment { edges { node { content { ... on OrgHypercertsDefsUri { uri } } } } }
	}`, nil).
		has("claims.edges.0.node", `{"title":"Reef","image":null}`).has("notes.edges.0.node.content", `[{"uri":"https://b.example"}]`)
}

func TestSearchFindsTheTextOfAnUnlistedMember(t *testing.T) {
	const foreign = `{"$type":"com.example.zebra","blocks":[{"plaintext":"Otters %s","at":"2031-01-01T00:00:00Z"}]}`
	const page = `{"lexicon":1,"id":"com.example.page","defs":{"known":{"type":"object","properties":{}},
		"main":{"type":"record","record":{"type":"object","required":["body"],"properties":{
			"body":{"type":"union","refs":["#known"]}, "aside":{"type":"union","refs":["#known"]},
			"box":{"type":"object","required":["size"],"properties":{"size":{"type":"integer"},"item":{"type":"union","refs":["#known"]}}},
			"notes":{"type":"array","minLength":2,"items":{"type":"union","refs":["#known"]}}, "seal":{"type":"union","refs":["#known"],"closed":true}}}}}}`
	r := serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, testkit.Lexicons(t, page))}), func(*app.Host) {})
	r.put(ana, "com.example.page", "page", `"body":`+foreign+`,"aside":`+foreign+`,"notes":[`+foreign+`,{}],"seal":`+foreign, "swim", "dive", "float", "sink")
	r.put(ana, "com.example.page", "flawed", `"body":{},"box":{"item":`+foreign+`},"notes":[`+foreign+`]`, "sink", "sink")
	// The app searches an activity's description, and not its image.
	r.put(ana, activities, "claim", `"title":"T","shortDescription":"S","description":`+foreign+`,"image":`+foreign, "paddle", "wade")
	for words, want := range map[string]string{
		"otter": `["page","claim"]`, "swim dive float": `["page"]`, "paddle": `["claim"]`, "sink": `[]`, "wade": `[]`, "zebra": `[]`, "2031": `[]`,
	} {
		r.ask(`query($q: String!) { search(query: $q) { edges { node { rkey } } } }`, vars{"q": words}).has("*.edges.#.node.rkey", want)
	}
}
