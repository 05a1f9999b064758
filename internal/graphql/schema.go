package graphql

import (
	"slices"
	"time"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
)

// A dialect is one generation of clients' queries.
type dialect uint8

const (
	current dialect = iota
	// earlier has a String for the feed's sortBy, a flat closure and a bare badge.
	earlier
)

// root is the parent of the anonymous endpoint's top fields.
type root struct{}

// A builder makes the schema of one dialect.
type builder struct {
	engine.Builder
	index   *index.Index
	dialect dialect
	query   engine.Object[root]

	typeNames, rootNames namespace
	// names has the objects within records, and defined those that are built.
	names   map[*lexicon.Type]string
	defined map[*lexicon.Type]bool
	ofKind  map[record.Kind]*collection
}

// The names that no lexicon may take.
var (
	fixedTypes = []string{
		"Query", "Mutation", "Subscription", "String", "Int", "Float", "Boolean", "ID", "DateTime", "JSON", "Int64", "Blob",
		"PageInfo", "SortDirection", "ExternalLabel", "Issuer", "AwardResponse", "Attestation", "RecordResolution",
		"FeedEvent", "FeedEventConnection", "FeedEventEdge", "FollowerEventsSort", "EndorsementClosure", "EndorsedAccount",
		stringFilter, integerFilter, dateTimeFilter, booleanFilter, didFilter, keyFilter,
	}
	fixedRoots = []string{"actorProfile", "actorProfileByHandle", "followerEvents", "endorsementClosure", "resolveRecord", "cardsForUrl"}
)

func recordSchema(catalog *record.Catalog, x *index.Index, d dialect) (*engine.Schema, error) {
	b := &builder{
		index: x, dialect: d, typeNames: reserve(fixedTypes...), rootNames: reserve(fixedRoots...),
		names: map[*lexicon.Type]string{}, defined: map[*lexicon.Type]bool{}, ofKind: map[record.Kind]*collection{},
	}
	b.query = engine.Define[root](&b.Builder, "Query", "")
	b.defineScalars()
	b.defineFilters()
	definePageInfo(&b.Builder)
	b.defineJoins()
	b.defineFeed()
	b.defineClosure()
	b.defineResolution()
	// The built-in collections go first, so that no added lexicon takes their names.
	added := func(c *record.Collection) bool { return c.Kind == record.Plain }
	b.defineCollections(slices.DeleteFunc(slices.Clone(catalog.All), added))
	b.defineCollections(slices.DeleteFunc(slices.Clone(catalog.All), func(c *record.Collection) bool { return !added(c) }))
	b.linkSemble()
	return b.Build()
}

// timestamp has a fixed width, so that it sorts as text.
func timestamp(micros int64) string {
	return time.UnixMicro(micros).UTC().Format("2006-01-02T15:04:05.000000Z")
}
