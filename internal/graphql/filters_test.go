package graphql_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	. "endorsed/internal/testing/querytest"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/testing/world"
)

// compared tests a scalar that has the values of one, with an operator of any type or one of some more.
func compared[T any](f forum, one func() T, more ...string) Vars {
	switch op := world.Pick(f.World, append(more, "eq", "eq", "neq", "in", "isNull")...); op {
	case "in", "ini":
		return Vars{op: world.Some(f.World, 4, one)}
	case "isNull":
		return Vars{op: f.OneIn(2)}
	case "linkedFrom":
		return Vars{op: f.links()}
	case "between":
		return Vars{world.Pick(f.World, "gt", "gte"): one(), world.Pick(f.World, "lt", "lte"): one()}
	default:
		return Vars{op: one()}
	}
}

func ordered[T any](f forum, choices ...T) Vars {
	return compared(f, func() T { return world.Pick(f.World, choices...) }, "gt", "gte", "lt", "lte", "between")
}

func (f forum) reference(one func() string) Vars {
	return compared(f, one, "linkedFrom", "linkedFrom", "contains")
}

func (f forum) links() Vars {
	nsid := world.Pick(f.World, posts, posts, likes, cards)
	path := world.Pick(f.World, pointers[nsid]...)
	links := f.some(Vars{"path": world.Pick(f.World, path, shortened(path)), "authors": world.Some(f.World, 3, f.AnyDID)})
	links["collection"] = nsid
	return links
}

// shortened gives the path of the object whose uri or did a path names.
func shortened(path string) string {
	return strings.TrimSuffix(strings.TrimSuffix(path, ".uri"), ".did")
}

// someOf takes one or two of some tests, or else asks whether the value is there.
func (f forum) someOf(tests map[string]func() Vars) Vars {
	if f.OneIn(8) {
		return Vars{"isNull": f.OneIn(2)}
	}
	chosen := Vars{}
	for range 1 + f.Random.IntN(2) {
		name := world.Pick(f.World, slices.Sorted(maps.Keys(tests))...)
		chosen[name] = tests[name]()
	}
	return chosen
}

func (f forum) anyItem(item func() Vars) func() Vars {
	return func() Vars { return f.someOf(map[string]func() Vars{"any": item, "none": item}) }
}

func (f forum) word() Vars {
	return compared(f, func() string { return world.Pick(f.World, words...) }, "eqi", "ini", "contains", "startsWith")
}

func (f forum) creditFilter(depth int) Vars {
	tests := map[string]func() Vars{
		"role":  f.word,
		"share": func() Vars { return ordered(f, -1, 0, 1) },
		"lead":  func() Vars { return Vars{world.Pick(f.World, "eq", "isNull"): f.OneIn(2)} },
		"since": func() Vars { return ordered(f, instants...) },
		"who": func() Vars {
			return world.Pick(f.World, Vars{"did": f.reference(f.AnyDID)}, Vars{"uri": f.reference(f.anyAddress)}, Vars{"linkedFrom": f.links()})
		},
	}
	if depth > 0 {
		tests["helpers"] = f.anyItem(func() Vars { return f.creditFilter(depth - 1) })
	}
	return f.someOf(tests)
}

// filter makes a where for posts, with _and, _or and _not down to a depth.
func (f forum) filter(depth int) Vars {
	of := func(one func() string) func() Vars { return func() Vars { return f.reference(one) } }
	ref := func() Vars { return f.someOf(map[string]func() Vars{"uri": of(f.anyPost), "linkedFrom": f.links}) }
	where := f.someOf(map[string]func() Vars{
		"did":       func() Vars { return world.Pick(f.World, Vars{"eq": f.AnyDID()}, Vars{"linkedFrom": f.links()}) },
		"uri":       of(f.anyPost),
		"text":      of(f.anyPost),
		"quote":     of(f.anyPost),
		"uri_":      of(f.anyAddress),
		"createdAt": func() Vars { return ordered(f, moments...) },
		"mentions":  f.anyItem(of(f.AnyDID)),
		"tags":      f.anyItem(f.word),
		"grid":      f.anyItem(f.anyItem(func() Vars { return ordered(f, 0, 1, 2) })),
		"reply":     func() Vars { return f.someOf(map[string]func() Vars{"root": ref, "parent": ref}) },
		"credits":   f.anyItem(func() Vars { return f.creditFilter(depth) }),
		"mixed": func() Vars {
			return world.Pick(f.World, Vars{"did": f.reference(f.AnyDID)}, Vars{"linkedFrom": f.links()})
		},
		"about": func() Vars { return Vars{"linkedFrom": f.links()} },
	})
	switch {
	case where["isNull"] == nil && (depth == 0 || !f.OneIn(4)):
		return where
	case depth == 0:
		return f.filter(0)
	case f.OneIn(2):
		return Vars{"_not": f.filter(depth - 1)}
	}
	return Vars{world.Pick(f.World, "_or", "_or", "_and"): []Vars{f.filter(0), f.filter(depth - 1)}}
}

func jsonOf(value any) string {
	return gjson.GetBytes(Payload("", "", Vars{"v": value}), "variables.v").Raw
}

func TestFiltersAgreeWithTheModel(t *testing.T) {
	const query = `query($where: ComExamplePostWhereInput, ` + pagingVariables + `) { comExamplePost(where: $where, ` + paging + `) { ` + paged + ` } }`
	eachForum(t, func(f forum, r *Rig) {
		telling := 0
		for range 150 {
			where, all := f.filter(2), f.All(posts)
			want := f.served(Vars{"collection": posts, "where": where}, "")
			world.Same(f.T, jsonOf(where), walk(r, query, "*", Vars{"where": where}, 5+f.Random.IntN(20), f.OneIn(2)), newestFirst(want))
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
	first := r.Put(Ana, posts, "first", `"text":"Hello"`)
	var frames [][]byte
	for i := range 2000 {
		frames = append(frames, r.Create(Bo, posts, fmt.Sprint(i), `{"text":"Hi","quote":%q,"tags":["easy",%q],"reply":{"root":%v}}`, first.URI, words[len(words)-1], first))
	}
	r.Feed(frames...)
	r = idle(r)
	before := r.Redis.Billed()
	// These leave 6 of the budget, which 20 scans of 2,000 rows exceed.
	spent := repeat(9, `c%d: endorsementClosure(viewer: "@ana", degree: 3) { truncated }`) + repeat(22, `l%d: recordTimeline(where: {collection: {in: ["`+posts+`", "`+likes+`"]}}) { totalCount }`)
	ask := func(filter string) Reply {
		return r.Ask(`{`+spent+`all: comExamplePost(where: {_and: [`+strings.Repeat("{"+filter+"}", 20)+`]}) { totalCount } }`, nil)
	}
	ask(`reply: {root: {uri: {eq: "`+first.URI+`"}}}`).Has("all.totalCount", `2000`)
	ask(`quote: {in: ["`+first.URI+`"]}`).Has("all.totalCount", `2000`)
	ask(`tags: {any: {eq: "easy"}}`).Has("all.totalCount", `2000`)
	ask(`reply: {isNull: false}`).Has("all.totalCount", `2000`)
	ask(`tags: {any: {eq: "`+words[len(words)-1]+`"}}`).Fails(http.StatusOK, "QUERY_TOO_COMPLEX")
	r.Ask(`{ comExamplePost(where: {tags: {any: {eq: "`+words[len(words)-1]+`"}}}) { totalCount } }`, nil).Has("*.totalCount", `2000`)
	testkit.Equal(t, "commands", r.Redis.Billed()-before, 0)
}

func TestANestedFilterWithNoOperandIsNoneAndABadOneIsRefused(t *testing.T) {
	r := startForum(t)
	r.Put(Ana, posts, "bare", `"text":"Hello"`)
	r.Put(Ana, posts, "empty", `"text":"Hello","tags":[],"reply":null`)
	count := func(where string) Reply { return r.Ask(`{ comExamplePost(where: {`+where+`}) { totalCount } }`, nil) }
	count(`tags: {any: {eq: null}}, reply: {root: null}`).Has("*.totalCount", `2`)
	count(`tags: {none: {eq: null}}, _not: {did: {eq: null, linkedFrom: null}}`).Has("*.totalCount", `2`)
	count(`tags: {none: {eq: "easy"}}, _not: {_or: []}`).Has("*.totalCount", `2`)
	count(`_not: {_or: [{did: {in: null}}, {tags: {isNull: true}}]}`).Has("*.totalCount", `1`)
	count(`_not: {_or: [{did: {in: null}}]}`).Has("*.totalCount", `2`)
	count(`_not: {tags: {isNull: true}, _or: [{did: {in: null}}]}`).Has("*.totalCount", `1`)
	count(`_not: {tags: {isNull: true}, _and: [{_or: [{}, {}]}]}`).Has("*.totalCount", `1`)
	count(`_not: {tags: {isNull: true}, _not: {_or: [{did: {in: null}}]}}`).Has("*.totalCount", `1`)
	count(`_or: [{did: {in: null}}]`).Has("*.totalCount", `2`)
	count(`_not: {_not: {_not: {_not: {text: {eq: "a"}}}}}`).Fails(http.StatusOK, "FILTER_TOO_LARGE")
	count(`tags: {isNull: false}`).Has("*.totalCount", `1`)
	count(`tags: {any: {isNull: false}}`).Has("*.totalCount", `0`)
	count(`reply: {isNull: true}`).Has("*.totalCount", `2`)
	count(`credits: {any: {since: {eq: "yesterday"}}}`).Fails(http.StatusOK, "BAD_USER_INPUT")
	count(`tags: {any: {in: [`+repeat(1001, `"%d"`)+`]}}`).Fails(http.StatusOK, "FILTER_TOO_LARGE")
	count(`_and: [`+strings.Repeat(`{credits: {any: {role: {eq: "a"}, lead: {eq: true}, share: {eq: 1}}}}`, 7)+`]`).Fails(http.StatusOK, "FILTER_TOO_LARGE")
}

func TestAHiddenPropertyGainsAnUnderscore(t *testing.T) {
	r := startForum(t)
	r.Put(Ana, posts, "1", `"text":"Hello","uri":"https://b.example","labels":["spoiler"]`)
	r.Put(Ana, posts, "2", `"text":"Hello","uri":"https://a.example"`)
	r.Ask(`{ comExamplePost(sortBy: uri_, where: {uri_: {startsWith: "https"}}) { edges { node { rkey uri_ labels labels_ } } } }`, nil).
		Has("*.edges.#.node", `[{"rkey":"1","uri_":"https://b.example","labels":[],"labels_":["spoiler"]},{"rkey":"2","uri_":"https://a.example","labels":[],"labels_":null}]`)
	r.Ask(`{ comExamplePost(where: {labels_: {any: {eq: "spoiler"}}}) { totalCount } }`, nil).Has("*.totalCount", `1`)

	r.Endorse(Ana, "1", Bo)
	r.Ask(`{ ours: appCertifiedBadgeAward(where: {subject: {eq: "@bo"}}) { totalCount }
		nested: appCertifiedBadgeAward(where: {subject_: {did: {eq: "@bo"}}}) { totalCount } }`, nil).Has("[ours,nested].#.totalCount", `[1,1]`)
}

func TestAPropertyKeepsTheNameOfAFieldThatGivesWay(t *testing.T) {
	const note = `{"lexicon":1,"id":"com.example.note","defs":{"main":{"type":"record","record":{"type":"object","properties":{
		"_value":{"type":"string"}, "_value_":{"type":"boolean"}, "@author":{"type":"string"},
		"_backlinks":{"type":"integer"}, "certifiedProfileData":{"type":"string"}}}}}}`
	const written = `"_value":"v","_value_":true,"@author":"a","_backlinks":3,"certifiedProfileData":"c"`
	r := Serve(t, nodetest.Start(t, node.Config{Catalog: catalogOf(t, testkit.Lexicons(t, note))}))
	r.Put(Ana, "com.example.note", "1", written)
	r.Ask(`{ comExampleNote(sortBy: _backlinks, where: {_value: {eq: "v"}}) { edges { node { _value _value_ _author _backlinks certifiedProfileData } } } }`, nil).
		Has("*.edges.0.node", `{"_value":"v","_value_":true,"_author":"a","_backlinks":3,"certifiedProfileData":"c"}`)
	r.Ask(`{ comExampleNote { edges { node { ... on Record { _value__ _author_ { did } _backlinks_ { totalCount } certifiedProfileData_ { uri } } } } } }`, nil).
		Has("*.edges.0.node.[_value__._value,_author_.did,_backlinks_.totalCount,certifiedProfileData_]", `["v",%q,0,null]`, Ana)
}

func TestContributorDidHasNoLimit(t *testing.T) {
	r := Start(t)
	crowd := repeat(300, `{"contributorIdentity":{"identity":"Guest %d"}},`)
	r.Put(Ana, Activities, "1", `"title":"T","shortDescription":"S","contributors":[%s{"contributorIdentity":"@bo"}]`, crowd)
	r.Ask(`{ a: orgHypercertsClaimActivity(where: {contributor: {eq: "@bo"}}) { totalCount }
		b: orgHypercertsClaimActivity(where: {contributorDid: {eq: "@bo"}}) { totalCount } }`, nil).Has("[a,b].#.totalCount", `[0,1]`)
}
