package graphql_test

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

const blob = `{"$type":"blob","ref":{"$link":"@cid"},"mimeType":"image/png","size":5000000000}`

func TestUnsoundRecordsDoNotSpoilAPage(t *testing.T) {
	r := start(t)
	r.put(ana, activities, "bare", ``)
	r.put(ana, activities, "untyped", `"title":"Untyped","shortDescription":"s","image":{"uri":"https://a.example/i.png"},"startDate":7`)
	r.put(ana, activities, "foreign", `"title":"Foreign","shortDescription":"s","image":{"$type":"x.y.z","q":1},"workScope":"reefs"`)
	r.put(ana, activities, "sound", `"title":"Say \"hi\"\n","shortDescription":"s","image":{"$type":"org.hypercerts.defs#smallImage","image":`+blob+`}`)
	r.ask(`{ orgHypercertsClaimActivity(first: 3) { totalCount pageInfo { hasNextPage } edges { node {
		title startDate
		image { __typename ... on OrgHypercertsDefsUri { uri } ... on OrgHypercertsDefsSmallImage { image { ref mimeType size } } }
		workScope { ... on OrgHypercertsWorkscopeCel { expression } ... on OrgHypercertsClaimActivityWorkScopeString { scope } }
	} } } }`, nil).has("*.totalCount", `3`).has("*.pageInfo.hasNextPage", `false`).has("*.edges.#.node", `[
		{"title":"Say \"hi\"\n","startDate":null,"image":{"__typename":"OrgHypercertsDefsSmallImage","image":{"ref":"@cid","mimeType":"image/png","size":5000000000}},"workScope":null},
		{"title":"Foreign","startDate":null,"image":null,"workScope":{"scope":"reefs"}},
		{"title":"Untyped","startDate":null,"image":{"__typename":"OrgHypercertsDefsUri","uri":"https://a.example/i.png"},"workScope":null}]`)
}

func TestEveryFormOfAReferenceMatches(t *testing.T) {
	r := start(t)
	badge, claim := r.put(ana, definitions, "d", `"badgeType":"award","title":"Prize"`), r.activity(bo, "theirs", "Theirs")
	r.put(ana, awards, "did", `"badge":%v,"subject":{"did":"@bo"}`, badge)
	r.put(ana, awards, "ref", `"badge":%v,"subject":%v`, badge, claim)
	r.put(ana, awards, "bare", `"badge":%v,"subject":"@bo"`, badge)
	r.put(ana, awards, "handle", `"badge":%v,"subject":"bo.example"`, badge)
	info := r.put(ana, "org.hypercerts.claim.contributorInformation", "i", `"identifier":"@bo"`)
	for i, identity := range []string{`"@bo"`, `{"identity":"@bo"}`, info.String(), `{"identity":"bo.example"}`} {
		r.put(ana, activities, string(rune('a'+i)), `"title":"t","shortDescription":"s","contributors":[{"contributorIdentity":%s}]`, identity)
	}
	r.identify(bo, "bo.example")
	r.ask(`{
		awards: appCertifiedBadgeAward(where: {subject: {eq: "@bo"}, badgeType: {eq: "award"}}) {
			edges { node { rkey subject { ... on AppCertifiedDefsDid { did } ... on ComAtprotoRepoStrongRef { uri cid } } } }
		}
		claims: orgHypercertsClaimActivity(where: {contributor: {eq: "@bo"}}) { edges { node { rkey } } }
		either: orgHypercertsClaimActivity(where: {_or: [{did: {eq: "@bo"}}, {contributor: {eq: "@bo"}}]}) { totalCount }
	}`, nil).
		has("awards.edges.#.node", `[{"rkey":"bare","subject":{"did":"@bo"}},{"rkey":"ref","subject":%v},{"rkey":"did","subject":{"did":"@bo"}}]`, claim).
		has("claims.edges.#.node.rkey", `["c","b","a"]`).has("either.totalCount", `4`)
	r.ask(`{ orgHypercertsClaimActivity(where: {contributor: {eq: "bo.example"}}) { totalCount } }`, nil).fails(200, "BAD_USER_INPUT")
}

func TestOnlyLabelsInForceCount(t *testing.T) {
	r := start(t)
	negated, expired, good := r.activity(ana, "negated", "t"), r.activity(bo, "expired", "t"), r.activity(bo, "good", "t")
	src := syntax.DID(labeler)
	r.label(ana, "likely-test")
	r.MustCommit(record.Label{Src: src, URI: negated.uri, Val: "draft", Neg: true, At: 5})
	r.MustCommit(record.Label{Src: src, URI: negated.uri, Val: "draft", At: 1})
	r.MustCommit(record.Label{Src: src, URI: expired.uri, Val: "draft", At: 1, Exp: time.Now().Add(-time.Minute).UnixMicro()})
	r.label(good.uri, "standard")
	r.ask(`{ orgHypercertsClaimActivity { edges { node { labels externalLabels { src uri cid val cts } } } } }`, nil).
		has("*.edges.#.node.labels", `[["standard"],[],[]]`).
		has("*.edges.0.node.externalLabels", `[{"src":"@labeler","uri":%q,"cid":null,"val":"standard","cts":"2026-01-01T00:00:00Z"}]`, good.uri)
	for arguments, want := range map[string]string{
		`labels: ["draft"]`:                               `[]`,
		`labels: ["draft", "standard"]`:                   `["good"]`,
		`labels: [], excludeLabels: null`:                 `["good","expired","negated"]`,
		`excludeLabels: ["draft", "standard"]`:            `["expired","negated"]`,
		`labels: ["standard"], excludeLabels: "standard"`: `[]`,
		`authorLabels: ["likely-test"]`:                   `["negated"]`,
		`excludeAuthorLabels: ["likely-test"]`:            `["good","expired"]`,
	} {
		r.ask(`{ orgHypercertsClaimActivity(`+arguments+`) { edges { node { rkey } } } }`, nil).has("*.edges.#.node.rkey", "%s", want)
	}
}

func TestProfilesAndResponses(t *testing.T) {
	r := start(t)
	award := r.endorse(ana, "e", bo)
	own := r.put(ana, profiles, "self", `"displayName":"Ana C","avatar":{"$type":"org.hypercerts.defs#smallImage","image":`+blob+`}`)
	r.put(ana, "app.bsky.actor.profile", "self", `"displayName":"Ana B","description":"Dives","banner":`+blob)
	r.put(ana, "app.certified.actor.organization", "self", ``)
	r.put(bo, profiles, "self", `"displayName":"Bo"`)
	r.identify(ana, "ana.example")
	r.put(bo, "app.certified.badge.response", "1", `"badgeAward":%v,"response":"rejected"`, award)
	answer := r.put(bo, "app.certified.badge.response", "2", `"badgeAward":%v,"response":"accepted","weight":"2"`, award)
	r.put(cy, "app.certified.badge.response", "3", `"badgeAward":%v,"response":"rejected"`, award)
	r.ask(`{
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
		has("awards.edges.0.node", `{"note":null,"badge":{"uri":"at://@ana/app.certified.badge.definition/d"},
			"response":{"state":"accepted","weight":"2","createdAt":%q},
			"issuer":{"did":"@ana","handle":"ana.example","displayName":"Ana C","description":"Dives","avatarCid":"@cid","bannerCid":"@cid","pds":"https://pds.example"}}`, answer.createdAt).
		has("[ana,bo,stranger,actorProfileByHandle]", `[{"displayName":"Ana B","avatarCid":null},{"displayName":"Bo","handle":null},null,{"did":"@ana"}]`).
		has("groups.edges.#.node", `[{"uri":%q,"cid":%q,"did":"@ana","rkey":"self","pds":"https://pds.example"}]`, own.uri, own.cid).
		has("people.edges.#.node.did", `["@bo"]`).has("typed.totalCount", `1`)

	r.Feed(simnet.Account(time.Now().UnixMicro(), ana, "deactivated"))
	r.ask(`query($uri: String!) { appCertifiedActorProfileByUri(uri: $uri) { did } actorProfile(did: "@ana") { did } appCertifiedBadgeAward { totalCount } }`,
		vars{"uri": own.uri}).has("@values", `[null,null,{"totalCount":0}]`)
}

func TestContextOfAClaim(t *testing.T) {
	r := start(t)
	claim := r.activity(ana, "a", "Reef")
	r.put(ana, projects, "p", `"type":"Project","title":"Coast","items":[{"itemIdentifier":%v}],"banner":{"$type":"org.hypercerts.defs#largeImage","image":`+blob+`}`, claim)
	r.put(bo, "org.hypercerts.context.evaluation", "e", `"evaluators":[{"did":"@bo"}],"summary":"Sound","subject":%v`, claim)
	r.put(bo, "org.hypercerts.context.measurement", "m", `"metric":"cover","value":"12","unit":"ha","subjects":[%v]`, claim)
	r.put(bo, "org.hypercerts.context.attachment", "t", `"title":"Log","subjects":[%v],"content":[{"uri":"https://a.example"},{"blob":`+blob+`}]`, claim)
	r.put(bo, "org.hyperboards.board", "b", `"subject":%v`, claim)
	r.put(bo, follows, "f", `"subject":"@ana"`)
	r.ask(`query($uri: String!) {
		projects: orgHypercertsCollection(where: {type: {eqi: "project"}, itemUri: {eq: $uri}}) { edges { node {
			type items { itemIdentifier { ... on ComAtprotoRepoStrongRef { uri cid } } } banner { ... on OrgHypercertsDefsLargeImage { image { ref } } } } } }
		evaluations: orgHypercertsContextEvaluation(where: {subjectUri: {eq: $uri}}) { edges { node { summary subject { uri cid } } } }
		measurements: orgHypercertsContextMeasurement(where: {subjectUri: {in: [$uri]}}) { edges { node { metric value unit subjects { __typename } } } }
		attachments: orgHypercertsContextAttachment(where: {subjectUri: {eq: $uri}}) { edges { node {
			content { ... on OrgHypercertsDefsSmallBlob { blob { ref } } ... on OrgHypercertsDefsUri { uri } } } } }
		boards: orgHyperboardsBoard { edges { node { did } } }
		followers: appCertifiedGraphFollow(where: {subject: {eq: "@ana"}}) { edges { node { did } } }
		claim: orgHypercertsClaimActivityByUri(uri: $uri) { title }
		wrong: orgHypercertsCollectionByUri(uri: $uri) { title }
	}`, vars{"uri": claim.uri}).
		has("projects.edges.#.node", `[{"type":"Project","items":[{"itemIdentifier":%v}],"banner":{"image":{"ref":"@cid"}}}]`, claim).
		has("evaluations.edges.#.node", `[{"summary":"Sound","subject":%v}]`, claim).
		has("measurements.edges.#.node", `[{"metric":"cover","value":"12","unit":"ha","subjects":[{"__typename":"ComAtprotoRepoStrongRef"}]}]`).
		has("attachments.edges.0.node.content", `[{"uri":"https://a.example"},{"blob":{"ref":"@cid"}}]`).
		has("[boards,followers].#.edges.0.node.did", `["@bo","@bo"]`).has("[claim,wrong]", `[{"title":"Reef"},null]`)
}

func TestEndorsedSubjects(t *testing.T) {
	r := start(t)
	r.put(ana, "fund.at.endorse", "k", `"uri":"https://Fern.Example/about"`)
	r.put(bo, "fund.at.graph.endorse", "k", `"subject":"Fern.example."`)
	r.put(cy, "app.certified.temp.graph.endorsement", "k", `"subject":{"did":"@ana"}`)
	r.ask(`{
		fundAtEndorse(where: {endorsedSubject: {eq: "FERN.example"}}) { edges { node { uri subject endorsedSubject } } }
		fundAtGraphEndorse { edges { node { subject endorsedSubject } } }
		appCertifiedTempGraphEndorsement(where: {subject: {eq: "@ana"}}) { edges { node { subject { did } } } }
	}`, nil).has("@values.#.edges.0.node", `[
		{"uri":"at://@ana/fund.at.endorse/k","subject":"https://Fern.Example/about","endorsedSubject":"fern.example"},
		{"subject":"Fern.example.","endorsedSubject":"fern.example"}, {"subject":{"did":"@ana"}}]`)
}

func TestMatchedReceiptsAreOnePayment(t *testing.T) {
	r := start(t)
	claim := r.activity(bo, "a", "Reef")
	const terms = `"from":{"did":"@ana"},"to":{"did":"@bo"},"currency":"EUR","for":%v,"amount":%q`
	sent := r.put(ana, receipts, "sent", terms, claim, "5")
	r.put(bo, receipts, "got", terms+`,"matchingReceipt":%v`, claim, "5", sent)
	r.put(cy, receipts, "seen", terms+`,"matchingReceipt":%v`, claim, "5", sent)
	r.put(dee, receipts, "other", `"to":{"value":"0xabc"},"currency":"EUR","amount":"6","matchingReceipt":%v`, sent)
	r.ask(`query($uri: String, $nobody: String) {
		all: orgHypercertsFundingReceipt(confirmedBy: $nobody) { totalCount edges { node { amount from { __typename } for { uri }
			to { ... on AppCertifiedDefsDid { did } ... on OrgHypercertsFundingReceiptText { value } } matchingReceipt { uri cid } attestations { role did } } } }
		confirmed: orgHypercertsFundingReceipt(confirmedBy: "@cy") { edges { node { rkey } } }
		funding: orgHypercertsFundingReceipt(where: {for: {eq: $uri}}) { edges { node { rkey } } }
	}`, vars{"uri": claim.uri, "nobody": nil}).has("all.totalCount", `2`).has("all.edges.#.node", `[
		{"amount":"6","from":null,"for":null,"to":{"value":"0xabc"},"matchingReceipt":%v,"attestations":[{"role":"third-party","did":"@dee"}]},
		{"amount":"5","from":{"__typename":"AppCertifiedDefsDid"},"for":{"uri":%q},"to":{"did":"@bo"},"matchingReceipt":%v,
		 "attestations":[{"role":"recipient","did":"@bo"},{"role":"sender","did":"@ana"},{"role":"third-party","did":"@cy"}]}]`, sent, claim.uri, sent).
		has("[confirmed,funding].#.edges.#.node.rkey", `[["got"],["got"]]`)
}

// certified-app reads a trusted source's receipts from its repo, and adds each listed receipt that names none of them.
func TestAConfirmationNamesTheReceiptThatItConfirms(t *testing.T) {
	r := start(t)
	const terms = `"from":{"did":"@ana"},"to":{"did":"@bo"},"currency":"EUR","amount":"100"`
	trusted := r.put(cy, receipts, "seen", terms)
	r.put(bo, receipts, "got", terms+`,"matchingReceipt":%v`, trusted)
	r.ask(`query($uri: String) {
		naming: orgHypercertsFundingReceipt(where: {matchingReceipt: {uri: {eq: $uri}}}) { edges { node { rkey matchingReceipt { uri cid } } } }
		others: orgHypercertsFundingReceipt(where: {matchingReceipt: {isNull: true}}) { totalCount }
	}`, vars{"uri": trusted.uri}).has("naming.edges.#.node", `[{"rkey":"got","matchingReceipt":%v}]`, trusted).has("others.totalCount", `0`)
}

func TestSemble(t *testing.T) {
	r := start(t)
	const saved = `"type":"URL","content":{"$type":"network.cosmik.card#urlContent","url":%q}`
	card := r.put(ana, "network.cosmik.card", "1", saved, "https://a.example/x")
	r.put(ana, "network.cosmik.card", "2", saved, "https://b.example/")
	shelf := r.put(bo, "network.cosmik.collection", "s", `"name":"Shelf","accessType":"OPEN"`)
	link := r.put(ana, "network.cosmik.collectionLink", "l", `"collection":%v,"card":%v,"addedBy":"@ana","addedAt":"2026-01-01T00:00:00Z"`, shelf, card)
	const query = `query($link: String!, $cid: String) {
		networkCosmikCollection { edges { node { cards { totalCount edges { node { content { ... on NetworkCosmikCardUrlContent { url } } } } } } } }
		cardsForUrl(url: "https://a.example/x") { edges { node { collections { edges { node { name } } } } } }
		resolveRecord(uri: $link, cid: $cid) { uri type cid deleted reason duplicate collectionUri cardUri }
	}`
	r.ask(query, vars{"link": link.uri, "cid": link.cid}).
		has("networkCosmikCollection.edges.0.node.cards", `{"totalCount":1,"edges":[{"node":{"content":{"url":"https://a.example/x"}}}]}`).
		has("cardsForUrl.edges.#.node.collections.edges.#.node.name", `[["Shelf"]]`).
		has("resolveRecord", `{"uri":%q,"type":"collection_link","cid":%q,"deleted":false,"reason":null,"duplicate":true,"collectionUri":%q,"cardUri":%q}`,
			link.uri, link.cid, shelf.uri, card.uri)
	r.Feed(simnet.Delete(time.Now().UnixMicro(), bo, "network.cosmik.collection", "s"))
	r.ask(query, vars{"link": link.uri}).
		has("cardsForUrl.edges.#.node.collections.edges", `[[]]`).has("resolveRecord.[deleted,reason,duplicate]", `[true,"cascade",false]`)
	r.ask(query, vars{"link": "at://" + ana + "/not.an.index/k"}).fails(200, "BAD_USER_INPUT")
}

func TestEveryOperationOfTheBriefRuns(t *testing.T) {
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

func TestTheBriefsDialect(t *testing.T) {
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

	// Introspection and errors speak of the main dialect alone.
	r.ask(`{ endorsementClosure(viewer: "@dee", degree: 1) { did } __type(name: "EndorsementClosure") { kind } }`, nil).
		has("__type.kind", `"OBJECT"`)
	wrong := r.ask(`{ endorsementClosure(viewer: "@ana", degree: 1) { nothing } }`, nil).fails(http.StatusOK, "GRAPHQL_VALIDATION_FAILED")
	if got, want := wrong.Get("errors.0.message").Str, `Cannot query field "nothing" on type "EndorsementClosure".`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFeed(t *testing.T) {
	r := start(t)
	r.put(ana, profiles, "self", `"displayName":"Ana"`)
	project := r.put(ana, projects, "p", `"title":"Coast","items":[{"itemIdentifier":%v}]`, r.activity(ana, "a", "Reef"))
	award := r.endorse(ana, "e", bo)
	far := r.put(bo, activities, "far", `"title":"t","shortDescription":"s","createdAt":"9999-12-31T23:59:59-12:00"`)
	const query = `query($authors: [String!]!, $first: Int, $after: String, $kinds: [String!], $by: FollowerEventsSort) {
		feed: followerEvents(authors: $authors, first: $first, after: $after, kinds: $kinds, sortBy: $by) {
			edges { cursor node { id kind subjectUri uri cid did sortAt createdAt actor { did displayName } } } pageInfo { hasNextPage endCursor } } }`
	authors := []string{ana, bo, ana}
	r.ask(query, vars{"authors": authors, "by": nil, "kinds": nil}).
		has("feed.edges.#.node.kind", `["cert.create","endorsement.award","project.created_with_cert"]`).
		has("feed.edges.2.node", `{"id":%[1]q,"kind":"project.created_with_cert","subjectUri":%[1]q,"uri":%[1]q,"cid":%q,"did":"@ana","sortAt":%q,"createdAt":%q,
			"actor":{"did":"@ana","displayName":"Ana"}}`, project.uri, project.cid, strings.Replace(project.createdAt, "Z", ".000000Z", 1), project.createdAt)
	r.ask(query, vars{"authors": authors, "kinds": []string{"endorsement.award", "unknown"}}).has("feed.edges.#.node.id", `[%q]`, award.uri)
	r.ask(query, vars{"authors": []string{}}).has("feed", `{"edges":[],"pageInfo":{"hasNextPage":false,"endCursor":null}}`)

	for _, mode := range []struct{ by, other, prefix string }{{"SORT_AT", "CREATED_AT", "v1:feed-lw:2"}, {"CREATED_AT", "SORT_AT", "v1:created_at:10000-01-01T"}} {
		cursor := r.ask(query, vars{"authors": authors, "first": 1, "by": mode.by}).
			has("feed.[edges.#.node.id,pageInfo.hasNextPage]", `[[%q],true]`, far.uri).Get("data.feed.pageInfo.endCursor").Str
		if !strings.HasPrefix(cursor, mode.prefix) {
			t.Errorf("cursor %q does not begin %q", cursor, mode.prefix)
		}
		r.ask(query, vars{"authors": authors, "after": cursor, "by": mode.by}).has("feed.edges.#.node.id", `[%q,%q]`, award.uri, project.uri)
		r.ask(query, vars{"authors": authors, "after": cursor, "by": mode.other}).fails(http.StatusOK, "INVALID_CURSOR")
	}
	r.fill(60, "")
	r.ask(query, vars{"authors": append(dids(500), ana), "first": 100}).has("feed.edges.#", `50`)
	r.ask(query, vars{"authors": dids(501)}).fails(http.StatusOK, "AUTHORS_FILTER_TOO_LARGE")
}

func TestClosure(t *testing.T) {
	r := start(t)
	r.endorse(ana, "1", bo)
	r.endorse(ana, "2", cy)
	r.endorse(cy, "1", dee)
	r.endorse(bo, "1", dee)
	r.endorse(dee, "1", ana)
	r.put(dee, profiles, "self", `"displayName":"Dee"`)
	const query = `query($viewer: String!, $degree: Int!) {
		endorsementClosure(viewer: $viewer, degree: $degree) { truncated accounts { did degree via issuer { displayName } } } }`
	r.ask(query, vars{"viewer": ana, "degree": 3}).has("endorsementClosure", `{"truncated":false,"accounts":[
		{"did":"@bo","degree":1,"via":[],"issuer":{"displayName":null}}, {"did":"@cy","degree":1,"via":[],"issuer":{"displayName":null}},
		{"did":"@dee","degree":2,"via":["@bo","@cy"],"issuer":{"displayName":"Dee"}}]}`)
	r.ask(query, vars{"viewer": "ana.example", "degree": 1}).fails(http.StatusOK, "INVALID_VIEWER_DID")
	r.ask(query, vars{"viewer": ana, "degree": 0}).fails(http.StatusOK, "INVALID_DEGREE")
	r.ask(query, vars{"viewer": ana, "degree": 4}).fails(http.StatusOK, "INVALID_DEGREE")
}
