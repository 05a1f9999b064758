package graphql

import (
	"maps"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
)

const (
	maxWhereDepth = 3 // of _and, _or and _not within each other
	maxConditions = 20
)

// The filters by label.
const onRecord, onAuthor = "externalLabels", "authorLabels"

// noItem is the opposite of index.AnyItem.
const noItem = "none"

// A whereReader turns one where argument into a condition.
type whereReader struct {
	where      input
	conditions int
	// negated is set within an odd number of _not.
	negated bool
}

func (r *whereReader) read(where engine.Args, depth int) (c index.Condition, err error) {
	if depth > maxWhereDepth {
		return c, engine.Errorf(FilterTooLarge, "_and, _or and _not nest at most %d deep", maxWhereDepth)
	}
	before := r.conditions
	for _, name := range slices.Sorted(maps.Keys(where)) {
		var parts []index.Condition
		switch field := r.where.fields[name]; {
		case name == "_and":
			parts, err = r.branches(where.Objects(name), depth)
		case name == "_or":
			c.Any, err = r.alternatives(where.Objects(name), depth)
		case name == "_not":
			parts, err = r.negation(where.Object(name), depth)
		case field.name == labelFilter:
			parts, err = r.labelTests(field.indexed == onAuthor, where.Object(name))
		default:
			parts, err = r.tests(field.indexed, field.input, where.Object(name))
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

// alternatives reads an _or, which is no condition if its branches have none.
// Within _not, a branch with no condition must leave nothing out, and so is passed over.
func (r *whereReader) alternatives(list []engine.Args, depth int) ([]index.Condition, error) {
	parts, err := r.branches(list, depth)
	switch {
	case len(parts) > 0 && isEmpty(index.Condition{All: parts}):
		return nil, err
	case r.negated:
		return slices.DeleteFunc(parts, isEmpty), err
	}
	return parts, err
}

// negation is no condition if it has none, as when its operands are null.
func (r *whereReader) negation(where engine.Args, depth int) ([]index.Condition, error) {
	if where == nil {
		return nil, nil
	}
	r.negated = !r.negated
	c, err := r.read(where, depth+1)
	r.negated = !r.negated
	if isEmpty(c) {
		return nil, err
	}
	c.Not = true
	return []index.Condition{c}, err
}

func isEmpty(c index.Condition) bool {
	return c.Field == "" && c.Label == nil && c.Any == nil && !slices.ContainsFunc(c.All, func(part index.Condition) bool { return !isEmpty(part) })
}

// tests reads what an input asks of the value at a field. All must hold. The zero input has only operators.
func (r *whereReader) tests(field string, of input, args engine.Args) (parts []index.Condition, err error) {
	for _, name := range slices.Sorted(maps.Keys(args)) {
		var more []index.Condition
		switch inner, isProperty := of.fields[name]; {
		case isProperty:
			more, err = r.tests(field+inner.indexed, inner.input, args.Object(name))
		case index.Op(name) == index.AnyItem || name == noItem:
			more, err = r.anyItem(field, *of.items, args.Object(name), name == noItem)
		case index.Op(name) == index.LinkedFrom:
			more, err = r.linkedFrom(field, args.Object(name))
		default:
			more, err = r.comparison(field, index.Op(name), operands(args, name))
		}
		if err != nil {
			return nil, err
		}
		parts = append(parts, more...)
	}
	return parts, nil
}

// anyItem is no condition if it asks nothing of the item.
func (r *whereReader) anyItem(field string, items input, args engine.Args, not bool) ([]index.Condition, error) {
	item, err := r.tests("", items, args)
	if item == nil {
		return nil, err
	}
	return []index.Condition{{Field: field, Op: index.AnyItem, Item: item, Not: not}}, nil
}

func (r *whereReader) linkedFrom(field string, args engine.Args) ([]index.Condition, error) {
	if args == nil {
		return nil, nil
	}
	r.conditions++
	authors, err := readAuthors(args)
	links := &index.Links{Collection: syntax.NSID(args.Text("collection")), Path: args.Text("path"), Authors: authors}
	return []index.Condition{{Field: field, Op: index.LinkedFrom, Links: links}}, err
}

// operands keeps a list that is given for one value whole, so that it is refused. The
// validator lets any literal pass for an Int64 or a DateTime.
func operands(args engine.Args, name string) []string {
	if op := index.Op(name); op == index.In || op == index.InFold || !args.Has(name) {
		return args.Texts(name)
	}
	return []string{args.Text(name)}
}

func (r *whereReader) comparison(field string, op index.Op, values []string) ([]index.Condition, error) {
	if len(values) > maxValues {
		return nil, engine.Errorf(FilterTooLarge, "%s takes at most %d values", op, maxValues)
	}
	if values == nil {
		return nil, nil
	}
	r.conditions++
	return []index.Condition{{Field: field, Op: op, Values: values}}, nil
}
