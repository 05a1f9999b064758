package graphql_test

import (
	"strings"
	"testing"

	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	. "endorsed/internal/testing/querytest"
	"endorsed/internal/testing/testkit"
)

const reviewNSID = "com.example.review"

func serveReviews(t *testing.T) *Rig {
	dir := testkit.Lexicons(t, `{"lexicon":1,"id":"com.example.review","defs":{"planned":{"type":"token"},"main":{"type":"record","record":{
		"type":"object","required":["status"],"properties":{
			"status":   {"type":"string","default":"going","knownValues":["going","com.example.review#planned"]},
			"audience": {"type":"string","default":"everyone"},
			"text":     {"type":"string","maxLength":20},
			"tags":     {"type":"array","maxLength":2,"items":{"type":"string","maxGraphemes":5}},
			"stars":    {"type":"integer","maximum":5},
			"seats":    {"type":"array","items":{"type":"object","properties":{"count":{"type":"integer","default":1,"minimum":1}}}},
			"place":    {"type":"ref","ref":"com.example.absent"}}}}}}`)
	return Serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, dir)}))
}

func countsReviews(r *Rig, want map[string]string) {
	r.T.Helper()
	for arguments, count := range want {
		r.Ask(`{ comExampleReview(`+arguments+`) { totalCount } }`, nil).Has("*.totalCount", "%s", count)
	}
}

func TestAValueIsServedWholeOrIsInvalid(t *testing.T) {
	r := serveReviews(t)
	const text = "This product is safe only if never eaten"
	review := r.Put(Ana, reviewNSID, "1", `"text":%q,"tags":["a","b","too long","c"],"stars":999,"seats":[{"count":0}],"place":{"lat":[1]}`, text)
	r.Ask(`{ comExampleReview { edges { node { text tags stars seats { count } place } } } }`, nil).
		Has("*.edges.0.node", `{"text":%q,"tags":["a","b","c"],"stars":null,"seats":[{"count":null}],"place":{"lat":[1]}}`, text)
	countsReviews(r, map[string]string{
		`where: {text: {eq: "` + text + `"}}`: "1", `search: "eaten"`: "1", `where: {tags: {any: {eq: "c"}}}`: "1", `where: {stars: {gt: 5}}`: "0",
	})
	resolves(r, review.URI, `[null,%q]`, `property "seats.count" breaks the minimum of 1; property "stars" breaks the maximum of 5; `+
		`an item of property "tags" breaks the maxGraphemes of 5`)
}

func TestDefaultsAreServedFilteredAndSorted(t *testing.T) {
	r := serveReviews(t)
	r.Put(Ana, reviewNSID, "1", `"status":"absent","audience":"friends"`)
	bare := r.Put(Ana, reviewNSID, "2", `"seats":[{}]`)
	r.Put(Ana, reviewNSID, "3", `"status":"maybe","audience":"club"`)
	r.Ask(`{ comExampleReview(sortBy: audience, sortDirection: ASC) { edges { node { status audience seats { count } } } } }`, nil).
		Has("*.edges.1.node", `{"status":"going","audience":"everyone","seats":[{"count":1}]}`)
	countsReviews(r, map[string]string{
		`where: {status: {eq: "going"}}`: "1", `where: {audience: {isNull: true}}`: "0", `where: {seats: {any: {count: {eq: 1}}}}`: "1",
	})
	resolves(r, bare.URI, `[null,null]`)
}

func TestSearchSkipsTokensAndKnownValues(t *testing.T) {
	r := serveReviews(t)
	r.Put(Ana, reviewNSID, "1", `"status":"com.example.review#planned"`)
	r.Put(Ana, reviewNSID, "2", `"text":"Plans for spring"`)
	countsReviews(r, map[string]string{`search: "planning"`: "1", `search: "going"`: "0"})
}

func TestABuiltInValuePastItsPublishedLimitsIsServedWhole(t *testing.T) {
	r := Start(t)
	long := strings.Repeat("書", 4000)
	r.Put(Ana, Activities, "1", `"title":%q,"shortDescription":%q`, long, long)
	r.Ask(`{ orgHypercertsClaimActivity { edges { node { title shortDescription } } } }`, nil).
		Has("*.edges.0.node.[title,shortDescription]", `[%q,%q]`, long, long)
}

func TestAForeignRequiredValueIsServedAsUnlisted(t *testing.T) {
	r := Start(t)
	badge := r.Put(Ana, Definitions, "d", `"badgeType":"endorsement","title":"Vouched"`)
	r.Put(Ana, Awards, "foreign", `"badge":%v,"subject":{"$type":"com.example.team","did":"@bo"}`, badge)
	r.Put(Ana, Awards, "untyped", `"badge":%v,"subject":{"did":"@cy"}`, badge)
	r.Ask(`{
		all: appCertifiedBadgeAward { edges { node { subject {
			__typename ... on AppCertifiedDefsDid { did } ... on UnlistedMember { unlistedType } } } } }
		about: appCertifiedBadgeAward(where: {subject: {in: ["@bo", "@cy"]}}) { edges { node { rkey } } }
		endorsementClosure(viewer: "@ana", degree: 1) { accounts { did } }
	}`, nil).
		Has("all.edges.#.node.subject", `[{"__typename":"AppCertifiedDefsDid","did":"@cy"},
			{"__typename":"UnlistedMember","unlistedType":"com.example.team"}]`).
		Has("about.edges.#.node.rkey", `["untyped"]`).Has("endorsementClosure.accounts.#.did", `["@cy"]`)
}

func TestAForeignOptionalValueOrItemIsLeftOut(t *testing.T) {
	r := Start(t)
	const foreign = `{"$type":"com.example.embed","uri":"https://a.example"}`
	r.Put(Ana, Activities, "a", `"title":"Reef","shortDescription":"A claim","image":%s`, foreign)
	r.Put(Ana, "org.hypercerts.context.attachment", "b", `"title":"Notes","content":[%s,{"uri":"https://b.example"}]`, foreign)
	r.Ask(`{
		claims: orgHypercertsClaimActivity { edges { node { title image { __typename } } } }
		notes: orgHypercertsContextAttachment { edges { node { content { ... on OrgHypercertsDefsUri { uri } } } } }
	}`, nil).
		Has("claims.edges.0.node", `{"title":"Reef","image":null}`).Has("notes.edges.0.node.content", `[{"uri":"https://b.example"}]`)
}

func TestSearchFindsTheTextOfAnUnlistedMember(t *testing.T) {
	const foreign = `{"$type":"com.example.zebra","blocks":[{"plaintext":"Otters %s","at":"2031-01-01T00:00:00Z"}]}`
	const page = `{"lexicon":1,"id":"com.example.page","defs":{"known":{"type":"object","properties":{}},
		"main":{"type":"record","record":{"type":"object","required":["body"],"properties":{
			"body":{"type":"union","refs":["#known"]}, "aside":{"type":"union","refs":["#known"]},
			"box":{"type":"object","required":["size"],"properties":{"size":{"type":"integer"},"item":{"type":"union","refs":["#known"]}}},
			"notes":{"type":"array","minLength":2,"items":{"type":"union","refs":["#known"]}}, "seal":{"type":"union","refs":["#known"],"closed":true}}}}}}`
	r := Serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, testkit.Lexicons(t, page))}))
	r.Put(Ana, "com.example.page", "page", `"body":`+foreign+`,"aside":`+foreign+`,"notes":[`+foreign+`,{}],"seal":`+foreign, "swim", "dive", "float", "sink")
	r.Put(Ana, "com.example.page", "flawed", `"body":{},"box":{"item":`+foreign+`},"notes":[`+foreign+`]`, "sink", "sink")
	// The app searches an activity's description, and not its image.
	r.Put(Ana, Activities, "claim", `"title":"T","shortDescription":"S","description":`+foreign+`,"image":`+foreign, "paddle", "wade")
	for words, want := range map[string]string{
		"otter": `["page","claim"]`, "swim dive float": `["page"]`, "paddle": `["claim"]`, "sink": `[]`, "wade": `[]`, "zebra": `[]`, "2031": `[]`,
	} {
		r.Ask(`query($q: String!) { search(query: $q) { edges { node { rkey } } } }`, Vars{"q": words}).Has("*.edges.#.node.rkey", want)
	}
}

func TestUnsoundRecordsDoNotSpoilAPage(t *testing.T) {
	r := Start(t)
	r.Put(Ana, Activities, "bare", ``)
	r.Put(Ana, Activities, "untyped", `"title":"Untyped","shortDescription":"s","image":{"uri":"https://a.example/i.png"},"startDate":7`)
	r.Put(Ana, Activities, "foreign", `"title":"Foreign","shortDescription":"s","image":{"$type":"x.y.z","q":1},"workScope":"reefs"`)
	r.Put(Ana, Activities, "sound", `"title":"Say \"hi\"\n","shortDescription":"s","image":{"$type":"org.hypercerts.defs#smallImage","image":`+SomeBlob+`}`)
	r.Ask(`{ orgHypercertsClaimActivity(first: 3) { totalCount pageInfo { hasNextPage } edges { node {
		title startDate
		image { __typename ... on OrgHypercertsDefsUri { uri } ... on OrgHypercertsDefsSmallImage { image { ref mimeType size } } }
		workScope { ... on OrgHypercertsWorkscopeCel { expression } ... on OrgHypercertsClaimActivityWorkScopeString { scope } }
	} } } }`, nil).Has("*.totalCount", `3`).Has("*.pageInfo.hasNextPage", `false`).Has("*.edges.#.node", `[
		{"title":"Say \"hi\"\n","startDate":null,"image":{"__typename":"OrgHypercertsDefsSmallImage","image":{"ref":"@cid","mimeType":"image/png","size":5000000000}},"workScope":null},
		{"title":"Foreign","startDate":null,"image":null,"workScope":{"scope":"reefs"}},
		{"title":"Untyped","startDate":null,"image":{"__typename":"OrgHypercertsDefsUri","uri":"https://a.example/i.png"},"workScope":null}]`)
}
