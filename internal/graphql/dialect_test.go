package graphql_test

import (
	"net/http"
	"os"
	"regexp"
	"testing"

	"endorsed/internal/testing/testkit"
)

func TestEveryEarlierOperationRuns(t *testing.T) {
	document, err := os.ReadFile(testkit.Shared(t, "queries/brief.graphql"))
	if err != nil {
		t.Fatal(err)
	}
	r := start(t)
	claim := r.put(ana, activities, "a", `"title":"Reef","shortDescription":"s","contributors":[{"contributorIdentity":"@bo"}]`)
	r.put(bo, profiles, "self", `"displayName":"Bo"`)
	r.endorse(ana, "e", bo)
	want := map[string][2]string{
		"FollowerEvents":        {"followerEvents.edges.#.node.kind", `["endorsement.award","cert.create"]`},
		"Activities":            {"orgHypercertsClaimActivity.edges.#.node.title", `["Reef"]`},
		"ContributedActivities": {"orgHypercertsClaimActivity.edges.#", `1`},
		"ReceivedEndorsements":  {"appCertifiedBadgeAward.edges.0.node.badge.uri", `"at://@ana/app.certified.badge.definition/d"`},
		"Actor":                 {"actorProfile.displayName", `"Bo"`},
		"EndorsementClosure":    {"endorsementClosure", `[{"did":"@bo","degree":1,"via":"@ana"}]`},
		"SmallerFilters":        {"[byUri,byTitle].#.totalCount", `[1,1]`},
	}
	variables := vars{
		"authors": []string{ana}, "first": 10, "sortBy": "created_at", "did": bo, "viewer": ana, "degree": 2,
		"uri": claim.uri, "uris": []string{claim.uri}, "after": nil, "search": nil,
	}
	operations := regexp.MustCompile(`(?m)^query (\w+)`).FindAllStringSubmatch(string(document), -1)
	if len(operations) != len(want) {
		t.Fatalf("%d operations, want %d", len(operations), len(want))
	}
	for _, name := range operations {
		r.send(http.MethodPost, "/graphql", "", payload(string(document), name[1], variables)).has(want[name[1]][0], "%s", want[name[1]][1])
	}
}

func TestEarlierDialect(t *testing.T) {
	r := start(t)
	r.endorse(ana, "e", bo)
	r.endorse(bo, "e", cy)
	r.ask(`{ endorsementClosure(viewer: "@ana", degree: 2) { did via } }`, nil).
		has("endorsementClosure", `[{"did":"@bo","via":"@ana"},{"did":"@cy","via":"@bo"}]`)
	r.ask(`{ appCertifiedBadgeAward(first: 1) { edges { node { badge } } } }`, nil).
		has("*.edges.0.node.badge.@keys", `["cid","uri"]`)
	const feed = `query($by: String) { followerEvents(authors: ["@ana"], sortBy: $by) { edges { node { did } } } }`
	r.ask(feed, vars{"by": "feed-lw"}).has("followerEvents.edges.#.node.did", `["@ana"]`)
	r.ask(feed, vars{"by": "newest"}).fails(http.StatusOK, "BAD_USER_INPUT")

	// Introspection and errors speak of the current dialect alone.
	r.ask(`{ endorsementClosure(viewer: "@dee", degree: 1) { did } __type(name: "EndorsementClosure") { kind } }`, nil).
		has("__type.kind", `"OBJECT"`)
	wrong := r.ask(`{ endorsementClosure(viewer: "@ana", degree: 1) { nothing } }`, nil).fails(http.StatusOK, "GRAPHQL_VALIDATION_FAILED")
	if got, want := wrong.Get("errors.0.message").Str, `Cannot query field "nothing" on type "EndorsementClosure".`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
