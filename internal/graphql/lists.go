package graphql

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

// The limits of a list.
const (
	defaultPage = 20
	maxPage     = 1000
	maxValues   = 1000 // of authors, in and ini
	maxLabels   = 50
	maxLatestBy = 8
)

// PageSize cuts the size that is asked for to a limit. One that is not positive is the default.
func PageSize(asked, limit int) int { return min(cmp.Or(max(asked, 0), defaultPage), limit) }

// atMost fails if a count is past its limit, which is the operand of format.
func atMost(limit, count int, format string) error {
	if count > limit {
		return engine.Errorf(FilterTooLarge, format, limit)
	}
	return nil
}

func limitAuthors(authors []string) error {
	if len(authors) > maxValues {
		return engine.Errorf(TooManyAuthors, "authors takes at most %d values", maxValues)
	}
	return nil
}

var byAuthors = engine.Declare("authors: [String!]", "Written by any of these DIDs, of which there may be 1,000. An empty list matches nothing.")

// listArguments are those of every list of records.
func listArguments(first string) []engine.Declaration {
	return []engine.Declaration{
		engine.Declare("first: Int = "+first, "The size of the page: at most 1,000, and 20 if it is not positive. A page of large records ends early."),
		engine.Declare("after: String", "The cursor that the page follows, from the same list and order."),
		engine.Declare("last: Int", "The size of a page from the other end, in place of first."),
		engine.Declare("before: String", "The cursor that the page comes before, in place of after."),
		engine.Declare("latestBy: [String!]", "Only the newest record for each combination of up to 8 paths, or of did. It is chosen after authors "+
			"and any target, and before the other filters. Records that lack a value count as having the same one. A path into an array is an error."),
	}
}

// defineList defines a collection's connection and its arguments.
func (b *Builder) defineList(c *Collection, props []property) {
	c.connection = b.typeNames.claim(c.name+"Connection", "")
	b.defineRecordConnection(c.connection, b.typeNames.claim(c.name+"Edge", ""), c.name, engine.Of[index.Entry])
	b.defineWhere(c, props)
	c.arguments = append(listArguments("20"), c.whereArgument(), byAuthors,
		engine.Declare("labels: [String!]", "Has any of up to 50 labels. An empty list is no filter."),
		engine.Declare("excludeLabels: [String!]", "Has none of up to 50 labels, not even from its own author. An empty list is no filter."),
		engine.Declare("authorLabels: [String!]", "Its author's account has any of up to 50 labels. An empty list is no filter."),
		engine.Declare("excludeAuthorLabels: [String!]", "Its author's account has none of up to 50 labels. An empty list is no filter."),
		engine.Declare("search: String", "Words that must all be in its text, in any order. "+searchRules),
		engine.Declare("sortBy: "+b.defineSorts(c, props), "The order, which is sortAt if absent. Text sorts by its first 128 bytes, and ties go by URI."),
		engine.Declare("sortDirection: SortDirection = DESC", "Which end of the order comes first."))
	for _, filter := range c.filters {
		switch {
		case filter.Argument && filter.Type == index.ByBoolean:
			c.arguments = append(c.arguments, engine.Declare(filter.Name+": Boolean", describeFilter(filter)))
		case filter.Argument:
			c.arguments = append(c.arguments, engine.Declare(filter.Name+": String", describeFilter(filter)))
		}
	}
}

const searchRules = "Case, accents and stop words are ignored, and English is stemmed. Only the first 500 bytes count."

func (b *Builder) defineSorts(c *Collection, props []property) string {
	c.sorts = map[string]string{}
	values := []engine.Declaration{engine.Declare("sortAt", "Its createdAt, but at most five minutes after it was indexed. "+
		"Without one, the time in its key if that is a TID and the collection is not built in, or else the time of indexing.")}
	taken := reserve("sortAt", "true", "false", "null")
	for _, p := range props {
		if p.field.Type.IsScalar() {
			value := taken.claim(p.name, "")
			values, c.sorts[value] = append(values, engine.Declare(value, p.description())), p.field.Name
			if p.field.Name == "uri" || p.field.Name == "did" || p.field.Name[0] == '.' { // which the index would take for something else
				c.sorts[value] = index.Property(p.field.Name)
			}
		}
	}
	byArrival := taken.claim("indexed_at", "")
	values, c.sorts[byArrival] = append(values, engine.Declare(byArrival, "When this version was first stored.")), index.IndexedAt
	name := b.typeNames.claim(c.name+"SortField", "")
	b.Builder.Enum(name, "What the records of "+string(c.source.NSID)+" can be sorted by.", values...)
	return name
}

func (b *Builder) addRoots(c *Collection) {
	c.root = b.rootNames.claim(strings.ToLower(c.name[:1])+c.name[1:], "Records")
	b.Root(c.root+": "+c.connection, "The records of "+string(c.source.NSID)+".", func(call *engine.Call) engine.Value {
		return answer(c.compile(call, ""))
	}, c.arguments...)
	byURI := b.rootNames.claim(c.root+"ByUri", "")
	b.Root(byURI+": "+c.name, "One record of "+string(c.source.NSID)+", or null if none is served.", func(call *engine.Call) engine.Value {
		if e := Snapshot(call).Served(call.Args.Text("uri")); e.Exists() && e.Collection() == c.source {
			return engine.Of(e)
		}
		return engine.Null
	}, engine.Declare("uri: String!", "The record's AT URI, with its author's DID or verified handle."))
}

// A list is the parent of a connection of records, wherever that hangs. It is lazy: the index
// finds the page, counts or groups only when a field that needs them is resolved.
type list struct {
	selection *index.Selection
	page      Page[index.Entry]
	filled    bool // the page has its nodes
}

// compile charges for a list of the collection, and reads its arguments. Its parent may set a path to point by, and what makes a record its own.
func (c *Collection) compile(call *engine.Call, path string, within ...index.Condition) (list, error) {
	args, where := call.Args, whereReader{where: c.where}
	q := index.Query{
		Collections: []syntax.NSID{c.source.NSID}, Path: path, Within: index.Condition{All: within},
		Authors: args.Texts("authors"), Where: where.read(args.Object("where"), 0), Search: args.Text("search"),
		Labels: args.Texts("labels"), ExcludeLabels: args.Texts("excludeLabels"),
		AuthorLabels: args.Texts("authorLabels"), ExcludeAuthorLabels: args.Texts("excludeAuthorLabels"),
		Order: index.Order{Field: c.sorts[args.Text("sortBy")], Ascending: args.Text("sortDirection") == "ASC"},
	}
	for _, filter := range c.filters {
		if filter.Argument && args.Has(filter.Name) {
			q.Where.All = append(q.Where.All, equal(filter.Name, args.Text(filter.Name)))
		}
	}
	labels := max(len(q.Labels), len(q.ExcludeLabels), len(q.AuthorLabels), len(q.ExcludeAuthorLabels))
	if err := cmp.Or(limitAuthors(q.Authors), atMost(maxLabels, labels, "a label filter takes at most %d values"), where.err); err != nil {
		return list{}, err
	}
	return compileOwn(call, q)
}

// compileOwn charges for each collection of a list, whose cursors must name a record of one of them.
func compileOwn(call *engine.Call, q index.Query) (list, error) {
	if !call.Spend(ListCost * len(q.Collections)) {
		return list{}, index.ErrRefused
	}
	return compileList(call, q, func(uri string) bool {
		return IsRecordURI(uri) && slices.Contains(q.Collections, record.Ref{URI: uri}.Collection())
	})
}

// compileList completes q from listArguments. A backward page is the first of the opposite order.
func compileList(call *engine.Call, q index.Query, validURI func(string) bool) (l list, err error) {
	args, order, tag := call.Args, q.Order, "-"+q.Order.Field
	if order.Ascending {
		tag = "+" + order.Field
	}
	size, cursor := args.Int("first"), args.Text("after")
	l.page.Cursor = func(e index.Entry) string { return EncodeCursor(tag, e.Cursor(order)) }
	l.page.backward = args.Has("last") || args.Text("before") != ""
	if l.page.backward {
		if cursor != "" || call.Given("first") {
			return l, errors.New("page with first and after, or with last and before, but not with both")
		}
		size, cursor, q.Order.Ascending = args.Int("last"), args.Text("before"), !order.Ascending
	}
	q.First, q.LatestBy, l.page.Resumed = PageSize(size, maxPage), args.Texts("latestBy"), cursor != ""
	q.After, err = DecodeCursor(cursor, tag, validURI)
	if err := cmp.Or(atMost(maxLatestBy, len(q.LatestBy), "latestBy takes at most %d paths"), err); err != nil {
		return l, err
	}
	l.selection, err = Snapshot(call).Select(call.Context, q)
	return l, err
}

func answer(l list, err error) engine.Value {
	if err != nil {
		return engine.Fail(err)
	}
	return engine.Of(&l)
}

// Shrink implements engine.Page.
func (l *list) Shrink() bool { return l.page.Shrink() }

// fromPage resolves a field that needs the records themselves.
func fromPage(get func(*Page[index.Entry]) engine.Value) func(*list) engine.Value {
	return func(l *list) engine.Value {
		if p := &l.page; !l.filled {
			found, err := l.selection.Page()
			if err != nil {
				return engine.Fail(err)
			}
			p.Nodes, p.More, l.filled = found.Entries, found.More, true
			if p.backward {
				slices.Reverse(p.Nodes)
				p.More, p.Resumed = p.Resumed, p.More
			}
		}
		return get(&l.page)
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
	type page = *Page[index.Entry]
	connection := defineConnection(b.Builder, name, edgeName, nodeName, fromPage(page.edges), fromPage(page.info), node)
	connection.Get("totalCount: Int!", "How many records match, whatever the cursor.", func(l *list) engine.Value { return counted(l.selection.Count()) })
	connection.Get("authorCount: Int!", "How many accounts wrote those.", func(l *list) engine.Value { return counted(l.selection.CountAuthors()) })
	connection.Field("groups: [Group!]!", "All that match, grouped by a value. The largest come first, and ties go by value.", groups,
		engine.Declare("by: String!", "A path of property names such as reply.parent, or did for the author. A record counts once for each distinct value that it has there."),
		engine.Declare("first: Int", "How many groups: at most 1,000. The default is 20, or with interval all, which fails if there are more."),
		engine.Declare("sortBy: GroupSortField = COUNT", "What makes a group large. It has no effect with interval."),
		engine.Declare("interval: GroupInterval", "Groups a datetime by this span, in UTC. The earliest then come first, and an empty span has no group."))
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
	found, err := l.selection.Groups(by)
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
	const asText = "That value, as text. A URL is in its normal form. A time is in UTC, and with interval it is the start of the span."
	group.Text("value: String!", asText, func(g index.Group) string { return g.Value })
	group.Get("count: Int!", "How many records have it.", func(g index.Group) engine.Value { return engine.Int(g.Count) })
	group.Get("authorCount: Int!", "How many accounts wrote those.", func(g index.Group) engine.Value { return counted(g.CountAuthors()) })
	group.Field("record: "+anyRecord, "The record that the value names, if it is an AT URI and that is served.", func(call *engine.Call, g index.Group) engine.Value {
		return b.served(call, g.Value)
	})
	group.Field("account: "+issuerType, "The account that the value names, if it is a DID.", func(call *engine.Call, g index.Group) engine.Value {
		return account(call, g.Value)
	})
	b.Builder.Enum("GroupSortField", "What makes a group large.",
		engine.Declare("COUNT", "Its records."), engine.Declare("AUTHOR_COUNT", "The accounts that wrote them."))
	b.Builder.Enum("GroupInterval", "A span of the calendar, in UTC.",
		engine.Declare(string(index.Hour), "An hour."), engine.Declare(string(index.Day), "A day."),
		engine.Declare(string(index.Week), "A week, from Monday."), engine.Declare(string(index.Month), "A month."))
}
