package graphql_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	. "endorsed/internal/testing/querytest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/testing/world"
)

func TestArguments(t *testing.T) {
	r := Start(t)
	r.Put(Ana, Projects, "a", `"title":"Coral reefs","type":"Project","createdAt":"2026-01-01T12:00:00+02:00"`)
	r.Put(Bo, Projects, "b", `"title":"Café garden","type":"list","createdAt":"2026-01-01T11:00:00Z"`)
	r.Put(Bo, Projects, "c", `"title":"reef survey","createdAt":"2026-01-01T12:00:00Z"`)
	for arguments, want := range map[string]string{
		`first: 0`: "cba", `first: -1, after: null, search: " ", where: null`: "cba", `sortDirection: ASC`: "abc",
		`sortBy: title`: "cab", `sortBy: sortAt, sortDirection: null`: "cba", `sortBy: type`: "bac",
		`authors: []`: "", `authors: null`: "cba", `authors: "@ana"`: "a",
		`search: "REEF"`: "ca", `search: "cafe"`: "b", `search: "reef", authors: ["@bo"]`: "c",
		`where: {type: {eq: "project"}}`: "", `where: {type: {eqi: "project"}}`: "a", `where: {type: {neq: "list"}}`: "ca",
		`where: {type: {in: ["list"]}}`: "b", `where: {type: {ini: ["LIST", "project"]}}`: "ba", `where: {type: {in: []}}`: "",
		`where: {type: {isNull: true}}`: "c", `where: {type: {isNull: false}}`: "ba",
		`where: {type: {eq: null, in: null}, title: null, _or: null, _and: null}`:       "cba",
		`where: {title: {contains: "REEF", startsWith: "cor"}}`:                         "a",
		`where: {createdAt: {gt: "2026-01-01T10:00:00Z", lte: "2026-01-01T11:00:00Z"}}`: "b",
		`where: {uri: {in: []}}`: "", `where: {uri: {in: ["at://@bo/org.hypercerts.collection/b", "junk"]}}`: "b",
		`where: {did: {in: ["@ana", "@cy"]}}`: "a", `where: {_or: []}`: "", `where: {_and: []}`: "cba",
		`where: {did: {eq: "@bo"}, _or: [{type: {eq: "Project"}}, {_and: [{_or: {type: {isNull: true}}}]}]}`: "c",
	} {
		keys := slices.DeleteFunc(strings.Split(want, ""), func(s string) bool { return s == "" })
		r.Ask(`{ orgHypercertsCollection(`+arguments+`) { totalCount edges { node { rkey } } } }`, nil).
			Has("*.[totalCount,edges.#.node.rkey]", `[%d,%s]`, len(keys), strings.ReplaceAll(fmt.Sprintf("%q", keys), " ", ","))
	}
	const byVariable = `query($where: OrgHypercertsCollectionWhereInput) { orgHypercertsCollection(where: $where) { totalCount } }`
	r.Ask(byVariable, Vars{"where": Vars{"_or": []Vars{{"did": Vars{"in": DIDs(1000)[1:]}}}, "title": Vars{"eq": nil}}}).Has("*.totalCount", `2`)
	r.Ask(byVariable, Vars{"where": Vars{"createdAt": Vars{"gt": "soon"}}}).Fails(http.StatusOK, "BAD_USER_INPUT")

	params := url.Values{"query": {byVariable}, "variables": {`{"where":{"type":{"eq":"list"}}}`}}
	r.Send(http.MethodGet, "/graphql?"+params.Encode(), "", nil).Has("*.totalCount", `1`)
}

func TestPagingVisitsEachRecordOnce(t *testing.T) {
	r := Start(t)
	const count = 130
	r.Fill(count, "")
	const query = `query($first: Int, $after: String, $by: OrgHypercertsClaimActivitySortField, $way: SortDirection) {
		page: orgHypercertsClaimActivity(first: $first, after: $after, sortBy: $by, sortDirection: $way) {
			totalCount edges { cursor node { rkey } } pageInfo { hasNextPage hasPreviousPage startCursor endCursor } } }`
	first := r.Ask(query, nil).Has("page.edges.#", `20`).Get("data.page.pageInfo.endCursor").Str
	for _, order := range []struct {
		by, way string
		rising  bool
	}{{"sortAt", "DESC", false}, {"sortAt", "ASC", true}, {"title", "DESC", true}, {"title", "ASC", false}} {
		var keys []string
		variables := Vars{"first": 26, "by": order.by, "way": order.way}
		for more := true; more && len(keys) <= count; {
			page := r.Ask(query, variables).Has("page.[totalCount,pageInfo.hasPreviousPage]", `[%d,%t]`, count, keys != nil)
			page.Has("page.pageInfo.[startCursor,endCursor]", "%s", page.Get("data.page.edges.[0.cursor,25.cursor]").Raw)
			for _, key := range page.Get("data.page.edges.#.node.rkey").Array() {
				keys = append(keys, key.Str)
			}
			variables["after"], more = page.Get("data.page.pageInfo.endCursor").Str, page.Get("data.page.pageInfo.hasNextPage").Bool()
		}
		if !order.rising {
			slices.Reverse(keys)
		}
		if len(keys) != count || !slices.IsSorted(keys) || len(slices.Compact(keys)) != count {
			t.Errorf("%v gave %v", order, keys)
		}
	}
	for _, variables := range []Vars{{"after": "junk"}, {"after": first[:len(first)-1]}, {"after": first, "by": "title"}, {"after": first, "way": "ASC"}} {
		r.Ask(query, variables).Fails(http.StatusOK, "INVALID_CURSOR")
	}
	r.Ask(`query($after: String) { orgHypercertsCollection(after: $after) { totalCount } }`, Vars{"after": first}).Fails(http.StatusOK, "INVALID_CURSOR")
}

const (
	listVariables = `$where: ComExamplePostWhereInput, $authors: [String!], $latestBy: [String!], ` + pagingVariables +
		`, $by: String!, $size: Int, $sortBy: GroupSortField, $interval: GroupInterval`
	postList = `comExamplePost(where: $where, authors: $authors, latestBy: $latestBy, ` + paging + `) {
		groups(by: $by, first: $size, sortBy: $sortBy, interval: $interval) { value count authorCount record { uri } } ` + paged + ` authorCount }`
)

// The paths at which a post has one value at most, and the others.
var (
	singles = []string{"did", "did", "text", "quote", "uri", "createdAt", "about", "reply.root", "reply.parent.uri", "mixed", "mixed.did"}
	plurals = []string{"tags", "mentions", "grid", "credits.role", "credits.share", "credits.lead", "credits.since", "credits.who", "credits.helpers.who.did"}
)

// anyList makes the variables of postList.
func (f forum) anyList() Vars {
	path := func() string { return world.Pick(f.World, singles...) }
	asked := f.some(Vars{"where": f.filter(1), "latestBy": world.Some(f.World, 2, path), "sortBy": world.Pick(f.World, "COUNT", "AUTHOR_COUNT")})
	if f.OneIn(4) {
		asked["authors"] = world.Some(f.World, 5, f.AnyDID)
	}
	asked["collection"], asked["by"], asked["size"] = posts, world.Pick(f.World, path(), world.Pick(f.World, plurals...)), 1+f.Random.IntN(8)
	if f.OneIn(4) {
		asked["by"], asked["interval"] = world.Pick(f.World, "createdAt", "createdAt", "credits.since"), world.Pick(f.World, "HOUR", "DAY", "WEEK", "MONTH")
	}
	return asked
}

func (f forum) checkList(r *Rig, query, at string, asked Vars, want []*world.Doc) {
	f.T.Helper()
	world.Same(f.T, jsonOf(asked), walk(r, query, at, asked, 3+f.Random.IntN(20), f.OneIn(2)), newestFirst(want))
	got := r.Ask(query, asked).Succeeds().Get("data." + at)
	world.Same(f.T, jsonOf(asked), got.Get("[authorCount,groups]").Raw, fmt.Sprintf("[%d,%s]", countAuthors(want), f.grouped(want, asked)))
}

func TestLatestRecordsAndGroupsAgreeWithTheModel(t *testing.T) {
	eachForum(t, func(f forum, r *Rig) {
		telling := 0
		for range 60 {
			asked := f.anyList()
			want := f.served(asked, "")
			f.checkList(r, `query(`+listVariables+`) { `+postList+` }`, "*", asked, want)
			telling += min(1, strings.Count(f.grouped(want, asked), "value")/2)
		}
		if telling < 10 {
			f.T.Errorf("only %d lists had several groups, which shows little", telling)
		}
	})
}

// The lists of one field share what it has looked up, so each page has several.
func TestLinkedListsAgreeWithTheModel(t *testing.T) {
	const (
		variables = `query($path: String, ` + listVariables + `)`
		linked    = `_linked(path: $path) { ` + postList + ` }`
		query     = variables + `{ comExamplePost(first: 6, sortBy: text) { edges { node { uri ` + linked + ` _author { did ` + linked + ` } } } } }`
	)
	eachForum(t, func(f forum, r *Rig) {
		for i := range 3 * world.Accounts {
			popular := f.post()
			popular["mentions"] = append([]string{simnet.DID(0)}, DIDs(world.Accounts)...)
			f.Put(simnet.DID(i%world.Accounts), posts, fmt.Sprint("popular", i), popular)
		}
		f.Flush()
		few, many := 0, 0
		for range 25 {
			asked := f.anyList()
			if f.OneIn(2) {
				asked["path"] = shortened(world.Pick(f.World, pointers[posts]...))
			}
			whole := maps.Clone(asked)
			whole["first"] = 100
			for i, node := range r.Ask(query, whole).Succeeds().Get("data.*.edges.#.node").Array() {
				for at, target := range map[string]string{"": node.Get("uri").Str, "_author.": node.Get("_author.did").Str} {
					want, got := f.served(asked, target), node.Get(at+"_linked.*")
					world.Same(f.T, jsonOf(asked), got.Get("[totalCount,edges.#.node.uri,groups]").Raw,
						fmt.Sprintf("[%d,%s,%s]", len(want), jsonOf(append([]string{}, newestFirst(want)...)), f.grouped(want, asked)))
					few += min(len(want), 1)
					if len(want) > 0 && len(f.served(Vars{"collection": posts, "path": asked["path"]}, target)) > 8 { // which are kept in another way
						many++
					}
				}
				if i == 0 {
					f.checkList(r, query, "*.edges.0.node._author._linked.*", asked, f.served(asked, node.Get("_author.did").Str))
				}
			}
		}
		if few < 30 || many == 0 {
			f.T.Errorf("only %d lists had links and %d had many, which shows little", few, many)
		}
	})
}

func TestReferencesResolveAsInTheModel(t *testing.T) {
	const query = `{ comExamplePost(first: 100) { edges { node { uri quoteResolved { uri } reply { root { uriResolved { uri } } }
		mentionsResolved { did comExampleCard { friendResolved { did } pinnedResolved { uri } } } } } } }`
	eachForum(t, func(f forum, r *Rig) {
		each := func(d *world.Doc, path string, resolve func(string) string) string {
			if !d.Get(path).Exists() {
				return "null"
			}
			var items []string
			for _, text := range d.Texts(path) {
				items = append(items, resolve(text))
			}
			if d.Get(path).IsArray() {
				return "[" + strings.Join(items, ",") + "]"
			}
			return items[0]
		}
		described := 0
		account := func(did string) string {
			card := f.Visible(world.URIOf(did, cards, "self"))
			if card == nil {
				return fmt.Sprintf(`{"did":%q,"comExampleCard":null}`, did)
			}
			described++
			friend := each(card, "friend", func(did string) string { return fmt.Sprintf(`{"did":%q}`, did) })
			return fmt.Sprintf(`{"did":%q,"comExampleCard":{"friendResolved":%s,"pinnedResolved":%s}}`, did, friend, each(card, "pinned", f.named))
		}
		for _, node := range r.Ask(query, nil).Succeeds().Get("data.*.edges.#.node").Array() {
			d := f.Visible(node.Get("uri").Str)
			testkit.Equal(f.T, "quote", node.Get("quoteResolved").Raw, each(d, "quote", f.named))
			testkit.Equal(f.T, "mentions", node.Get("mentionsResolved").Raw, each(d, "mentions", account))
			if root := d.Get("reply.root.uri"); root.Exists() {
				testkit.Equal(f.T, "root", node.Get("reply.root.uriResolved").Raw, f.named(root.Str))
			}
		}
		if described == 0 {
			f.T.Error("no account had a card, which shows little")
		}
	})
}

func TestListsOfAnyCollectionHaveGroupsAndLatestRecords(t *testing.T) {
	r := startForum(t)
	post := r.Put(Ana, posts, "1", `"text":"Heron"`)
	r.Put(Bo, posts, "2", `"text":"Heron again","quote":%q`, post.URI)
	r.Put(Bo, likes, "3", `"subject":%v`, post)
	r.Put(Cy, likes, "4", `"subject":%v`, post)
	const fields = `{ authorCount edges { node { rkey } } groups(by: "did") { count account { did } record { uri } } }`
	answer := r.Ask(`{ a: _backlinks(target: "`+post.URI+`", latestBy: ["did"]) `+fields+` b: search(query: "`+post.URI+`") `+fields+`
		c: recordTimeline(where: {collection: {in: ["`+posts+`", "`+likes+`"]}, did: {linkedFrom: {collection: "`+posts+`"}}}) { totalCount }
		d: records(collection: "`+likes+`", latestBy: ["subject"]) `+fields+` }`, nil)
	answer.Has("[a,b,d].#.edges.#.node.rkey", `[["4","3"],["4","3","2"],["4"]]`).Has("[a,b,d].#.authorCount", `[2,2,1]`).Has("c.totalCount", "0").
		Has("b.groups", `[{"count":2,"account":{"did":"@bo"},"record":null},{"count":1,"account":{"did":"@cy"},"record":null}]`)
}

func TestAppsFiltersAndLabelsTakeLinkedFrom(t *testing.T) {
	r := Start(t)
	r.Put(Ana, Follows, "1", `"subject":"@bo"`)
	r.Put(Ana, Follows, "2", `"subject":"@labeler"`)
	toBo := r.Endorse(Cy, "1", Bo)
	r.Endorse(Cy, "2", Dee)
	r.Label(toBo.URI, "sound")
	const followed = `{linkedFrom: {collection: "` + Follows + `", authors: ["@ana"]}}`
	r.Ask(`{ a: appCertifiedBadgeAward(where: {subject: `+followed+`}) { edges { node { rkey } } }
		b: appCertifiedBadgeAward(where: {_not: {subject: `+followed+`}}) { edges { node { rkey } } }
		c: appCertifiedBadgeAward(where: {externalLabels: {has: {src: `+followed+`}}}) { edges { node { rkey } } }
		d: appCertifiedBadgeAward(where: {subject: {linkedFrom: {collection: "`+Awards+`"}}}) { edges { node { rkey } } } }`, nil).
		Has("[a,b,c,d].#.edges.#.node.rkey", `[["1"],["2"],["1"],["2","1"]]`)
}

// Semble takes a URL with spaces.
func TestALinkThatIsNoURIIsNoTarget(t *testing.T) {
	r := Start(t)
	card := r.Put(Ana, "network.cosmik.card", "1", `"type":"URL","content":{"url":"https://fern.example"}`)
	r.Put(Ana, "network.cosmik.card", "2", `"type":"URL","content":{"url":"https://fern.example/with a space and more"}`)
	r.Put(Ana, "network.cosmik.card", "3", `"type":"URL","content":{"url":"https://moss.example"},"originalCard":%v`, card)
	r.Put(Bo, "network.cosmik.card", "4", `"type":"URL","content":{"url":"https://fern.example/with a space and more"}`)
	r.Put(Bo, "network.cosmik.card", "5", `"type":"URL","content":{"url":"https://fern.example/"}`)
	r.Ask(`{ networkCosmikCard(where: {content: {url: {linkedFrom: {collection: "network.cosmik.card", authors: ["@bo"]}}}}) { edges { node { rkey } } } }`, nil).
		Has("*.edges.#.node.rkey", `["5","1"]`)
}

func TestAUnionWithAStrongRefTakesLinkedFrom(t *testing.T) {
	r := startForum(t)
	liked, other := r.Put(Ana, posts, "liked", `"text":"Hi"`), r.Put(Ana, posts, "other", `"text":"Hi"`)
	r.Put(Bo, likes, "1", `"subject":%v`, liked)
	r.Put(Cy, posts, "1", `"text":"Thanks","credits":[{"who":%v}]`, liked)
	r.Put(Cy, posts, "2", `"text":"Thanks","credits":[{"who":%v},{"who":{"did":"@ana"}}]`, other)
	r.Ask(`{ comExamplePost(where: {credits: {any: {who: {linkedFrom: {collection: "`+likes+`"}}}}}) { edges { node { rkey } } } }`, nil).
		Has("*.edges.#.node.rkey", `["1"]`)
}

func TestThePathOfAUnionCoversItsRecordsAndItsAccounts(t *testing.T) {
	r := Start(t)
	follow := r.Put(Ana, Follows, "1", `"subject":"@bo"`)
	r.Endorse(Cy, "1", Bo)
	r.Endorse(Cy, "2", Dee)
	r.Endorse(Cy, "3", Dee)
	r.Put(Cy, Awards, "4", `"badge":%v,"subject":%[1]v`, follow)
	const keys = `{ edges { node { rkey } } }`
	r.Ask(`{ a: appCertifiedBadgeAward(latestBy: ["did", "subject"]) `+keys+` b: _backlinks(target: "@dee", path: "subject") `+keys+`
		c: appCertifiedBadgeAward(where: {subject_: {linkedFrom: {collection: "`+Follows+`"}}}) `+keys+`
		d: appCertifiedGraphFollow(where: {subject: {linkedFrom: {collection: "`+Awards+`", path: "subject"}}}) `+keys+`
		e: appCertifiedBadgeAward { groups(by: "subject") { value count } } }`, nil).
		Has("[a,b,c,d].#.edges.#.node.rkey", `[["4","3","1"],["3","2"],["1"],["1"]]`).
		Has("e.groups", `[{"value":"@dee","count":2},{"value":%q,"count":1},{"value":"@bo","count":1}]`, follow.URI)
}

func TestThePathOfAnObjectWithAURIAndADIDIsTheURIs(t *testing.T) {
	const mark = `{"lexicon":1,"id":"com.example.mark","defs":{"main":{"type":"record","record":{"type":"object","properties":{
		"page":{"type":"object","properties":{"uri":{"type":"string","format":"uri"}, "did":{"type":"string","format":"did"}}}}}}}}`
	r := Serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, testkit.Lexicons(t, mark))}))
	r.Put(Ana, "com.example.mark", "1", `"page":{"uri":"https://fern.example/","did":"@bo"}`)
	r.Ask(`{ comExampleMark { groups(by: "page") { value } } }`, nil).Has("*.groups.#.value", `["https://fern.example/"]`)
}

func TestAnAppsListChoosesTheLatestOfItsOwnRecords(t *testing.T) {
	r := Start(t)
	const card, link = "network.cosmik.card", "network.cosmik.collectionLink"
	shelf := r.Put(Ana, "network.cosmik.collection", "1", `"name":"Guides","accessType":"OPEN"`)
	r.Put(Ana, "network.cosmik.collection", "2", `"name":"Empty","accessType":"OPEN"`)
	for _, rkey := range []string{"1", "2"} {
		saved := r.Put(Ana, card, rkey, `"type":"URL","content":{"url":"https://fern.example"}`)
		r.Put(Ana, link, rkey, `"card":%v,"collection":%v,"addedBy":"@ana","addedAt":"2026-01-01T00:00:00Z"`, saved, shelf)
	}
	r.Put(Ana, card, "3", `"type":"URL","content":{"url":"https://moss.example"}`)
	r.Ask(`{ cardsForUrl(url: "https://fern.example", latestBy: ["did"]) { edges { node { rkey
		collections(latestBy: ["did"]) { edges { node { name cards(latestBy: ["did"]) { edges { node { rkey } } } } } } } } } }`, nil).
		Has("*.edges.#.node", `[{"rkey":"2","collections":{"edges":[{"node":{"name":"Guides","cards":{"edges":[{"node":{"rkey":"2"}}]}}}]}}]`)
}

func TestAGroupIsOneTextAndNamesOnlyARealAccount(t *testing.T) {
	const poll = `{"lexicon":1,"id":"com.example.poll","defs":{
		"score":{"type":"object","properties":{"pick":{"type":"integer"}}}, "word":{"type":"object","properties":{"pick":{"type":"string"}}},
		"main":{"type":"record","record":{"type":"object","properties":{"vote":{"type":"union","refs":["#score","#word"]}}}}}}`
	r := Serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, testkit.Lexicons(t, poll))}))
	for i, vote := range []string{`"#score","pick":1`, `"#word","pick":"1"`, `"#word","pick":"did: you know?"`} {
		r.Put(Ana, "com.example.poll", fmt.Sprint(i), `"vote":{"$type":%s}`, vote)
	}
	r.Ask(`{ comExamplePoll { groups(by: "vote.pick") { value count account { did } } } }`, nil).
		Has("*.groups", `[{"value":"1","count":2,"account":null},{"value":"did: you know?","count":1,"account":null}]`)
}

func TestGroupsOfNothingAreChargedToo(t *testing.T) {
	r := Start(t)
	for i := range 10 {
		r.Put(Ana, Follows, fmt.Sprint(i), `"subject":"@bo"`)
	}
	ask := func(field string) Reply {
		return r.Ask(`{`+leavingLittle()+`appCertifiedGraphFollow { edges { node { _backlinks {`+repeat(20, `a%d: `+field)+`} } } } }`, nil)
	}
	ask(`totalCount`).Succeeds()
	ask(`groups(by: "createdAt") { count }`).Fails(http.StatusOK, "QUERY_TOO_COMPLEX")
}

func TestAnIntervalHasEveryGroupByDefault(t *testing.T) {
	r := startForum(t)
	var frames [][]byte
	for day := range 1001 {
		at := time.Date(2020, 1, 1+day, 10, 0, 0, 0, time.UTC)
		frames = append(frames, r.Create(Ana, posts, fmt.Sprint(day), `{"text":"%d","createdAt":%q}`, day, world.Stamp(at)))
	}
	r.Feed(frames...)
	r.Ask(`{ comExamplePost { months: groups(by: "createdAt", interval: MONTH) { value } texts: groups(by: "text") { value }
		days: groups(by: "createdAt", interval: DAY, first: 1000) { count } } }`, nil).
		Has("*.[months.#,months.32.value,texts.#,days.#]", `[33,"2022-09-01T00:00:00.000000Z",20,1000]`)
	r.Ask(`{ comExamplePost { groups(by: "createdAt", interval: DAY) { value } } }`, nil).Fails(http.StatusOK, "BAD_USER_INPUT")
}

func TestBadPathsAreRefusedByName(t *testing.T) {
	r := startForum(t)
	r.Put(Ana, posts, "1", `"text":"Hi"`)
	for field, message := range map[string]string{
		`{ groups(by: "txet") { count } }`:                                                              `by: com.example.post has no string, integer, boolean or strongRef at path "txet"`,
		`{ groups(by: "reply") { count } }`:                                                             `by: com.example.post has no string, integer, boolean or strongRef at path "reply"`,
		`{ groups(by: "text", interval: DAY) { count } }`:                                               `interval: com.example.post has no datetime at path "text"`,
		`(latestBy: ["did", ""]) { totalCount }`:                                                        `latestBy: com.example.post has no string, integer, boolean or strongRef at path ""`,
		`(latestBy: ["credits.role"]) { totalCount }`:                                                   `latestBy: path "credits.role" is in an array, where a record may have several values`,
		`(latestBy: [` + repeat(9, `"%d"`) + `]) { totalCount }`:                                        `latestBy takes at most 8 paths`,
		`(where: {did: {linkedFrom: {collection: "a.b.c"}}}) { totalCount }`:                            `linkedFrom: collection "a.b.c" is not indexed`,
		`(where: {uri: {linkedFrom: {collection: "` + posts + `", path: "createdAt"}}}) { totalCount }`: `linkedFrom: com.example.post has no strongRef, URI or DID at path "createdAt"`,
		`{ edges { node { _linked(path: "quote") { comExampleLike { totalCount } } } } }`:               `com.example.like has no strongRef, URI or DID at path "quote"`,
	} {
		testkit.Equal(t, field, r.Ask(`{ comExamplePost`+field+` }`, nil).Get("errors.0.message").Str, message)
	}
	blob := r.Ask(`{ comExampleCard(where: {picture: {linkedFrom: {collection: "`+posts+`"}}}) { totalCount } }`, nil)
	testkit.Equal(t, "a blob", blob.Get("errors.0.message").Str, "com.example.card cannot be filtered by picture with linkedFrom")
}

// Ten of each field leave about 25,000 rows, and ten scans of the 3,000 posts take more.
func TestLinksAndRangesCostByWhatTheyFind(t *testing.T) {
	r := startForum(t)
	first, second := r.Put(Ana, posts, "first", `"text":"Hi"`), r.Put(Ana, posts, "second", `"text":"Hi"`)
	r.Put(Cy, posts, "reply", `"text":"Rare","quote":%q`, second.URI)
	r.Put(Ana, cards, "self", `"friend":"@cy"`)
	var frames [][]byte
	for i := range 3000 {
		frames = append(frames, r.Create(simnet.DID(10+i%100), posts, fmt.Sprint(i), `{"text":"%d","quote":%q,"createdAt":"2020-01-01T00:00:00Z"}`, i, first.URI))
	}
	r.Feed(frames...)
	ask := func(field string) Reply { return r.Ask(`{`+spending(486)+repeat(10, `a%d: `+field)+`}`, nil) }
	scanning := func(post Ref) string {
		return `comExamplePostByUri(uri: "` + post.URI + `") { _linked { comExamplePost(where: {text: {contains: "r"}}) { totalCount } } }`
	}
	ask(scanning(second)).Has("a9._linked.*.totalCount", "1")
	ask(`comExamplePost(where: {did: {linkedFrom: {collection: "`+cards+`", authors: ["@ana"]}}}) { totalCount }`).Has("a9.totalCount", "1")
	ask(`comExamplePost(authors: ["@ana"], where: {uri: {linkedFrom: {collection: "`+posts+`"}}}) { totalCount }`).Has("a9.totalCount", "2")
	ask(`comExamplePost(where: {createdAt: {gte: "2019-01-01T00:00:00Z", lt: "2021-01-01T00:00:00Z"}}) { totalCount }`).Has("a9.totalCount", "3000")
	ask(`comExamplePost(latestBy: ["did"], where: {did: {eq: "@ana"}}) { totalCount }`).Has("a9.totalCount", "1")
	for _, field := range []string{
		scanning(first), `comExamplePost(where: {uri: {linkedFrom: {collection: "` + posts + `"}}}) { totalCount }`,
		`comExamplePost(latestBy: ["did"]) { totalCount }`, `comExamplePost { authorCount }`, `comExamplePost { groups(by: "quote") { count } }`,
	} {
		ask(field).Fails(http.StatusOK, "QUERY_TOO_COMPLEX")
		r.Ask(`{`+field+`}`, nil).Succeeds()
	}
}

func TestLinkedFromTakesMoreTargetsThanAListOfValues(t *testing.T) {
	r := Start(t)
	var frames [][]byte
	for i, did := range DIDs(1301)[1:] {
		frames = append(frames, r.Create(did, Follows, "back", `{"subject":"@ana","createdAt":"2020-01-01T00:00:00Z"}`))
		if i >= 100 {
			frames = append(frames, r.Create(Ana, Follows, fmt.Sprint(i), `{"subject":%q,"createdAt":"2020-01-01T00:00:00Z"}`, did))
		}
	}
	r.Feed(frames...)
	r.Ask(`{ appCertifiedGraphFollow(where: {did: {linkedFrom: {collection: "`+Follows+`", authors: ["@ana"]}}}) { totalCount authorCount } }`, nil).
		Has("*", `{"totalCount":1200,"authorCount":1200}`)
}

func TestTheSchemaGrowsLinearlyWithTheCollections(t *testing.T) {
	size := func(collections int) int {
		documents := make([]string, collections)
		for i := range documents {
			documents[i] = strings.ReplaceAll(cardLexicon, cards, fmt.Sprintf("com.example.n%03d", i))
		}
		sdl, err := printSchema(catalogOf(t, testkit.Lexicons(t, documents...)))
		testkit.Must(t, err)
		return len(sdl)
	}
	testkit.Equal(t, "the bytes that ten more collections add", size(30)-size(20), size(20)-size(10))
}
