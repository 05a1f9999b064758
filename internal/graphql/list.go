package graphql

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
)

// The sizes of a page.
const (
	defaultPage = 20
	maxPage     = 1000
)

const maxLatestBy = 8

// PageSize cuts the size that is asked for to a limit. One that is not positive is the default.
func PageSize(asked, limit int) int { return min(cmp.Or(max(asked, 0), defaultPage), limit) }

// listArguments are those of every list of records.
func listArguments(first string) []engine.Declaration {
	return []engine.Declaration{
		engine.Declare("first: Int = "+first, "The size of the page, which is cut to the server's limit."),
		engine.Declare("after: String", "The cursor that the page follows."),
		engine.Declare("last: Int", "The size of a page from the other end, in place of first."),
		engine.Declare("before: String", "The cursor that the page comes before, in place of after."),
		engine.Declare("latestBy: [String!]", "Only the newest record for each combination of these paths, or of did. It is chosen after authors and any target, and before the other filters."),
	}
}

// A list is the parent of a connection of records, wherever that hangs. It finds only what is selected.
type list struct {
	*index.Selection
	paging paging
	page   *Page[index.Entry]
}

// A paging is how a list's arguments ask for its page. A backward page is the first of the opposite order.
type paging struct {
	order             index.Order
	backward, resumed bool
}

// compileList completes q from listArguments. validURI checks the record that a cursor names.
func compileList(call *engine.Call, q index.Query, validURI func(string) bool) (l list, err error) {
	args := call.Args
	p := paging{order: q.Order, backward: args.Has("last") || args.Text("before") != ""}
	size, cursor := args.Int("first"), args.Text("after")
	if p.backward {
		if cursor != "" || call.Given("first") {
			return l, errors.New("page with first and after, or with last and before, but not with both")
		}
		size, cursor, q.Order.Ascending = args.Int("last"), args.Text("before"), !q.Order.Ascending
	}
	q.First, q.LatestBy, p.resumed = PageSize(size, maxPage), args.Texts("latestBy"), cursor != ""
	if len(q.LatestBy) > maxLatestBy {
		return l, engine.Errorf(FilterTooLarge, "latestBy takes at most %d paths", maxLatestBy)
	}
	q.After, err = DecodeCursor(cursor, orderTag(p.order), validURI)
	if err != nil {
		return l, err
	}
	selection, err := Snapshot(call).Select(call.Context, q)
	return list{Selection: selection, paging: p}, err
}

func answer(l list, err error) engine.Value {
	if err != nil {
		return engine.Fail(err)
	}
	return engine.Of(&l)
}

// Shrink implements engine.Page.
func (l *list) Shrink() bool { return l.page != nil && l.page.Shrink() }

// fromPage resolves a field that needs the records themselves.
func fromPage(get func(*Page[index.Entry]) engine.Value) func(*list) engine.Value {
	return func(l *list) engine.Value {
		if l.page != nil {
			return get(l.page)
		}
		found, err := l.Page()
		if err != nil {
			return engine.Fail(err)
		}
		p, tag := l.paging, orderTag(l.paging.order)
		l.page = &Page[index.Entry]{
			Nodes: found.Entries, More: found.More, Resumed: p.resumed, backward: p.backward,
			Cursor: func(e index.Entry) string { return EncodeCursor(tag, e.Cursor(p.order)) },
		}
		if p.backward {
			slices.Reverse(l.page.Nodes)
			l.page.More, l.page.Resumed = l.page.Resumed, l.page.More
		}
		return get(l.page)
	}
}

func counted(count int, err error) engine.Value {
	if err != nil {
		return engine.Fail(err)
	}
	return engine.Int(count)
}

// defineRecordConnection defines a connection of records, with their counts and groups.
func (b *Builder) defineRecordConnection(name, edgeName, nodeName string, node func(index.Entry) engine.Value) {
	connection := engine.Define[*list](b.Builder, name, describeConnection(nodeName))
	connection.Get("edges: ["+edgeName+"!]!", edgesDescription, fromPage((*Page[index.Entry]).edges))
	connection.Get("pageInfo: PageInfo!", pageInfoDescription, fromPage((*Page[index.Entry]).info))
	connection.Get("totalCount: Int!", "All that match, whatever the cursor.", func(l *list) engine.Value { return counted(l.Count()) })
	connection.Get("authorCount: Int!", "How many accounts wrote those.", func(l *list) engine.Value { return counted(l.CountAuthors()) })
	connection.Field("groups: [Group!]!", "All that match, grouped by a value. The largest come first, and ties go by value.", groups,
		engine.Declare("by: String!", "A path such as subject or tags, or did. A record counts once for each distinct value that it has there."),
		engine.Declare("first: Int", "How many groups, up to the server's limit. The default is 20, or all with interval."),
		engine.Declare("sortBy: GroupSortField = COUNT", "What makes a group large. It has no effect with interval."),
		engine.Declare("interval: GroupInterval", "Groups a datetime by this span. The earliest then come first, and an empty span has no group."))
	defineEdge(b.Builder, edgeName, nodeName, node)
}

func groups(call *engine.Call, l *list) engine.Value {
	args := call.Args
	by := index.Grouping{
		By: args.Text("by"), First: PageSize(args.Int("first"), maxPage), Interval: index.Interval(args.Text("interval")),
		ByAuthors: args.Text("sortBy") == "AUTHOR_COUNT",
	}
	// A chart that ended early would lack its newest end, with nothing to say so.
	if by.Interval != "" && (args.Int("first") <= 0 || args.Int("first") > maxPage) {
		by.First = maxPage + 1
	}
	found, err := l.Groups(by)
	if len(found) > maxPage {
		err = fmt.Errorf("there are more than %d groups; narrow the list, or take a longer interval", maxPage)
	}
	if err != nil {
		return engine.Fail(err)
	}
	return engine.List(found, engine.Of[index.Group])
}

func (b *Builder) defineGroups() {
	group := engine.Define[index.Group](b.Builder, "Group", "The records of a list that have one value.")
	group.Get("value: String!", "That value, as text. A time is in UTC, and with interval it is the start of the span.", func(g index.Group) engine.Value {
		return engine.String(g.Value)
	})
	group.Get("count: Int!", "How many records have it.", func(g index.Group) engine.Value { return engine.Int(g.Count) })
	group.Get("authorCount: Int!", "How many accounts wrote those.", func(g index.Group) engine.Value { return counted(g.CountAuthors()) })
	group.Field("record: "+anyRecord, "The record that the value names, if it is an AT URI and that is served.", func(call *engine.Call, g index.Group) engine.Value {
		return b.served(call, g.Value)
	})
	group.Field("account: "+issuerType, "The account that the value names, if it is a DID.", func(call *engine.Call, g index.Group) engine.Value {
		return account(call, g.Value)
	})
	b.Enum("GroupSortField", "What makes a group large.",
		engine.Declare("COUNT", "Its records."), engine.Declare("AUTHOR_COUNT", "The accounts that wrote them."))
	b.Enum("GroupInterval", "A span of the calendar, in UTC.",
		engine.Declare(string(index.Hour), "An hour."), engine.Declare(string(index.Day), "A day."),
		engine.Declare(string(index.Week), "A week, from Monday."), engine.Declare(string(index.Month), "A month."))
}
