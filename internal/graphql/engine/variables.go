package engine

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"
)

// A coercion checks variables against their types as it decodes them. gqlparser's
// takes "5" and 2^40 for an Int, and bounds neither size nor nesting.
type coercion struct {
	types *ast.Schema
	nodes int
}

// coerceVariables gives each of the operation's variables a value, if only nil.
func coerceVariables(types *ast.Schema, operation *ast.OperationDefinition, given gjson.Result) (Args, *Error) {
	sent := make(map[string]gjson.Result, len(operation.VariableDefinitions))
	for _, definition := range operation.VariableDefinitions {
		sent[definition.Variable] = gjson.Result{}
	}
	for name, value := range given.ForEach {
		if _, defined := sent[name.Str]; defined {
			sent[name.Str] = value
		}
	}
	c, variables := coercion{types: types}, make(Args, len(sent))
	for _, definition := range operation.VariableDefinitions {
		var err error
		if name := definition.Variable; !sent[name].Exists() && definition.DefaultValue != nil {
			variables[name], err = definition.DefaultValue.Value(nil)
		} else {
			variables[name], err = c.value(definition.Type, sent[name], 1)
		}
		if err != nil {
			e := coded(BadInput, fmt.Errorf("variable $%s: %w", definition.Variable, err))
			e.Locations = []gqlerror.Location{locate(definition.Position)}
			return nil, e
		}
	}
	return variables, nil
}

func locate(p *ast.Position) gqlerror.Location {
	return gqlerror.Location{Line: p.Line, Column: p.Column}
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
