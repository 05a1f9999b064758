package graphql_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	. "endorsed/internal/testing/querytest"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/testing/world"
)

func TestBacklinksAgreeWithTheModel(t *testing.T) {
	const (
		variables = `query($target: String!, $collection: String, $path: String, $authors: [String!], $latestBy: [String!], ` + pagingVariables + `)`
		arguments = `collection: $collection, path: $path, authors: $authors, latestBy: $latestBy, ` + paging
		ofTarget  = variables + `{ _backlinks(target: $target, ` + arguments + `) { authorCount ` + paged + ` } }`
		ofPost    = variables + `{ comExamplePostByUri(uri: $target) { _backlinks(` + arguments + `) { authorCount ` + paged + ` } } }`
	)
	eachForum(t, func(f forum, r *Rig) {
		found := 0
		for range 100 {
			nsid, target := world.Pick(f.World, posts, posts, likes, cards), world.Pick(f.World, f.anyPost(), f.anyAddress(), f.AnyDID())
			path := world.Pick(f.World, pointers[nsid]...)
			asked := f.some(Vars{
				"latestBy": world.Pick(f.World, nil, []string{"did"}), "collection": nsid, "authors": world.Some(f.World, 4, f.AnyDID), "path": world.Pick(f.World, path, strings.TrimSuffix(path, ".uri")),
			})
			asked["target"] = target
			want := f.served(asked, target)
			query, at := ofTarget, "_backlinks"
			if f.Visible(target) != nil && f.OneIn(2) {
				query, at = ofPost, "*._backlinks"
			}
			world.Same(f.T, jsonOf(asked), walk(r, query, at, asked, 1+f.Random.IntN(6), f.OneIn(2)), newestFirst(want))
			r.Ask(query, asked).Has(at+".authorCount", "%d", countAuthors(want))
			found += min(len(want), 1)
		}
		if found < 15 {
			f.T.Errorf("only %d targets had backlinks, which shows little", found)
		}
	})
}

// A join changes how all that leads to it is read, so the rest must come out the same.
func TestJoinsAgreeWithTheModel(t *testing.T) {
	const query = `query($join: Boolean!) { comExamplePost(first: 100) { edges { node { uri
		reply { root { ...Ref } parent { cid } } credits { ...Credit helpers { ...Credit helpers { ...Credit } } } } } } }
		fragment Credit on ComExamplePostCredit { role share since who { __typename ...Ref ... on ComExamplePostSite { uri } } }
		fragment Ref on ComAtprotoRepoStrongRef { uri JOIN }`
	const join = `record @include(if: $join) { ... on ComExamplePost { cid tags } }`
	eachForum(t, func(f forum, r *Rig) {
		plain := r.Ask(strings.Replace(query, "JOIN", "none: cid @include(if: $join)", 1), Vars{"join": false}).Succeeds()
		r.Ask(strings.Replace(query, "JOIN", join, 1), Vars{"join": false}).Has("*", "%s", plain.Get("data.*").Raw)

		refs := 0
		var check func(value gjson.Result)
		check = func(value gjson.Result) {
			if joined := value.Get("record"); joined.Exists() {
				want := "null"
				if d := f.Visible(value.Get("uri").Str); d != nil {
					want = fmt.Sprintf(`{"cid":%q,"tags":%s}`, d.CID, jsonOf(d.Get("tags").Value()))
					refs++
				}
				testkit.Equal(f.T, value.Get("uri").Str, joined.Raw, want)
			} else if value.Type == gjson.JSON {
				value.ForEach(func(_, part gjson.Result) bool { check(part); return true })
			}
		}
		check(r.Ask(strings.Replace(query, "JOIN", join, 1), Vars{"join": true}).Succeeds().Get("data"))
		if refs == 0 {
			f.T.Error("no reference was followed, which shows little")
		}
	})
}

func TestAPageWithAuthorsJoinsAndCountsCostsNoCommand(t *testing.T) {
	r := startForum(t)
	r.Put(Ana, Profiles, "self", `"displayName":"Ana","avatar":{"$type":"org.hypercerts.defs#uri","uri":"https://a.example/a.png"}`)
	r.Identify(Ana, "ana.example")
	root := r.Put(Bo, posts, "root", `"text":"Root","tags":["first"]`)
	for i := range 20 {
		post := r.Put(Ana, posts, fmt.Sprint(i), `"text":"Reply","unknown":1,"reply":{"root":%v}`, root)
		r.Put(Cy, likes, fmt.Sprint(i), `"subject":%v`, post)
	}
	r = idle(r)
	before := r.Redis.Billed()
	r.Ask(`{ comExampleLike { edges { node { subject { record { ... on Record { rkey _backlinks { totalCount } } } } } } } }`, nil).
		Has("*.edges.0.node.subject.record", `{"rkey":"19","_backlinks":{"totalCount":1}}`)
	testkit.Equal(t, "commands without a nested value", r.Redis.Billed()-before, 0)

	r.Ask(`{ comExampleLike { edges { node { subject { cid record { ... on ComExamplePost {
		_author { handle displayName } _value
		certifiedProfileData { avatar { ... on OrgHypercertsDefsUri { uri } } }
		reply { root { record { __typename ... on ComExamplePost { tags certifiedProfileData { did } } } } }
		_backlinks(collection: "com.example.like") { totalCount authorCount edges { node { did ... on ComExampleLike { subject { uri } } } } }
	} } } } } } }`, nil).Has("*.edges.19.node.subject.record.[_author,_value.unknown,certifiedProfileData,reply.root.record,_backlinks]", `[
		{"handle":"ana.example","displayName":"Ana"}, 1, {"avatar":{"uri":"https://a.example/a.png"}},
		{"__typename":"ComExamplePost","tags":["first"],"certifiedProfileData":null},
		{"totalCount":1,"authorCount":1,"edges":[{"node":{"did":"@cy","subject":{"uri":"at://@ana/com.example.post/0"}}}]}]`)
	testkit.Equal(t, "commands", r.Redis.Billed()-before, 0)
}

func TestManyReferencesInOneRecordCostNoCommand(t *testing.T) {
	r := startForum(t)
	root := r.Put(Bo, posts, "root", `"text":"Root","tags":["first"]`)
	r.Put(Ana, posts, "many", `"text":"Many","credits":[%s{"role":"last"}]`, repeat(3000, `{"share":%d,"who":{"$type":"com.atproto.repo.strongRef",`+root.String()[1:]+`},`))
	r = idle(r)
	before := r.Redis.Billed()
	r.Ask(`{ comExamplePost(first: 1) { edges { node { credits { share who { ... on ComAtprotoRepoStrongRef { record { ... on ComExamplePost { tags } } } } } } } } }`, nil).
		Has("*.edges.0.node.credits.[2999,3000]", `[{"share":2999,"who":{"record":{"tags":["first"]}}},{"share":null,"who":null}]`)
	testkit.Equal(t, "commands", r.Redis.Billed()-before, 0)
}

func TestAJoinIsChargedForItselfAndForWhatItReads(t *testing.T) {
	r := startForum(t)
	credit := `{"who":{"$type":"com.atproto.repo.strongRef","uri":"at://@ana/com.example.post/%s","cid":"` + SomeCID + `"}},`
	self := Ref{URI: "at://" + Ana + "/" + posts + "/many", CID: SomeCID}
	r.Put(Ana, posts, "many", `"text":"Many","reply":{"root":%v},"credits":[%s%s{}]`,
		self, strings.Repeat(fmt.Sprintf(credit, "many"), 500), repeat(1000, fmt.Sprintf(credit, "%d")))
	rejoining := func(times int, field string) Reply {
		return r.Ask(`{`+spending(449)+` comExamplePost { edges { node { credits { who { ... on ComAtprotoRepoStrongRef { record { ... on ComExamplePost { `+
			repeat(times, `a%d: `+field)+` } } } } } } } } }`, nil)
	}
	const join = `reply { root { cid record { __typename } } }`
	rejoining(1, join).Has("comExamplePost.edges.0.node.credits.499.who.record.a0.root.cid", "%q", SomeCID)
	rejoining(50, join).Fails(http.StatusOK, "QUERY_TOO_COMPLEX")
	rejoining(2, `credits { role @skip(if: true) }`).Fails(http.StatusOK, "QUERY_TOO_COMPLEX")
}

func TestNestedBacklinksAreChargedAndBadOnesRefused(t *testing.T) {
	r := startForum(t)
	root := r.Put(Ana, posts, "root", `"text":"Root"`)
	var frames [][]byte
	for i := range 100 {
		frames = append(frames, r.Create(Bo, likes, fmt.Sprint(i), `{"subject":%v}`, root))
	}
	r.Feed(frames...)
	const circle = `_backlinks(first: $n) { edges { node { ... on ComExampleLike { subject { record { ... on Record {`
	query := `query($n: Int) { comExampleLike(first: $n) { edges { node { subject { record { ... on Record {` + circle + ` _backlinks { edges { cursor } }` +
		strings.Repeat("}", 14)
	r.Ask(query, Vars{"n": 30}).Has("*.edges.#", `30`)
	r.Ask("query($n: Int) {"+spending(480)+strings.TrimPrefix(query, "query($n: Int) {"), Vars{"n": 30}).Fails(http.StatusOK, "QUERY_TOO_COMPLEX")

	for arguments, message := range map[string]string{
		`target: "ana.example"`:                                     "target must be a URI or a DID",
		`target: "@ana", collection: "com.example.lost"`:            `collection "com.example.lost" is not indexed`,
		`target: "@ana", collection: "` + posts + `", path: "grid"`: `com.example.post has no strongRef, URI or DID at path "grid"`,
		`target: "@ana", path: "` + strings.Repeat("a.", 200) + `"`: "path takes at most 256 bytes",
		`target: "@ana", path: "nowhere"`:                           `no collection has a strongRef, URI or DID at path "nowhere"`,
		`target: "@ana", first: 1, last: 1`:                         "page with first and after, or with last and before, but not with both",
	} {
		answer := r.Ask(`{ _backlinks(`+arguments+`) { totalCount } }`, nil).Fails(http.StatusOK, "BAD_USER_INPUT")
		testkit.Equal(t, arguments, answer.Get("errors.0.message").Str, message)
	}
}

func TestBacklinksCountOnlyWhatAnAppServes(t *testing.T) {
	r := Start(t)
	shelf := r.Put(Ana, "network.cosmik.collection", "s", `"name":"Shelf","accessType":"CLOSED"`)
	for _, did := range []string{Ana, Bo} {
		card := r.Put(did, "network.cosmik.card", "c", `"type":"URL","content":{"url":"https://a.example"}`)
		r.Put(did, "network.cosmik.collectionLink", "l", `"collection":%v,"card":%v,"addedBy":%q,"addedAt":"2026-01-01T00:00:00Z"`, shelf, card, did)
	}
	r.Ask(`{ _backlinks(target: "`+shelf.URI+`") { totalCount edges { node { did } } } }`, nil).Has("*", `{"totalCount":1,"edges":[{"node":{"did":"@ana"}}]}`)
}

func TestAURIMayNameItsAuthorByAVerifiedHandle(t *testing.T) {
	r := startForum(t)
	post := r.Put(Ana, posts, "1", `"text":"Hi"`)
	byHandle := strings.Replace(post.URI, Ana, "Fern.test", 1)
	r.Put(Bo, posts, "2", `"text":"Look","quote":%q,"reply":{"root":%v}`, byHandle, Ref{URI: byHandle, CID: SomeCID})
	r.Put(Cy, likes, "3", `"subject":%v`, post)
	query := fmt.Sprintf(`{ comExamplePostByUri(uri: %q) { uri } _backlinks(target: %[1]q) { totalCount }
		comExamplePost(first: 1) { edges { node { quoteResolved { uri } reply { root { record { ... on Record { uri } } } } } } } }`, byHandle)
	const found = "[comExamplePostByUri,comExamplePost.edges.0.node.quoteResolved,comExamplePost.edges.0.node.reply.root.record,_backlinks.totalCount]"
	r.Ask(query, nil).Has(found, `[null,null,null,1]`)
	r.Identify(Ana, "fern.test")
	r.Ask(query, nil).Has(found, `[{"uri":%q},{"uri":%[1]q},{"uri":%[1]q},2]`, post.URI)
	r.Identify(Ana, "moss.test")
	r.Ask(query, nil).Has(found, `[null,null,null,1]`)
}

func TestALinkThatTheLexiconDoesNotDeclareIsABacklink(t *testing.T) {
	r := startForum(t)
	book := r.Put(Ana, posts, "book", `"text":"A book"`)
	r.Put(Bo, posts, "string", `"text":%q`, book.URI)
	r.Put(Bo, posts, "union", `"text":"Look","about":{"$type":"com.atproto.repo.strongRef",%s`, book.String()[1:])
	r.Put(Bo, posts, "free", `"text":"Look","extra":{"deep":[{"down":%q}],%q:%[1]q}`, book.URI, strings.Repeat("k", 300))
	r.Put(Bo, posts, "prose", `"text":"%s is good"`, book.URI)
	r.Put(Bo, posts, "posing", `"text":"Look","mixed":{"$type":"com.example.absent","did":"@ana"}`)
	for path, want := range map[string]string{
		"": `["free","union","string"]`, "text": `["string"]`, "about": `["union"]`, "about.uri": `["union"]`, "extra.deep.down": `["free"]`, "extra.deep": `[]`,
	} {
		r.Ask(`query($uri: String!, $path: String) { _backlinks(target: $uri, path: $path) { edges { node { rkey } } } }`, Vars{"uri": book.URI, "path": path}).
			Has("*.edges.#.node.rkey", want)
	}
	r.Ask(`{ comExamplePost(where: {mixed: {did: {eq: "@ana"}}}) { totalCount } }`, nil).Has("*.totalCount", "0")
}

func TestTheSpellingsOfAURLAreOneTarget(t *testing.T) {
	r := startForum(t)
	for i, url := range []string{"https://fern.example", "https://fern.example/", "HTTPS://Fern.example:443", "https://fern.example/a", "http://fern.example"} {
		r.Put(Ana, posts, fmt.Sprint(i), `"text":"See","uri":%q`, url)
		r.Put(Ana, "network.cosmik.card", fmt.Sprint(i), `"type":"URL","content":{"url":%q}`, url)
	}
	for _, url := range []string{"https://fern.example", "https://fern.example/"} {
		r.Ask(`query($url: String!) { a: _backlinks(target: $url, collection: "`+posts+`") { totalCount } b: cardsForUrl(url: $url) { totalCount }
			c: comExamplePost(where: {uri_: {eq: $url}}) { totalCount } d: comExamplePost(where: {uri_: {neq: $url}}) { totalCount }
			e: comExamplePost { groups(by: "uri", first: 1) { value count } } }`, Vars{"url": url}).
			Has("[a,b,c,d].#.totalCount", `[3,3,3,2]`).Has("e.groups", `[{"value":"https://fern.example/","count":3}]`)
	}
}

func TestABlobHasItsAddressOnItsAuthorsPDS(t *testing.T) {
	r := startForum(t)
	const ported, blob = "did:web:localhost%3A2583", `{"$type":"blob","ref":{"$link":"@cid"},"mimeType":"image/png","size":1}`
	r.Put(ported, cards, "self", `"picture":%s,"gallery":[{"image":%[1]s,"by":"@bo"}]`, blob)
	const query = `{ comExampleCard { edges { node { picture { url } gallery { image { url } byResolved { did } } } } } }`
	const found = "*.edges.0.node.[picture.url,gallery.0.image.url,gallery.0.byResolved.did]"
	r.Ask(query, nil).Has(found, `[null,null,"@bo"]`)
	r.Identify(ported, "fern.test")
	r.Ask(query, nil).Has(found, `[%q,%[1]q,"@bo"]`, "https://pds.example/xrpc/com.atproto.sync.getBlob?did=did:web:localhost%253A2583&cid="+SomeCID)
}
