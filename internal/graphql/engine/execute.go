package engine

import (
	"cmp"
	"iter"

	"github.com/vektah/gqlparser/v2/ast"
)

// A step is part of a path: a key, or else an index.
type step struct {
	key   string
	index int
}

var rootTypes = map[ast.Operation]string{ast.Query: "Query", ast.Mutation: "Mutation", ast.Subscription: "Subscription"}

// execute writes the response to c.out.
func (c *Call) execute(root any) {
	top := &node{fields: []*ast.Field{{SelectionSet: c.operation.definition.SelectionSet}}}
	c.Source = c.operation.endpoint.Acquire(c)
	defer c.Source.Release()
	c.out = append(c.out[:0], `{"data":`...)
	c.complete(top, ast.NamedType(rootTypes[c.operation.definition.Operation], nil), Of(root))
	if err := c.Source.Err(); err != nil {
		c.fatal = Errorf(ServerBusy, "%v; try again", err)
	}
	if c.fatal != nil {
		c.out, c.errs = append(c.out[:0], `{"data":null`...), []*Error{c.fatal}
	}
	if c.errs != nil {
		c.out = appendErrors(append(c.out, ','), c.errs)
	}
	c.out = append(c.out, '}')
}

// complete writes v, or null in its place. It reports false if that null must
// take its parent with it.
func (c *Call) complete(n *node, t *ast.Type, v Value) bool {
	written := len(c.out)
	switch v.kind {
	case stringValue:
		c.out = appendQuoted(c.out, v.text)
		return true
	case rawValue:
		c.out = append(c.out, v.text...)
		return true
	case objectValue:
		whole := c.object(c.operation.children(n, cmp.Or(v.text, t.NamedType)), v.ref)
		if whole {
			return true
		}
	case listValue:
		whole := c.list(n, t.Elem, v.ref.(iter.Seq[Value]))
		if whole {
			return true
		}
	case failedValue:
		c.report(n, v.ref.(error))
	case nullValue:
		if field := n.fields[0]; t.NonNull {
			c.report(n, Errorf(internal, "Cannot return null for non-nullable field %s.%s.", field.ObjectDefinition.Name, field.Name))
		}
	}
	c.out = append(c.out[:written], "null"...)
	return !t.NonNull
}

func (c *Call) object(nodes []*node, parent any) bool {
	c.out = append(c.out, '{')
	depth := len(c.path)
	for i, n := range nodes {
		if i > 0 {
			c.out = append(c.out, ',')
		}
		c.out = append(append(append(c.out, '"'), n.key...), '"', ':')
		c.node, c.Args, c.path = n, n.args, append(c.path[:depth], step{key: n.key})
		completed := c.complete(n, n.of, n.resolve(c, parent))
		if !completed || !c.withinLimits() {
			return false
		}
	}
	c.out = append(c.out, '}')
	return true
}

func (c *Call) list(n *node, of *ast.Type, items iter.Seq[Value]) bool {
	c.out = append(c.out, '[')
	depth, i := len(c.path), 0
	for item := range items {
		if i > 0 {
			c.out = append(c.out, ',')
		}
		c.path = append(c.path[:depth], step{index: i})
		completed := c.complete(n, of, item)
		if !completed || !c.withinLimits() {
			return false
		}
		i++
	}
	c.out = append(c.out, ']')
	return true
}

func (c *Call) report(n *node, err error) {
	if !c.inTime() || len(c.errs) == maxErrors { // past the time limit, that is the cause
		return
	}
	e := coded(BadInput, err)
	for _, field := range n.fields[:min(len(n.fields), maxErrors)] {
		e.Locations = append(e.Locations, locate(field.Position))
	}
	for _, s := range c.path {
		if s.key != "" {
			e.Path = append(e.Path, s.key)
		} else {
			e.Path = append(e.Path, s.index)
		}
	}
	c.errs = append(c.errs, e)
}
