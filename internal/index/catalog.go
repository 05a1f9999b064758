package index

import (
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// A Catalog is the indexed collections, with their rules. It must not change once an index has it.
type Catalog struct {
	// All is sorted by NSID.
	All []*record.Collection
	// Digest differs between two catalogs of one release that may index a row differently.
	Digest [32]byte
	// Choice is what a store records of it, and ID is that choice's.
	Choice record.Choice
	ID     int64
	// Offered has the collections that each app would bring, whether it is on or not.
	Offered map[string][]syntax.NSID
	// Kept has the kinds of public key of the apps that are on, and Left those of the others.
	Kept, Left []*KeyKind
	// KeptID is for record.Kept.
	KeptID int64

	places map[syntax.NSID]int // in All
	rules  map[syntax.NSID]Rules
	// profiles has the places of the collections with Rules.Profile, the highest first.
	profiles []int
	counters []*Counter // each before its Then
}

// NewCatalog holds collections, which must be sorted by NSID.
func NewCatalog(collections []*record.Collection, rules map[syntax.NSID]Rules) *Catalog {
	c := &Catalog{All: collections, places: map[syntax.NSID]int{}, rules: rules}
	for i, collection := range collections {
		c.places[collection.NSID] = i
		if rules[collection.NSID].Profile > 0 {
			c.profiles = append(c.profiles, i)
		}
		for counter := rules[collection.NSID].Counter; counter != nil && !slices.Contains(c.counters, counter); counter = counter.Then {
			c.counters = append(c.counters, counter)
		}
	}
	slices.SortFunc(c.profiles, func(a, b int) int { return rules[collections[b].NSID].Profile - rules[collections[a].NSID].Profile })
	return c
}

// Settle works out the Choice, once the collections' traits are final.
func (c *Catalog) Settle(apps []string) {
	c.Choice = record.Choice{
		Apps: apps, Collections: c.Streamed(),
		KnownOnly: c.having(func(collection *record.Collection) bool { return collection.KnownOnly }),
		Own:       c.having(func(collection *record.Collection) bool { return !collection.BuiltIn }),
	}
	c.ID = c.Choice.ID()
}

// Get returns a collection, or nil if it is not indexed.
func (c *Catalog) Get(nsid syntax.NSID) *record.Collection {
	if place, indexed := c.places[nsid]; indexed {
		return c.All[place]
	}
	return nil
}

// find is Get for a name from a client.
func (c *Catalog) find(nsid syntax.NSID) (*record.Collection, error) {
	if collection := c.Get(nsid); collection != nil {
		return collection, nil
	}
	return nil, fmt.Errorf("collection %.100q is not indexed", nsid)
}

// Redact is record.Collection.Redact. A record that is not indexed has none.
func (c *Catalog) Redact(ref record.Ref, body string) string {
	if collection := c.Get(ref.Collection()); collection != nil {
		return collection.Redact(body)
	}
	return ""
}

// Rules returns a collection's rules, which are zero if no app gave any.
func (c *Catalog) Rules(nsid syntax.NSID) Rules { return c.rules[nsid] }

func (c *Catalog) having(trait func(*record.Collection) bool) []syntax.NSID {
	var nsids []syntax.NSID
	for _, collection := range c.All {
		if trait(collection) {
			nsids = append(nsids, collection.NSID)
		}
	}
	return nsids
}

// Streamed lists every collection.
func (c *Catalog) Streamed() []syntax.NSID {
	return c.having(func(*record.Collection) bool { return true })
}

// Signals lists the collections whose authors become known.
func (c *Catalog) Signals() []syntax.NSID {
	return c.having(func(collection *record.Collection) bool { return !collection.KnownOnly && !collection.Single })
}

// KnownOnly lists the collections that are listed for known authors alone.
func (c *Catalog) KnownOnly() []syntax.NSID {
	return c.having(func(collection *record.Collection) bool { return collection.KnownOnly && !collection.Single })
}

// Singles lists the collections whose one record is fetched, not listed.
func (c *Catalog) Singles() []syntax.NSID {
	return c.having(func(collection *record.Collection) bool { return collection.Single })
}
