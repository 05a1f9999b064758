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

func TestDefaultsAreListedFilteredAndSorted(t *testing.T) {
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
