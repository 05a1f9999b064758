package graphql

import (
	"cmp"
	"maps"
	"strings"

	"github.com/tidwall/gjson"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
)

// A Collection is a record.Collection with its part of the schema.
type Collection struct {
	*record.Collection
	builder *Builder
	filters []index.Filter // that its app adds

	name, connection string // of types
	root             string // the name of its top-level list
	object           engine.Object[index.Entry]
	// own has the fields that are not properties.
	own       namespace
	arguments []engine.Declaration
	where     input
	sorts     map[string]string // from GraphQL's names to the index's

	// retyped has the properties that extensions serve as another type.
	retyped map[string]*lexicon.Type
}

func (b *Builder) defineCollections(sources []*record.Collection) {
	collections := make([]*Collection, len(sources))
	for i, source := range sources {
		name := b.typeNames.claim(legal(pascal(string(source.NSID))), "Record")
		collections[i] = &Collection{
			Collection: source, builder: b, filters: b.Catalog.Rules(source.NSID).Filters, name: name,
			own: maps.Clone(b.commonNames), retyped: map[string]*lexicon.Type{},
		}
		b.collections[source.NSID] = collections[i]
	}
	b.nameObjects(collections)
	for _, c := range collections {
		c.object = engine.Define[index.Entry](b.Builder, c.name, describeType(c.Schema, "A record of "+string(c.NSID)+"."))
		c.object.Implement(anyRecord)
		b.addCommonFields(c.object)
		for _, extend := range b.extenders[c.NSID] {
			extend(c)
		}
		props := properties(c.Schema, c.own)
		for _, p := range props {
			b.addProperty(c, p)
		}
		addResolved(b, c.object, props, c.own, c.valueOf)
		b.defineListing(c, props)
		b.addRoots(c)
		b.addJoins(c)
	}
}

func (b *Builder) addProperty(c *Collection, p property) {
	if c.Column(p.Name) >= 0 && p.Type.IsScalar() {
		c.object.Get(p.signature(scalarType(p.Type)), p.description(), c.Scalar(p.Name, p.Type.Kind))
		return
	}
	typeName, read := b.valueType(cmp.Or(c.retyped[p.Name], p.Type), c.name+pascal(p.Name))
	column, _ := c.Nested(p.Name)
	c.object.Field(p.signature(typeName), p.description(), read.atTop(column))
}

// valueOf reads a property that is a string or an array.
func (c *Collection) valueOf(p property) func(index.Entry) gjson.Result {
	nested, _ := c.Nested(p.Name)
	column := max(nested, c.Column(p.Name))
	return func(e index.Entry) gjson.Result {
		text, present := e.Value(column)
		if present && nested < 0 {
			return gjson.Result{Type: gjson.String, Str: text}
		}
		return gjson.Parse(text)
	}
}

// Scalar reads a top-level scalar.
func (c *Collection) Scalar(name string, kind lexicon.Kind) func(index.Entry) engine.Value {
	at := c.Column(name)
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

func (b *Builder) addRoots(c *Collection) {
	c.root = b.rootNames.claim(strings.ToLower(c.name[:1])+c.name[1:], "Records")
	b.Root(c.root+": "+c.connection, "The records of "+string(c.NSID)+".", func(call *engine.Call) engine.Value {
		return answer(c.compile(call, ""))
	}, c.arguments...)
	byURI := b.rootNames.claim(c.root+"ByUri", "")
	b.Root(byURI+": "+c.name, "One record of "+string(c.NSID)+", or null if none is served.", func(call *engine.Call) engine.Value {
		if e := Snapshot(call).Served(call.Args.Text("uri")); e.Exists() && e.Collection() == c.Collection {
			return engine.Of(e)
		}
		return engine.Null
	}, engine.Declare("uri: String!", "The record's AT URI, with its author's DID or verified handle."))
}
