package graphql

import (
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
)

// A collection is a record.Collection with its part of the schema.
type collection struct {
	*record.Collection
	index *index.Index

	name, connection string // of types
	object           engine.Object[*index.Entry]
	// own has the fields that are not properties, and shadow any of the same name.
	own       namespace
	arguments []engine.Input
	// filters and sorts map GraphQL's names to the index's.
	filters, sorts map[string]string
}

func (b *builder) defineCollections(sources []*record.Collection) {
	collections := make([]*collection, len(sources))
	for i, source := range sources {
		name := b.typeNames.claim(legal(pascal(string(source.NSID))), "Record")
		collections[i] = &collection{Collection: source, index: b.index, name: name, own: reserve()}
		b.ofKind[source.Kind] = collections[i]
	}
	seen := map[*lexicon.Type]bool{}
	for _, c := range collections {
		for _, field := range c.Schema.Fields {
			b.nameObjects(field.Type, seen)
		}
	}
	for _, c := range collections {
		c.object = engine.Define[*index.Entry](&b.Builder, c.name, c.Schema.Description)
		c.addCommonFields()
		c.addJoins()
		props := properties(c.Schema, c.own)
		for _, p := range props {
			b.addProperty(c, p)
		}
		b.defineListing(c, props)
		b.addRoots(c)
	}
}

func (c *collection) add(signature, description string, get func(*index.Entry) engine.Value) {
	name, _, _ := strings.Cut(signature, ":")
	c.own[name] = true
	c.object.Get(signature, description, get)
}

func (c *collection) addCommonFields() {
	c.add("uri: String!", "", func(e *index.Entry) engine.Value { return engine.String(e.URI()) })
	c.add("cid: String!", "", func(e *index.Entry) engine.Value { return engine.String(string(e.CID())) })
	c.add("did: String!", "", func(e *index.Entry) engine.Value { return engine.String(e.DID()) })
	c.add("rkey: String!", "", func(e *index.Entry) engine.Value { return engine.String(string(e.RKey())) })
	c.add("pds: String", "", func(e *index.Entry) engine.Value {
		author, _ := c.index.Actor(syntax.DID(e.DID()))
		return engine.Optional(author.PDS)
	})
	c.add("labels: [String!]!", "", func(e *index.Entry) engine.Value {
		distinct := slices.CompactFunc(c.index.Labels(e), func(a, b record.Label) bool { return a.Val == b.Val })
		return engine.List(distinct, func(label record.Label) engine.Value { return engine.String(label.Val) })
	})
	c.add("externalLabels: [ExternalLabel!]!", "", func(e *index.Entry) engine.Value {
		return engine.List(c.index.Labels(e), engine.Of[record.Label])
	})
}

func (b *builder) addProperty(c *collection, p property) {
	if c.Column(p.Name) >= 0 && isScalar(p.Type) {
		c.object.Get(p.signature(scalarType(p.Type)), p.Description, column(c.Collection, p.Name, p.Type.Kind))
		return
	}
	if b.dialect == earlier && c.Kind == record.Award && p.Name == "badge" {
		p.Type = &lexicon.Type{Kind: lexicon.Unknown}
	}
	signature, read := b.propertyType(c.name, p)
	then := func(body string) engine.Value { return read(cleaned(body)) }
	mayCollapse := c.Kind == record.Receipt && p.Name == "matchingReceipt" && !p.Required
	c.object.Get(signature, p.Description, func(e *index.Entry) engine.Value {
		if mayCollapse && (e.Link(record.Matches) == "" || collapsed(c.index, e)) {
			return engine.Null
		}
		return engine.Later(e, then)
	})
}

func isScalar(t *lexicon.Type) bool {
	return t.Kind == lexicon.String || t.Kind == lexicon.Integer || t.Kind == lexicon.Boolean
}

// column reads a top-level scalar, which the index holds.
func column(c *record.Collection, name string, kind lexicon.Kind) func(*index.Entry) engine.Value {
	at := c.Column(name)
	return func(e *index.Entry) engine.Value {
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

func (b *builder) addRoots(c *collection) {
	name := b.rootNames.claim(strings.ToLower(c.name[:1])+c.name[1:], "Records")
	b.query.Field(name+": "+c.connection, "The records of "+string(c.NSID)+".", func(call *engine.Call, _ root) engine.Value {
		return c.list(call)
	}, c.arguments...)
	b.query.Field(b.rootNames.claim(name+"ByUri", "")+": "+c.name, "", func(call *engine.Call, _ root) engine.Value {
		if e := c.index.Get(call.Args.Text("uri")); e != nil && e.Collection() == c.Collection {
			return engine.Of(e)
		}
		return engine.Null
	}, engine.Input{Signature: "uri: String!"})
}
