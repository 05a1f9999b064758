package engine

import (
	"fmt"

	"github.com/vektah/gqlparser/v2/ast"
)

// Args holds a field's arguments or an input object's fields, which fit their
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
		o.weigh(value)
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

// weigh counts a value against maxArguments, since a large variable can be used many times.
func (o *Operation) weigh(v any) {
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
			o.weigh(item)
		}
	case map[string]any:
		for _, field := range v {
			o.weigh(field)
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
