package semble_test

import (
	"testing"
	"time"

	. "endorsed/internal/testing/querytest"
	"endorsed/internal/testing/simnet"
)

func TestCardsAndCollectionsLeadToEachOtherUntilOneIsDeleted(t *testing.T) {
	r := Start(t)
	const saved = `"type":"URL","content":{"$type":"network.cosmik.card#urlContent","url":%q}`
	card := r.Put(Ana, "network.cosmik.card", "1", saved, "https://a.example/x")
	r.Put(Ana, "network.cosmik.card", "2", saved, "https://b.example/")
	shelf := r.Put(Bo, "network.cosmik.collection", "s", `"name":"Shelf","accessType":"OPEN"`)
	link := r.Put(Ana, "network.cosmik.collectionLink", "l", `"collection":%v,"card":%v,"addedBy":"@ana","addedAt":"2026-01-01T00:00:00Z"`, shelf, card)
	const query = `query($link: String!, $cid: String) {
		networkCosmikCollection { edges { node { cards { totalCount edges { node { content { ... on NetworkCosmikCardUrlContent { url } } } } } } } }
		cardsForUrl(url: "https://a.example/x") { edges { node { collections { edges { node { name } } } } } }
		resolveRecord(uri: $link, cid: $cid) { uri type cid deleted reason duplicate collectionUri cardUri }
	}`
	r.Ask(query, Vars{"link": link.URI, "cid": link.CID}).
		Has("networkCosmikCollection.edges.0.node.cards", `{"totalCount":1,"edges":[{"node":{"content":{"url":"https://a.example/x"}}}]}`).
		Has("cardsForUrl.edges.#.node.collections.edges.#.node.name", `[["Shelf"]]`).
		Has("resolveRecord", `{"uri":%q,"type":"collection_link","cid":%q,"deleted":false,"reason":null,"duplicate":true,"collectionUri":%q,"cardUri":%q}`,
			link.URI, link.CID, shelf.URI, card.URI)
	r.Feed(simnet.Delete(time.Now().UnixMicro(), Bo, "network.cosmik.collection", "s"))
	r.Ask(query, Vars{"link": link.URI}).
		Has("cardsForUrl.edges.#.node.collections.edges", `[[]]`).Has("resolveRecord.[deleted,reason,duplicate]", `[true,"cascade",false]`)
	r.Ask(query, Vars{"link": "at://" + Ana + "/not.an.index/k"}).Fails(200, "BAD_USER_INPUT")
}
