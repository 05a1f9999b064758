// Package engine serves a GraphQL schema that is built at run time. It knows
// nothing of records. gqlparser parses and validates; the engine bounds what a
// request may cost, and writes the answer straight into a buffer.
//
// A request passes through four files, in this order:
//
//   - endpoint.go decodes it, and sends the answer.
//   - document.go refuses a query that is too large, then validates and caches it.
//   - args.go checks the variables, and gives each field its arguments.
//   - execute.go calls the resolvers, charges for their work and writes the JSON.
//
// Resolvers run one at a time, and all read the same Source. The whole operation
// may be run again if it outgrows its fair.Turn, and a resolver also if the answer
// proves too large, so one that writes must be idempotent.
package engine

import (
	"fmt"
	"slices"
	"strings"

	meta "github.com/99designs/gqlgen/graphql/introspection"
	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"

	"endorsed/internal/base/jsontree"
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
	name, head  string
	members     []string
	undescribed []string // the signatures that lack a description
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
	return indent + string(jsontree.AppendQuoted(nil, part.description)) + "\n" + indent + part.signature
}

func (d *definition) writeAll(indent string, parts []Declaration) (sdl []string) {
	for _, part := range parts {
		sdl = append(sdl, d.write(indent, part))
	}
	return sdl
}

func (b *Builder) define(keyword, name, description string, members ...Declaration) *definition {
	d := &definition{name: name}
	d.head = d.write("", Declare(keyword+" "+name, description))
	d.members = d.writeAll("  ", members)
	b.definitions = append(b.definitions, d)
	return d
}

// Names lists the types that are defined so far.
func (b *Builder) Names() (names []string) {
	for _, d := range b.definitions {
		names = append(names, d.name)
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
	builder    *Builder
	definition *definition
}

// Define adds an object type.
func Define[T any](b *Builder, name, description string) Object[T] {
	return Object[T]{b, b.define("type", name, description)}
}

// DefineInterface adds an interface. Its values are Members, so its own resolvers are never called.
func DefineInterface[T any](b *Builder, name, description string) Object[T] {
	return Object[T]{b, b.define("interface", name, description)}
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

// Text adds a field of text that depends on its parent alone. An empty text is null, unless the field's type forbids that.
func (o Object[T]) Text(signature, description string, get func(T) string) {
	value := Optional
	if strings.HasSuffix(signature, "!") {
		value = String
	}
	o.add(signature, description, nil, func(_ *Call, parent any) Value { return value(get(parent.(T))) })
}

func (o Object[T]) add(signature, description string, arguments []Declaration, resolve resolver) {
	name, fieldType, _ := strings.Cut(signature, ": ")
	sdl := o.definition.write("  ", Declare(name, description))
	if len(arguments) > 0 {
		sdl += "(\n" + strings.Join(o.definition.writeAll("    ", arguments), "\n") + "\n  )"
	}
	o.definition.members = append(o.definition.members, sdl+": "+fieldType)
	if o.builder.resolvers == nil {
		o.builder.resolvers = map[coordinate]resolver{}
	}
	o.builder.resolvers[coordinate{o.definition.name, name}] = resolve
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
	b.definitions = nil // or the resolvers that refer to b would keep a second copy of the SDL
	return &Schema{sdl, types, b.resolvers}, nil
}

// Retyped describes, in order, each field of an object that other lacks or gives another type.
func (s *Schema) Retyped(other *Schema) []string {
	var changes []string
	for name, ours := range s.types.Types {
		theirs := other.types.Types[name]
		if ours.Kind != ast.Object || theirs == nil {
			continue // a type that is gone shows in the fields that had it
		}
		for _, field := range ours.Fields {
			switch now := theirs.Fields.ForName(field.Name); {
			case now == nil:
				changes = append(changes, fmt.Sprintf("%s.%s is gone", name, field.Name))
			case now.Type.String() != field.Type.String():
				changes = append(changes, fmt.Sprintf("%s.%s goes from %s to %s", name, field.Name, field.Type, now.Type))
			}
		}
	}
	slices.Sort(changes)
	return changes
}

// declared gives resolvers to a type that gqlparser has declared.
func declared[T any](b *Builder, name string) Object[T] { return Object[T]{b, &definition{name: name}} }

// resolveIntrospection binds gqlgen's model of a schema. A Builder cannot
// deprecate anything, so includeDeprecated changes nothing.
func (b *Builder) resolveIntrospection() {
	root := declared[any](b, "Query")
	root.Field("__schema", "", func(c *Call, _ any) Value {
		return Of(meta.WrapSchema(c.operation.endpoint.Schemas[0].types))
	})
	root.Field("__type", "", func(c *Call, _ any) Value {
		types := c.operation.endpoint.Schemas[0].types
		return maybe(meta.WrapTypeFromDef(types, types.Types[c.Args.Text("name")]))
	})

	schema := declared[*meta.Schema](b, "__Schema")
	schema.Get("description", "", func(s *meta.Schema) Value { return maybeText(s.Description()) })
	schema.Get("types", "", func(s *meta.Schema) Value { return each(s.Types()) })
	schema.Get("queryType", "", func(s *meta.Schema) Value { return maybe(s.QueryType()) })
	schema.Get("mutationType", "", func(s *meta.Schema) Value { return maybe(s.MutationType()) })
	schema.Get("subscriptionType", "", func(s *meta.Schema) Value { return maybe(s.SubscriptionType()) })
	schema.Get("directives", "", func(s *meta.Schema) Value { return each(s.Directives()) })

	types := declared[*meta.Type](b, "__Type")
	types.Text("kind", "", (*meta.Type).Kind)
	types.Get("name", "", func(t *meta.Type) Value { return maybeText(t.Name()) })
	types.Get("description", "", func(t *meta.Type) Value { return maybeText(t.Description()) })
	types.Get("specifiedByURL", "", func(*meta.Type) Value { return Null })
	types.Get("ofType", "", func(t *meta.Type) Value { return maybe(t.OfType()) })
	only := func(field string, get func(*meta.Type) Value, kinds ...string) {
		types.Get(field, "", func(t *meta.Type) Value {
			if !slices.Contains(kinds, t.Kind()) {
				return Null
			}
			return get(t)
		})
	}
	only("fields", func(t *meta.Type) Value { return each(t.Fields(true)) }, "OBJECT", "INTERFACE")
	only("interfaces", func(t *meta.Type) Value { return each(t.Interfaces()) }, "OBJECT", "INTERFACE")
	only("possibleTypes", func(t *meta.Type) Value { return each(t.PossibleTypes()) }, "UNION", "INTERFACE")
	only("enumValues", func(t *meta.Type) Value { return each(t.EnumValues(true)) }, "ENUM")
	only("inputFields", func(t *meta.Type) Value { return each(t.InputFields()) }, "INPUT_OBJECT")
	only("isOneOf", func(t *meta.Type) Value { return Bool(t.IsOneOf()) }, "INPUT_OBJECT")

	field := member(b, "__Field", func(f *meta.Field) string { return f.Name })
	field.Get("args", "", func(f *meta.Field) Value { return each(f.Args) })
	field.Get("type", "", func(f *meta.Field) Value { return Of(f.Type) })

	input := member(b, "__InputValue", func(v *meta.InputValue) string { return v.Name })
	input.Get("type", "", func(v *meta.InputValue) Value { return Of(v.Type) })
	input.Get("defaultValue", "", func(v *meta.InputValue) Value { return maybeText(v.DefaultValue) })

	member(b, "__EnumValue", func(v *meta.EnumValue) string { return v.Name })

	directive := member(b, "__Directive", func(d *meta.Directive) string { return d.Name })
	directive.Get("isRepeatable", "", func(d *meta.Directive) Value { return Bool(d.IsRepeatable) })
	directive.Get("locations", "", func(d *meta.Directive) Value { return List(d.Locations, String) })
	directive.Get("args", "", func(d *meta.Directive) Value { return each(d.Args) })
}

// member resolves the fields that the named parts of a schema share.
func member[T interface{ Description() *string }](b *Builder, typeName string, name func(T) string) Object[T] {
	o := declared[T](b, typeName)
	o.Text("name", "", name)
	o.Get("description", "", func(m T) Value { return maybeText(m.Description()) })
	o.Get("isDeprecated", "", func(T) Value { return Bool(false) })
	o.Get("deprecationReason", "", func(T) Value { return Null })
	return o
}

// each is a list of objects. gqlgen's methods need a pointer to each.
func each[T any](items []T) Value { return List(items, func(item T) Value { return Of(&item) }) }

func maybe(t *meta.Type) Value {
	if t == nil {
		return Null
	}
	return Of(t)
}

func maybeText(text *string) Value {
	if text == nil {
		return Null
	}
	return String(*text)
}
