package graphql

import (
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/lexicon"
)

// An Extension is what an app adds to the schema that its lexicons give. Every
// part is optional. The names that it defines are kept from any lexicon.
type Extension struct {
	// Fields adds to the types of records, through Builder.Extend, and adds top-level fields.
	Fields func(*Builder)
	// Earlier asks for a second schema, built with Builder.Earlier set. A query that
	// is not valid in the first is tried in it, which keeps older clients working.
	Earlier bool
}

// Extend calls extend when a collection's type is defined, ahead of its properties.
func (b *Builder) Extend(nsid syntax.NSID, extend func(*Collection)) {
	b.extenders[nsid] = append(b.extenders[nsid], extend)
}

// Root adds a top-level field, whose signature is "name: Type".
func (b *Builder) Root(signature, description string, resolve func(*engine.Call) engine.Value, arguments ...engine.Declaration) {
	name, _, _ := strings.Cut(signature, ":")
	b.rootNames[name] = true
	b.query.Field(signature, description, func(call *engine.Call, _ root) engine.Value { return resolve(call) }, arguments...)
}

// A List is a connection of the records that match one of their filters.
type List struct {
	Name, Description string
	Of                syntax.NSID
	Filter            string
}

// RootList adds a top-level list, whose filter is given by a required argument.
func (b *Builder) RootList(list List, argument, description string) {
	b.rootNames[list.Name] = true
	b.lists[list.Of] = append(b.lists[list.Of], func(listed *Collection) {
		arguments := append([]engine.Declaration{engine.Declare(argument+": String!", description)}, listed.arguments...)
		b.Root(list.Name+": "+listed.connection, list.Description, func(call *engine.Call) engine.Value {
			return answer(listed.compile(call, "", equal(list.Filter, call.Args.Text(argument))))
		}, arguments...)
	})
}

// Add gives a record a field that is no property. A property of the same name gains an underscore.
func (c *Collection) Add(signature, description string, get func(index.Entry) engine.Value) {
	name, _, _ := strings.Cut(signature, ":")
	c.own[name] = true
	c.object.Get(signature, description, get)
}

// AddList gives a record a list, whose filter is the record's URI.
func (c *Collection) AddList(list List) {
	c.own[list.Name] = true
	c.builder.lists[list.Of] = append(c.builder.lists[list.Of], func(listed *Collection) {
		c.object.Field(list.Name+": "+listed.connection+"!", list.Description, func(call *engine.Call, e index.Entry) engine.Value {
			return answer(listed.compile(call, "", equal(list.Filter, e.URI())))
		}, listed.arguments...)
	})
}

// Retype serves a nested property as another type of the same JSON.
func (c *Collection) Retype(property string, as *lexicon.Type) { c.retyped[property] = as }
