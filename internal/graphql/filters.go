package graphql

import (
	"cmp"
	"slices"
	"strings"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/lexicon"
)

// The types that hold operators. Their fields are spelled as each index.Op is.
const (
	filterSuffix   = "FilterInput"
	stringFilter   = "StringFilterInput"
	integerFilter  = "IntFilterInput"
	dateTimeFilter = "DateTimeFilterInput"
	booleanFilter  = "BooleanFilterInput"
	didFilter      = "DIDFilterInput"
	keyFilter      = "KeyFilterInput"
	presenceFilter = "PresenceFilterInput"
	linksInput     = "LinkedFromInput"
	// exact begins the name of a scalar's type where that is nested. It has the same operators.
	exact = "Exact"
)

var (
	scalarFilters   = map[string]string{"String": stringFilter, "Int64": integerFilter, "DateTime": dateTimeFilter, "Boolean": booleanFilter}
	promotedFilters = map[index.FilterType]string{
		index.ByDID: didFilter, index.ByKey: keyFilter, index.ByText: stringFilter, index.ByBoolean: booleanFilter,
	}
	isNull     = engine.Declare("isNull: Boolean", "True for a value that is absent, and false for one that is there.")
	linkedFrom = engine.Declare(string(index.LinkedFrom)+": "+linksInput, "Is among what these records point at.")
)

var operatorDescriptions = map[index.Op]string{
	index.Equal: "Is this.", index.NotEqual: "Is not this, or is absent.", index.In: "Is one of these. An empty list matches nothing.",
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
		b.Input(name, description, fields...)
	}
	ordered := []index.Op{index.Equal, index.NotEqual, index.Greater, index.AtLeast, index.Less, index.AtMost, index.IsNull, index.In}
	for _, prefix := range []string{"", exact} {
		define(prefix+stringFilter, "String", "Tests a text.",
			index.Equal, index.NotEqual, index.In, index.EqualFold, index.InFold, index.Contains, index.StartsWith, index.IsNull, index.LinkedFrom)
		define(prefix+integerFilter, "Int64", "Tests a whole number.", ordered...)
		define(prefix+dateTimeFilter, "DateTime", "Compares instants, whatever their zone.", ordered...)
		define(prefix+booleanFilter, "Boolean", "Tests a boolean.", index.Equal, index.IsNull)
	}
	define(didFilter, "String", "Tests a DID.", index.Equal, index.In, index.LinkedFrom)
	define(keyFilter, "String", "Tests a URI or another name, as a whole.", index.Equal, index.In, index.LinkedFrom)
	define(presenceFilter, "", "Tests a value that has no one type or no properties to test.", index.IsNull, index.LinkedFrom)
	b.Input(linksInput, "Chooses some records, for what they point at.",
		engine.Declare("collection: String!", "The NSID of their collection."), byPath, byAuthors)
	b.Enum("SortDirection", "Which end of an order comes first.",
		engine.Declare("ASC", "The lowest or oldest."), engine.Declare("DESC", "The highest or newest."))
}

// An input is a type that tests a value. Those of its fields that are no operators lead to other inputs.
type input struct {
	name   string
	fields map[string]inputField
	items  *input // of an array, through any and none
}

type inputField struct {
	input
	// indexed is its index.Condition's Field, or the next part of that.
	indexed string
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
		if p.Type.IsScalar() {
			add(p.name, p.description(), index.Property(p.Name), input{name: scalarFilters[scalarType(p.Type)]})
		} else if isFilterable(p) {
			add(p.name, p.description(), index.Property(p.Name), b.nestedInput(p.Type, c.name+pascal(p.Name)))
		}
	}
	add(onRecord, "The labels on the record.", onRecord, input{name: labelFilter})
	add(onAuthor, "The labels on its author's account.", onAuthor, input{name: labelFilter})
	fields = append(fields,
		engine.Declare("_and: ["+c.where.name+"!]", "All of these hold."),
		engine.Declare("_or: ["+c.where.name+"!]", "One of these holds. An empty list matches nothing."),
		engine.Declare("_not: "+c.where.name, "This does not hold."))
	b.Input(c.where.name, "Conditions on a record of "+string(c.NSID)+". All that are given must hold.", fields...)
}

// isFilterable is false where a path could not tell one property from two.
func isFilterable(p property) bool { return !strings.Contains(p.Name, ".") }

// nestedInput defines the input of a value that is no top-level scalar. One with no name of its own is named for its place.
func (b *Builder) nestedInput(t *lexicon.Type, place string) input {
	switch {
	case t.IsScalar():
		return input{name: exact + scalarFilters[scalarType(t)]}
	case t.Kind == lexicon.Array:
		return b.arrayInput(b.nestedInput(t.Items, place+"Items"))
	case t.Kind == lexicon.Object:
		return b.objectInput(t, cmp.Or(b.names[t], place), t)
	case t.Objects() != nil:
		return b.objectInput(t, place, t.Objects()...)
	}
	return input{name: presenceFilter}
}

func (b *Builder) arrayInput(items input) input {
	if b.arrayInputs[items.name] == "" {
		name := b.typeNames.claim(strings.TrimSuffix(items.name, filterSuffix)+"Array"+filterSuffix, "")
		b.arrayInputs[items.name] = name
		b.Input(name, "Tests a list. An empty one is not null.", isNull,
			engine.Declare("any: "+items.name, "One item satisfies all of this."),
			engine.Declare(noItem+": "+items.name, "No item satisfies all of this, or the list is absent."))
	}
	return input{name: b.arrayInputs[items.name], items: &items}
}

// objectInput has the properties of an object, or of all the members of a union.
// Where those disagree on a property's type, it can only ask whether that is there, or is linked.
func (b *Builder) objectInput(t *lexicon.Type, place string, objects ...*lexicon.Type) input {
	if known, defined := b.objectInputs[t]; defined {
		return known
	}
	in := input{name: b.typeNames.claim(legal(place)+filterSuffix, ""), fields: map[string]inputField{}}
	fields, own := []engine.Declaration{isNull}, reserve(string(index.IsNull))
	if slices.ContainsFunc(objects, func(object *lexicon.Type) bool { return len(object.At("uri"))+len(object.At("did")) > 0 }) {
		fields, own[string(index.LinkedFrom)] = append(fields, linkedFrom), true
	}
	b.objectInputs[t] = in // ahead of its fields, which may lead back to it
	var merged lexicon.Type
	inputs := map[string]input{}
	for _, object := range objects {
		for _, field := range object.Fields {
			of := b.nestedInput(field.Type, cmp.Or(b.names[object], place)+pascal(field.Name))
			if earlier, seen := inputs[field.Name]; !seen {
				merged.Fields = append(merged.Fields, field)
			} else if earlier.name != of.name {
				of = input{name: presenceFilter}
			}
			inputs[field.Name] = of
		}
	}
	for _, p := range properties(&merged, own) {
		if isFilterable(p) {
			in.fields[p.name] = inputField{inputs[p.Name], index.Property(p.Name)}
			fields = append(fields, engine.Declare(p.name+": "+inputs[p.Name].name, p.description()))
		}
	}
	b.Input(in.name, "Conditions on the properties of "+place+". All that are given must hold.", fields...)
	return in
}
