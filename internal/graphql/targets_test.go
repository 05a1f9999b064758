package graphql_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestAURIMayNameItsAuthorByAVerifiedHandle(t *testing.T) {
	r := startForum(t)
	post := r.put(ana, posts, "1", `"text":"Hi"`)
	byHandle := strings.Replace(post.uri, ana, "Fern.test", 1)
	r.put(bo, posts, "2", `"text":"Look","quote":%q,"reply":{"root":%v}`, byHandle, ref{uri: byHandle, cid: someCID})
	r.put(cy, likes, "3", `"subject":%v`, post)
	query := fmt.Sprintf(`{ comExamplePostByUri(uri: %q) { uri } _backlinks(target: %[1]q) { totalCount }
		comExamplePost(first: 1) { edges { node { quoteResolved { uri } reply { root { record { ... on Record { uri } } } } } } } }`, byHandle)
	const found = "[comExamplePostByUri,comExamplePost.edges.0.node.quoteResolved,comExamplePost.edges.0.node.reply.root.record,_backlinks.totalCount]"
	r.ask(query, nil).has(found, `[null,null,null,1]`)
	r.identify(ana, "fern.test")
	r.ask(query, nil).has(found, `[{"uri":%q},{"uri":%[1]q},{"uri":%[1]q},2]`, post.uri)
	r.identify(ana, "moss.test")
	r.ask(query, nil).has(found, `[null,null,null,1]`)
}

func TestALinkThatTheLexiconDoesNotDeclareIsABacklink(t *testing.T) {
	r := startForum(t)
	book := r.put(ana, posts, "book", `"text":"A book"`)
	r.put(bo, posts, "string", `"text":%q`, book.uri)
	r.put(bo, posts, "union", `"text":"Look","about":{"$type":"com.atproto.repo.strongRef",%s`, book.String()[1:])
	r.put(bo, posts, "free", `"text":"Look","extra":{"deep":[{"down":%q}],%q:%[1]q}`, book.uri, strings.Repeat("k", 300))
	r.put(bo, posts, "prose", `"text":"%s is good"`, book.uri)
	r.put(bo, posts, "posing", `"text":"Look","mixed":{"$type":"com.example.absent","did":"@ana"}`)
	for path, want := range map[string]string{
		"": `["free","union","string"]`, "text": `["string"]`, "about": `["union"]`, "about.uri": `["union"]`, "extra.deep.down": `["free"]`, "extra.deep": `[]`,
	} {
		r.ask(`query($uri: String!, $path: String) { _backlinks(target: $uri, path: $path) { edges { node { rkey } } } }`, vars{"uri": book.uri, "path": path}).
			has("*.edges.#.node.rkey", want)
	}
	r.ask(`{ comExamplePost(where: {mixed: {did: {eq: "@ana"}}}) { totalCount } }`, nil).has("*.totalCount", "0")
}

func TestTheSpellingsOfAURLAreOneTarget(t *testing.T) {
	r := startForum(t)
	for i, url := range []string{"https://fern.example", "https://fern.example/", "HTTPS://Fern.example:443", "https://fern.example/a", "http://fern.example"} {
		r.put(ana, posts, fmt.Sprint(i), `"text":"See","uri":%q`, url)
		r.put(ana, "network.cosmik.card", fmt.Sprint(i), `"type":"URL","content":{"url":%q}`, url)
	}
	for _, url := range []string{"https://fern.example", "https://fern.example/"} {
		r.ask(`query($url: String!) { a: _backlinks(target: $url, collection: "`+posts+`") { totalCount } b: cardsForUrl(url: $url) { totalCount }
			c: comExamplePost(where: {uri_: {eq: $url}}) { totalCount } d: comExamplePost(where: {uri_: {neq: $url}}) { totalCount }
			e: comExamplePost { groups(by: "uri", first: 1) { value count } } }`, vars{"url": url}).
			has("[a,b,c,d].#.totalCount", `[3,3,3,2]`).has("e.groups", `[{"value":"https://fern.example/","count":3}]`)
	}
}

func TestABlobHasItsAddressOnItsAuthorsPDS(t *testing.T) {
	r := startForum(t)
	const ported, blob = "did:web:localhost%3A2583", `{"$type":"blob","ref":{"$link":"@cid"},"mimeType":"image/png","size":1}`
	r.put(ported, cards, "self", `"picture":%s,"gallery":[{"image":%[1]s,"by":"@bo"}]`, blob)
	const query = `{ comExampleCard { edges { node { picture { url } gallery { image { url } byResolved { did } } } } } }`
	const found = "*.edges.0.node.[picture.url,gallery.0.image.url,gallery.0.byResolved.did]"
	r.ask(query, nil).has(found, `[null,null,"@bo"]`)
	r.identify(ported, "fern.test")
	r.ask(query, nil).has(found, `[%q,%[1]q,"@bo"]`, "https://pds.example/xrpc/com.atproto.sync.getBlob?did=did:web:localhost%253A2583&cid="+someCID)
}
