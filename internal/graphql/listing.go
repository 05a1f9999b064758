package graphql

import (
	"cmp"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

// The limits of a list.
const (
	maxValues = 1000 // of authors, in and ini
	maxLabels = 50
)

// defineListing defines a collection's connection and its arguments.
func (b *Builder) defineListing(c *Collection, props []property) {
	c.connection = b.typeNames.claim(c.name+"Connection", "")
	b.defineRecordConnection(c.connection, b.typeNames.claim(c.name+"Edge", ""), c.name)
	b.defineWhere(c, props)
	c.arguments = append(pagingArguments("20"), []engine.Input{
		{Signature: "where: " + c.where.name},
		{Signature: "authors: [String!]"},
		{Signature: "labels: [String!]"},
		{Signature: "excludeLabels: [String!]"},
		{Signature: "authorLabels: [String!]"},
		{Signature: "excludeAuthorLabels: [String!]"},
		{Signature: "search: String"},
		{Signature: "sortBy: " + b.defineSorts(c, props)},
		{Signature: "sortDirection: SortDirection = DESC"},
	}...)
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
			if p.Name == "uri" || p.Name == "did" || p.Name[0] == '.' { // which the index would take for something else
				c.sorts[value] = index.Property(p.Name)
			}
		}
	}
	byArrival := taken.claim("indexed_at", "")
	values, c.sorts[byArrival] = append(values, byArrival), index.IndexedAt
	name := b.typeNames.claim(c.name+"SortField", "")
	b.Enum(name, "", values...)
	return name
}

// list answers a connection field, within any conditions that its parent sets.
func (c *Collection) list(call *engine.Call, within ...index.Condition) engine.Value {
	q, errQuery := c.query(call.Args)
	paging, errPaging := readPaging(call, q.Order, c.maxPage, c.holds)
	if err := cmp.Or(errQuery, errPaging); err != nil {
		return engine.Fail(err)
	}
	q.Where.All = append(q.Where.All, within...)
	return paging.answer(call, q, func(q index.Query) (index.Page, error) { return c.index.Query(call.Context, q) })
}

func readAuthors(args engine.Args) ([]string, error) {
	authors := args.Texts("authors")
	if len(authors) > maxValues {
		return nil, engine.Errorf(TooManyAuthors, "authors takes at most %d values", maxValues)
	}
	return authors, nil
}

func (c *Collection) query(args engine.Args) (q index.Query, err error) {
	q = index.Query{
		Collection: c.NSID, Search: args.Text("search"),
		Labels: args.Texts("labels"), ExcludeLabels: args.Texts("excludeLabels"),
		AuthorLabels: args.Texts("authorLabels"), ExcludeAuthorLabels: args.Texts("excludeAuthorLabels"),
		Order: index.Order{Field: c.sorts[args.Text("sortBy")], Ascending: args.Text("sortDirection") == "ASC"},
	}
	q.Authors, err = readAuthors(args)
	if err != nil {
		return q, err
	}
	if max(len(q.Labels), len(q.ExcludeLabels), len(q.AuthorLabels), len(q.ExcludeAuthorLabels)) > maxLabels {
		return q, engine.Errorf(FilterTooLarge, "a label filter takes at most %d values", maxLabels)
	}
	q.Where, err = (&whereReader{where: c.where}).read(args.Object("where"), 0)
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
