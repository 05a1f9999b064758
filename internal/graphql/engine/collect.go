package engine

import (
	"slices"

	"github.com/vektah/gqlparser/v2/ast"
)

// A node is one key of the response, with all that is the same for each parent.
type node struct {
	key     string
	fields  []*ast.Field  // all that merge under the key
	room    [1]*ast.Field // for them, as there is seldom a second
	of      *ast.Type
	resolve resolver
	args    Args
	// once has what Once has made.
	once any
	// below has the nodes of each object type that the field has yielded so far.
	below []selection
}

type selection struct {
	typeName string
	nodes    []*node
}

// children collects what is selected below n, once for each type.
func (o *Operation) children(n *node, typeName string) []*node {
	for _, known := range n.below {
		if known.typeName == typeName {
			return known.nodes
		}
	}
	c := collector{Operation: o, typeName: typeName}
	for _, field := range n.fields {
		c.collect(field.SelectionSet)
	}
	n.below = append(n.below, selection{typeName, c.nodes})
	return c.nodes
}

// A collector is the specification's CollectFields.
type collector struct {
	*Operation
	typeName string
	nodes    []*node
	spread   []string
}

func (c *collector) collect(set ast.SelectionSet) {
	for _, selection := range set {
		switch s := selection.(type) {
		case *ast.Field:
			if c.included(s.Directives) {
				c.add(s)
			}
		case *ast.InlineFragment:
			if c.included(s.Directives) && c.applies(s.TypeCondition) {
				c.collect(s.SelectionSet)
			}
		case *ast.FragmentSpread:
			if c.included(s.Directives) && !slices.Contains(c.spread, s.Name) && c.applies(s.Definition.TypeCondition) {
				c.spread = append(c.spread, s.Name)
				c.collect(s.Definition.SelectionSet)
			}
		}
	}
}

func (c *collector) included(directives ast.DirectiveList) bool {
	for _, directive := range directives { // only @skip and @include validate here
		condition, _ := directive.Arguments.ForName("if").Value.Value(c.variables)
		if (condition == true) == (directive.Name == "skip") {
			return false
		}
	}
	return true
}

func (c *collector) applies(condition string) bool {
	return condition == "" || condition == c.typeName ||
		slices.ContainsFunc(c.schema.types.PossibleTypes[condition], func(t *ast.Definition) bool { return t.Name == c.typeName })
}

func (c *collector) add(field *ast.Field) {
	for _, n := range c.nodes {
		if n.key == field.Alias {
			n.fields = append(n.fields, field)
			return
		}
	}
	n := &node{key: field.Alias, of: field.Definition.Type, resolve: c.schema.resolvers[coordinate{c.typeName, field.Name}]}
	n.fields = append(n.room[:0], field)
	var err error
	n.args, err = c.evaluate(field)
	if err != nil {
		n.resolve = always(Fail(err))
	} else if field.Name == "__typename" {
		n.resolve = always(String(c.typeName))
	}
	c.nodes = append(c.nodes, n)
}

func always(v Value) resolver { return func(*Call, any) Value { return v } }

// Once returns what compute gave for the first parent of the field being resolved. Its arguments are the same for all.
func Once[T any](c *Call, compute func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	if c.node.once == nil {
		value, err := compute()
		c.node.once = result{value, err}
	}
	made := c.node.once.(result)
	return made.value, made.err
}
