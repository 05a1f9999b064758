package hypercerts_test

import (
	"testing"

	. "endorsed/internal/testing/querytest"
)

func TestContextOfAClaim(t *testing.T) {
	r := Start(t)
	claim := r.Activity(Ana, "a", "Reef")
	r.Put(Ana, Projects, "p", `"type":"Project","title":"Coast","items":[{"itemIdentifier":%v}],"banner":{"$type":"org.hypercerts.defs#largeImage","image":`+SomeBlob+`}`, claim)
	r.Put(Bo, "org.hypercerts.context.evaluation", "e", `"evaluators":[{"did":"@bo"}],"summary":"Sound","subject":%v`, claim)
	r.Put(Bo, "org.hypercerts.context.measurement", "m", `"metric":"cover","value":"12","unit":"ha","subjects":[%v]`, claim)
	r.Put(Bo, "org.hypercerts.context.attachment", "t", `"title":"Log","subjects":[%v],"content":[{"uri":"https://a.example"},{"blob":`+SomeBlob+`}]`, claim)
	r.Put(Bo, "org.hyperboards.board", "b", `"subject":%v`, claim)
	r.Put(Bo, Follows, "f", `"subject":"@ana"`)
	r.Ask(`query($uri: String!) {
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
	}`, Vars{"uri": claim.URI}).
		Has("projects.edges.#.node", `[{"type":"Project","items":[{"itemIdentifier":%v}],"banner":{"image":{"ref":"@cid"}}}]`, claim).
		Has("evaluations.edges.#.node", `[{"summary":"Sound","subject":%v}]`, claim).
		Has("measurements.edges.#.node", `[{"metric":"cover","value":"12","unit":"ha","subjects":[{"__typename":"ComAtprotoRepoStrongRef"}]}]`).
		Has("attachments.edges.0.node.content", `[{"uri":"https://a.example"},{"blob":{"ref":"@cid"}}]`).
		Has("[boards,followers].#.edges.0.node.did", `["@bo","@bo"]`).Has("[claim,wrong]", `[{"title":"Reef"},null]`)
}

func TestMatchedReceiptsAreListedAsOnePayment(t *testing.T) {
	r := Start(t)
	claim := r.Activity(Bo, "a", "Reef")
	const terms = `"from":{"did":"@ana"},"to":{"did":"@bo"},"currency":"EUR","for":%v,"amount":%q`
	sent := r.Put(Ana, Receipts, "sent", terms, claim, "5")
	r.Put(Bo, Receipts, "got", terms+`,"matchingReceipt":%v`, claim, "5", sent)
	r.Put(Cy, Receipts, "seen", terms+`,"matchingReceipt":%v`, claim, "5", sent)
	r.Put(Dee, Receipts, "other", `"to":{"value":"0xabc"},"currency":"EUR","amount":"6","matchingReceipt":%v`, sent)
	r.Ask(`query($uri: String, $nobody: String) {
		all: orgHypercertsFundingReceipt(confirmedBy: $nobody) { totalCount edges { node { amount from { __typename } for { uri }
			to { ... on AppCertifiedDefsDid { did } ... on OrgHypercertsFundingReceiptText { value } } matchingReceipt { uri cid } attestations { role did } } } }
		confirmed: orgHypercertsFundingReceipt(confirmedBy: "@cy") { edges { node { rkey } } }
		funding: orgHypercertsFundingReceipt(where: {for: {eq: $uri}}) { edges { node { rkey } } }
	}`, Vars{"uri": claim.URI, "nobody": nil}).Has("all.totalCount", `2`).Has("all.edges.#.node", `[
		{"amount":"6","from":null,"for":null,"to":{"value":"0xabc"},"matchingReceipt":%v,"attestations":[{"role":"third-party","did":"@dee"}]},
		{"amount":"5","from":{"__typename":"AppCertifiedDefsDid"},"for":{"uri":%q},"to":{"did":"@bo"},"matchingReceipt":%v,
		 "attestations":[{"role":"recipient","did":"@bo"},{"role":"sender","did":"@ana"},{"role":"third-party","did":"@cy"}]}]`, sent, claim.URI, sent).
		Has("[confirmed,funding].#.edges.#.node.rkey", `[["got"],["got"]]`)
}

// certified-app reads a trusted source's receipts from its repo, and adds each listed receipt that names none of them.
func TestAConfirmationNamesTheReceiptThatItConfirms(t *testing.T) {
	r := Start(t)
	const terms = `"from":{"did":"@ana"},"to":{"did":"@bo"},"currency":"EUR","amount":"100"`
	trusted := r.Put(Cy, Receipts, "seen", terms)
	r.Put(Bo, Receipts, "got", terms+`,"matchingReceipt":%v`, trusted)
	r.Ask(`query($uri: String) {
		naming: orgHypercertsFundingReceipt(where: {matchingReceipt: {uri: {eq: $uri}}}) { edges { node { rkey matchingReceipt { uri cid } } } }
		others: orgHypercertsFundingReceipt(where: {matchingReceipt: {isNull: true}}) { totalCount }
	}`, Vars{"uri": trusted.URI}).Has("naming.edges.#.node", `[{"rkey":"got","matchingReceipt":%v}]`, trusted).Has("others.totalCount", `0`)
}
