package engine

import (
	"slices"

	meta "github.com/99designs/gqlgen/graphql/introspection"
)

// declared gives resolvers to a type that gqlparser has declared.
func declared[T any](b *Builder, name string) Object[T] { return Object[T]{name, b, new(definition)} }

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
	types.Get("kind", "", func(t *meta.Type) Value { return String(t.Kind()) })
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
	o.Get("name", "", func(m T) Value { return String(name(m)) })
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
