package index

import (
	"fmt"
	"iter"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index/table"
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

	tables map[syntax.NSID]int // their IDs
	rules  map[syntax.NSID]Rules
	// profiles has the tables of the collections with Rules.Profile, the highest first.
	profiles []int
	counters []*Counter // each before its Then
}

// NewCatalog takes collections that must be sorted by NSID.
func NewCatalog(collections []*record.Collection, rules map[syntax.NSID]Rules) *Catalog {
	c := &Catalog{All: collections, tables: map[syntax.NSID]int{}, rules: rules}
	for i, collection := range collections {
		c.tables[collection.NSID] = firstCollection + i
		if rules[collection.NSID].Profile > 0 {
			c.profiles = append(c.profiles, firstCollection+i)
		}
		for counter := rules[collection.NSID].Counter; counter != nil && !slices.Contains(c.counters, counter); counter = counter.Then {
			c.counters = append(c.counters, counter)
		}
	}
	rank := func(id int) int { return rules[collections[id-firstCollection].NSID].Profile }
	slices.SortFunc(c.profiles, func(a, b int) int { return rank(b) - rank(a) })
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
	if id, indexed := c.tables[nsid]; indexed {
		return c.All[id-firstCollection]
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

// Redact is record.Collection.Redact. It returns "" for a record that is not indexed.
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

// KnownOnly lists the collections that are backfilled for known authors alone.
func (c *Catalog) KnownOnly() []syntax.NSID {
	return c.having(func(collection *record.Collection) bool { return collection.KnownOnly && !collection.Single })
}

// Singles lists the collections whose one record is fetched, not listed.
func (c *Catalog) Singles() []syntax.NSID {
	return c.having(func(collection *record.Collection) bool { return collection.Single })
}

// Rules say how a collection's records are served and found. Every part is optional.
// A rule keeps nothing between calls: it works from the snapshot that it is given,
// so the index stays a function of the rows.
type Rules struct {
	Filters []Filter
	// Absence says why a visible record is not served, or "" if it is.
	Absence func(Entry) Absence
	// Withdrawn says that a child has ended a record, which the feed of records then deletes. The child must
	// name it by Traits.Outlasts. The rule may read the record, such children and its parents, hidden or not.
	Withdrawn func(Entry) bool
	// Reflag keeps the app's flags true, so that a count need not join. Once a batch's
	// rows are in, it is given each version of this collection that came or went,
	// or was hidden or made visible. It must set the flags of every visible record, in any
	// collection, that those can have affected. It may read no flag that an app sets.
	Reflag func(s *Snapshot, changed []Entry, set SetFlag)
	// Watches is a link to an account. A visible record is given to Reflag too when that account is hidden or made visible.
	Watches record.Path
	// Served is the flag that a visible record needs to be in a list, if any. A record that
	// has it is taken to have all that it Needs, and is not looked at by a sweep.
	Served Flag
	// Timelines has those that list this collection, whichever app gave them.
	Timelines []*Timeline
	// Counter counts its records. Several collections may share one.
	Counter *Counter

	// Profile, if above zero, makes the record under record.Self describe its
	// account. The higher of two comes first in Snapshot.Issuer.
	Profile int
	// AccountLabels counts the labels on a record's author as its own.
	AccountLabels bool
	// Type is the Resolution's name for a record, in place of the NSID.
	Type string
	// Ends are the links that a Resolution reports.
	Ends []End
}

// A Flag is a fact that an entry has or lacks. A new version has none. Those that
// begin with "#" are the engine's.
type Flag = table.Flag

// SetFlag gives a flag to an entry, or takes it. It passes over the zero Entry.
type SetFlag func(e Entry, flag Flag, on bool)

// Distinct returns each key that some entries have once, so that Reflag does no work twice.
func Distinct(entries []Entry, key func(Entry) string) []string {
	keys := make([]string, len(entries))
	for i, e := range entries {
		keys[i] = key(e)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// An End names a link of a resolved record. No two may share a name.
type End struct {
	Name string
	Path record.Path
}

// A Filter is a promoted filter: one that reaches into a record's nested values
// or into other records. It shadows a scalar of the same name.
type Filter struct {
	Name, Description string
	Type              FilterType
	// Argument says that it is also an argument of the connection, meaning Equal.
	Argument bool
	// Key, if set, spells a value as the index has it, or refuses it.
	Key func(value string) (string, error)

	// A filter has one of these. Paths matches the records that link a value at any of them.
	Paths []record.Path
	// Find yields the matches of some distinct values, in any order and maybe twice.
	Find func(s *Snapshot, values []string) iter.Seq[Entry]
	// Join reads a value to compare. While it is absent, the record matches nothing.
	Join func(Entry) (text string, present bool)

	// These two only spare work. Flags has the values that a record equals just if it has a flag.
	Flags map[string]Flag
	// Probe counts the served records that equal one value, and returns a test for them.
	Probe func(s *Snapshot, value string) (total int, matches func(Entry) bool)
}

// A FilterType says which values and operators a filter takes.
type FilterType uint8

// The types of filter.
const (
	ByDID     FilterType = iota // Equal and In; anything but a DID is an error
	ByKey                       // Equal and In
	ByText                      // every operator of a string
	ByBoolean                   // Equal and IsNull
)
