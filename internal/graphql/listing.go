package graphql

import (
	"cmp"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

// The limits of a list.
const (
	defaultPage = 20
	MaxPage     = 100  // the most that a page holds
	maxValues   = 1000 // of authors, in and ini
	maxLabels   = 50
)

// defineListing defines a collection's connection and its arguments.
func (b *Builder) defineListing(c *Collection, props []property) {
	c.connection = b.typeNames.claim(c.name+"Connection", "")
	connection := DefineConnection[index.Entry](b.Builder, c.connection, b.typeNames.claim(c.name+"Edge", ""), c.name)
	connection.Get("totalCount: Int!", "All that match, whatever the cursor.", func(p *Page[index.Entry]) engine.Value {
		return engine.Int(p.total)
	})
	c.arguments = []engine.Input{
		{Signature: "first: Int = 20"},
		{Signature: "after: String"},
		{Signature: "where: " + b.defineWhere(c, props)},
		{Signature: "authors: [String!]"},
		{Signature: "labels: [String!]"},
		{Signature: "excludeLabels: [String!]"},
		{Signature: "authorLabels: [String!]"},
		{Signature: "excludeAuthorLabels: [String!]"},
		{Signature: "search: String"},
		{Signature: "sortBy: " + b.defineSorts(c, props)},
		{Signature: "sortDirection: SortDirection = DESC"},
	}
	for _, filter := range c.rules.Filters {
		if operand := "String"; filter.Argument {
			if filter.Type == index.ByBoolean {
				operand = "Boolean"
			}
			c.arguments = append(c.arguments, engine.Input{Signature: filter.Name + ": " + operand, Description: filter.Description})
		}
	}
}

func (b *Builder) defineSorts(c *Collection, props []property) string {
	c.sorts = map[string]string{}
	values, taken := []string{"sortAt"}, reserve("sortAt", "true", "false", "null")
	for _, p := range props {
		if p.Type.IsScalar() {
			value := taken.claim(p.name, "")
			values, c.sorts[value] = append(values, value), p.Name
		}
	}
	name := b.typeNames.claim(c.name+"SortField", "")
	b.Enum(name, "", values...)
	return name
}

// list answers a connection field, within any conditions that its parent sets.
func (c *Collection) list(call *engine.Call, within ...index.Condition) engine.Value {
	q, err := c.query(call.Args)
	if err != nil {
		return engine.Fail(err)
	}
	afforded := call.Spend(ListCost)
	if !afforded {
		return engine.Null
	}
	q.Where.All = append(q.Where.All, within...)
	q.Meter = call.Visit
	found, err := c.index.Query(call.Context, q)
	if err != nil {
		return engine.Fail(err)
	}
	order, tag := q.Order, orderTag(q.Order)
	return engine.Of(&Page[index.Entry]{
		Nodes: found.Entries, More: found.More, Resumed: q.After != nil, total: found.Total,
		Cursor: func(e index.Entry) string { return EncodeCursor(tag, e.Cursor(order)) },
	})
}

func (c *Collection) query(args engine.Args) (q index.Query, err error) {
	q = index.Query{
		Collection: c.NSID, First: PageSize(args, MaxPage), Authors: args.Texts("authors"), Search: args.Text("search"),
		Labels: args.Texts("labels"), ExcludeLabels: args.Texts("excludeLabels"),
		AuthorLabels: args.Texts("authorLabels"), ExcludeAuthorLabels: args.Texts("excludeAuthorLabels"),
		Order: index.Order{Field: c.sorts[args.Text("sortBy")], Ascending: args.Text("sortDirection") == "ASC"},
	}
	if len(q.Authors) > maxValues {
		return q, engine.Errorf(TooManyAuthors, "authors takes at most %d values", maxValues)
	}
	if max(len(q.Labels), len(q.ExcludeLabels), len(q.AuthorLabels), len(q.ExcludeAuthorLabels)) > maxLabels {
		return q, engine.Errorf(FilterTooLarge, "a label filter takes at most %d values", maxLabels)
	}
	q.After, err = DecodeCursor(args.Text("after"), orderTag(q.Order), c.holds)
	if err != nil {
		return q, err
	}
	q.Where, err = (&whereReader{filters: c.filters}).read(args.Object("where"), 0)
	for _, filter := range c.rules.Filters {
		if filter.Argument && args.Has(filter.Name) {
			q.Where.All = append(q.Where.All, equal(filter.Name, args.Text(filter.Name)))
		}
	}
	return q, err
}

func (c *Collection) holds(uri string) bool {
	return IsRecordURI(uri) && record.Ref{URI: uri}.Collection() == c.NSID
}

func equal(field, value string) index.Condition {
	return index.Condition{Field: field, Op: index.Equal, Values: []string{value}}
}

// PageSize reads the argument "first".
func PageSize(args engine.Args, limit int) int {
	return min(cmp.Or(max(args.Int("first"), 0), defaultPage), limit)
}
