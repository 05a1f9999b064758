package graphql

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/lexicon"
)

func (b *Builder) defineScalars() {
	b.Scalar("DateTime", "An ISO 8601 time. A record's own is given as it was written.")
	b.Scalar("Int64", "A whole number of up to 64 bits.")
	b.Scalar("JSON", "Any JSON value.")
	blob := engine.Define[part](b.Builder, "Blob", "A file on the author's PDS.")
	blob.Get("ref: String!", "The bare CID.", reader(readScalar).in("ref"))
	blob.Get("mimeType: String!", "Its media type, such as image/png.", reader(readScalar).in("mimeType"))
	blob.Get("size: Int64!", "Its length in bytes.", reader(readScalar).in("size"))
	blob.Get("url: String", "Its address on its author's PDS, once that is known.", blobURL)
}

func blobURL(blob part) engine.Value {
	author, _ := blob.of.Snapshot().Actor(syntax.DID(blob.of.DID()))
	if author.PDS == "" {
		return engine.Null
	}
	did := strings.ReplaceAll(string(author.DID), "%", "%25") // all else in a DID may stand in a query
	return engine.String(author.PDS + "/xrpc/com.atproto.sync.getBlob?did=" + did + "&cid=" + url.QueryEscape(blob.get("ref").Str))
}

// nameObjects names the defined objects within some collections, ahead of the unions
// and inline objects whose made-up names must give way to theirs.
func (b *Builder) nameObjects(collections []*Collection) {
	var held []*lexicon.Type
	for _, c := range collections {
		for _, field := range c.Schema.Fields {
			held = append(held, field.Type)
		}
	}
	for _, t := range lexicon.Within(held...) {
		if t.Kind == lexicon.Object && t.ID != "" && b.names[t] == "" {
			// A record within another has no URI, so it needs a type apart from its collection's.
			b.names[t] = b.typeNames.claim(legal(pascal(t.ID)), "Value")
		}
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
		return "[" + item + "!]", func(array part) engine.Value {
			return engine.Seq(func(yield func(engine.Value) bool) {
				array.items(func(item part) bool { return yield(readItem(item)) })
			})
		}
	case lexicon.Object:
		return b.objectType(t, place), engine.Of[part]
	case lexicon.Union:
		return b.unionType(t, place)
	case lexicon.Blob:
		return "Blob", engine.Of[part]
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
		object := engine.Define[part](b.Builder, name, describeType(t, "The object "+cmp.Or(t.ID, "that its lexicon defines in place")+"."))
		b.addProperties(object, t)
	}
	return b.names[t]
}

func (b *Builder) addProperties(object engine.Object[part], t *lexicon.Type) {
	own := reserve()
	if t.ID == strongRef {
		own[joinField] = true
		b.addJoin(object)
	}
	props := properties(t, own)
	for _, p := range props {
		typeName, read := b.valueType(p.Type, b.names[t]+pascal(p.Name))
		object.Get(p.signature(typeName), p.description(), read.in(p.Name))
	}
	addResolved(b, object, props, own, func(p property) func(part) gjson.Result {
		path := gjson.Escape(p.Name)
		return func(object part) gjson.Result { return object.get(path) }
	})
	if len(t.Fields) == 0 {
		for _, name := range []string{"_empty", "empty"} { // the second is hyperindex's
			object.Get(name+": Boolean", "Always null: GraphQL allows no type without a field.", func(part) engine.Value { return engine.Null })
		}
	}
}

func (b *Builder) unionType(t *lexicon.Type, place string) (string, reader) {
	name := b.typeNames.claim(place, "Union")
	var members []string
	byID := map[string]string{}
	for _, member := range t.Members {
		byID[member.ID] = b.objectType(member, place)
		members = append(members, byID[member.ID])
	}
	b.Union(name, describeType(t, "The forms that one value may take. Select from them with fragments."), members)
	return name, func(object part) engine.Value { return engine.Member(byID[object.memberID()], object) }
}
