package graphql

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

// The limits of a list.
const (
	maxValues = 1000 // of authors, in and ini
	maxLabels = 50
)

var byAuthors = engine.Declare("authors: [String!]", "Written by any of these DIDs. An empty list matches nothing.")

// defineListing defines a collection's connection and its arguments.
func (b *Builder) defineListing(c *Collection, props []property) {
	c.connection = b.typeNames.claim(c.name+"Connection", "")
	b.defineRecordConnection(c.connection, b.typeNames.claim(c.name+"Edge", ""), c.name, engine.Of[index.Entry])
	b.defineWhere(c, props)
	c.arguments = append(listArguments("20"), []engine.Declaration{
		c.whereArgument(),
		byAuthors,
		engine.Declare("labels: [String!]", "Has any of these labels."),
		engine.Declare("excludeLabels: [String!]", "Has none of these labels."),
		engine.Declare("authorLabels: [String!]", "Its author's account has any of these labels."),
		engine.Declare("excludeAuthorLabels: [String!]", "Its author's account has none of these labels."),
		engine.Declare("search: String", "Words that must all be in its text, in any order."),
		engine.Declare("sortBy: "+b.defineSorts(c, props), "The order, which is sortAt if absent. Ties go by URI."),
		engine.Declare("sortDirection: SortDirection = DESC", "Which end of the order comes first."),
	}...)
	for _, filter := range c.filters {
		if !filter.Argument {
			continue
		}
		operand := "String"
		if filter.Type == index.ByBoolean {
			operand = "Boolean"
		}
		c.arguments = append(c.arguments, engine.Declare(filter.Name+": "+operand, describeFilter(filter)))
	}
}

func (b *Builder) defineSorts(c *Collection, props []property) string {
	c.sorts = map[string]string{}
	values := []engine.Declaration{engine.Declare("sortAt", "When the record was created, but at most five minutes after it was indexed.")}
	taken := reserve("sortAt", "true", "false", "null")
	for _, p := range props {
		if p.Type.IsScalar() {
			value := taken.claim(p.name, "")
			values, c.sorts[value] = append(values, engine.Declare(value, p.description())), p.Name
			if p.Name == "uri" || p.Name == "did" || p.Name[0] == '.' { // which the index would take for something else
				c.sorts[value] = index.Property(p.Name)
			}
		}
	}
	byArrival := taken.claim("indexed_at", "")
	values, c.sorts[byArrival] = append(values, engine.Declare(byArrival, "When this version was first stored.")), index.IndexedAt
	name := b.typeNames.claim(c.name+"SortField", "")
	b.Enum(name, "What the records of "+string(c.NSID)+" can be sorted by.", values...)
	return name
}

func (c *Collection) whereArgument() engine.Declaration {
	return engine.Declare("where: "+c.where.name, "Conditions that every record must meet.")
}

// compile charges for a list of the collection, and reads its arguments. Its parent may set a path to point by, and what makes a record its own.
func (c *Collection) compile(call *engine.Call, path string, within ...index.Condition) (list, error) {
	q, err := c.query(call.Args)
	if err != nil {
		return list{}, err
	}
	if !call.Spend(ListCost) {
		return list{}, index.ErrRefused
	}
	q.Path, q.Within.All = path, within
	return compileList(call, q, c.holds)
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
		Collections: []syntax.NSID{c.NSID}, Search: args.Text("search"),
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
	for _, filter := range c.filters {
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
