package graphql_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	. "endorsed/internal/testing/querytest"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/testing/world"
)

// The forum is an app that nothing is built in for.
const (
	posts = "com.example.post"
	likes = "com.example.like"
	cards = "com.example.card" // an account's own

	postLexicon = `{"lexicon":1,"id":"com.example.post","defs":{
	"main":{"type":"record","record":{"type":"object","required":["text"],"properties":{
		"text":{"type":"string"}, "createdAt":{"type":"string","format":"datetime"},
		"quote":{"type":"string","format":"at-uri"}, "uri":{"type":"string","format":"uri"},
		"tags":{"type":"array","items":{"type":"string"}},
		"labels":{"type":"array","items":{"type":"string"}},
		"grid":{"type":"array","items":{"type":"array","items":{"type":"integer"}}},
		"reply":{"type":"object","properties":{
			"root":{"type":"ref","ref":"com.atproto.repo.strongRef"}, "parent":{"type":"ref","ref":"com.atproto.repo.strongRef"}}},
		"credits":{"type":"array","items":{"type":"ref","ref":"#credit"}},
		"mentions":{"type":"array","items":{"type":"string","format":"did"}},
		"about":{"type":"union","refs":[]},
		"mixed":{"type":"union","refs":["com.example.absent","#account"]},
		"extra":{"type":"unknown"}}}},
	"credit":{"type":"object","properties":{
		"who":{"type":"union","refs":["#account","#site","com.atproto.repo.strongRef"]},
		"role":{"type":"string"}, "share":{"type":"integer"}, "lead":{"type":"boolean"}, "since":{"type":"string","format":"datetime"},
		"helpers":{"type":"array","items":{"type":"ref","ref":"#credit"}}}},
	"account":{"type":"object","required":["did"],"properties":{"did":{"type":"string","format":"did"}}},
	"site":{"type":"object","required":["uri"],"properties":{"uri":{"type":"string","format":"uri"}}}}}`

	likeLexicon = `{"lexicon":1,"id":"com.example.like","defs":{"main":{"type":"record","record":{"type":"object","required":["subject"],
		"properties":{"subject":{"type":"ref","ref":"com.atproto.repo.strongRef"}, "createdAt":{"type":"string"}}}}}}`

	cardLexicon = `{"lexicon":1,"id":"com.example.card","defs":{"main":{"type":"record","key":"literal:self","record":{"type":"object",
		"properties":{"friend":{"type":"string","format":"did"}, "picture":{"type":"blob"},
			"pinned":{"type":"array","items":{"type":"string","format":"at-uri"}}, "gallery":{"type":"array","items":{"type":"ref","ref":"#photo"}}}}},
		"photo":{"type":"object","properties":{"image":{"type":"blob"}, "by":{"type":"string","format":"did"}}}}}`
)

func forumCatalog(t *testing.T) *index.Catalog {
	t.Helper()
	return catalogOf(t, testkit.Lexicons(t, postLexicon, likeLexicon, cardLexicon))
}

func startForum(t *testing.T) *Rig {
	t.Helper()
	return Serve(t, nodetest.Start(t, node.Config{Catalog: forumCatalog(t)}))
}

// A forum writes random histories of it.
type forum struct {
	*world.World
	// linked has the answers of isLinked since the last step.
	linked map[string]bool
}

// The long ones have no token, and so are only in the outline.
var (
	words = []string{
		"", "easy", "Easy", "exactly8", "exactly twenty bytes", "one over twenty bytes", "a value of more than twenty bytes", "a value of more than twenty words",
	}
	instants = []string{"2026-01-01T00:00:00Z", "2026-01-01T02:00:00.000+02:00", "2026-01-01T00:00:01Z"}
	// The first of February is a Sunday.
	moments = append([]string{
		"1969-12-31T23:59:59Z", "2026-01-01T00:59:59Z", "2026-01-01T01:00:00Z", "2026-01-31T23:59:59.999Z", "2026-01-31T20:00:00-05:00", "2026-02-02T00:00:00Z",
	}, instants...)
	// spellings has other ways to write two URLs.
	spellings = map[string]string{
		"https://a.example": "https://a.example/", "HTTPS://A.example:443/": "https://a.example/",
		"https://a.example/a/./much/longer/%70ath": "https://a.example/a/much/longer/path",
	}
)

func (f forum) anyPost() string { return f.AnyURI(posts, 2) }

func (f forum) anyAddress() string {
	written := world.Pick(f.World, slices.Sorted(maps.Keys(spellings))...)
	return world.Pick(f.World, f.anyPost(), f.anyPost(), written, spellings[written])
}

// some keeps each property with an even chance.
func (f forum) some(properties world.Object) world.Object {
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if f.OneIn(2) {
			delete(properties, name)
		}
	}
	return properties
}

func (f forum) credit(depth int) world.Object {
	w, ref := f.World, world.Ref(f.anyPost())
	ref["$type"] = "com.atproto.repo.strongRef"
	credit := world.Object{
		"who":  world.Pick(w, ref, world.Object{"did": f.AnyDID()}, world.Object{"$type": posts + "#site", "uri": f.anyAddress()}),
		"role": world.Pick(w, words...), "share": f.Random.IntN(3) - 1, "lead": f.OneIn(2), "since": world.Pick(w, instants...),
	}
	if depth > 0 {
		credit["helpers"] = world.Some(w, 2, func() world.Object { return f.credit(depth - 1) })
	}
	return f.some(credit)
}

func (f forum) post() world.Object {
	w := f.World
	post := f.some(world.Object{
		"quote": f.anyPost(), "uri": f.anyAddress(), "mixed": world.Object{"did": f.AnyDID()},
		"mentions": world.Some(w, 4, f.AnyDID), "about": world.Ref(f.anyPost()),
		"tags":    world.Some(w, 3, func() string { return world.Pick(w, words...) }),
		"grid":    world.Some(w, 2, func() []int { return world.Some(w, 2, func() int { return f.Random.IntN(3) }) }),
		"reply":   f.some(world.Object{"root": world.Ref(f.anyPost()), "parent": world.Ref(f.anyPost())}),
		"credits": world.Some(w, 4, func() world.Object { return f.credit(2) }),
	})
	post["text"] = f.anyPost() // which points, though it has no format
	post["createdAt"] = world.Pick[any](w, nil, world.Pick(w, moments...), world.Pick(w, moments...), world.Pick(w, moments...))
	return post
}

func (f forum) step() {
	switch f.Random.IntN(13) {
	case 0:
		f.Remove(f.AnyURI(world.Pick(f.World, posts, likes), 8))
	case 1:
		f.SetStatus(f.AnyDID(), world.Pick(f.World, "", "", "", "deactivated"))
	case 2:
		broken := f.post()
		delete(broken, "text")
		f.Put(f.AnyDID(), posts, f.AnyKey(8), broken).Broken = true
	case 3, 4, 5, 6:
		f.Put(f.AnyDID(), likes, f.AnyKey(8), world.Object{"subject": world.Ref(f.anyPost())})
	case 7:
		card := f.some(world.Object{"friend": f.AnyDID(), "pinned": world.Some(f.World, 3, f.anyPost)})
		f.Put(f.AnyDID(), cards, world.Pick(f.World, "self", "self", "other"), card)
	default:
		f.Put(f.AnyDID(), posts, f.AnyKey(8), f.post())
	}
	if f.OneIn(20) {
		f.Pass(time.Second)
	}
}

// eachForum checks a history at several points, each reached in another way.
func eachForum(t *testing.T, check func(forum, *Rig)) {
	t.Helper()
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			f := forum{world.NewWorldOf(t, seed, forumCatalog(t)), map[string]bool{}}
			for range world.Upsets / 2 {
				for range 120 {
					f.step()
				}
				f.Upset()
				clear(f.linked)
				check(f, Serve(t, f.Node))
			}
		})
	}
}

// walk returns the URIs of every page of a connection, newest first, by going forward or backward.
// The query takes the four arguments of paging as variables, and has the connection at a path.
func walk(r *Rig, query, path string, given Vars, size int, backward bool) (uris []string) {
	r.T.Helper()
	count, cursor, more, next := "first", "after", "hasNextPage", "endCursor"
	if backward {
		count, cursor, more, next = "last", "before", "hasPreviousPage", "startCursor"
	}
	variables := Vars{count: size}
	maps.Copy(variables, given)
	for {
		connection := r.Ask(query, variables).Succeeds().Get("data." + path)
		var page []string
		for _, uri := range connection.Get("edges.#.node.uri").Array() {
			page = append(page, uri.Str)
		}
		if backward {
			uris = append(page, uris...)
		} else {
			uris = append(uris, page...)
		}
		if !connection.Get("pageInfo." + more).Bool() {
			testkit.Equal(r.T, "totalCount", int(connection.Get("totalCount").Int()), len(uris))
			return uris
		}
		testkit.Equal(r.T, "a page that is not the last", len(page), size)
		variables[cursor] = connection.Get("pageInfo." + next).Str
	}
}

const (
	pagingVariables = `$first: Int, $after: String, $last: Int, $before: String`
	paging          = `first: $first, after: $after, last: $last, before: $before`
	paged           = `totalCount edges { node { uri } } pageInfo { hasNextPage hasPreviousPage startCursor endCursor }`
)

func newestFirst(docs []*world.Doc) []string {
	docs = slices.Clone(docs)
	slices.SortFunc(docs, func(a, b *world.Doc) int { return world.ByTime(b.SortAt, a.SortAt, b, a) })
	return world.URIsOf(docs)
}

// This is the naive model of a list. It reads every record's JSON for every question.

// pointers has each path at which the forum's records can point, by collection.
var pointers = map[string][]string{
	likes: {"subject.uri"},
	cards: {"friend", "pinned"},
	posts: {
		"text", "quote", "uri", "mentions", "about.uri", "reply.root.uri", "reply.parent.uri", "mixed.did", "credits.who.did", "credits.who.uri",
		"credits.helpers.who.did", "credits.helpers.who.uri", "credits.helpers.helpers.who.did", "credits.helpers.helpers.who.uri",
	},
}

// spelled gives one text to all the ways of writing a value.
func spelled(text string) string {
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return at.UTC().Format("2006-01-02T15:04:05.000000Z")
	}
	return cmp.Or(spellings[text], text)
}

func leavesAt(value gjson.Result, path string) (leaves []string) {
	name, rest, _ := strings.Cut(path, ".")
	switch {
	case value.IsArray():
		for _, item := range value.Array() {
			leaves = append(leaves, leavesAt(item, path)...)
		}
	case value.IsObject() && name == "":
		return slices.Concat(leavesAt(value.Get("uri"), ""), leavesAt(value.Get("did"), ""))
	case value.IsObject():
		return leavesAt(value.Get(name), rest)
	case value.Exists() && path == "":
		return []string{spelled(value.String())}
	}
	return leaves
}

func valuesAt(d *world.Doc, path string) []string {
	if path == "did" {
		return []string{d.DID}
	}
	return leavesAt(d.Result, path)
}

// served returns the records of a list with some arguments, oldest first. A target, unless it is empty, is what they point at.
func (f forum) served(args Vars, target string) (docs []*world.Doc) {
	authors, _ := args["authors"].([]string)
	for nsid, paths := range pointers {
		if path, given := args["path"].(string); given {
			paths = []string{path}
		}
		for _, d := range f.All(nsid) {
			points := target == "" || slices.ContainsFunc(paths, func(path string) bool { return slices.Contains(leavesAt(d.Result, path), spelled(target)) })
			if points && (args["collection"] == nil || args["collection"] == nsid) && (authors == nil || slices.Contains(authors, d.DID)) {
				docs = append(docs, d)
			}
		}
	}
	slices.SortFunc(docs, func(a, b *world.Doc) int { return world.ByTime(a.SortAt, b.SortAt, a, b) })
	if paths, _ := args["latestBy"].([]string); len(paths) > 0 {
		docs = latest(docs, paths)
	}
	where, _ := args["where"].(Vars)
	return slices.DeleteFunc(docs, func(d *world.Doc) bool { return !f.meets(d, where) })
}

func latest(oldestFirst []*world.Doc, paths []string) (kept []*world.Doc) {
	for i, d := range oldestFirst {
		replaces := func(newer *world.Doc) bool {
			return !slices.ContainsFunc(paths, func(path string) bool { return !slices.Equal(valuesAt(d, path), valuesAt(newer, path)) })
		}
		if !slices.ContainsFunc(oldestFirst[i+1:], replaces) {
			kept = append(kept, d)
		}
	}
	return kept
}

func (f forum) meets(d *world.Doc, where Vars) bool {
	for name, operand := range where {
		var holds bool
		switch name {
		case "_not":
			holds = !f.meets(d, operand.(Vars))
		case "_or":
			holds = slices.ContainsFunc(operand.([]Vars), func(branch Vars) bool { return f.meets(d, branch) })
		case "_and":
			holds = !slices.ContainsFunc(operand.([]Vars), func(branch Vars) bool { return !f.meets(d, branch) })
		case "did":
			holds = f.satisfies(gjson.Parse(jsonOf(d.DID)), operand.(Vars))
		case "uri":
			holds = f.satisfies(gjson.Parse(jsonOf(d.URI)), operand.(Vars))
		default:
			holds = f.satisfies(d.Get(strings.TrimSuffix(name, "_")), operand.(Vars))
		}
		if !holds {
			return false
		}
	}
	return true
}

func (f forum) satisfies(value gjson.Result, filter Vars) bool {
	for name, operand := range filter {
		var holds bool
		inner, isObject := operand.(Vars)
		switch {
		case name == "isNull":
			holds = value.Exists() != operand.(bool)
		case name == "any" || name == "none":
			holds = slices.ContainsFunc(value.Array(), func(item gjson.Result) bool { return f.satisfies(item, inner) }) == (name == "any")
		case name == "linkedFrom":
			holds = slices.ContainsFunc(leavesAt(value, ""), func(target string) bool { return f.isLinked(inner, target) })
		case isObject:
			holds = f.satisfies(value.Get(name), inner)
		case !value.Exists():
			holds = name == "neq"
		default:
			holds = slices.ContainsFunc(gjson.Parse(jsonOf(operand)).Array(), func(one gjson.Result) bool { return compares(value, name, one) })
		}
		if !holds {
			return false
		}
	}
	return true
}

// isLinked remembers its answers, as they are slow to find.
func (f forum) isLinked(links Vars, target string) bool {
	question := fmt.Sprint(links, target)
	if _, known := f.linked[question]; !known {
		f.linked[question] = len(f.served(links, target)) > 0
	}
	return f.linked[question]
}

func compares(value gjson.Result, op string, operand gjson.Result) bool {
	order := strings.Compare(spelled(value.String()), spelled(operand.String()))
	if value.Type == gjson.Number {
		order = cmp.Compare(value.Int(), operand.Int())
	}
	text, part := strings.ToLower(value.Str), strings.ToLower(operand.Str)
	return map[string]bool{
		"eq": order == 0, "in": order == 0, "neq": order != 0, "gt": order > 0, "gte": order >= 0, "lt": order < 0, "lte": order <= 0,
		"eqi": text == part, "ini": text == part, "contains": strings.Contains(text, part), "startsWith": strings.HasPrefix(text, part),
	}[op]
}

func countAuthors(docs []*world.Doc) int {
	authors := map[string]bool{}
	for _, d := range docs {
		authors[d.DID] = true
	}
	return len(authors)
}

func startOf(interval, value string) string {
	at, _ := time.Parse(time.RFC3339, value)
	year, month, day := at.Date()
	hour := 0
	switch interval {
	case "HOUR":
		hour = at.Hour()
	case "WEEK":
		day -= (int(at.Weekday()) + 6) % 7
	case "MONTH":
		day = 1
	}
	return spelled(time.Date(year, month, day, hour, 0, 0, 0, time.UTC).Format(time.RFC3339))
}

// grouped returns the groups of some records as JSON, with the URI of each one's record.
func (f forum) grouped(docs []*world.Doc, args Vars) string {
	members := map[string][]*world.Doc{}
	interval, _ := args["interval"].(string)
	for _, d := range docs {
		for _, value := range valuesAt(d, args["by"].(string)) {
			if interval != "" {
				value = startOf(interval, value)
			}
			if !slices.Contains(members[value], d) {
				members[value] = append(members[value], d)
			}
		}
	}
	values := slices.Sorted(maps.Keys(members)) // the forum's integers sort as their texts do
	slices.SortStableFunc(values, func(a, b string) int {
		switch {
		case interval != "":
			return 0
		case args["sortBy"] == "AUTHOR_COUNT":
			return countAuthors(members[b]) - countAuthors(members[a])
		}
		return len(members[b]) - len(members[a])
	})
	var groups []string
	for _, value := range values[:min(len(values), args["size"].(int))] {
		groups = append(groups, fmt.Sprintf(`{"value":%q,"count":%d,"authorCount":%d,"record":%s}`,
			value, len(members[value]), countAuthors(members[value]), f.named(value)))
	}
	return "[" + strings.Join(groups, ",") + "]"
}

// named is the answer to { uri } on the record at a URI.
func (f forum) named(uri string) string {
	if f.Visible(uri) == nil {
		return "null"
	}
	return fmt.Sprintf(`{"uri":%q}`, uri)
}
