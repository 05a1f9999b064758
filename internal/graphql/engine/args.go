package engine

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/vektah/gqlparser/v2/ast"
)

// maxArguments bounds the bytes of an operation's arguments, since a large variable can be used many times.
const maxArguments = 4 << 20

// Args has a field's arguments or an input object's fields, which fit their
// types. Null and absent are the same, and read as the zero value.
type Args map[string]any

// Has reports whether a value was given.
func (a Args) Has(name string) bool { return a[name] != nil }

// Int reads an Int.
func (a Args) Int(name string) int {
	n, _ := a[name].(int64)
	return int(n)
}

// Text reads a string or an enum value, or another scalar as JSON.
func (a Args) Text(name string) string { return asText(a[name]) }

// Texts reads a list as Text does. It is nil only for null, and must not be changed.
func (a Args) Texts(name string) []string { return asList(a[name], asText) }

// Object reads an input object.
func (a Args) Object(name string) Args { return asObject(a[name]) }

// Objects reads a list of input objects. It is nil only for null.
func (a Args) Objects(name string) []Args { return asList(a[name], asObject) }

func asText(v any) string {
	if text, ok := v.(string); ok || v == nil {
		return text
	}
	return fmt.Sprint(v)
}

func asObject(v any) Args {
	fields, _ := v.(map[string]any)
	return fields
}

// asList takes a lone value for a list of one, as GraphQL does.
func asList[T any](v any, as func(any) T) []T {
	if v == nil {
		return nil
	}
	if list, ok := v.([]T); ok {
		return list
	}
	items, ok := v.([]any)
	if !ok {
		return []T{as(v)}
	}
	list := make([]T, len(items))
	for i, item := range items {
		list[i] = as(item)
	}
	return list
}

// evaluate reads a field's arguments. Unlike gqlparser's ArgumentMap, it gives null an argument's default.
func (o *Operation) evaluate(field *ast.Field) (Args, error) {
	if len(field.Definition.Arguments) == 0 {
		return nil, nil
	}
	args := make(Args, len(field.Arguments))
	for _, definition := range field.Definition.Arguments {
		var value any
		var err error
		if given := field.Arguments.ForName(definition.Name); given != nil {
			value, err = given.Value.Value(o.variables)
		}
		if value == nil && err == nil {
			value, err = definition.DefaultValue.Value(nil)
		}
		if err != nil {
			return nil, fmt.Errorf("argument %s: %w", definition.Name, err)
		}
		o.count(value)
		switch {
		case o.argumentBytes > maxArguments:
			return nil, Errorf(TooComplex, "with their variables in place, the arguments take more than %d MiB", maxArguments>>20)
		case value != nil:
			args[definition.Name] = value
		case definition.Type.NonNull: // a variable with a default was sent as null
			return nil, fmt.Errorf("argument %s must not be null", definition.Name)
		}
	}
	return args, nil
}

// count adds a value to the size of the arguments.
func (o *Operation) count(v any) {
	const overhead = 16
	if o.argumentBytes > maxArguments {
		return
	}
	o.argumentBytes += overhead
	switch v := v.(type) {
	case string:
		o.argumentBytes += len(v)
	case []string:
		for _, item := range v {
			o.argumentBytes += overhead + len(item)
		}
	case []any:
		for _, item := range v {
			o.count(item)
		}
	case map[string]any:
		for _, field := range v {
			o.count(field)
		}
	}
}

// Given reports whether the client gave the field being resolved an argument, where Args would also have its default.
func (c *Call) Given(argument string) bool {
	given := c.node.fields[0].Arguments.ForName(argument)
	if given == nil {
		return false
	}
	value, _ := given.Value.Value(c.operation.variables) // it was read once before
	return value != nil
}

// A coercion checks variables against their types as it decodes them. gqlparser's
// takes "5" and 2^40 for an Int, and bounds neither size nor nesting.
type coercion struct {
	types *ast.Schema
	nodes int
}

// coerceVariables gives each of the operation's variables a value, if only nil.
func (o *Operation) coerceVariables(given gjson.Result) *Error {
	sent := map[string]gjson.Result{}
	for _, definition := range o.definition.VariableDefinitions {
		sent[definition.Variable] = gjson.Result{}
	}
	for name, value := range given.ForEach {
		if _, defined := sent[name.Str]; defined {
			sent[name.Str] = value
		}
	}
	c := coercion{types: o.schema.types}
	o.variables = make(Args, len(sent))
	for _, definition := range o.definition.VariableDefinitions {
		var err error
		if name := definition.Variable; !sent[name].Exists() && definition.DefaultValue != nil {
			o.variables[name], err = definition.DefaultValue.Value(nil)
		} else {
			o.variables[name], err = c.value(definition.Type, sent[name], 1)
		}
		if err != nil {
			e := coded(BadInput, fmt.Errorf("variable $%s: %w", definition.Variable, err))
			e.Locations = append(e.Locations, locate(definition.Position))
			return e
		}
	}
	return nil
}

func (c *coercion) value(t *ast.Type, v gjson.Result, depth int) (any, error) {
	c.nodes++
	switch {
	case c.nodes > maxNodes:
		return nil, refusal(TooComplex, "the variables hold more than %d values", maxNodes)
	case depth > maxNesting:
		return nil, refusal(tooDeep, "a variable nests more than %d brackets", maxNesting)
	case v.Type == gjson.Null && t.NonNull:
		return nil, fmt.Errorf("a value of type %s is required", t)
	case v.Type == gjson.Null:
		return nil, nil
	case t.Elem != nil:
		return c.list(t.Elem, v, depth)
	case t.NamedType == "String" && v.Type == gjson.String:
		return v.Str, nil
	}
	definition := c.types.Types[t.NamedType]
	if definition.Kind == ast.InputObject && v.IsObject() {
		return c.object(definition, v, depth)
	}
	if leaf := coerceLeaf(definition, v); leaf != nil {
		return leaf, nil
	}
	return nil, fmt.Errorf("%.60s is not of type %s", v.Raw, t.NamedType)
}

// coerceLeaf returns nil for a value that does not fit.
func coerceLeaf(t *ast.Definition, v gjson.Result) any {
	open := t.Kind == ast.Scalar && (!t.BuiltIn || t.Name == "ID")
	switch {
	case v.Type == gjson.String && (open || t.EnumValues.ForName(v.Str) != nil):
		return v.Str
	case v.IsBool() && t.Name == "Boolean":
		return v.Bool()
	case v.Type != gjson.Number:
	case t.Name == "Int" && v.Num == math.Trunc(v.Num) && math.MinInt32 <= v.Num && v.Num <= math.MaxInt32:
		return int64(v.Num)
	case t.Name == "Float":
		return v.Num
	case open:
		if n, err := strconv.ParseInt(v.Raw, 10, 64); err == nil {
			return n
		}
	}
	return nil
}

func (c *coercion) list(of *ast.Type, v gjson.Result, depth int) (any, error) {
	if !v.IsArray() {
		item, err := c.value(of, v, depth)
		return []any{item}, err
	}
	if texts, ok := c.texts(of, v); ok {
		return texts, nil
	}
	var items []any
	for _, element := range v.ForEach {
		item, err := c.value(of, element, depth+1)
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", len(items), err)
		}
		items = append(items, item)
	}
	return items, nil
}

// texts reads the one kind of list that is often long, such as 500 DIDs, without boxing its items.
func (c *coercion) texts(of *ast.Type, v gjson.Result) ([]string, bool) {
	if of.NamedType != "String" {
		return nil, false
	}
	texts := make([]string, 0, min(strings.Count(v.Raw, ",")+1, 1024))
	for _, element := range v.ForEach {
		if element.Type != gjson.String || c.nodes+len(texts) >= maxNodes {
			return nil, false
		}
		texts = append(texts, element.Str)
	}
	c.nodes += len(texts)
	return texts, true
}

func (c *coercion) object(t *ast.Definition, v gjson.Result, depth int) (any, error) {
	fields := map[string]any{}
	for name, value := range v.ForEach {
		field := t.Fields.ForName(name.Str)
		if field == nil {
			return nil, fmt.Errorf("%s has no field %.60q", t.Name, name.Str)
		}
		var err error
		fields[field.Name], err = c.value(field.Type, value, depth+1)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", field.Name, err)
		}
	}
	for _, field := range t.Fields {
		if field.Type.NonNull && fields[field.Name] == nil {
			return nil, fmt.Errorf("%s is required", field.Name)
		}
	}
	return fields, nil
}
