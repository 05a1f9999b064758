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
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/testing/world"
)

func TestTheTimelineAgreesWithTheModel(t *testing.T) {
	const query = `query($where: RecordTimelineWhereInput!, ` + pagingVariables + `) { recordTimeline(where: $where, ` + paging + `) { ` + paged + ` } }`
	eachForum(t, func(f forum, r *rig) {
		for i, createdAt := range []any{nil, "soon", "1970-01-01T00:00:00Z", "1969-01-01T00:00:00+01:00", "2099-01-01T00:00:00Z"} {
			f.Put(f.AnyDID(), posts, fmt.Sprint("odd", i), world.Object{"text": "Odd", "createdAt": createdAt})
			f.Put(f.AnyDID(), likes, fmt.Sprint("odd", i), world.Object{"subject": world.Ref(f.anyPost()), "createdAt": createdAt})
		}
		f.Flush()
		for range 10 {
			nsids, authors := world.Pick(f.World, []string{posts}, []string{likes, posts, likes, "com.example.lost"}), world.Some(f.World, 4, f.AnyDID)
			where := vars{"collection": vars{"in": nsids}}
			want := slices.DeleteFunc(slices.Concat(f.All(posts), f.All(likes)), func(d *world.Doc) bool {
				return d.Get("createdAt").Time().IsZero() || !slices.Contains(nsids, d.NSID)
			})
			if f.OneIn(2) {
				where["did"] = vars{"in": authors}
				want = slices.DeleteFunc(want, func(d *world.Doc) bool { return !slices.Contains(authors, d.DID) })
			}
			slices.SortFunc(want, func(a, b *world.Doc) int {
				return world.ByTime(b.Get("createdAt").Time(), a.Get("createdAt").Time(), b, a)
			})
			world.Same(f.T, jsonOf(where), r.walk(query, "*", vars{"where": where}, 1+f.Random.IntN(9), f.OneIn(2)), world.URIsOf(want))
		}
	})
}

func TestSearchForAURIAgreesWithTheModel(t *testing.T) {
	const query = `query($uri: String!, ` + pagingVariables + `) { search(query: $uri, collection: "` + likes + `", ` + paging + `) { ` + paged + ` } }`
	eachForum(t, func(f forum, r *rig) {
		for range 30 {
			uri := f.anyPost()
			want := f.served(vars{"collection": likes}, uri)
			world.Same(f.T, uri, r.walk(query, "*", vars{"uri": uri}, 1+f.Random.IntN(6), f.OneIn(2)), newestFirst(want))
		}
	})
}

func TestRecordsGivesJSONAsItWasWritten(t *testing.T) {
	r := startForum(t)
	r.Feed(r.create(ana, posts, "1", `{"text": "Hi \u00e9", "$type": "com.example.post", "tags": [1], "n": 1.50, "createdAt": "2026-01-01T02:00:00+02:00"}`))
	const written = `{"text":"Hi é","$type":"com.example.post","tags":[1],"n":1.50,"createdAt":"2026-01-01T02:00:00+02:00"}`
	r.ask(`{ records(collection: "com.example.post") { totalCount edges { node { did rkey collection value } } } }`, nil).
		has("records", `{"totalCount":1,"edges":[{"node":{"did":"@ana","rkey":"1","collection":"com.example.post","value":%s}}]}`, written)
	r.ask(`{ comExamplePost { edges { node { tags _value } } } }`, nil).has("*.edges.0.node", `{"tags":[],"_value":%s}`, written)
	r.ask(`{ recordTimeline(where: {collection: {in: "com.example.post"}}) { edges { node { createdAt } } } }`, nil).
		has("*.edges.0.node.createdAt", `"2026-01-01T00:00:00.000000Z"`)
	for _, root := range []string{`records(collection: "com.example.lost")`, `recordTimeline(where: {collection: {in: []}})`, `search(query: " ")`} {
		r.ask(`{ `+root+` { totalCount } }`, nil).fails(http.StatusOK, "BAD_USER_INPUT")
	}
}

func TestRecordsRefusesTheCursorOfAnotherCollection(t *testing.T) {
	r := startForum(t)
	r.put(ana, posts, "1", `"text":"Hi"`)
	const query = `query($of: String!, $after: String) { records(collection: $of, after: $after) { pageInfo { endCursor } } }`
	cursor := r.ask(query, vars{"of": posts}).succeeds().Get("data.records.pageInfo.endCursor").Str
	r.ask(query, vars{"of": posts, "after": cursor}).succeeds()
	r.ask(query, vars{"of": likes, "after": cursor}).fails(http.StatusOK, "INVALID_CURSOR")
}

func TestSearchFindsAllFreeTextAndWhatPointsAtAURI(t *testing.T) {
	r := startForum(t)
	root := r.put(ana, posts, "root", `"text":"Herons nesting","tags":["wetland"],"credits":[{"helpers":[{"role":"photographer"}]}],`+
		`"extra":{"$type":"com.example.zebra","notes":["marsh"]}`)
	r.put(bo, posts, "ids", `"text":"https://ostrich.example/emu","uri":"https://walrus.example","tags":["did:web:yak.example","@cid","2031-01-01T00:00:00Z"]`)
	r.put(bo, posts, "mention", `"text":"See","extra":{"about":%q}`, root.uri)
	r.put(bo, likes, "like", `"subject":%v`, root)
	r.put(cy, "org.hypercerts.context.evaluation", "e", `"summary":"A heron count","evaluators":[]`)
	for query, want := range map[string]string{
		"heron": `["e","root"]`, "WETLAND photographers marsh": `["root"]`, root.uri: `["like","mention"]`, "https://walrus.example": `["ids"]`,
		"zebra": `[]`, "emu": `[]`, "walrus.example": `[]`, "yak.example": `[]`, someCID: `[]`, "2031": `[]`, "post": `[]`,
	} {
		r.ask(`query($q: String!) { search(query: $q) { edges { node { rkey } } } }`, vars{"q": query}).has("search.edges.#.node.rkey", want)
	}
	r.ask(`{ search(query: "heron", collection: "com.example.post") { totalCount } comExamplePost(search: "marsh") { totalCount } }`, nil).
		has("[search,comExamplePost].#.totalCount", `[1,1]`)
}

func TestAnUndatedRecordSortsByItsKey(t *testing.T) {
	r := startForum(t)
	key := func(ago time.Duration) string { return simnet.TID(time.Now().Add(-ago).UnixMicro()) }
	future, recent, old := key(-24*time.Hour), key(2*time.Hour), key(48*time.Hour)
	for _, rkey := range []string{future, "named", recent, old} {
		r.Feed(r.create(ana, posts, rkey, `{"text":"Undated"}`), r.create(ana, "network.cosmik.collection", rkey, `{"name":"N","accessType":"OPEN"}`))
	}
	r.put(ana, posts, "dated", `"text":"An hour ago"`)
	for _, r := range []*rig{r, r.idle()} {
		r.ask(`{ comExamplePost { edges { node { rkey } } } }`, nil).has("*.edges.#.node.rkey", `[%q,"named","dated",%q,%q]`, future, recent, old)
		r.ask(`{ comExamplePost(sortBy: indexed_at, first: 2) { edges { node { rkey } } } }`, nil).has("*.edges.#.node.rkey", `["dated",%q]`, old)
		r.ask(`{ networkCosmikCollection { edges { node { rkey } } } }`, nil).has("*.edges.#.node.rkey", `[%q,%q,"named",%q]`, old, recent, future)
	}
	testkit.Equal(t, "capped", r.Snapshot().Entry("at://"+ana+"/"+posts+"/"+future).SortAt() < time.Now().Add(time.Hour).UnixMicro(), true)
}

func TestLabelFiltersAndLists(t *testing.T) {
	r := start(t)
	good, undone, expired := r.activity(ana, "good", "T"), r.activity(ana, "undone", "T"), r.activity(bo, "expired", "T")
	r.label(good.uri, "high-quality")
	r.label(bo, "likely-test")
	r.MustCommit(
		record.Label{Src: syntax.DID(labeler), URI: undone.uri, Val: "high-quality", Neg: true, CTS: "then", At: 1},
		record.Label{Src: syntax.DID(labeler), URI: expired.uri, Val: "standard", Exp: 1_000_000, CTS: "then", At: 1},
		record.Label{Src: syntax.DID(labeler), URI: ana, Val: "likely-test", Neg: true, CTS: "then", At: 1},
		record.Label{Src: syntax.DID(dee), URI: undone.uri, Val: "unfollowed", CTS: "then", At: 1},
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
		r.ask(`{ orgHypercertsClaimActivity(where: {`+where+`}) { edges { node { rkey } } } }`, nil).has("*.edges.#.node.rkey", want)
	}
	r.ask(`{ externalLabels(subjects: ["@ana", "@bo", "@bo"]) { uri val neg exp } }`, nil).has("*", `[{"uri":"@bo","val":"likely-test","neg":false,"exp":null}]`)
	r.ask(`{ externalLabels(subjects: ["@bo"], sources: ["@dee"]) { val } }`, nil).has("*", `[]`)
	r.ask(`{ orgHypercertsClaimActivity { edges { node { externalLabels(activeOnly: false, values: ["standard"]) { exp } } } } }`, nil).
		has("*.edges.#.node.externalLabels", `[[{"exp":"1970-01-01T00:00:01.000000Z"}],[],[]]`)
}

func TestABackwardPageSaysWhatLiesOnEachSide(t *testing.T) {
	r := start(t)
	r.fill(5, "")
	const query = `query($before: String) { orgHypercertsClaimActivity(last: 2, before: $before, sortBy: createdAt, sortDirection: ASC) {
		edges { node { rkey } } pageInfo { hasNextPage hasPreviousPage startCursor } } }`
	last := r.ask(query, nil).has("*.[edges.#.node.rkey,pageInfo.hasPreviousPage,pageInfo.hasNextPage]", `[["003","004"],true,false]`)
	r.ask(query, vars{"before": last.Get("data.*.pageInfo.startCursor").Str}).
		has("*.[edges.#.node.rkey,pageInfo.hasPreviousPage,pageInfo.hasNextPage]", `[["001","002"],true,true]`)
	r.ask(query, vars{"before": "nonsense"}).fails(http.StatusOK, "INVALID_CURSOR")
}

func (r *rig) resolves(uri, want string, args ...any) {
	r.t.Helper()
	r.ask(`query($uri: String!) { resolveRecord(uri: $uri) { reason detail } }`, vars{"uri": uri}).
		has("resolveRecord.[reason,detail]", want, args...)
}

func TestResolveSaysWhyARecordIsInvalid(t *testing.T) {
	r := start(t)
	const cards, endorsements, legacy = "network.cosmik.card", "fund.at.graph.endorse", "fund.at.endorse"
	const note = `"type":"NOTE","content":{"text":"t"}`
	card := r.put(ana, cards, "url", `"type":"URL","content":{"url":"https://a.example"}`)
	soundNote := r.put(ana, cards, "note", note+`,"parentCard":%v`, card)
	r.resolves(soundNote.uri, `[null,null]`)

	for _, c := range []struct{ collection, properties, detail string }{
		{awards, `"badge":{"uri":"x","cid":"@cid"},"subject":"@bo"`, `property "badge.uri" is not a valid at-uri`},
		{activities, `"title":"` + strings.Repeat("x", 2<<20) + `"`, `the record is missing, too large or not a JSON object`},
		{cards, note, `property "parentCard" is missing or not a valid strongRef, and a note needs it`},
		{cards, note + `,"parentCard":` + soundNote.String(), `property "parentCard.uri" names a card whose type is not "URL"`},
		{endorsements, ``, `property "subject" is missing`},
		{legacy, ``, `property "uri" is missing`},
		{endorsements, `"subject":7`, `property "subject" is not a string`},
		{legacy, `"uri":" "`, `property "uri" cannot be endorsed: subject is empty`},
		{endorsements, `"subject":"https://a:port/` + strings.Repeat("x", 2000) + `"`,
			`property "subject" cannot be endorsed: subject is not a valid URL: The input's port is not a number`},
	} {
		r.resolves(r.put(bo, c.collection, "k", "%s", c.properties).uri, `["invalid",%q]`, c.detail)
	}
}

func TestResolveGivesNoDetailOfAHiddenOrDeletedRecord(t *testing.T) {
	r := start(t)
	hidden, deleted := r.put(ana, activities, "k", ``), r.put(bo, activities, "k", ``)
	flawed := r.put(ana, activities, "flawed", `"title":"t","shortDescription":"s","endDate":"soon"`)
	r.resolves(flawed.uri, `[null,"property \"endDate\" is not a valid datetime"]`)
	r.resolves(hidden.uri, `["invalid","property \"shortDescription\" is missing; property \"title\" is missing"]`)
	later := r.time.UnixMicro() + 1
	r.Feed(simnet.Account(later, ana, "takendown"), simnet.Delete(later+1, bo, activities, "k"))
	r.resolves(hidden.uri, `["inactive",null]`)
	r.resolves(flawed.uri, `["inactive",null]`)
	r.resolves(deleted.uri, `["deleted",null]`)
}

func TestArabicIsFoundWhateverTheKeyboard(t *testing.T) {
	r := start(t)
	const name = "عل\u064a \u0643ريم"
	r.activity(ana, "a", name+" ٢٠٢٦")
	r.put(ana, profiles, "self", `"displayName":%q`, name)
	for _, typed := range []struct{ words, start string }{
		{"عل\u0649", "عل\u0649 \u0643ر"},
		{"\u0643ر\u0640\u0640يم", "\u0643\u0640ر"},
		{"\u06a9ر\u06ccم 2026", "\u06a9ر\u06cc"},
	} {
		r.ask(`query($words: String, $start: String) {
			claims: orgHypercertsClaimActivity(search: $words) { totalCount }
			people: appCertifiedActorProfile(search: $start) { totalCount }
		}`, vars{"words": typed.words, "start": typed.start}).has("[claims.totalCount,people.totalCount]", `[1,1]`)
	}
}
