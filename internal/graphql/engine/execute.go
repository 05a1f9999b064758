package engine

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"sync"
	"unsafe"

	"github.com/go-json-experiment/json"
	"github.com/vektah/gqlparser/v2/ast"

	"endorsed/internal/base/fair"
	"endorsed/internal/base/jsontree"
)

// Work is counted in rows: the time that it takes to visit one row of the index. Resolvers report their work as
// they go, both against the operation's limit and to its turn, since what a query needs shows only as it runs.
const (
	maxCost     = 500
	rowsPerCost = 5000
	// A unit of cost, such as a list, is really about a tenth as much work as the limit takes it for.
	turnRowsPerCost   = rowsPerCost / 10
	answerBytesPerRow = 16
	maxResponse       = 8 << 20
)

var errTooLarge = Errorf(responseTooLarge, "the answer needs more than %d MiB; ask for fewer records", maxResponse>>20)

// A Value is what a resolver answers. It must fit the field's type.
type Value struct {
	kind kind
	text string
	ref  any // a parent, a list or an error, by kind
}

type kind uint8

const (
	nullValue kind = iota
	stringValue
	rawValue
	objectValue
	listValue
	failedValue
)

// Null is the zero Value.
var Null Value

// String is a string, an enum value or a scalar that is written as text.
func String(text string) Value { return Value{kind: stringValue, text: text} }

// Optional is a String, or null if text is empty.
func Optional(text string) Value {
	if text == "" {
		return Null
	}
	return String(text)
}

// Raw is a scalar that is already JSON.
func Raw(json string) Value { return Value{kind: rawValue, text: json} }

// Int is an integer.
func Int(n int) Value { return Raw(strconv.Itoa(n)) }

// Bool is a boolean.
func Bool(b bool) Value { return Raw(strconv.FormatBool(b)) }

// Of is an object, whose fields are resolved from parent.
func Of[T any](parent T) Value { return Value{kind: objectValue, ref: parent} }

// Member is an object in a union or an interface.
func Member[T any](typeName string, parent T) Value {
	return Value{kind: objectValue, text: typeName, ref: parent}
}

// Seq is a list.
func Seq(items iter.Seq[Value]) Value { return Value{kind: listValue, ref: items} }

// List is a list with the value of each item.
func List[T any](items []T, value func(T) Value) Value {
	if len(items) == 0 {
		return Raw("[]")
	}
	return Seq(func(yield func(Value) bool) {
		for _, item := range items {
			if !yield(value(item)) {
				return
			}
		}
	})
}

// Fail makes the field null and reports err: an *Error, or else bad input.
func Fail(err error) Value { return Value{kind: failedValue, ref: err} }

// A Call is an operation being run, as its resolvers see it.
type Call struct {
	// Context ends at the operation's time limit.
	Context context.Context
	// Args are those of the field being resolved.
	Args Args
	// Source is what Endpoint.Acquire gave this run.
	Source Source
	// Extensions becomes the answer's member of that name, if a resolver sets it.
	Extensions any

	operation *Operation
	node      *node // being resolved
	out       []byte
	scratch   []byte // for Built
	path      []step
	errs      []*Error
	fatal     *Error // ends the operation with no data

	spent    Spent
	checked  int  // the size of out at the last look at the limits
	reserved int  // the memory that the turn has granted to out
	tight    bool // the answer has proved too large, so pages end early
}

// A step is part of the path to a value: a key, or else an index.
type step struct {
	key   string
	index int
}

// Spent is what earlier runs have used of the limits that they share, as the subscriptions of one socket do.
type Spent struct{ rows, bytes int }

// A Result is an answer. Without Data, its errors have ended the run.
type Result struct {
	JSON   []byte
	Errors []*Error
	Data   bool
	Spent  Spent
}

// calls keeps those whose buffers are at most pooledBytes.
var calls = sync.Pool{New: func() any { return new(Call) }}

const pooledBytes = 96 << 10

// Run runs a valid operation, with root as the parent of its top fields.
func (o *Operation) Run(root any, spent Spent) Result {
	c := calls.Get().(*Call)
	c.Context, c.operation, c.spent = o.turn.Context, o, spent
	c.execute(root)
	result := Result{c.out, c.errs, c.fatal == nil, Spent{c.spent.rows, spent.bytes + len(c.out)}}
	if c.reserved == 0 { // a slow reader must keep no more in memory than is counted
		result.JSON = slices.Clone(c.out)
	}
	if cap(c.out) <= pooledBytes {
		*c = Call{out: c.out, scratch: c.scratch, path: c.path[:0]}
		calls.Put(c)
	}
	return result
}

var rootTypes = map[ast.Operation]string{ast.Query: "Query", ast.Mutation: "Mutation", ast.Subscription: "Subscription"}

// execute writes the response to c.out. If that proves too large, it starts again with pages that end early.
func (c *Call) execute(root any) {
	top := &node{fields: []*ast.Field{{SelectionSet: c.operation.definition.SelectionSet}}}
	c.Source = c.operation.endpoint.Acquire(c)
	defer c.Source.Release()
	c.out = append(c.out[:0], `{"data":`...)
	start, rootType := c.position(), ast.NamedType(rootTypes[c.operation.definition.Operation], nil)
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
		c.member("errors", c.errs)
	}
	if c.Extensions != nil {
		c.member("extensions", c.Extensions)
	}
	c.out = append(c.out, '}')
}

// member writes what follows the data.
func (c *Call) member(name string, value any) {
	text, _ := json.Marshal(value, lenient) // strings and numbers cannot fail
	c.out = append(append(c.out, `,"`+name+`":`...), text...)
}

// complete writes v, or null in its place. It reports false if that null must
// take its parent with it.
func (c *Call) complete(n *node, t *ast.Type, v Value) bool {
	written := len(c.out)
	switch v.kind {
	case stringValue:
		c.out = jsontree.AppendQuoted(c.out, v.text)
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

// report adds an error at the current path.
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

// A Page is an object that can do with fewer items. Shrink reports false if it has only one.
type Page interface{ Shrink() bool }

// fit is object, but writes a page again with fewer items until it takes at most half of the room that is left.
// Writing all of it again keeps its cursors true, whichever end it is read from and wherever they are selected.
func (c *Call) fit(nodes []*node, parent any) bool {
	page, isPage := parent.(Page)
	for start, room := c.position(), c.room(); ; c.rewind(start) {
		whole := c.object(nodes, parent)
		tooLarge := c.fatal == errTooLarge || c.fatal == nil && c.room() < room/2
		if !isPage || !tooLarge || !page.Shrink() {
			return whole
		}
	}
}

// A position is how far a call had come.
type position struct{ out, path, errs, rows int }

func (c *Call) position() position {
	return position{len(c.out), len(c.path), len(c.errs), c.spent.rows}
}

func (c *Call) rewind(to position) {
	c.out, c.path, c.errs = c.out[:to.out], c.path[:to.path], slices.Delete(c.errs, to.errs, len(c.errs))
	c.checked, c.spent.rows, c.fatal = to.out, to.rows, nil
}

// Built is a String that is built in the call's own buffer, and so is good only as a resolver's answer.
// It spares a page of records about a third of its allocations.
func (c *Call) Built(build func(text []byte) []byte) Value {
	c.scratch = build(c.scratch[:0])
	return String(unsafe.String(unsafe.SliceData(c.scratch), len(c.scratch)))
}

// Spend charges the operation for work that a resolver is about to do. If it
// reports false the operation is over, and the resolver should answer Null.
func (c *Call) Spend(cost int) bool { return c.charge(cost*rowsPerCost, cost*turnRowsPerCost) }

// Visit is Spend for rows that are read one by one. It is cheap enough to call for each.
func (c *Call) Visit(rows int) bool { return c.charge(rows, rows) }

// EndTurn lets other operations run while this one waits for the store.
func (c *Call) EndTurn() { c.operation.turn.End() }

func (c *Call) charge(rows, ofTurn int) bool {
	c.spent.rows += rows
	switch {
	case c.fatal != nil:
	case c.spent.rows/rowsPerCost > maxCost:
		c.fatal = Errorf(TooComplex, "the operation costs more than %d; ask for fewer lists or shorter ones, or narrow their filters", maxCost)
	case !c.operation.turn.Spend(ofTurn): // or else it has outgrown its turn, and will run again
		c.fatal = Errorf(timedOut, "the operation took more than %v", fair.TimeLimit)
	}
	return c.fatal == nil
}

// room is how much the output may still grow.
func (c *Call) room() int { return maxResponse - c.spent.bytes - len(c.out) }

// withinLimits is cheap enough to ask after every value: it looks again only
// when the output has grown a little.
func (c *Call) withinLimits() bool {
	grown := len(c.out) - c.checked
	if grown < 2048 {
		return c.fatal == nil
	}
	c.checked = len(c.out)
	if c.fatal == nil && c.room() < 0 {
		c.fatal = errTooLarge
	}
	// A large output doubles, with room reserved for it. append would move it five times as often.
	if c.fatal == nil && len(c.out) > max(c.reserved, pooledBytes) {
		c.reserved = min(2*len(c.out), maxResponse)
		if c.operation.turn.Reserve(c.reserved) {
			c.out = append(make([]byte, 0, c.reserved+pooledBytes), c.out...)
		}
	}
	return c.charge(0, grown/answerBytesPerRow)
}

// A node is one key of the response. It is made once, with all that is the same
// for each parent, so that the items of a list share its arguments and resolver.
type node struct {
	key     string
	fields  []*ast.Field // all that merge under the key
	of      *ast.Type
	resolve resolver
	args    Args
	once    any // what Once has made
	// below has the nodes of each object type that the field has yielded so far.
	below []*selection
}

// A selection is the nodes that a field selects of one object type.
type selection struct {
	typeName string
	nodes    []*node
	spread   []string // the fragments that are collected already
}

func (o *Operation) children(n *node, typeName string) []*node {
	for _, known := range n.below {
		if known.typeName == typeName {
			return known.nodes
		}
	}
	s := &selection{typeName: typeName}
	for _, field := range n.fields {
		o.collect(s, field.SelectionSet)
	}
	n.below = append(n.below, s)
	return s.nodes
}

// collect is the specification's CollectFields.
func (o *Operation) collect(into *selection, set ast.SelectionSet) {
	for _, item := range set {
		switch s := item.(type) {
		case *ast.Field:
			if o.included(s.Directives) {
				o.add(into, s)
			}
		case *ast.InlineFragment:
			if o.included(s.Directives) && o.applies(s.TypeCondition, into.typeName) {
				o.collect(into, s.SelectionSet)
			}
		case *ast.FragmentSpread:
			if o.included(s.Directives) && !slices.Contains(into.spread, s.Name) && o.applies(s.Definition.TypeCondition, into.typeName) {
				into.spread = append(into.spread, s.Name)
				o.collect(into, s.Definition.SelectionSet)
			}
		}
	}
}

func (o *Operation) included(directives ast.DirectiveList) bool {
	for _, directive := range directives { // only @skip and @include validate here
		condition, _ := directive.Arguments.ForName("if").Value.Value(o.variables)
		if (condition == true) == (directive.Name == "skip") {
			return false
		}
	}
	return true
}

func (o *Operation) applies(condition, typeName string) bool {
	return condition == "" || condition == typeName || ast.DefinitionList(o.schema.types.PossibleTypes[condition]).ForName(typeName) != nil
}

func (o *Operation) add(into *selection, field *ast.Field) {
	for _, n := range into.nodes {
		if n.key == field.Alias {
			n.fields = append(n.fields, field)
			return
		}
	}
	args, err := o.evaluate(field)
	resolve := o.schema.resolvers[coordinate{into.typeName, field.Name}]
	if err != nil {
		resolve = func(*Call, any) Value { return Fail(err) }
	} else if field.Name == "__typename" {
		resolve = func(*Call, any) Value { return String(into.typeName) }
	}
	into.nodes = append(into.nodes, &node{key: field.Alias, fields: []*ast.Field{field}, of: field.Definition.Type, resolve: resolve, args: args})
}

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
