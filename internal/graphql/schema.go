package graphql

import (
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
	*engine.Builder
	Catalog *index.Catalog
	// Earlier is set for the schema of older clients.
	Earlier bool

	query                      engine.Object[root]
	issuer                     engine.Object[*index.Profile]
	linked                     engine.Object[linked]
	typeNames, rootNames       namespace
	propertyNames, commonNames namespace
	// names has the objects within records, and defined those that are built.
	names       map[*lexicon.Type]string
	defined     map[*lexicon.Type]bool
	collections map[syntax.NSID]*Collection
	// extenders wait for a collection's type, and lists for the connections of all.
	extenders, lists map[syntax.NSID][]func(*Collection)
	// common adds each field that every record has.
	common []func(engine.Object[index.Entry])
	// objectInputs has the filters of objects and unions, and arrayInputs the names of arrays' by their items'.
	objectInputs map[*lexicon.Type]input
	arrayInputs  map[string]string
}

func recordSchema(catalog *index.Catalog, extensions []Extension, earlier bool) (*engine.Schema, error) {
	b := &Builder{
		Builder: new(engine.Builder), Catalog: catalog, Earlier: earlier,
		typeNames: reserve("Mutation", "Subscription", "String", "Int", "Float", "Boolean", "ID", joinedRecord), rootNames: reserve(),
		propertyNames: propertyNames(catalog.All), commonNames: reserve(),
		names: map[*lexicon.Type]string{}, defined: map[*lexicon.Type]bool{},
		collections: map[syntax.NSID]*Collection{},
		extenders:   map[syntax.NSID][]func(*Collection){}, lists: map[syntax.NSID][]func(*Collection){},
		objectInputs: map[*lexicon.Type]input{}, arrayInputs: map[string]string{},
	}
	b.query = engine.Define[root](b.Builder, "Query", "Reads the index.")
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

	// What is built in takes its names first, so that no added lexicon changes them.
	for _, name := range b.Names() {
		b.typeNames[name] = true
	}
	var builtIn, added []*record.Collection
	for _, c := range catalog.All {
		if c.BuiltIn {
			builtIn = append(builtIn, c)
		} else {
			added = append(added, c)
		}
	}
	b.defineCollections(builtIn)
	b.defineCollections(added)
	var names []string
	for _, c := range catalog.All {
		names = append(names, b.collections[c.NSID].name)
		for _, define := range b.lists[c.NSID] {
			define(b.collections[c.NSID])
		}
	}
	if names != nil {
		b.Union(joinedRecord, "A record of any indexed collection.", names)
	}
	b.defineSubscriptions()
	return b.Build()
}

// Schema returns the schema that a server would have for a catalog, to be read and not run.
func Schema(catalog *index.Catalog, extensions []Extension) (*engine.Schema, error) {
	return recordSchema(catalog, extensions, false)
}
