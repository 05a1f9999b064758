package graphql

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
)

// The names of the types that every schema has.
const (
	anyRecord    = "Record"        // the interface of every collection's type
	joinedRecord = "IndexedRecord" // the union of them
	issuerType   = "Issuer"        // an account
)

// A Collection is the part of the schema for one record.Collection.
type Collection struct {
	source  *record.Collection
	builder *Builder
	filters []index.Filter // that its app adds

	name, connection string // of types
	root             string // the name of its top-level list
	object           engine.Object[index.Entry]
	own              namespace                // the fields that are not properties
	retyped          map[string]*lexicon.Type // the properties that extensions serve as another type
	arguments        []engine.Declaration     // of its lists
	where            input
	sorts            map[string]string // from GraphQL's names to the index's
}

func (b *Builder) defineCollections(sources []*record.Collection) {
	var within []*lexicon.Type
	for _, source := range sources {
		b.collections[source.NSID] = &Collection{
			source: source, builder: b, filters: b.Catalog.Rules(source.NSID).Filters,
			name: b.typeNames.claim(legal(pascal(string(source.NSID))), "Record"),
			own:  maps.Clone(b.commonNames), retyped: map[string]*lexicon.Type{},
		}
		for _, field := range source.Schema.Fields {
			within = append(within, field.Type)
		}
	}
	// Defined objects take their names ahead of unions and inline objects, whose names are made up.
	for _, t := range lexicon.Within(within...) {
		if t.Kind == lexicon.Object && t.ID != "" && b.names[t] == "" {
			// A record within another has no URI, so it needs a type apart from its collection's.
			b.names[t] = b.typeNames.claim(legal(pascal(t.ID)), "Value")
		}
	}
	for _, source := range sources {
		c := b.collections[source.NSID]
		c.object = engine.Define[index.Entry](b.Builder, c.name, describe(source.Schema.Description, "A record of "+string(source.NSID)+"."))
		c.object.Implement(anyRecord)
		b.addCommonFields(c.object)
		for _, extend := range b.extenders[source.NSID] {
			extend(c)
		}
		props := properties(source.Schema, c.own)
		for _, p := range props {
			b.addProperty(c, p)
		}
		addResolved(b, c.object, props, c.own, c.valueOf)
		b.defineList(c, props)
		b.addRoots(c)
		b.addJoins(c)
	}
}

func (b *Builder) defineIdentity() {
	b.addCommon("uri: String!", "The record's AT URI.", func(call *engine.Call, e index.Entry) engine.Value { return call.Built(e.AppendURI) })
	b.addCommon("cid: String!", "The CID of this version.", func(call *engine.Call, e index.Entry) engine.Value { return call.Built(e.AppendCID) })
	b.addCommon("did: String!", "Its author's DID.", func(call *engine.Call, e index.Entry) engine.Value { return call.Built(e.AppendDID) })
	b.AddToAll("rkey: String!", "Its key within its author's collection.", func(e index.Entry) engine.Value {
		return engine.String(string(e.RKey()))
	})
	b.AddToAll("pds: String", "The URL of its author's PDS, once that is known.", func(e index.Entry) engine.Value { return engine.Optional(pdsOf(e)) })
	b.AddToAll("_value: JSON!", "The record as it was written, with nothing dropped or added.", asWritten)
}

func pdsOf(e index.Entry) string {
	author, _ := e.Snapshot().Actor(syntax.DID(e.DID()))
	return author.PDS
}

func asWritten(e index.Entry) engine.Value {
	if !e.Exists() {
		return engine.Null
	}
	return engine.Raw(e.AsWritten())
}

// Issuer is an account as a value of the GraphQL type of that name.
func Issuer(s *index.Snapshot, did string) engine.Value { return engine.Of(new(s.Issuer(did))) }

// Author is the Issuer of a record.
func Author(e index.Entry) engine.Value { return Issuer(e.Snapshot(), e.DID()) }

func (b *Builder) defineAuthor() {
	type profile = *index.Profile
	b.issuer = engine.Define[profile](b.Builder, issuerType, "An account, with its profile.")
	b.issuer.Text("did: String!", "The account's DID.", func(p profile) string { return p.DID })
	b.issuer.Text("handle: String", "Its handle, once that and the DID are known to name each other.", func(p profile) string { return p.Handle })
	b.issuer.Text("displayName: String", "The name in its profile.", func(p profile) string { return p.DisplayName })
	b.issuer.Text("description: String", "What its profile says about it.", func(p profile) string { return p.Description })
	b.issuer.Text("avatarCid: String", "The CID of its picture, a blob on its PDS.", func(p profile) string { return p.AvatarCID })
	b.issuer.Text("bannerCid: String", "The CID of its wide picture, a blob on its PDS.", func(p profile) string { return p.BannerCID })
	b.issuer.Text("pds: String", "The URL of its PDS, once that is known.", func(p profile) string { return p.PDS })
	b.AddToAll("_author: Issuer!", "Its author's profile.", Author)
}

// A property is a lexicon's field under its GraphQL name.
type property struct {
	field lexicon.Field
	name  string
}

// properties names the fields of an object. One whose name is among our own gains
// an underscore. A name that is legal as it stands is never given to another.
func properties(object *lexicon.Type, own namespace) []property {
	taken := reserve()
	maps.Copy(taken, own)
	for _, field := range object.Fields {
		taken[field.Name] = true
	}
	var named []property
	for _, field := range object.Fields {
		name := legal(field.Name)
		if name != field.Name || own[name] {
			name = taken.claim(name, "")
		}
		named = append(named, property{field, name})
	}
	return named
}

func (p property) signature(typeName string) string {
	if p.field.Required {
		typeName += "!"
	}
	return p.name + ": " + typeName
}

// kindNames says what a value is, where its lexicon does not describe it.
var kindNames = map[lexicon.Kind]string{
	lexicon.String: "text", lexicon.Integer: "a whole number", lexicon.Boolean: "true or false",
	lexicon.Bytes: "bytes, in base64", lexicon.CIDLink: "a CID", lexicon.Blob: "a file on the author's PDS",
	lexicon.Unknown: "any JSON", lexicon.Array: "a list", lexicon.Object: "an object", lexicon.Union: "an object of one of several types",
}

// description serves for a property's field, its filter and its order. It is the
// property's own, or else that of its type or its items, or else is made up.
func (p property) description() string {
	t := p.field.Type
	kind := kindNames[t.Kind]
	if t.Format != "" {
		kind += " in the format " + t.Format
	}
	return describe(p.field.Description, t.Description, cmp.Or(t.Items, t).Description, "The property "+p.field.Name+": "+kind+".")
}

// describe returns the first text that is not blank.
func describe(texts ...string) string {
	return texts[slices.IndexFunc(texts, func(text string) bool { return strings.TrimSpace(text) != "" })]
}

// The way of a value. Each top-level property is a column of the index. A scalar's column has its
// text, and any other's has JSON that package lexicon has cleaned to fit the property's type. That JSON
// is never decoded whole: it is the parent of the nested fields, and each field that is selected
// cuts out its own part. As the JSON is known to fit, a nested scalar is copied to the answer unread.

// A part is the cleaned JSON of a value within a record.
type part struct {
	json string
	of   index.Entry
}

// A reader gives a part as a GraphQL value.
type reader func(part) engine.Value

// bytesPerRow is how much JSON is read in the time that a row is visited.
const bytesPerRow = 64

func (b *Builder) addProperty(c *Collection, p property) {
	name, t := p.field.Name, p.field.Type
	if t.IsScalar() {
		c.object.Get(p.signature(scalarType(t)), p.description(), c.Scalar(name, t.Kind))
		return
	}
	typeName, read := b.valueType(cmp.Or(c.retyped[name], t), c.name+pascal(name))
	column, _ := c.source.Nested(name)
	c.object.Field(p.signature(typeName), p.description(), func(call *engine.Call, e index.Entry) engine.Value {
		if json, _ := e.Value(column); json != "" && call.Visit(len(json)/bytesPerRow) {
			return read(part{json, e})
		}
		return engine.Null
	})
}

// Column is the position of a top-level scalar among the collection's columns, or -1 if it has none of that name.
func (c *Collection) Column(name string) int { return c.source.Column(name) }

// Scalar reads a top-level scalar.
func (c *Collection) Scalar(name string, kind lexicon.Kind) func(index.Entry) engine.Value {
	at := c.source.Column(name)
	return func(e index.Entry) engine.Value {
		switch text, present := e.Value(at); {
		case !present:
			return engine.Null
		case kind == lexicon.String:
			return engine.String(text)
		default:
			return engine.Raw(text)
		}
	}
}

// valueType defines the types that t needs, and returns the name and the reader of its own.
// A type with no name is named for its path, which is its parent's name and its property's.
func (b *Builder) valueType(t *lexicon.Type, path string) (name string, read reader) {
	switch t.Kind {
	case lexicon.Array:
		item, readItem := b.valueType(t.Items, path+"Items")
		return "[" + item + "!]", func(array part) engine.Value {
			return engine.Seq(func(yield func(engine.Value) bool) {
				gjson.Parse(array.json).ForEach(func(_, item gjson.Result) bool { return yield(readItem(part{item.Raw, array.of})) })
			})
		}
	case lexicon.Object:
		return b.objectType(t, path), engine.Of[part]
	case lexicon.Union:
		return b.unionType(t, path)
	case lexicon.Blob:
		return "Blob", engine.Of[part]
	}
	return scalarType(t), readScalar
}

func readScalar(p part) engine.Value { return engine.Raw(p.json) }

// readProperty applies read to one property of an object.
func readProperty(name string, read reader) reader {
	path := gjson.Escape(name)
	return func(object part) engine.Value {
		if json := gjson.Get(object.json, path).Raw; json != "" {
			return read(part{json, object.of})
		}
		return engine.Null
	}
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

func (b *Builder) objectType(t *lexicon.Type, path string) string {
	if b.names[t] == "" {
		b.names[t] = b.typeNames.claim(path, "Object")
	}
	name, own := b.names[t], reserve()
	if b.defined[t] {
		return name
	}
	b.defined[t] = true
	object := engine.Define[part](b.Builder, name, describe(t.Description, "The object "+cmp.Or(t.ID, "that its lexicon defines inline")+"."))
	if t.ID == "com.atproto.repo.strongRef" {
		own["record"] = true
		object.Field("record: "+joinedRecord, "The record at its URI as that is now, whatever its CID. Null if none is served.", b.referenced)
	}
	props := properties(t, own)
	for _, p := range props {
		typeName, read := b.valueType(p.field.Type, name+pascal(p.field.Name))
		object.Get(p.signature(typeName), p.description(), readProperty(p.field.Name, read))
	}
	addResolved(b, object, props, own, func(p part, name string) gjson.Result { return gjson.Get(p.json, gjson.Escape(name)) })
	if len(t.Fields) == 0 {
		for _, name := range []string{"_empty", "empty"} { // the second is hyperindex's
			object.Get(name+": Boolean", "Always null: GraphQL allows no type without a field.", func(part) engine.Value { return engine.Null })
		}
	}
	return name
}

func (b *Builder) unionType(t *lexicon.Type, path string) (string, reader) {
	name := b.typeNames.claim(path, "Union")
	var members []string
	byID := map[string]string{}
	for _, member := range t.Members {
		byID[member.ID] = b.objectType(member, path)
		members = append(members, byID[member.ID])
	}
	b.Builder.Union(name, describe(t.Description, "The forms that one value may take. Select from them with fragments."), members)
	return name, func(object part) engine.Value {
		// Cleaning has put the $type first, and left it without escapes.
		id, _, _ := strings.Cut(strings.TrimPrefix(object.json, `{"$type":"`), `"`)
		return engine.Member(byID[id], object)
	}
}

func (b *Builder) defineScalars() {
	b.Builder.Scalar("DateTime", "An ISO 8601 time, such as 2026-12-01T00:00:00Z. A record's own is given as it was written. One with no zone is in UTC.")
	b.Builder.Scalar("Int64", "A whole number of up to 64 bits. As an input it may also be a string.")
	b.Builder.Scalar("JSON", "Any JSON value. It is not validated.")
	blob := engine.Define[part](b.Builder, "Blob", "A file on the author's PDS.")
	blob.Get("ref: String!", "The bare CID.", readProperty("ref", readScalar))
	blob.Get("mimeType: String!", "Its media type, such as image/png.", readProperty("mimeType", readScalar))
	blob.Get("size: Int64!", "Its length in bytes.", readProperty("size", readScalar))
	blob.Text("url: String", "Its address on its author's PDS, once that is known.", func(blob part) string {
		pds := pdsOf(blob.of)
		if pds == "" {
			return ""
		}
		did := strings.ReplaceAll(blob.of.DID(), "%", "%25") // all else in a DID may stand in a query
		return pds + "/xrpc/com.atproto.sync.getBlob?did=" + did + "&cid=" + url.QueryEscape(gjson.Get(blob.json, "ref").Str)
	})
}
