package graphql_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"endorsed/internal/app"
	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/testing/world"
)

// leaf tests a scalar that has the values of one.
func leaf[T any](f forum, one func() T) vars {
	return world.Pick(f.World, vars{"eq": one()}, vars{"eq": one()}, vars{"in": world.Some(f.World, 4, one)}, vars{"isNull": f.OneIn(2)})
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
	return func() vars { return f.someOf(map[string]func() vars{"any": item}) }
}

func (f forum) word() vars { return leaf(f, func() string { return world.Pick(f.World, words...) }) }

func (f forum) creditFilter(depth int) vars {
	tests := map[string]func() vars{
		"role":  f.word,
		"share": func() vars { return leaf(f, func() int { return f.Random.IntN(3) - 1 }) },
		"lead":  func() vars { return vars{world.Pick(f.World, "eq", "isNull"): f.OneIn(2)} },
		"since": func() vars { return leaf(f, func() string { return world.Pick(f.World, instants...) }) },
		"who": func() vars {
			return world.Pick(f.World, vars{"did": leaf(f, f.AnyDID)}, vars{"uri": leaf(f, f.anyAddress)})
		},
	}
	if depth > 0 {
		tests["helpers"] = f.anyItem(func() vars { return f.creditFilter(depth - 1) })
	}
	return f.someOf(tests)
}

func (f forum) filter() vars {
	ref := func() vars { return f.someOf(map[string]func() vars{"uri": func() vars { return leaf(f, f.anyPost) }}) }
	where := f.someOf(map[string]func() vars{
		"quote":   func() vars { return leaf(f, f.anyPost) },
		"uri_":    func() vars { return leaf(f, f.anyAddress) },
		"tags":    f.anyItem(f.word),
		"grid":    f.anyItem(f.anyItem(func() vars { return leaf(f, func() int { return f.Random.IntN(3) }) })),
		"reply":   func() vars { return f.someOf(map[string]func() vars{"root": ref, "parent": ref}) },
		"credits": f.anyItem(func() vars { return f.creditFilter(2) }),
		"mixed":   func() vars { return vars{"did": leaf(f, f.AnyDID)} },
	})
	if where["isNull"] != nil {
		return vars{"_or": []vars{{"credits": vars{"any": f.creditFilter(1)}}, {"credits": vars{"any": f.creditFilter(1)}}}}
	}
	return where
}

// satisfies is the naive model of where.
func satisfies(value gjson.Result, filter vars) bool {
	for name, operand := range filter {
		var holds bool
		switch name {
		case "isNull":
			holds = value.Exists() != operand.(bool)
		case "eq":
			holds = equals(value, operand)
		case "in":
			holds = slices.ContainsFunc(gjson.Parse(jsonOf(operand)).Array(), func(one gjson.Result) bool { return equals(value, one.Value()) })
		case "any":
			holds = slices.ContainsFunc(value.Array(), func(item gjson.Result) bool { return satisfies(item, operand.(vars)) })
		case "_or":
			holds = slices.ContainsFunc(operand.([]vars), func(branch vars) bool { return satisfies(value, branch) })
		default:
			holds = satisfies(value.Get(strings.TrimSuffix(name, "_")), operand.(vars))
		}
		if !holds {
			return false
		}
	}
	return true
}

func equals(value gjson.Result, operand any) bool {
	if at, err := time.Parse(time.RFC3339, fmt.Sprint(operand)); err == nil {
		return value.Time().Equal(at)
	}
	return value.Exists() && value.String() == fmt.Sprint(operand)
}

func jsonOf(value any) string {
	return gjson.GetBytes(payload("", "", vars{"v": value}), "variables.v").Raw
}

func TestNestedFiltersAgreeWithTheModel(t *testing.T) {
	const query = `query($where: ComExamplePostWhereInput, ` + pagingVariables + `) { comExamplePost(where: $where, ` + paging + `) { ` + paged + ` } }`
	eachForum(t, func(f forum, r *rig) {
		telling := 0
		for range 150 {
			where, all := f.filter(), f.All(posts)
			want := slices.DeleteFunc(slices.Clone(all), func(d *world.Doc) bool { return !satisfies(d.Result, where) })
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
