package graphql_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"endorsed/internal/app"
	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/testing/world"
)

// compared tests a scalar that has the values of one, with an operator of any type or one of some more.
func compared[T any](f forum, one func() T, more ...string) vars {
	switch op := world.Pick(f.World, append(more, "eq", "eq", "neq", "in", "isNull")...); op {
	case "in", "ini":
		return vars{op: world.Some(f.World, 4, one)}
	case "isNull":
		return vars{op: f.OneIn(2)}
	case "linkedFrom":
		return vars{op: f.links()}
	case "between":
		return vars{world.Pick(f.World, "gt", "gte"): one(), world.Pick(f.World, "lt", "lte"): one()}
	default:
		return vars{op: one()}
	}
}

func ordered[T any](f forum, choices ...T) vars {
	return compared(f, func() T { return world.Pick(f.World, choices...) }, "gt", "gte", "lt", "lte", "between")
}

func (f forum) reference(one func() string) vars {
	return compared(f, one, "linkedFrom", "linkedFrom", "contains")
}

func (f forum) links() vars {
	nsid := world.Pick(f.World, posts, posts, likes, cards)
	path := world.Pick(f.World, pointers[nsid]...)
	links := f.some(vars{"path": world.Pick(f.World, path, shortened(path)), "authors": world.Some(f.World, 3, f.AnyDID)})
	links["collection"] = nsid
	return links
}

// shortened gives the path of the object whose uri or did a path names.
func shortened(path string) string {
	return strings.TrimSuffix(strings.TrimSuffix(path, ".uri"), ".did")
}

// someOf takes one or two of some tests, or else asks whether the value is there.
func (f forum) someOf(tests map[string]func() vars) vars {
	if f.OneIn(8) {
		return vars{"isNull": f.OneIn(2)}
	}
	chosen := vars{}
	for range 1 + f.Random.IntN(2) {
		name := world.Pick(f.World, slices.Sorted(maps.Keys(tests))...)
		chosen[name] = tests[name]()
	}
	return chosen
}

func (f forum) anyItem(item func() vars) func() vars {
	return func() vars { return f.someOf(map[string]func() vars{"any": item, "none": item}) }
}

func (f forum) word() vars {
	return compared(f, func() string { return world.Pick(f.World, words...) }, "eqi", "ini", "contains", "startsWith")
}

func (f forum) creditFilter(depth int) vars {
	tests := map[string]func() vars{
		"role":  f.word,
		"share": func() vars { return ordered(f, -1, 0, 1) },
		"lead":  func() vars { return vars{world.Pick(f.World, "eq", "isNull"): f.OneIn(2)} },
		"since": func() vars { return ordered(f, instants...) },
		"who": func() vars {
			return world.Pick(f.World, vars{"did": f.reference(f.AnyDID)}, vars{"uri": f.reference(f.anyAddress)}, vars{"linkedFrom": f.links()})
		},
	}
	if depth > 0 {
		tests["helpers"] = f.anyItem(func() vars { return f.creditFilter(depth - 1) })
	}
	return f.someOf(tests)
}

// filter makes a where for posts, with _and, _or and _not down to a depth.
func (f forum) filter(depth int) vars {
	of := func(one func() string) func() vars { return func() vars { return f.reference(one) } }
	ref := func() vars { return f.someOf(map[string]func() vars{"uri": of(f.anyPost), "linkedFrom": f.links}) }
	where := f.someOf(map[string]func() vars{
		"did":       func() vars { return world.Pick(f.World, vars{"eq": f.AnyDID()}, vars{"linkedFrom": f.links()}) },
		"uri":       of(f.anyPost),
		"text":      of(f.anyPost),
		"quote":     of(f.anyPost),
		"uri_":      of(f.anyAddress),
		"createdAt": func() vars { return ordered(f, moments...) },
		"mentions":  f.anyItem(of(f.AnyDID)),
		"tags":      f.anyItem(f.word),
		"grid":      f.anyItem(f.anyItem(func() vars { return ordered(f, 0, 1, 2) })),
		"reply":     func() vars { return f.someOf(map[string]func() vars{"root": ref, "parent": ref}) },
		"credits":   f.anyItem(func() vars { return f.creditFilter(depth) }),
		"mixed": func() vars {
			return world.Pick(f.World, vars{"did": f.reference(f.AnyDID)}, vars{"linkedFrom": f.links()})
		},
		"about": func() vars { return vars{"linkedFrom": f.links()} },
	})
	switch {
	case where["isNull"] == nil && (depth == 0 || !f.OneIn(4)):
		return where
	case depth == 0:
		return f.filter(0)
	case f.OneIn(2):
		return vars{"_not": f.filter(depth - 1)}
	}
	return vars{world.Pick(f.World, "_or", "_or", "_and"): []vars{f.filter(0), f.filter(depth - 1)}}
}

func jsonOf(value any) string {
	return gjson.GetBytes(payload("", "", vars{"v": value}), "variables.v").Raw
}

func TestFiltersAgreeWithTheModel(t *testing.T) {
	const query = `query($where: ComExamplePostWhereInput, ` + pagingVariables + `) { comExamplePost(where: $where, ` + paging + `) { ` + paged + ` } }`
	eachForum(t, func(f forum, r *rig) {
		telling := 0
		for range 150 {
			where, all := f.filter(2), f.All(posts)
			want := f.served(vars{"collection": posts, "where": where}, "")
			world.Same(f.T, jsonOf(where), r.walk(query, "*", vars{"where": where}, 5+f.Random.IntN(20), f.OneIn(2)), newestFirst(want))
			if 0 < len(want) && len(want) < len(all) {
				telling++
			}
		}
		if telling < 50 {
			f.T.Errorf("only %d filters split the posts, which shows little", telling)
		}
	})
}

func TestFiltersOnLinksAndTagsVisitNoRowAndNoneReadsABody(t *testing.T) {
	r := startForum(t)
	first := r.put(ana, posts, "first", `"text":"Hello"`)
	var frames [][]byte
	for i := range 2000 {
		frames = append(frames, r.create(bo, posts, fmt.Sprint(i), `{"text":"Hi","quote":%q,"tags":["easy",%q],"reply":{"root":%v}}`, first.uri, words[len(words)-1], first))
	}
	r.Feed(frames...)
	r = r.idle()
	before := r.Redis.Billed()
	// These leave 6 of the budget, which 20 scans of 2,000 rows exceed.
	spent := repeat(9, `c%d: endorsementClosure(viewer: "@ana", degree: 3) { truncated }`) + repeat(22, `l%d: recordTimeline(where: {collection: {in: ["`+posts+`", "`+likes+`"]}}) { totalCount }`)
	ask := func(filter string) reply {
		return r.ask(`{`+spent+`all: comExamplePost(where: {_and: [`+strings.Repeat("{"+filter+"}", 20)+`]}) { totalCount } }`, nil)
	}
	ask(`reply: {root: {uri: {eq: "`+first.uri+`"}}}`).has("all.totalCount", `2000`)
	ask(`quote: {in: ["`+first.uri+`"]}`).has("all.totalCount", `2000`)
	ask(`tags: {any: {eq: "easy"}}`).has("all.totalCount", `2000`)
	ask(`reply: {isNull: false}`).has("all.totalCount", `2000`)
	ask(`tags: {any: {eq: "`+words[len(words)-1]+`"}}`).fails(http.StatusOK, "QUERY_TOO_COMPLEX")
	r.ask(`{ comExamplePost(where: {tags: {any: {eq: "`+words[len(words)-1]+`"}}}) { totalCount } }`, nil).has("*.totalCount", `2000`)
	testkit.Equal(t, "commands", r.Redis.Billed()-before, 0)
}

func TestANestedFilterWithNoOperandIsNoneAndABadOneIsRefused(t *testing.T) {
	r := startForum(t)
	r.put(ana, posts, "bare", `"text":"Hello"`)
	r.put(ana, posts, "empty", `"text":"Hello","tags":[],"reply":null`)
	count := func(where string) reply { return r.ask(`{ comExamplePost(where: {`+where+`}) { totalCount } }`, nil) }
	count(`tags: {any: {eq: null}}, reply: {root: null}`).has("*.totalCount", `2`)
	count(`tags: {none: {eq: null}}, _not: {did: {eq: null, linkedFrom: null}}`).has("*.totalCount", `2`)
	count(`tags: {none: {eq: "easy"}}, _not: {_or: []}`).has("*.totalCount", `2`)
	count(`_not: {_or: [{did: {in: null}}, {tags: {isNull: true}}]}`).has("*.totalCount", `1`)
	count(`_not: {_or: [{did: {in: null}}]}`).has("*.totalCount", `2`)
	count(`_not: {tags: {isNull: true}, _or: [{did: {in: null}}]}`).has("*.totalCount", `1`)
	count(`_not: {tags: {isNull: true}, _and: [{_or: [{}, {}]}]}`).has("*.totalCount", `1`)
	count(`_not: {tags: {isNull: true}, _not: {_or: [{did: {in: null}}]}}`).has("*.totalCount", `1`)
	count(`_or: [{did: {in: null}}]`).has("*.totalCount", `2`)
	count(`_not: {_not: {_not: {_not: {text: {eq: "a"}}}}}`).fails(http.StatusOK, "FILTER_TOO_LARGE")
	count(`tags: {isNull: false}`).has("*.totalCount", `1`)
	count(`tags: {any: {isNull: false}}`).has("*.totalCount", `0`)
	count(`reply: {isNull: true}`).has("*.totalCount", `2`)
	count(`credits: {any: {since: {eq: "yesterday"}}}`).fails(http.StatusOK, "BAD_USER_INPUT")
	count(`tags: {any: {in: [`+repeat(1001, `"%d"`)+`]}}`).fails(http.StatusOK, "FILTER_TOO_LARGE")
	count(`_and: [`+strings.Repeat(`{credits: {any: {role: {eq: "a"}, lead: {eq: true}, share: {eq: 1}}}}`, 7)+`]`).fails(http.StatusOK, "FILTER_TOO_LARGE")
}

func TestAHiddenPropertyGainsAnUnderscore(t *testing.T) {
	r := startForum(t)
	r.put(ana, posts, "1", `"text":"Hello","uri":"https://b.example","labels":["spoiler"]`)
	r.put(ana, posts, "2", `"text":"Hello","uri":"https://a.example"`)
	r.ask(`{ comExamplePost(sortBy: uri_, where: {uri_: {startsWith: "https"}}) { edges { node { rkey uri_ labels labels_ } } } }`, nil).
		has("*.edges.#.node", `[{"rkey":"1","uri_":"https://b.example","labels":[],"labels_":["spoiler"]},{"rkey":"2","uri_":"https://a.example","labels":[],"labels_":null}]`)
	r.ask(`{ comExamplePost(where: {labels_: {any: {eq: "spoiler"}}}) { totalCount } }`, nil).has("*.totalCount", `1`)

	r.endorse(ana, "1", bo)
	r.ask(`{ ours: appCertifiedBadgeAward(where: {subject: {eq: "@bo"}}) { totalCount }
		nested: appCertifiedBadgeAward(where: {subject_: {did: {eq: "@bo"}}}) { totalCount } }`, nil).has("[ours,nested].#.totalCount", `[1,1]`)
}

func TestAPropertyKeepsTheNameOfAFieldThatGivesWay(t *testing.T) {
	const note = `{"lexicon":1,"id":"com.example.note","defs":{"main":{"type":"record","record":{"type":"object","properties":{
		"_value":{"type":"string"}, "_value_":{"type":"boolean"}, "@author":{"type":"string"},
		"_backlinks":{"type":"integer"}, "certifiedProfileData":{"type":"string"}}}}}}`
	const written = `"_value":"v","_value_":true,"@author":"a","_backlinks":3,"certifiedProfileData":"c"`
	r := serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, testkit.Lexicons(t, note))}), func(*app.Host) {})
	r.put(ana, "com.example.note", "1", written)
	r.ask(`{ comExampleNote(sortBy: _backlinks, where: {_value: {eq: "v"}}) { edges { node { _value _value_ _author _backlinks certifiedProfileData } } } }`, nil).
		has("*.edges.0.node", `{"_value":"v","_value_":true,"_author":"a","_backlinks":3,"certifiedProfileData":"c"}`)
	r.ask(`{ comExampleNote { edges { node { ... on Record { _value__ _author_ { did } _backlinks_ { totalCount } certifiedProfileData_ { uri } } } } } }`, nil).
		has("*.edges.0.node.[_value__._value,_author_.did,_backlinks_.totalCount,certifiedProfileData_]", `["v",%q,0,null]`, ana)
}

func TestContributorDidHasNoLimit(t *testing.T) {
	r := start(t)
	crowd := repeat(300, `{"contributorIdentity":{"identity":"Guest %d"}},`)
	r.put(ana, activities, "1", `"title":"T","shortDescription":"S","contributors":[%s{"contributorIdentity":"@bo"}]`, crowd)
	r.ask(`{ a: orgHypercertsClaimActivity(where: {contributor: {eq: "@bo"}}) { totalCount }
		b: orgHypercertsClaimActivity(where: {contributorDid: {eq: "@bo"}}) { totalCount } }`, nil).has("[a,b].#.totalCount", `[0,1]`)
}
