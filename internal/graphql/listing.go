package graphql

import (
	"cmp"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

const (
	defaultPage = 20
	maxPage     = 100
	maxValues   = 1000 // of authors, in and ini
	maxLabels   = 50
)

// defineListing defines a collection's connection and its arguments.
func (b *builder) defineListing(c *collection, props []property) {
	c.connection = b.typeNames.claim(c.name+"Connection", "")
	connection := defineConnection[*index.Entry](&b.Builder, c.connection, b.typeNames.claim(c.name+"Edge", ""), c.name)
	connection.Get("totalCount: Int!", "All that match, whatever the cursor.", func(p *page[*index.Entry]) engine.Value {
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
	for _, filter := range index.Filters(c.Collection) {
		if operand := "String"; filter.Argument {
			if filter.Type == index.ByBoolean {
				operand = "Boolean"
			}
			c.arguments = append(c.arguments, engine.Input{Signature: filter.Name + ": " + operand, Description: filter.Description})
		}
	}
}

func (b *builder) defineSorts(c *collection, props []property) string {
	c.sorts = map[string]string{}
	values, taken := []string{"sortAt"}, reserve("sortAt", "true", "false", "null")
	for _, p := range props {
		if isScalar(p.Type) {
			value := taken.claim(p.name, "")
			values, c.sorts[value] = append(values, value), p.Name
		}
	}
	name := b.typeNames.claim(c.name+"SortField", "")
	b.Enum(name, "", values...)
	return name
}

// list answers a connection field, within any conditions that its parent sets.
func (c *collection) list(call *engine.Call, within ...index.Condition) engine.Value {
	q, err := c.query(call.Args)
	if err != nil {
		return engine.Fail(err)
	}
	if !call.Spend(listCost) {
		return engine.Null
	}
	q.Where.All = append(q.Where.All, within...)
	found, err := c.index.Query(call.Context, q)
	if err != nil {
		return engine.Fail(err)
	}
	order, tag := q.Order, orderTag(q.Order)
	return engine.Of(&page[*index.Entry]{
		nodes: found.Entries, more: found.More, resumed: q.After != nil, total: found.Total,
		cursor: func(e *index.Entry) string { return encodeCursor(tag, e.Cursor(order)) },
	})
}

func (c *collection) query(args engine.Args) (q index.Query, err error) {
	q = index.Query{
		Collection: c.NSID, First: pageSize(args, maxPage), Authors: args.Texts("authors"), Search: args.Text("search"),
		Labels: args.Texts("labels"), ExcludeLabels: args.Texts("excludeLabels"),
		AuthorLabels: args.Texts("authorLabels"), ExcludeAuthorLabels: args.Texts("excludeAuthorLabels"),
		Order: index.Order{Field: c.sorts[args.Text("sortBy")], Ascending: args.Text("sortDirection") == "ASC"},
	}
	if len(q.Authors) > maxValues {
		return q, engine.Errorf(tooManyAuthors, "authors takes at most %d values", maxValues)
	}
	if max(len(q.Labels), len(q.ExcludeLabels), len(q.AuthorLabels), len(q.ExcludeAuthorLabels)) > maxLabels {
		return q, engine.Errorf(filterTooLarge, "a label filter takes at most %d values", maxLabels)
	}
	if q.After, err = decodeCursor(args.Text("after"), orderTag(q.Order), c.holds); err != nil {
		return q, err
	}
	q.Where, err = (&whereReader{filters: c.filters}).read(args.Object("where"), 0)
	for _, filter := range index.Filters(c.Collection) {
		if filter.Argument && args.Has(filter.Name) {
			q.Where.All = append(q.Where.All, equal(filter.Name, args.Text(filter.Name)))
		}
	}
	return q, err
}

func (c *collection) holds(uri string) bool {
	return isRecordURI(uri) && record.Ref{URI: uri}.Collection() == c.NSID
}

func equal(field, value string) index.Condition {
	return index.Condition{Field: field, Op: index.Equal, Values: []string{value}}
}

func pageSize(args engine.Args, limit int) int {
	return min(cmp.Or(max(args.Int("first"), 0), defaultPage), limit)
}
