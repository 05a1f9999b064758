package graphql_test

import (
	"testing"

	"endorsed/internal/app"
	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
)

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
