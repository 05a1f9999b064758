package graphql

import (
	"maps"
	"slices"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
)

const (
	maxWhereDepth = 3 // of _and and _or within each other
	maxConditions = 20
)

// The types that hold operators. Their fields are spelled as each index.Op is.
const (
	stringFilter   = "StringFilterInput"
	integerFilter  = "IntFilterInput"
	dateTimeFilter = "DateTimeFilterInput"
	booleanFilter  = "BooleanFilterInput"
	didFilter      = "DIDFilterInput"
	keyFilter      = "KeyFilterInput"
)

var (
	scalarFilters   = map[string]string{"String": stringFilter, "Int64": integerFilter, "DateTime": dateTimeFilter, "Boolean": booleanFilter}
	promotedFilters = map[index.FilterType]string{
		index.ByDID: didFilter, index.ByKey: keyFilter, index.ByText: stringFilter, index.ByBoolean: booleanFilter,
	}
)

func takesList(op index.Op) bool { return op == index.In || op == index.InFold }

func (b *Builder) defineFilters() {
	define := func(name, operand, description string, ops ...index.Op) {
		fields := make([]engine.Input, len(ops))
		for i, op := range ops {
			fields[i].Signature = string(op) + ": "
			switch {
			case op == index.IsNull:
				fields[i].Signature += "Boolean"
			case takesList(op):
				fields[i].Signature += "[" + operand + "!]"
			default:
				fields[i].Signature += operand
			}
		}
		b.Input(name, description, fields...)
	}
	ordered := []index.Op{index.Equal, index.NotEqual, index.Greater, index.AtLeast, index.Less, index.AtMost, index.IsNull}
	define(stringFilter, "String", "eqi and ini ignore ASCII case; contains (3 characters or more) and startsWith ignore all case.",
		index.Equal, index.NotEqual, index.In, index.EqualFold, index.InFold, index.Contains, index.StartsWith, index.IsNull)
	define(integerFilter, "Int64", "", append(ordered, index.In)...)
	define(dateTimeFilter, "DateTime", "Compares instants, whatever their zone.", ordered...)
	define(booleanFilter, "Boolean", "", index.Equal, index.IsNull)
	define(didFilter, "String", "", index.Equal, index.In)
	define(keyFilter, "String", "", index.Equal, index.In)
	b.Enum("SortDirection", "", "ASC", "DESC")
}

func (b *Builder) defineWhere(c *Collection, props []property) string {
	name, taken := b.typeNames.claim(c.name+"WhereInput", ""), reserve("_and", "_or")
	c.filters = map[string]string{}
	var fields []engine.Input
	add := func(name, indexed, filter, description string) {
		name = taken.claim(name, "")
		fields, c.filters[name] = append(fields, engine.Input{Signature: name + ": " + filter, Description: description}), indexed
	}
	add("uri", "uri", stringFilter, "")
	add("did", "did", didFilter, "")
	for _, filter := range c.rules.Filters {
		add(filter.Name, filter.Name, promotedFilters[filter.Type], filter.Description)
	}
	for _, p := range props {
		if p.Type.IsScalar() && c.filters[p.Name] != p.Name {
			add(p.name, p.Name, scalarFilters[scalarType(p.Type)], "")
		}
	}
	b.Input(name, "", append(fields, engine.Input{Signature: "_and: [" + name + "!]"}, engine.Input{Signature: "_or: [" + name + "!]"})...)
	return name
}

// A whereReader turns one where argument into a condition.
type whereReader struct {
	filters    map[string]string
	conditions int
}

func (r *whereReader) read(where engine.Args, depth int) (c index.Condition, err error) {
	if depth > maxWhereDepth {
		return c, engine.Errorf(FilterTooLarge, "_and and _or nest at most %d deep", maxWhereDepth)
	}
	before := r.conditions
	for _, name := range slices.Sorted(maps.Keys(where)) {
		var parts []index.Condition
		switch name {
		case "_and":
			parts, err = r.branches(where.Objects(name), depth)
		case "_or":
			c.Any, err = r.branches(where.Objects(name), depth)
		default:
			parts, err = r.comparisons(r.filters[name], where.Object(name))
		}
		c.All = append(c.All, parts...)
		if err != nil {
			return c, err
		}
	}
	// An empty branch is work for the index too.
	r.conditions = max(r.conditions, before+1)
	if r.conditions > maxConditions {
		return c, engine.Errorf(FilterTooLarge, "where takes at most %d conditions", maxConditions)
	}
	return c, nil
}

func (r *whereReader) branches(list []engine.Args, depth int) (parts []index.Condition, err error) {
	if list != nil {
		parts = []index.Condition{}
	}
	for _, where := range list {
		part, err := r.read(where, depth+1)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return parts, nil
}

func (r *whereReader) comparisons(field string, operators engine.Args) (parts []index.Condition, err error) {
	for _, op := range slices.Sorted(maps.Keys(operators)) {
		values := operators.Texts(op)
		if len(values) > maxValues {
			return nil, engine.Errorf(FilterTooLarge, "%s takes at most %d values", op, maxValues)
		}
		if values != nil {
			parts = append(parts, index.Condition{Field: field, Op: index.Op(op), Values: values})
			r.conditions++
		}
	}
	return parts, nil
}
