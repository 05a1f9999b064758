package graphql

import (
	"github.com/tidwall/gjson"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/lexicon"
)

// cleaned is JSON that conforms to a lexicon type; empty if the value is absent.
type cleaned string

// A reader gives cleaned JSON as a GraphQL value.
type reader func(cleaned) engine.Value

func readScalar(json cleaned) engine.Value { return engine.Raw(string(json)) }

// in applies read to one property of an object.
func (read reader) in(name string) reader {
	path := gjson.Escape(name)
	return func(object cleaned) engine.Value {
		if json := gjson.Get(string(object), path).Raw; json != "" {
			return read(cleaned(json))
		}
		return engine.Null
	}
}

func (b *Builder) defineScalars() {
	b.Scalar("DateTime", "An ISO 8601 time. A record's own is given as it was written.")
	b.Scalar("Int64", "A whole number of up to 64 bits.")
	b.Scalar("JSON", "Any JSON value.")
	blob := engine.Define[cleaned](b.Builder, "Blob", "A file on the author's PDS.")
	blob.Get("ref: String!", "The bare CID.", reader(readScalar).in("ref"))
	blob.Get("mimeType: String!", "", reader(readScalar).in("mimeType"))
	blob.Get("size: Int64!", "", reader(readScalar).in("size"))
}

// nameObjects names the defined objects within t, ahead of the unions and
// inline objects whose made-up names must give way to theirs.
func (b *Builder) nameObjects(t *lexicon.Type, seen map[*lexicon.Type]bool) {
	if t == nil || seen[t] {
		return
	}
	seen[t] = true
	if t.Kind == lexicon.Object && t.ID != "" && b.names[t] == "" {
		// A record within another has no URI, so it needs a type apart from its collection's.
		b.names[t] = b.typeNames.claim(legal(pascal(t.ID)), "Value")
	}
	b.nameObjects(t.Items, seen)
	for _, member := range t.Members {
		b.nameObjects(member, seen)
	}
	for _, field := range t.Fields {
		b.nameObjects(field.Type, seen)
	}
}

func (p property) signature(typeName string) string {
	if p.Required {
		typeName += "!"
	}
	return p.name + ": " + typeName
}

// valueType defines what t needs. A type with no name of its own is named for its place.
func (b *Builder) valueType(t *lexicon.Type, place string) (name string, read reader) {
	switch t.Kind {
	case lexicon.Array:
		item, readItem := b.valueType(t.Items, place+"Items")
		return "[" + item + "!]", func(array cleaned) engine.Value {
			return engine.Seq(func(yield func(engine.Value) bool) {
				gjson.Parse(string(array)).ForEach(func(_, item gjson.Result) bool { return yield(readItem(cleaned(item.Raw))) })
			})
		}
	case lexicon.Object:
		return b.objectType(t, place), engine.Of[cleaned]
	case lexicon.Union:
		return b.unionType(t, place)
	case lexicon.Blob:
		return "Blob", engine.Of[cleaned]
	}
	return scalarType(t), readScalar
}

func scalarType(t *lexicon.Type) string {
	switch {
	case t.Kind == lexicon.Integer:
		return "Int64"
	case t.Kind == lexicon.Boolean:
		return "Boolean"
	case t.Kind == lexicon.Unknown:
		return "JSON"
	case t.Format == "datetime":
		return "DateTime"
	}
	return "String"
}

func (b *Builder) objectType(t *lexicon.Type, place string) string {
	if b.names[t] == "" {
		b.names[t] = b.typeNames.claim(place, "Object")
	}
	if name := b.names[t]; !b.defined[t] {
		b.defined[t] = true
		object := engine.Define[cleaned](b.Builder, name, t.Description)
		for _, p := range properties(t, nil) {
			typeName, read := b.valueType(p.Type, name+pascal(p.Name))
			object.Get(p.signature(typeName), p.Description, read.in(p.Name))
		}
		if len(t.Fields) == 0 {
			object.Get("_empty: Boolean", "Always null: GraphQL allows no type without a field.", func(cleaned) engine.Value { return engine.Null })
		}
	}
	return b.names[t]
}

func (b *Builder) unionType(t *lexicon.Type, place string) (string, reader) {
	name := b.typeNames.claim(place, "Union")
	var members []string
	byID := map[string]string{}
	for _, member := range t.Members {
		byID[member.ID] = b.objectType(member, place)
		members = append(members, byID[member.ID])
	}
	b.Union(name, "", members)
	return name, func(object cleaned) engine.Value {
		return engine.Member(byID[gjson.Get(string(object), "$type").Str], object)
	}
}
