package graphql_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
	. "endorsed/internal/testing/querytest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/testing/world"
)

func TestTheTimelineAgreesWithTheModel(t *testing.T) {
	const query = `query($where: RecordTimelineWhereInput!, ` + pagingVariables + `) { recordTimeline(where: $where, ` + paging + `) { ` + paged + ` } }`
	eachForum(t, func(f forum, r *Rig) {
		for i, createdAt := range []any{nil, "soon", "1970-01-01T00:00:00Z", "1969-01-01T00:00:00+01:00", "2099-01-01T00:00:00Z"} {
			f.Put(f.AnyDID(), posts, fmt.Sprint("odd", i), world.Object{"text": "Odd", "createdAt": createdAt})
			f.Put(f.AnyDID(), likes, fmt.Sprint("odd", i), world.Object{"subject": world.Ref(f.anyPost()), "createdAt": createdAt})
		}
		f.Flush()
		for range 10 {
			nsids, authors := world.Pick(f.World, []string{posts}, []string{likes, posts, likes, "com.example.lost"}), world.Some(f.World, 4, f.AnyDID)
			where := Vars{"collection": Vars{"in": nsids}}
			want := slices.DeleteFunc(slices.Concat(f.All(posts), f.All(likes)), func(d *world.Doc) bool {
				return d.Get("createdAt").Time().IsZero() || !slices.Contains(nsids, d.NSID)
			})
			if f.OneIn(2) {
				where["did"] = Vars{"in": authors}
				want = slices.DeleteFunc(want, func(d *world.Doc) bool { return !slices.Contains(authors, d.DID) })
			}
			slices.SortFunc(want, func(a, b *world.Doc) int {
				return world.ByTime(b.Get("createdAt").Time(), a.Get("createdAt").Time(), b, a)
			})
			world.Same(f.T, jsonOf(where), walk(r, query, "*", Vars{"where": where}, 1+f.Random.IntN(9), f.OneIn(2)), world.URIsOf(want))
		}
	})
}

func TestSearchForAURIAgreesWithTheModel(t *testing.T) {
	const query = `query($uri: String!, ` + pagingVariables + `) { search(query: $uri, collection: "` + likes + `", ` + paging + `) { ` + paged + ` } }`
	eachForum(t, func(f forum, r *Rig) {
		for range 30 {
			uri := f.anyPost()
			want := f.served(Vars{"collection": likes}, uri)
			world.Same(f.T, uri, walk(r, query, "*", Vars{"uri": uri}, 1+f.Random.IntN(6), f.OneIn(2)), newestFirst(want))
		}
	})
}

func TestRecordsGivesJSONAsItWasWritten(t *testing.T) {
	r := startForum(t)
	r.Feed(r.Create(Ana, posts, "1", `{"text": "Hi \u00e9", "$type": "com.example.post", "tags": [1], "n": 1.50, "createdAt": "2026-01-01T02:00:00+02:00"}`))
	const written = `{"text":"Hi é","$type":"com.example.post","tags":[1],"n":1.50,"createdAt":"2026-01-01T02:00:00+02:00"}`
	r.Ask(`{ records(collection: "com.example.post") { totalCount edges { node { did rkey collection value } } } }`, nil).
		Has("records", `{"totalCount":1,"edges":[{"node":{"did":"@ana","rkey":"1","collection":"com.example.post","value":%s}}]}`, written)
	r.Ask(`{ comExamplePost { edges { node { tags _value } } } }`, nil).Has("*.edges.0.node", `{"tags":[],"_value":%s}`, written)
	r.Ask(`{ recordTimeline(where: {collection: {in: "com.example.post"}}) { edges { node { createdAt } } } }`, nil).
		Has("*.edges.0.node.createdAt", `"2026-01-01T00:00:00.000000Z"`)
	for _, root := range []string{`records(collection: "com.example.lost")`, `recordTimeline(where: {collection: {in: []}})`, `search(query: " ")`} {
		r.Ask(`{ `+root+` { totalCount } }`, nil).Fails(http.StatusOK, "BAD_USER_INPUT")
	}
}

func TestRecordsRefusesTheCursorOfAnotherCollection(t *testing.T) {
	r := startForum(t)
	r.Put(Ana, posts, "1", `"text":"Hi"`)
	const query = `query($of: String!, $after: String) { records(collection: $of, after: $after) { pageInfo { endCursor } } }`
	cursor := r.Ask(query, Vars{"of": posts}).Succeeds().Get("data.records.pageInfo.endCursor").Str
	r.Ask(query, Vars{"of": posts, "after": cursor}).Succeeds()
	r.Ask(query, Vars{"of": likes, "after": cursor}).Fails(http.StatusOK, "INVALID_CURSOR")
}

func TestSearchFindsAllFreeTextAndWhatPointsAtAURI(t *testing.T) {
	r := startForum(t)
	root := r.Put(Ana, posts, "root", `"text":"Herons nesting","tags":["wetland"],"credits":[{"helpers":[{"role":"photographer"}]}],`+
		`"extra":{"$type":"com.example.zebra","notes":["marsh"]}`)
	r.Put(Bo, posts, "ids", `"text":"https://ostrich.example/emu","uri":"https://walrus.example","tags":["did:web:yak.example","@cid","2031-01-01T00:00:00Z"]`)
	r.Put(Bo, posts, "mention", `"text":"See","extra":{"about":%q}`, root.URI)
	r.Put(Bo, likes, "like", `"subject":%v`, root)
	r.Put(Cy, "org.hypercerts.context.evaluation", "e", `"summary":"A heron count","evaluators":[]`)
	for query, want := range map[string]string{
		"heron": `["e","root"]`, "WETLAND photographers marsh": `["root"]`, root.URI: `["like","mention"]`, "https://walrus.example": `["ids"]`,
		"zebra": `[]`, "emu": `[]`, "walrus.example": `[]`, "yak.example": `[]`, SomeCID: `[]`, "2031": `[]`, "post": `[]`,
	} {
		r.Ask(`query($q: String!) { search(query: $q) { edges { node { rkey } } } }`, Vars{"q": query}).Has("search.edges.#.node.rkey", want)
	}
	r.Ask(`{ search(query: "heron", collection: "com.example.post") { totalCount } comExamplePost(search: "marsh") { totalCount } }`, nil).
		Has("[search,comExamplePost].#.totalCount", `[1,1]`)
}

func TestAnUndatedRecordSortsByItsKey(t *testing.T) {
	r := startForum(t)
	key := func(ago time.Duration) string { return simnet.TID(time.Now().Add(-ago).UnixMicro()) }
	future, recent, old := key(-24*time.Hour), key(2*time.Hour), key(48*time.Hour)
	for _, rkey := range []string{future, "named", recent, old} {
		r.Feed(r.Create(Ana, posts, rkey, `{"text":"Undated"}`), r.Create(Ana, "network.cosmik.collection", rkey, `{"name":"N","accessType":"OPEN"}`))
	}
	r.Put(Ana, posts, "dated", `"text":"An hour ago"`)
	for _, r := range []*Rig{r, idle(r)} {
		r.Ask(`{ comExamplePost { edges { node { rkey } } } }`, nil).Has("*.edges.#.node.rkey", `[%q,"named","dated",%q,%q]`, future, recent, old)
		r.Ask(`{ comExamplePost(sortBy: indexed_at, first: 2) { edges { node { rkey } } } }`, nil).Has("*.edges.#.node.rkey", `["dated",%q]`, old)
		r.Ask(`{ networkCosmikCollection { edges { node { rkey } } } }`, nil).Has("*.edges.#.node.rkey", `[%q,%q,"named",%q]`, old, recent, future)
	}
	testkit.Equal(t, "capped", r.Snapshot().Entry("at://"+Ana+"/"+posts+"/"+future).SortAt() < time.Now().Add(time.Hour).UnixMicro(), true)
}

func TestLabelFiltersAndLists(t *testing.T) {
	r := Start(t)
	good, undone, expired := r.Activity(Ana, "good", "T"), r.Activity(Ana, "undone", "T"), r.Activity(Bo, "expired", "T")
	r.Label(good.URI, "high-quality")
	r.Label(Bo, "likely-test")
	r.MustCommit(
		record.Label{Src: syntax.DID(Labeler), URI: undone.URI, Val: "high-quality", Neg: true, CTS: "then", At: 1},
		record.Label{Src: syntax.DID(Labeler), URI: expired.URI, Val: "standard", Exp: 1_000_000, CTS: "then", At: 1},
		record.Label{Src: syntax.DID(Labeler), URI: Ana, Val: "likely-test", Neg: true, CTS: "then", At: 1},
		record.Label{Src: syntax.DID(Dee), URI: undone.URI, Val: "unfollowed", CTS: "then", At: 1},
	)
	for where, want := range map[string]string{
		`externalLabels: {has: {}}`: `["good"]`,
		`externalLabels: {has: {src: {eq: "@labeler"}, val: {in: ["high-quality", "standard"]}}}`: `["good"]`,
		`externalLabels: {has: {src: {eq: "@dee"}}}`:                                              `[]`,
		`externalLabels: {has: {val: {startsWith: "HIGH"}, activeOnly: false}}`:                   `["undone","good"]`,
		`externalLabels: {has: {activeOnly: false}, none: {}}`:                                    `["expired","undone"]`,
		`externalLabels: {has: {val: {eq: "likely-test"}}}`:                                       `[]`,
		`authorLabels: {has: {val: {eq: "likely-test"}}}`:                                         `["expired"]`,
		`authorLabels: {has: {val: {eq: "likely-test"}, activeOnly: false}}`:                      `["expired","undone","good"]`,
		`authorLabels: {none: {val: {eq: "likely-test"}, activeOnly: true}}`:                      `["undone","good"]`,
		`_or: [{authorLabels: {has: {}}}, {externalLabels: {has: {val: {neq: "x"}}}}]`:            `["expired","good"]`,
	} {
		r.Ask(`{ orgHypercertsClaimActivity(where: {`+where+`}) { edges { node { rkey } } } }`, nil).Has("*.edges.#.node.rkey", want)
	}
	r.Ask(`{ externalLabels(subjects: ["@ana", "@bo", "@bo"]) { uri val neg exp } }`, nil).Has("*", `[{"uri":"@bo","val":"likely-test","neg":false,"exp":null}]`)
	r.Ask(`{ externalLabels(subjects: ["@bo"], sources: ["@dee"]) { val } }`, nil).Has("*", `[]`)
	r.Ask(`{ orgHypercertsClaimActivity { edges { node { externalLabels(activeOnly: false, values: ["standard"]) { exp } } } } }`, nil).
		Has("*.edges.#.node.externalLabels", `[[{"exp":"1970-01-01T00:00:01.000000Z"}],[],[]]`)
}

func TestABackwardPageSaysWhatLiesOnEachSide(t *testing.T) {
	r := Start(t)
	r.Fill(5, "")
	const query = `query($before: String) { orgHypercertsClaimActivity(last: 2, before: $before, sortBy: createdAt, sortDirection: ASC) {
		edges { node { rkey } } pageInfo { hasNextPage hasPreviousPage startCursor } } }`
	last := r.Ask(query, nil).Has("*.[edges.#.node.rkey,pageInfo.hasPreviousPage,pageInfo.hasNextPage]", `[["003","004"],true,false]`)
	r.Ask(query, Vars{"before": last.Get("data.*.pageInfo.startCursor").Str}).
		Has("*.[edges.#.node.rkey,pageInfo.hasPreviousPage,pageInfo.hasNextPage]", `[["001","002"],true,true]`)
	r.Ask(query, Vars{"before": "nonsense"}).Fails(http.StatusOK, "INVALID_CURSOR")
}

func resolves(r *Rig, uri, want string, args ...any) {
	r.T.Helper()
	r.Ask(`query($uri: String!) { resolveRecord(uri: $uri) { reason detail } }`, Vars{"uri": uri}).
		Has("resolveRecord.[reason,detail]", want, args...)
}

func TestResolveSaysWhyARecordIsInvalid(t *testing.T) {
	r := Start(t)
	const cards, endorsements, legacy = "network.cosmik.card", "fund.at.graph.endorse", "fund.at.endorse"
	const note = `"type":"NOTE","content":{"text":"t"}`
	card := r.Put(Ana, cards, "url", `"type":"URL","content":{"url":"https://a.example"}`)
	soundNote := r.Put(Ana, cards, "note", note+`,"parentCard":%v`, card)
	resolves(r, soundNote.URI, `[null,null]`)

	for _, c := range []struct{ collection, properties, detail string }{
		{Awards, `"badge":{"uri":"x","cid":"@cid"},"subject":"@bo"`, `property "badge.uri" is not a valid at-uri`},
		{Activities, `"title":"` + strings.Repeat("x", 2<<20) + `"`, `the record is missing, too large or not a JSON object`},
		{cards, note, `property "parentCard" is missing or not a valid strongRef, and a note needs it`},
		{cards, note + `,"parentCard":` + soundNote.String(), `property "parentCard.uri" names a card whose type is not "URL"`},
		{endorsements, ``, `property "subject" is missing`},
		{legacy, ``, `property "uri" is missing`},
		{endorsements, `"subject":7`, `property "subject" is not a string`},
		{legacy, `"uri":" "`, `property "uri" cannot be endorsed: subject is empty`},
		{endorsements, `"subject":"https://a:port/` + strings.Repeat("x", 2000) + `"`,
			`property "subject" cannot be endorsed: subject is not a valid URL: The input's port is not a number`},
	} {
		resolves(r, r.Put(Bo, c.collection, "k", "%s", c.properties).URI, `["invalid",%q]`, c.detail)
	}
}

func TestResolveGivesNoDetailOfAHiddenOrDeletedRecord(t *testing.T) {
	r := Start(t)
	hidden, deleted := r.Put(Ana, Activities, "k", ``), r.Put(Bo, Activities, "k", ``)
	flawed := r.Put(Ana, Activities, "flawed", `"title":"t","shortDescription":"s","endDate":"soon"`)
	resolves(r, flawed.URI, `[null,"property \"endDate\" is not a valid datetime"]`)
	resolves(r, hidden.URI, `["invalid","property \"shortDescription\" is missing; property \"title\" is missing"]`)
	later := r.Time.UnixMicro() + 1
	r.Feed(simnet.Account(later, Ana, "takendown"), simnet.Delete(later+1, Bo, Activities, "k"))
	resolves(r, hidden.URI, `["inactive",null]`)
	resolves(r, flawed.URI, `["inactive",null]`)
	resolves(r, deleted.URI, `["deleted",null]`)
}

func TestArabicIsFoundWhateverTheKeyboard(t *testing.T) {
	r := Start(t)
	const name = "عل\u064a \u0643ريم"
	r.Activity(Ana, "a", name+" ٢٠٢٦")
	r.Put(Ana, Profiles, "self", `"displayName":%q`, name)
	for _, typed := range []struct{ words, start string }{
		{"عل\u0649", "عل\u0649 \u0643ر"},
		{"\u0643ر\u0640\u0640يم", "\u0643\u0640ر"},
		{"\u06a9ر\u06ccم 2026", "\u06a9ر\u06cc"},
	} {
		r.Ask(`query($words: String, $start: String) {
			claims: orgHypercertsClaimActivity(search: $words) { totalCount }
			people: appCertifiedActorProfile(search: $start) { totalCount }
		}`, Vars{"words": typed.words, "start": typed.start}).Has("[claims.totalCount,people.totalCount]", `[1,1]`)
	}
}

func TestOnlyLabelsInForceCount(t *testing.T) {
	r := Start(t)
	negated, expired, good := r.Activity(Ana, "negated", "t"), r.Activity(Bo, "expired", "t"), r.Activity(Bo, "good", "t")
	src := syntax.DID(Labeler)
	r.Label(Ana, "likely-test")
	r.MustCommit(record.Label{Src: src, URI: negated.URI, Val: "draft", Neg: true, At: 5})
	r.MustCommit(record.Label{Src: src, URI: negated.URI, Val: "draft", At: 1})
	r.MustCommit(record.Label{Src: src, URI: expired.URI, Val: "draft", At: 1, Exp: time.Now().Add(-time.Minute).UnixMicro()})
	r.Label(good.URI, "standard")
	r.Ask(`{ orgHypercertsClaimActivity { edges { node { labels externalLabels { src uri cid val cts } } } } }`, nil).
		Has("*.edges.#.node.labels", `[["standard"],[],[]]`).
		Has("*.edges.0.node.externalLabels", `[{"src":"@labeler","uri":%q,"cid":null,"val":"standard","cts":"2026-01-01T00:00:00Z"}]`, good.URI)
	for arguments, want := range map[string]string{
		`labels: ["draft"]`:                               `[]`,
		`labels: ["draft", "standard"]`:                   `["good"]`,
		`labels: [], excludeLabels: null`:                 `["good","expired","negated"]`,
		`excludeLabels: ["draft", "standard"]`:            `["expired","negated"]`,
		`labels: ["standard"], excludeLabels: "standard"`: `[]`,
		`authorLabels: ["likely-test"]`:                   `["negated"]`,
		`excludeAuthorLabels: ["likely-test"]`:            `["good","expired"]`,
	} {
		r.Ask(`{ orgHypercertsClaimActivity(`+arguments+`) { edges { node { rkey } } } }`, nil).Has("*.edges.#.node.rkey", "%s", want)
	}
}
