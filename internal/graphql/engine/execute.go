package engine

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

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
	start, rootType := c.mark(), ast.NamedType(rootTypes[c.operation.definition.Operation], nil)
	c.complete(top, rootType, Of(root))
	if c.fatal == errTooLarge {
		c.tight = true
		c.rewind(start)
		c.complete(top, rootType, Of(root))
	}
	if err := c.Source.Err(); err != nil {
		c.fatal = Busy(fmt.Errorf("%w; try again", err))
	}
	if c.fatal != nil {
		c.out, c.errs = append(c.out[:0], `{"data":null`...), []*Error{c.fatal}
	}
	if len(c.errs) > 0 {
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
		write := c.object
		if c.tight {
			write = c.fit
		}
		if write(c.operation.children(n, cmp.Or(v.text, t.NamedType)), v.ref) {
			return true
		}
	case listValue:
		if c.list(n, t.Elem, v.ref.(iter.Seq[Value])) {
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
		if !c.complete(n, n.of, n.resolve(c, parent)) || !c.withinLimits() {
			return false
		}
	}
	c.out = append(c.out, '}')
	return true
}

// A Page is an object that can do with fewer items. Shrink reports false if it has only one.
type Page interface{ Shrink() bool }

// fit is object, but writes a page again with fewer items until it takes at most half of the room that is left.
// Writing all of it again keeps its cursors true, whichever end it is read from and wherever they are selected.
func (c *Call) fit(nodes []*node, parent any) bool {
	page, isPage := parent.(Page)
	for start, room := c.mark(), c.room(); ; c.rewind(start) {
		whole := c.object(nodes, parent)
		tooLarge := c.fatal == errTooLarge || c.fatal == nil && c.room() < room/2
		if !isPage || !tooLarge || !page.Shrink() {
			return whole
		}
	}
}

// A mark is how far a call had come.
type mark struct{ out, path, errs, rows int }

func (c *Call) mark() mark { return mark{len(c.out), len(c.path), len(c.errs), c.spent.rows} }

func (c *Call) rewind(to mark) {
	c.out, c.path, c.errs = c.out[:to.out], c.path[:to.path], slices.Delete(c.errs, to.errs, len(c.errs))
	c.checked, c.spent.rows, c.fatal = to.out, to.rows, nil
}

func (c *Call) list(n *node, of *ast.Type, items iter.Seq[Value]) bool {
	c.out = append(c.out, '[')
	depth, i := len(c.path), 0
	for item := range items {
		if i > 0 {
			c.out = append(c.out, ',')
		}
		c.path = append(c.path[:depth], step{index: i})
		if !c.complete(n, of, item) || !c.withinLimits() {
			return false
		}
		i++
	}
	c.out = append(c.out, ']')
	return true
}

func (c *Call) report(n *node, err error) {
	if !c.Visit(0) || len(c.errs) == maxErrors { // past the time limit, that is the cause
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
