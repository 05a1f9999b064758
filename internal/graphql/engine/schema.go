// Package engine serves a GraphQL schema that is built at run time. It knows
// nothing of records. gqlparser parses and validates; the engine bounds what a
// request may cost, and writes the answer straight into a buffer.
package engine

import (
	"fmt"
	"strings"

	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"
)

// A Builder collects types with their resolvers. Its zero value is ready to use.
// The root types are the ones named Query, Mutation and Subscription.
type Builder struct {
	definitions []*definition
	resolvers   map[coordinate]resolver
}

type coordinate struct{ object, field string }

type resolver func(c *Call, parent any) Value

// A definition is the SDL of one type.
type definition struct {
	name    string
	head    string
	members []string
	// undescribed has its declarations that lack a description.
	undescribed []string
}

// A Declaration is an argument, a field of an input object or a value of an enumeration.
type Declaration struct{ signature, description string }

// Declare takes a signature as SDL has it, such as "first: Int = 20".
func Declare(signature, description string) Declaration { return Declaration{signature, description} }

// write gives the SDL of any part of a type. It relies on every JSON string being a GraphQL string.
func (d *definition) write(indent string, part Declaration) string {
	if part.description == "" {
		d.undescribed = append(d.undescribed, part.signature)
	}
	return indent + string(appendQuoted(nil, part.description)) + "\n" + indent + part.signature
}

func (b *Builder) define(keyword, name, description string, members ...Declaration) *definition {
	d := &definition{name: name}
	d.head = d.write("", Declare(keyword+" "+name, description))
	for _, member := range members {
		d.members = append(d.members, d.write("  ", member))
	}
	b.definitions = append(b.definitions, d)
	return d
}

// Names lists the types that are defined so far.
func (b *Builder) Names() []string {
	names := make([]string, len(b.definitions))
	for i, d := range b.definitions {
		names[i] = d.name
	}
	return names
}

// Scalar defines a scalar. As an input it is a string or an int64.
func (b *Builder) Scalar(name, description string) { b.define("scalar", name, description) }

// Union defines a union of objects.
func (b *Builder) Union(name, description string, members []string) {
	d := b.define("union", name, description)
	d.head += " = " + strings.Join(members, " | ")
}

// Enum defines an enumeration.
func (b *Builder) Enum(name, description string, values ...Declaration) {
	b.define("enum", name, description, values...)
}

// Input defines an input object.
func (b *Builder) Input(name, description string, fields ...Declaration) {
	b.define("input", name, description, fields...)
}

// An Object is an object type whose fields are resolved from a T.
type Object[T any] struct {
	name       string
	builder    *Builder
	definition *definition
}

// Define adds an object type.
func Define[T any](b *Builder, name, description string) Object[T] {
	return Object[T]{name, b, b.define("type", name, description)}
}

// DefineInterface adds an interface. Its values are Members, so its own resolvers are never called.
func DefineInterface[T any](b *Builder, name, description string) Object[T] {
	return Object[T]{name, b, b.define("interface", name, description)}
}

// Implement declares the object's one interface.
func (o Object[T]) Implement(name string) { o.definition.head += " implements " + name }

// Field adds a field, whose signature is "name: Type".
func (o Object[T]) Field(signature, description string, resolve func(*Call, T) Value, arguments ...Declaration) {
	o.add(signature, description, arguments, func(c *Call, parent any) Value { return resolve(c, parent.(T)) })
}

// Get adds a field that depends on its parent alone.
func (o Object[T]) Get(signature, description string, get func(T) Value) {
	o.add(signature, description, nil, func(_ *Call, parent any) Value { return get(parent.(T)) })
}

func (o Object[T]) add(signature, description string, arguments []Declaration, resolve resolver) {
	name, fieldType, _ := strings.Cut(signature, ": ")
	var sdl strings.Builder
	sdl.WriteString(o.definition.write("  ", Declare(name, description)))
	if len(arguments) > 0 {
		sdl.WriteString("(\n")
		for _, argument := range arguments {
			sdl.WriteString(o.definition.write("    ", argument) + "\n")
		}
		sdl.WriteString("  )")
	}
	o.definition.members = append(o.definition.members, sdl.String()+": "+fieldType)
	if o.builder.resolvers == nil {
		o.builder.resolvers = map[coordinate]resolver{}
	}
	o.builder.resolvers[coordinate{o.name, name}] = resolve
}

// A Schema is a checked set of types, ready to serve.
type Schema struct {
	SDL       string
	types     *ast.Schema
	resolvers map[coordinate]resolver
}

// Build checks the types, and that every part of them has a description. It adds introspection.
func (b *Builder) Build() (*Schema, error) {
	blocks := make([]string, len(b.definitions))
	for i, d := range b.definitions {
		if d.undescribed != nil {
			return nil, fmt.Errorf("GraphQL schema: in %s, no description is given for %q", d.name, d.undescribed)
		}
		blocks[i] = d.head
		if d.members != nil {
			blocks[i] += " {\n" + strings.Join(d.members, "\n") + "\n}"
		}
	}
	sdl := strings.Join(blocks, "\n\n") + "\n"
	types, err := gqlparser.LoadSchema(&ast.Source{Input: sdl})
	if err != nil {
		return nil, fmt.Errorf("GraphQL schema: %w", err)
	}
	delete(types.Directives, "defer") // gqlparser declares it; answers here come whole
	b.resolveIntrospection()
	b.definitions = nil // or the resolvers that hold b would keep a second copy of the SDL
	return &Schema{sdl, types, b.resolvers}, nil
}
