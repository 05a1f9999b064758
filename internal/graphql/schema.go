package graphql

import (
	"regexp"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
)

// root is the parent of the top fields.
type root struct{}

// A Builder makes one schema.
type Builder struct {
	Builder *engine.Builder
	Catalog *index.Catalog
	// BriefDialect is set for the second schema; see Extension.
	BriefDialect bool

	query       engine.Object[root]
	issuer      engine.Object[*index.Profile]
	linked      engine.Object[linked]
	collections map[syntax.NSID]*Collection

	typeNames, rootNames       namespace
	propertyNames, commonNames namespace
	// names has the objects within records, and defined those that are built.
	names   map[*lexicon.Type]string
	defined map[*lexicon.Type]bool
	// objectInputs has the filters of objects and unions, and arrayInputs the names of arrays' by their items'.
	objectInputs map[*lexicon.Type]input
	arrayInputs  map[string]string

	// common adds each field that every record has.
	common []func(engine.Object[index.Entry])
	// extenders wait for a collection's type, and lists for the connections of all.
	extenders, lists map[syntax.NSID][]func(*Collection)
}

// Schema returns the schema that a server has for a catalog.
func Schema(catalog *index.Catalog, extensions []Extension) (*engine.Schema, error) {
	return build(catalog, extensions, false)
}

// build defines the fixed types, then the apps', then those of the built-in collections, and last those of the
// operator's. Whatever comes later gives way in a clash of names, so no added lexicon renames what clients use.
func build(catalog *index.Catalog, extensions []Extension, briefDialect bool) (*engine.Schema, error) {
	b := &Builder{
		Builder: new(engine.Builder), Catalog: catalog, BriefDialect: briefDialect, collections: map[syntax.NSID]*Collection{},
		rootNames: reserve(), propertyNames: reserve(), commonNames: reserve(),
		names: map[*lexicon.Type]string{}, defined: map[*lexicon.Type]bool{},
		objectInputs: map[*lexicon.Type]input{}, arrayInputs: map[string]string{},
		extenders: map[syntax.NSID][]func(*Collection){}, lists: map[syntax.NSID][]func(*Collection){},
	}
	byBuiltIn := map[bool][]*record.Collection{}
	for _, c := range catalog.All {
		byBuiltIn[c.BuiltIn] = append(byBuiltIn[c.BuiltIn], c)
		for _, p := range properties(c.Schema, nil) {
			b.propertyNames[p.name] = true
		}
	}
	b.query = engine.Define[root](b.Builder, "Query", "Reads the index. All the fields of a query see it at one moment.")
	b.defineScalars()
	b.defineFilters()
	DefinePageInfo(b.Builder)
	b.defineIdentity()
	b.defineAuthor()
	b.defineLabels()
	b.defineGroups()
	b.defineBacklinks()
	b.defineLinked()
	for _, extension := range extensions {
		if extension.Fields != nil {
			extension.Fields(b)
		}
	}
	b.addCommonFields(engine.DefineInterface[index.Entry](b.Builder, anyRecord, "What the records of every collection have."))
	b.defineGenericRoots()
	b.defineResolution()

	b.typeNames = reserve(append(b.Builder.Names(), "Mutation", "Subscription", "String", "Int", "Float", "Boolean", "ID", joinedRecord)...)
	b.defineCollections(byBuiltIn[true])
	b.defineCollections(byBuiltIn[false])
	var names []string
	for _, c := range catalog.All {
		names = append(names, b.collections[c.NSID].name)
		for _, define := range b.lists[c.NSID] {
			define(b.collections[c.NSID])
		}
	}
	if names != nil {
		b.Builder.Union(joinedRecord, "A record of any indexed collection.", names)
	}
	b.defineSubscriptions()
	return b.Builder.Build()
}

// An Extension is what an app adds to the schema that its lexicons give. Every
// part is optional. The names that it defines are kept from any lexicon.
type Extension struct {
	// Fields adds to the types of records, through Builder.Extend, and adds top-level fields.
	Fields func(*Builder)
	// BriefDialect asks for a second schema, for the queries of the project's brief, which give a few
	// of the app's fields other types. A query that is not valid in the first schema is tried in it.
	BriefDialect bool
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
	b.lists[list.Of] = append(b.lists[list.Of], func(of *Collection) {
		arguments := append([]engine.Declaration{engine.Declare(argument+": String!", description)}, of.arguments...)
		b.Root(list.Name+": "+of.connection, list.Description, func(call *engine.Call) engine.Value {
			return answer(of.compile(call, "", equal(list.Filter, call.Args.Text(argument))))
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
	c.builder.lists[list.Of] = append(c.builder.lists[list.Of], func(of *Collection) {
		c.object.Field(list.Name+": "+of.connection+"!", list.Description, func(call *engine.Call, e index.Entry) engine.Value {
			return answer(of.compile(call, "", equal(list.Filter, e.URI())))
		}, of.arguments...)
	})
}

// Retype serves a nested property as another type of the same JSON.
func (c *Collection) Retype(property string, as *lexicon.Type) { c.retyped[property] = as }

// fixedNames are the common fields that keep their names in a clash with a property. The list is
// closed, because a longer one would change what a client's query of such a property means.
var fixedNames = reserve("uri", "cid", "did", "rkey", "pds", "labels", "externalLabels")

// AddToAll gives every record a field. Unless it is among fixedNames, it gains an underscore
// if any collection has a property of its name.
func (b *Builder) AddToAll(signature, description string, get func(index.Entry) engine.Value) {
	b.addCommon(signature, description, func(_ *engine.Call, e index.Entry) engine.Value { return get(e) })
}

func (b *Builder) addCommon(signature, description string, resolve func(*engine.Call, index.Entry) engine.Value, arguments ...engine.Declaration) {
	name, typeName, _ := strings.Cut(signature, ":")
	if !fixedNames[name] {
		name = b.propertyNames.claim(name, "")
	}
	b.commonNames[name] = true
	b.common = append(b.common, func(object engine.Object[index.Entry]) {
		object.Field(name+":"+typeName, description, resolve, arguments...)
	})
}

func (b *Builder) addCommonFields(object engine.Object[index.Entry]) {
	for _, add := range b.common {
		add(object)
	}
}

// A namespace hands out each name once.
type namespace map[string]bool

func reserve(names ...string) namespace {
	n := namespace{}
	for _, name := range names {
		n[name] = true
	}
	return n
}

// claim returns name, or on a clash name with suffix, then with underscores too.
func (n namespace) claim(name, suffix string) string {
	if name == "_" {
		suffix = "0" // GraphQL reserves the names that begin with two underscores
	}
	if n[name] {
		name += suffix
	}
	for n[name] {
		name += "_"
	}
	n[name] = true
	return name
}

var (
	separators = regexp.MustCompile(`[^A-Za-z0-9]+`)
	illegal    = regexp.MustCompile(`[^A-Za-z0-9_]`)
)

// pascal joins the words of an NSID, a definition's ID or a property's name.
func pascal(id string) string {
	var name strings.Builder
	for _, word := range separators.Split(id, -1) {
		if word != "" {
			name.WriteString(strings.ToUpper(word[:1]) + word[1:])
		}
	}
	return name.String()
}

// legal returns the nearest name that GraphQL allows.
func legal(name string) string {
	name = illegal.ReplaceAllString(name, "_")
	if name == "" || strings.HasPrefix(name, "__") || '0' <= name[0] && name[0] <= '9' {
		return "_" + strings.TrimLeft(name, "_")
	}
	return name
}
