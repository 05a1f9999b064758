package graphql_test

import "testing"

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
