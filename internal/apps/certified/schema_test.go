package certified_test

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	. "endorsed/internal/testing/querytest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

func TestEveryFormOfAReferenceMatches(t *testing.T) {
	r := Start(t)
	badge, claim := r.Put(Ana, Definitions, "d", `"badgeType":"award","title":"Prize"`), r.Activity(Bo, "theirs", "Theirs")
	r.Put(Ana, Awards, "did", `"badge":%v,"subject":{"did":"@bo"}`, badge)
	r.Put(Ana, Awards, "ref", `"badge":%v,"subject":%v`, badge, claim)
	r.Put(Ana, Awards, "bare", `"badge":%v,"subject":"@bo"`, badge)
	r.Put(Ana, Awards, "handle", `"badge":%v,"subject":"bo.example"`, badge)
	info := r.Put(Ana, "org.hypercerts.claim.contributorInformation", "i", `"identifier":"@bo"`)
	for i, identity := range []string{`"@bo"`, `{"identity":"@bo"}`, info.String(), `{"identity":"bo.example"}`} {
		r.Put(Ana, Activities, string(rune('a'+i)), `"title":"t","shortDescription":"s","contributors":[{"contributorIdentity":%s}]`, identity)
	}
	r.Identify(Bo, "bo.example")
	r.Ask(`{
		awards: appCertifiedBadgeAward(where: {subject: {eq: "@bo"}, badgeType: {eq: "award"}}) {
			edges { node { rkey subject { ... on AppCertifiedDefsDid { did } ... on ComAtprotoRepoStrongRef { uri cid } } } }
		}
		claims: orgHypercertsClaimActivity(where: {contributor: {eq: "@bo"}}) { edges { node { rkey } } }
		either: orgHypercertsClaimActivity(where: {_or: [{did: {eq: "@bo"}}, {contributor: {eq: "@bo"}}]}) { totalCount }
	}`, nil).
		Has("awards.edges.#.node", `[{"rkey":"bare","subject":{"did":"@bo"}},{"rkey":"ref","subject":%v},{"rkey":"did","subject":{"did":"@bo"}}]`, claim).
		Has("claims.edges.#.node.rkey", `["c","b","a"]`).Has("either.totalCount", `4`)
	r.Ask(`{ orgHypercertsClaimActivity(where: {contributor: {eq: "bo.example"}}) { totalCount } }`, nil).Fails(200, "BAD_USER_INPUT")
}

func TestProfilesAndResponses(t *testing.T) {
	r := Start(t)
	award := r.Endorse(Ana, "e", Bo)
	own := r.Put(Ana, Profiles, "self", `"displayName":"Ana C","avatar":{"$type":"org.hypercerts.defs#smallImage","image":`+SomeBlob+`}`)
	r.Put(Ana, "app.bsky.actor.profile", "self", `"displayName":"Ana B","description":"Dives","banner":`+SomeBlob)
	r.Put(Ana, "app.certified.actor.organization", "self", ``)
	r.Put(Bo, Profiles, "self", `"displayName":"Bo"`)
	r.Identify(Ana, "ana.example")
	r.Put(Bo, "app.certified.badge.response", "1", `"badgeAward":%v,"response":"rejected"`, award)
	answer := r.Put(Bo, "app.certified.badge.response", "2", `"badgeAward":%v,"response":"accepted","weight":"2"`, award)
	r.Put(Cy, "app.certified.badge.response", "3", `"badgeAward":%v,"response":"rejected"`, award)
	r.Ask(`{
		awards: appCertifiedBadgeAward { edges { node { note badge { uri } response { state weight createdAt }
			issuer { did handle displayName description avatarCid bannerCid pds } } } }
		ana: actorProfile(did: "@ana") { displayName avatarCid }
		bo: actorProfile(did: "@bo") { displayName handle }
		stranger: actorProfile(did: "@dee") { did }
		actorProfileByHandle(handle: "Ana.Example") { did }
		groups: appCertifiedActorProfile(isOrganization: true) { edges { node { uri cid did rkey pds } } }
		people: appCertifiedActorProfile(where: {isOrganization: {eq: false}}) { edges { node { did } } }
		typed: appCertifiedActorProfile(search: "ana.exa") { totalCount }
	}`, nil).
		Has("awards.edges.0.node", `{"note":null,"badge":{"uri":"at://@ana/app.certified.badge.definition/d"},
			"response":{"state":"accepted","weight":"2","createdAt":%q},
			"issuer":{"did":"@ana","handle":"ana.example","displayName":"Ana C","description":"Dives","avatarCid":"@cid","bannerCid":"@cid","pds":"https://pds.example"}}`, answer.CreatedAt).
		Has("[ana,bo,stranger,actorProfileByHandle]", `[{"displayName":"Ana B","avatarCid":null},{"displayName":"Bo","handle":null},null,{"did":"@ana"}]`).
		Has("groups.edges.#.node", `[{"uri":%q,"cid":%q,"did":"@ana","rkey":"self","pds":"https://pds.example"}]`, own.URI, own.CID).
		Has("people.edges.#.node.did", `["@bo"]`).Has("typed.totalCount", `1`)

	r.Feed(simnet.Account(time.Now().UnixMicro(), Ana, "deactivated"))
	r.Ask(`query($uri: String!) { appCertifiedActorProfileByUri(uri: $uri) { did } actorProfile(did: "@ana") { did } appCertifiedBadgeAward { totalCount } }`,
		Vars{"uri": own.URI}).Has("@values", `[null,null,{"totalCount":0}]`)
}

func TestEveryOperationOfTheBriefRuns(t *testing.T) {
	document, err := os.ReadFile(testkit.Shared(t, "queries/brief.graphql"))
	if err != nil {
		t.Fatal(err)
	}
	r := Start(t)
	claim := r.Put(Ana, Activities, "a", `"title":"Reef","shortDescription":"s","contributors":[{"contributorIdentity":"@bo"}]`)
	r.Put(Bo, Profiles, "self", `"displayName":"Bo"`)
	r.Endorse(Ana, "e", Bo)
	want := map[string][2]string{
		"FollowerEvents":        {"followerEvents.edges.#.node.kind", `["endorsement.award","cert.create"]`},
		"Activities":            {"orgHypercertsClaimActivity.edges.#.node.title", `["Reef"]`},
		"ContributedActivities": {"orgHypercertsClaimActivity.edges.#", `1`},
		"ReceivedEndorsements":  {"appCertifiedBadgeAward.edges.0.node.badge.uri", `"at://@ana/app.certified.badge.definition/d"`},
		"Actor":                 {"actorProfile.displayName", `"Bo"`},
		"EndorsementClosure":    {"endorsementClosure", `[{"did":"@bo","degree":1,"via":"@ana"}]`},
		"SmallerFilters":        {"[byUri,byTitle].#.totalCount", `[1,1]`},
	}
	variables := Vars{
		"authors": []string{Ana}, "first": 10, "sortBy": "created_at", "did": Bo, "viewer": Ana, "degree": 2,
		"uri": claim.URI, "uris": []string{claim.URI}, "after": nil, "search": nil,
	}
	operations := regexp.MustCompile(`(?m)^query (\w+)`).FindAllStringSubmatch(string(document), -1)
	if len(operations) != len(want) {
		t.Fatalf("%d operations, want %d", len(operations), len(want))
	}
	for _, name := range operations {
		r.Send(http.MethodPost, "/graphql", "", Payload(string(document), name[1], variables)).Has(want[name[1]][0], "%s", want[name[1]][1])
	}
}

func TestTheBriefsDialect(t *testing.T) {
	r := Start(t)
	r.Endorse(Ana, "e", Bo)
	r.Endorse(Bo, "e", Cy)
	r.Ask(`{ endorsementClosure(viewer: "@ana", degree: 2) { did via } }`, nil).
		Has("endorsementClosure", `[{"did":"@bo","via":"@ana"},{"did":"@cy","via":"@bo"}]`)
	r.Ask(`{ appCertifiedBadgeAward(first: 1) { edges { node { badge } } } }`, nil).
		Has("*.edges.0.node.badge.@keys", `["cid","uri"]`)
	const feed = `query($by: String) { followerEvents(authors: ["@ana"], sortBy: $by) { edges { node { did } } } }`
	r.Ask(feed, Vars{"by": "feed-lw"}).Has("followerEvents.edges.#.node.did", `["@ana"]`)
	r.Ask(feed, Vars{"by": "newest"}).Fails(http.StatusOK, "BAD_USER_INPUT")

	// Introspection and errors speak of the main dialect alone.
	r.Ask(`{ endorsementClosure(viewer: "@dee", degree: 1) { did } __type(name: "EndorsementClosure") { kind } }`, nil).
		Has("__type.kind", `"OBJECT"`)
	wrong := r.Ask(`{ endorsementClosure(viewer: "@ana", degree: 1) { nothing } }`, nil).Fails(http.StatusOK, "GRAPHQL_VALIDATION_FAILED")
	if got, want := wrong.Get("errors.0.message").Str, `Cannot query field "nothing" on type "EndorsementClosure".`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFeed(t *testing.T) {
	r := Start(t)
	r.Put(Ana, Profiles, "self", `"displayName":"Ana"`)
	project := r.Put(Ana, Projects, "p", `"title":"Coast","items":[{"itemIdentifier":%v}]`, r.Activity(Ana, "a", "Reef"))
	award := r.Endorse(Ana, "e", Bo)
	far := r.Put(Bo, Activities, "far", `"title":"t","shortDescription":"s","createdAt":"9999-12-31T23:59:59-12:00"`)
	const query = `query($authors: [String!]!, $first: Int, $after: String, $kinds: [String!], $by: FollowerEventsSort) {
		feed: followerEvents(authors: $authors, first: $first, after: $after, kinds: $kinds, sortBy: $by) {
			edges { cursor node { id kind subjectUri uri cid did sortAt createdAt actor { did displayName } } } pageInfo { hasNextPage endCursor } } }`
	authors := []string{Ana, Bo, Ana}
	r.Ask(query, Vars{"authors": authors, "by": nil, "kinds": nil}).
		Has("feed.edges.#.node.kind", `["cert.create","endorsement.award","project.created_with_cert"]`).
		Has("feed.edges.2.node", `{"id":%[1]q,"kind":"project.created_with_cert","subjectUri":%[1]q,"uri":%[1]q,"cid":%q,"did":"@ana","sortAt":%q,"createdAt":%q,
			"actor":{"did":"@ana","displayName":"Ana"}}`, project.URI, project.CID, strings.Replace(project.CreatedAt, "Z", ".000000Z", 1), project.CreatedAt)
	r.Ask(query, Vars{"authors": authors, "kinds": []string{"endorsement.award", "unknown"}}).Has("feed.edges.#.node.id", `[%q]`, award.URI)
	r.Ask(query, Vars{"authors": []string{}}).Has("feed", `{"edges":[],"pageInfo":{"hasNextPage":false,"endCursor":null}}`)

	for _, mode := range []struct{ by, other, prefix string }{{"SORT_AT", "CREATED_AT", "v1:feed-lw:2"}, {"CREATED_AT", "SORT_AT", "v1:created_at:10000-01-01T"}} {
		cursor := r.Ask(query, Vars{"authors": authors, "first": 1, "by": mode.by}).
			Has("feed.[edges.#.node.id,pageInfo.hasNextPage]", `[[%q],true]`, far.URI).Get("data.feed.pageInfo.endCursor").Str
		if !strings.HasPrefix(cursor, mode.prefix) {
			t.Errorf("cursor %q does not begin %q", cursor, mode.prefix)
		}
		r.Ask(query, Vars{"authors": authors, "after": cursor, "by": mode.by}).Has("feed.edges.#.node.id", `[%q,%q]`, award.URI, project.URI)
		r.Ask(query, Vars{"authors": authors, "after": cursor, "by": mode.other}).Fails(http.StatusOK, "INVALID_CURSOR")
	}
	r.Fill(60, "")
	r.Ask(query, Vars{"authors": append(DIDs(500), Ana), "first": 100}).Has("feed.edges.#", `50`)
	r.Ask(query, Vars{"authors": DIDs(501)}).Fails(http.StatusOK, "AUTHORS_FILTER_TOO_LARGE")
}

func TestClosure(t *testing.T) {
	r := Start(t)
	r.Endorse(Ana, "1", Bo)
	r.Endorse(Ana, "2", Cy)
	r.Endorse(Cy, "1", Dee)
	r.Endorse(Bo, "1", Dee)
	r.Endorse(Dee, "1", Ana)
	r.Put(Dee, Profiles, "self", `"displayName":"Dee"`)
	const query = `query($viewer: String!, $degree: Int!) {
		endorsementClosure(viewer: $viewer, degree: $degree) { truncated accounts { did degree via issuer { displayName } } } }`
	r.Ask(query, Vars{"viewer": Ana, "degree": 3}).Has("endorsementClosure", `{"truncated":false,"accounts":[
		{"did":"@bo","degree":1,"via":[],"issuer":{"displayName":null}}, {"did":"@cy","degree":1,"via":[],"issuer":{"displayName":null}},
		{"did":"@dee","degree":2,"via":["@bo","@cy"],"issuer":{"displayName":"Dee"}}]}`)
	r.Ask(query, Vars{"viewer": "ana.example", "degree": 1}).Fails(http.StatusOK, "INVALID_VIEWER_DID")
	r.Ask(query, Vars{"viewer": Ana, "degree": 0}).Fails(http.StatusOK, "INVALID_DEGREE")
	r.Ask(query, Vars{"viewer": Ana, "degree": 4}).Fails(http.StatusOK, "INVALID_DEGREE")
}
