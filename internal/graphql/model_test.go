package graphql_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"endorsed/internal/testing/world"
)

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

// listed returns the records of a list with some arguments, oldest first. A target, unless it is empty, is what they point at.
func (f forum) listed(args vars, target string) (docs []*world.Doc) {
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
	where, _ := args["where"].(vars)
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

func (f forum) meets(d *world.Doc, where vars) bool {
	for name, operand := range where {
		var holds bool
		switch name {
		case "_not":
			holds = !f.meets(d, operand.(vars))
		case "_or":
			holds = slices.ContainsFunc(operand.([]vars), func(branch vars) bool { return f.meets(d, branch) })
		case "_and":
			holds = !slices.ContainsFunc(operand.([]vars), func(branch vars) bool { return !f.meets(d, branch) })
		case "did":
			holds = f.satisfies(gjson.Parse(jsonOf(d.DID)), operand.(vars))
		case "uri":
			holds = f.satisfies(gjson.Parse(jsonOf(d.URI)), operand.(vars))
		default:
			holds = f.satisfies(d.Get(strings.TrimSuffix(name, "_")), operand.(vars))
		}
		if !holds {
			return false
		}
	}
	return true
}

func (f forum) satisfies(value gjson.Result, filter vars) bool {
	for name, operand := range filter {
		var holds bool
		inner, isObject := operand.(vars)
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
func (f forum) isLinked(links vars, target string) bool {
	question := fmt.Sprint(links, target)
	if _, known := f.linked[question]; !known {
		f.linked[question] = len(f.listed(links, target)) > 0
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
func (f forum) grouped(docs []*world.Doc, args vars) string {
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
	if f.Shown(uri) == nil {
		return "null"
	}
	return fmt.Sprintf(`{"uri":%q}`, uri)
}
