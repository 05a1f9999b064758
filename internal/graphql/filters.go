package graphql

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/lexicon"
)

// The types that have operators. Their fields are spelled as each index.Op is.
const (
	filterSuffix   = "FilterInput"
	stringFilter   = "StringFilterInput"
	integerFilter  = "IntFilterInput"
	dateTimeFilter = "DateTimeFilterInput"
	booleanFilter  = "BooleanFilterInput"
	didFilter      = "DIDFilterInput"
	keyFilter      = "KeyFilterInput"
	presenceFilter = "PresenceFilterInput"
	labelFilter    = "ExternalLabelWhereInput"
	linksInput     = "LinkedFromInput"
	// exact begins the name of a scalar's type where that is nested. It has the same operators, and is kept apart for hyperindex's clients.
	exact = "Exact"
)

const (
	onRecord, onAuthor = "externalLabels", "authorLabels" // the filters by label
	noItem             = "none"                           // the opposite of index.AnyItem
	maxWhereDepth      = 3                                // of _and, _or and _not within each other
	maxConditions      = 20
)

var (
	scalarFilters   = map[string]string{"String": stringFilter, "Int64": integerFilter, "DateTime": dateTimeFilter, "Boolean": booleanFilter}
	promotedFilters = map[index.FilterType]string{
		index.ByDID: didFilter, index.ByKey: keyFilter, index.ByText: stringFilter, index.ByBoolean: booleanFilter,
	}
	isNull     = engine.Declare("isNull: Boolean", "True for a value that is absent, and false for one that is there.")
	linkedFrom = engine.Declare(string(index.LinkedFrom)+": "+linksInput, "Is a URI or a DID that one of these records points at.")
)

var operatorDescriptions = map[index.Op]string{
	index.Equal: "Is this.", index.NotEqual: "Is not this, or is absent.", index.In: "Is one of these, of which there may be 1,000. An empty list matches nothing.",
	index.EqualFold: "Is this, ignoring ASCII case.", index.InFold: "Is one of these, ignoring ASCII case.",
	index.Contains: "Has this in it, ignoring case.", index.StartsWith: "Begins with this, ignoring case.",
	index.Greater: "Is above this.", index.AtLeast: "Is this or above.", index.Less: "Is below this.", index.AtMost: "Is this or below.",
}

func (b *Builder) defineFilters() {
	define := func(name, operand, description string, ops ...index.Op) {
		fields := make([]engine.Declaration, len(ops))
		for i, op := range ops {
			switch op {
			case index.IsNull:
				fields[i] = isNull
			case index.LinkedFrom:
				fields[i] = linkedFrom
			case index.In, index.InFold:
				fields[i] = engine.Declare(string(op)+": ["+operand+"!]", operatorDescriptions[op])
			default:
				fields[i] = engine.Declare(string(op)+": "+operand, operatorDescriptions[op])
			}
		}
		b.Builder.Input(name, description, fields...)
	}
	ordered := []index.Op{index.Equal, index.NotEqual, index.Greater, index.AtLeast, index.Less, index.AtMost, index.IsNull, index.In}
	for _, prefix := range []string{"", exact} {
		define(prefix+stringFilter, "String", "Tests a text. The spellings of a web URL are one value for eq, neq and in.",
			index.Equal, index.NotEqual, index.In, index.EqualFold, index.InFold, index.Contains, index.StartsWith, index.IsNull, index.LinkedFrom)
		define(prefix+integerFilter, "Int64", "Tests a whole number.", ordered...)
		define(prefix+dateTimeFilter, "DateTime", "Compares instants, whatever their zone.", ordered...)
		define(prefix+booleanFilter, "Boolean", "Tests a boolean.", index.Equal, index.IsNull)
	}
	define(didFilter, "String", "Tests a DID.", index.Equal, index.In, index.LinkedFrom)
	define(keyFilter, "String", "Tests a URI or another name, as a whole.", index.Equal, index.In, index.LinkedFrom)
	define(presenceFilter, "", "Tests a value that has no one type or no properties to test.", index.IsNull, index.LinkedFrom)
	b.Builder.Input(linksInput, "Chooses some records, for what they point at.",
		engine.Declare("collection: String!", "The NSID of their collection."), byPath, byAuthors)
	b.Builder.Enum("SortDirection", "Which end of an order comes first.",
		engine.Declare("ASC", "The lowest or oldest."), engine.Declare("DESC", "The highest or newest."))
}

// An input is a type that tests a value. Those of its fields that are no operators lead to other inputs.
type input struct {
	name   string
	fields map[string]inputField
	items  *input // of an array, through any and none
}

type inputField struct {
	of input
	// indexed is its index.Condition's Field, or the next part of that.
	indexed string
}

func describeFilter(filter index.Filter) string {
	return cmp.Or(filter.Description, "A filter that the collection's app adds.")
}

func (c *Collection) whereArgument() engine.Declaration {
	return engine.Declare("where: "+c.where.name, "Up to 20 conditions that every record must meet. A null operand sets none.")
}

func (b *Builder) defineWhere(c *Collection, props []property) {
	c.where = input{name: b.typeNames.claim(c.name+"WhereInput", ""), fields: map[string]inputField{}}
	taken := reserve("_and", "_or", "_not")
	var fields []engine.Declaration
	add := func(name, description, indexed string, of input) {
		name = taken.claim(name, "")
		c.where.fields[name] = inputField{of, indexed}
		fields = append(fields, engine.Declare(name+": "+of.name, description))
	}
	add("uri", "The record's AT URI.", "uri", input{name: stringFilter})
	add("did", "Its author's DID.", "did", input{name: didFilter})
	for _, filter := range c.filters {
		add(filter.Name, describeFilter(filter), filter.Name, input{name: promotedFilters[filter.Type]})
	}
	for _, p := range props {
		if p.field.Type.IsScalar() {
			add(p.name, p.description(), index.Property(p.field.Name), input{name: scalarFilters[scalarType(p.field.Type)]})
		} else if isFilterable(p) {
			add(p.name, p.description(), index.Property(p.field.Name), b.nestedInput(p.field.Type, c.name+pascal(p.field.Name)))
		}
	}
	add(onRecord, "The labels on the record.", onRecord, input{name: labelFilter})
	add(onAuthor, "The labels on its author's account.", onAuthor, input{name: labelFilter})
	fields = append(fields,
		engine.Declare("_and: ["+c.where.name+"!]", "All of these hold. _and, _or and _not nest up to 3 deep."),
		engine.Declare("_or: ["+c.where.name+"!]", "One of these holds. An empty list matches nothing."),
		engine.Declare("_not: "+c.where.name, "This does not hold."))
	b.Builder.Input(c.where.name, "Conditions on a record of "+string(c.source.NSID)+". All that are given must hold.", fields...)
}

// isFilterable is false where a path could not tell one property from two.
func isFilterable(p property) bool { return !strings.Contains(p.field.Name, ".") }

// nestedInput defines the input of a value that is no top-level scalar. One with no name of its own is named for its path.
func (b *Builder) nestedInput(t *lexicon.Type, path string) input {
	switch {
	case t.IsScalar():
		return input{name: exact + scalarFilters[scalarType(t)]}
	case t.Kind == lexicon.Array:
		return b.arrayInput(b.nestedInput(t.Items, path+"Items"))
	case t.Kind == lexicon.Object:
		return b.objectInput(t, cmp.Or(b.names[t], path), t)
	case t.Objects() != nil:
		return b.objectInput(t, path, t.Objects()...)
	}
	return input{name: presenceFilter}
}

func (b *Builder) arrayInput(items input) input {
	if b.arrayInputs[items.name] == "" {
		name := b.typeNames.claim(strings.TrimSuffix(items.name, filterSuffix)+"Array"+filterSuffix, "")
		b.arrayInputs[items.name] = name
		b.Builder.Input(name, "Tests a list. An empty one is not null.", isNull,
			engine.Declare("any: "+items.name, "One item satisfies all of this."),
			engine.Declare(noItem+": "+items.name, "No item satisfies all of this, or the list is absent."))
	}
	return input{name: b.arrayInputs[items.name], items: &items}
}

// objectInput has the properties of an object, or of all the members of a union.
// Where those disagree on a property's type, it can only ask whether that is there, or is linked.
func (b *Builder) objectInput(t *lexicon.Type, path string, objects ...*lexicon.Type) input {
	if known, defined := b.objectInputs[t]; defined {
		return known
	}
	in := input{name: b.typeNames.claim(legal(path)+filterSuffix, ""), fields: map[string]inputField{}}
	fields, own := []engine.Declaration{isNull}, reserve(string(index.IsNull))
	if slices.ContainsFunc(objects, func(object *lexicon.Type) bool { return len(object.At("uri"))+len(object.At("did")) > 0 }) {
		fields, own[string(index.LinkedFrom)] = append(fields, linkedFrom), true
	}
	b.objectInputs[t] = in // ahead of its fields, which may lead back to it
	var merged lexicon.Type
	inputs := map[string]input{}
	for _, object := range objects {
		for _, field := range object.Fields {
			of := b.nestedInput(field.Type, cmp.Or(b.names[object], path)+pascal(field.Name))
			if first, seen := inputs[field.Name]; !seen {
				merged.Fields = append(merged.Fields, field)
			} else if first.name != of.name {
				of = input{name: presenceFilter}
			}
			inputs[field.Name] = of
		}
	}
	for _, p := range properties(&merged, own) {
		if isFilterable(p) {
			in.fields[p.name] = inputField{inputs[p.field.Name], index.Property(p.field.Name)}
			fields = append(fields, engine.Declare(p.name+": "+inputs[p.field.Name].name, p.description()))
		}
	}
	b.Builder.Input(in.name, "Conditions on the properties of "+path+". All that are given must hold.", fields...)
	return in
}

// A whereReader turns one where argument into a condition. It keeps its first error, after which its results are of no use.
//
// A null operand sets no condition, so that a client can leave a variable out. Nor does a group
// of only such operands, even within _not, where a condition that always holds would leave nothing.
type whereReader struct {
	where      input
	conditions int
	negated    bool // within an odd number of _not
	err        error
}

func (r *whereReader) check(err error) { r.err = cmp.Or(r.err, err) }

func (r *whereReader) read(where engine.Args, depth int) (c index.Condition) {
	r.check(atMost(maxWhereDepth, depth, "_and, _or and _not nest at most %d deep"))
	if r.err != nil {
		return c
	}
	before := r.conditions
	for _, name := range slices.Sorted(maps.Keys(where)) {
		switch field := r.where.fields[name]; {
		case name == "_and":
			c.All = append(c.All, r.branches(where.Objects(name), depth)...)
		case name == "_or":
			c.Any = r.alternatives(where.Objects(name), depth)
		case name == "_not":
			c.All = append(c.All, r.negation(where.Object(name), depth)...)
		case field.of.name == labelFilter:
			c.All = append(c.All, r.labelTests(field.indexed == onAuthor, where.Object(name))...)
		default:
			c.All = append(c.All, r.tests(field.indexed, field.of, where.Object(name))...)
		}
	}
	r.conditions = max(r.conditions, before+1) // an empty branch is work for the index too
	r.check(atMost(maxConditions, r.conditions, "where takes at most %d conditions"))
	return c
}

// branches is nil only for null, since an empty _or matches nothing.
func (r *whereReader) branches(list []engine.Args, depth int) (parts []index.Condition) {
	if list != nil {
		parts = []index.Condition{}
	}
	for _, where := range list {
		if r.err == nil {
			parts = append(parts, r.read(where, depth+1))
		}
	}
	return parts
}

func (r *whereReader) alternatives(list []engine.Args, depth int) []index.Condition {
	parts := r.branches(list, depth)
	switch {
	case len(parts) > 0 && isEmpty(index.Condition{All: parts}):
		return nil
	case r.negated:
		return slices.DeleteFunc(parts, isEmpty)
	}
	return parts
}

func (r *whereReader) negation(where engine.Args, depth int) []index.Condition {
	if where == nil {
		return nil
	}
	r.negated = !r.negated
	c := r.read(where, depth+1)
	r.negated = !r.negated
	if isEmpty(c) {
		return nil
	}
	c.Not = true
	return []index.Condition{c}
}

func isEmpty(c index.Condition) bool {
	return c.Field == "" && c.Label == nil && c.Any == nil && !slices.ContainsFunc(c.All, func(part index.Condition) bool { return !isEmpty(part) })
}

// tests reads what an input asks of the value at a field. All must hold. The zero input has only operators.
func (r *whereReader) tests(field string, of input, args engine.Args) (parts []index.Condition) {
	for _, name := range slices.Sorted(maps.Keys(args)) {
		inner, isProperty := of.fields[name]
		switch op, operand := index.Op(name), args.Object(name); {
		case !args.Has(name) || r.err != nil:
		case isProperty:
			parts = append(parts, r.tests(field+inner.indexed, inner.of, operand)...)
		case op == index.AnyItem || op == noItem:
			if item := r.tests("", *of.items, operand); item != nil {
				parts = append(parts, index.Condition{Field: field, Op: index.AnyItem, Item: item, Not: op == noItem})
			}
		case op == index.LinkedFrom:
			links := &index.Links{Collection: syntax.NSID(operand.Text("collection")), Path: operand.Text("path"), Authors: operand.Texts("authors")}
			r.check(limitAuthors(links.Authors))
			parts = append(parts, index.Condition{Field: field, Op: op, Links: links})
			r.conditions++
		case op == index.In || op == index.InFold:
			values := args.Texts(name)
			r.check(atMost(maxValues, len(values), name+" takes at most %d values"))
			parts = append(parts, index.Condition{Field: field, Op: op, Values: values})
			r.conditions++
		default: // the validator lets any literal pass for an Int64 or a DateTime, so the index must see a list whole, and refuse it
			parts = append(parts, index.Condition{Field: field, Op: op, Values: []string{args.Text(name)}})
			r.conditions++
		}
	}
	return parts
}

func (r *whereReader) labelTests(onAuthor bool, where engine.Args) (parts []index.Condition) {
	for _, kind := range []string{"has", "none"} {
		if predicate := where.Object(kind); predicate != nil {
			source, value := r.tests("", input{}, predicate.Object("src")), r.tests("", input{}, predicate.Object("val"))
			test := &index.LabelTest{OnAuthor: onAuthor, Ended: takesEnded(predicate), Source: source, Value: value}
			parts = append(parts, index.Condition{Label: test, Not: kind == "none"})
		}
	}
	return parts
}

func equal(field, value string) index.Condition {
	return index.Condition{Field: field, Op: index.Equal, Values: []string{value}}
}
