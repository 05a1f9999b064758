package record

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/lexicon"
)

// A Kind is the part that a collection plays in joins.
type Kind uint8

// The kinds of collection. Plain is any collection that takes part in no join.
const (
	Plain Kind = iota
	Endorsement
	Activity
	ContributorInfo
	Project // a hypercerts collection, of any type
	Attachment
	Evaluation
	Measurement
	Board
	Receipt
	CertifiedProfile
	Organization
	Definition
	Award
	Response
	Follow
	LegacyEndorsement
	// Companion is the Bluesky profile. The whole network writes it, so it is
	// kept only for accounts that are known through another collection.
	Companion
	Card
	CardCollection
	CardLink
	LinkRemoval
)

// traits is what is special about a collection. Each family has a file of them.
type traits struct {
	kind Kind
	// search lists the searched text, as paths into the cleaned record. Nil means defaultSearch.
	search []string
	// derived adds values that joins need to the top-level scalars.
	derived []derived
	// links reports what a cleaned record points at.
	links func(*reading)
}

type derived struct {
	name string
	read func(*reading) string
}

// at derives the text at a path.
func at(path string) func(*reading) string {
	return func(r *reading) string { return r.get(path).Str }
}

var families = []map[syntax.NSID]traits{fundFamily, hypercertsFamily, certifiedFamily, blueskyFamily, sembleFamily}

// A Collection is one indexed NSID.
type Collection struct {
	NSID   syntax.NSID
	Kind   Kind
	Schema *lexicon.Type
	// values names the entries of Facts.Values: the top-level scalars, then the derived ones.
	values []string
	traits traits
}

// A Catalog is the set of indexed collections.
type Catalog struct {
	// All is sorted by NSID.
	All    []*Collection
	byNSID map[syntax.NSID]*Collection
}

// NewCatalog holds the built-in collections, with Semble's under semblePrefix,
// and any others defined by the lexicons in dir.
func NewCatalog(dir, semblePrefix string) (*Catalog, error) {
	rename, err := sembleRenamer(semblePrefix)
	if err != nil {
		return nil, err
	}
	schemas, err := lexicon.Load(dir, rename)
	if err != nil {
		return nil, fmt.Errorf("lexicons: %w", err)
	}
	special := map[string]traits{}
	for _, family := range families {
		for nsid, t := range family {
			special[rename(string(nsid))] = t
		}
	}
	catalog := &Catalog{byNSID: map[syntax.NSID]*Collection{}}
	for _, schema := range schemas {
		c := newCollection(schema, special[schema.ID])
		catalog.All, catalog.byNSID[c.NSID] = append(catalog.All, c), c
	}
	return catalog, nil
}

func newCollection(schema *lexicon.Type, t traits) *Collection {
	if t.search == nil {
		t.search = defaultSearch
	}
	c := &Collection{NSID: syntax.NSID(schema.ID), Kind: t.kind, Schema: schema, traits: t}
	for _, field := range schema.Fields {
		if kind := field.Type.Kind; kind == lexicon.String || kind == lexicon.Integer || kind == lexicon.Boolean {
			c.values = append(c.values, field.Name)
		}
	}
	for _, d := range t.derived {
		c.values = append(c.values, d.name)
	}
	return c
}

// Column returns the position in Facts.Values of a top-level string, integer or
// boolean property, or of a derived value. It is -1 for any other name.
func (c *Collection) Column(name string) int { return slices.Index(c.values, name) }

// Typeahead reports whether search matches the beginnings of words.
func (c *Collection) Typeahead() bool { return c.Kind == CertifiedProfile || c.Kind == Companion }

// Get returns the collection, or nil if it is not indexed.
func (c *Catalog) Get(nsid syntax.NSID) *Collection { return c.byNSID[nsid] }

// Streamed lists every collection to ask the stream for.
func (c *Catalog) Streamed() []syntax.NSID {
	nsids := make([]syntax.NSID, len(c.All))
	for i, collection := range c.All {
		nsids[i] = collection.NSID
	}
	return nsids
}

// Listed lists the collections whose authors become known: all but the Companion.
func (c *Catalog) Listed() []syntax.NSID {
	return slices.DeleteFunc(c.Streamed(), func(nsid syntax.NSID) bool { return nsid == BlueskyProfile })
}

// Scope identifies the Listed collections, so that a change of them is noticed.
func (c *Catalog) Scope() uint64 {
	var names strings.Builder
	for _, nsid := range c.Listed() {
		names.WriteString(string(nsid) + " ")
	}
	return hash(names.String())
}
