package record

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"endorsed/internal/lexicon"
)

// Traits say how a collection's records are kept, and what is read from a body
// beyond what its lexicon declares. Every part is optional.
type Traits struct {
	// KnownOnly keeps a record only if its author is known through another collection.
	KnownOnly bool
	// Single says that an account has one such record, under the key Self. A
	// backfill fetches it on request, and does not list the collection.
	Single bool

	// Search lists the searched text, as paths that Reading.Each takes.
	// Nil means all of its free text.
	Search []string
	// Typeahead makes a search match the beginnings of words, and handles.
	Typeahead bool
	// Derived adds columns to the top-level scalars.
	Derived []Derived
	// Relies has the declared links that the app's joins read. They are read even if a
	// lexicon that replaces the app's own declares them as something else.
	Relies []Path
	// Read adds further links, or a violation, once the declared links are read.
	Read func(*Reading)

	// Subject names what a record is about. Its events tell that, and its author's allowance keeps a command
	// for a public key of that name. It reads the body as it came, and counts whatever else is wrong with the record.
	Subject func(raw string) (string, error)
	// Needs names the links whose targets a record is of no use without. Once one
	// has been gone for Retention, the record is dropped too.
	Needs func(Summary) []Path
	// Parents names the links to the records that this one hangs from, which a feed of
	// records announces first. Only a target in an indexed collection counts.
	Parents []Path
	// Outlasts names a link that stays when its record is deleted. The tombstone
	// holds it for as long as the target lives.
	Outlasts Path
}

// Self is the key of a record that describes its account.
const Self syntax.RecordKey = "self"

// A Derived is a column that is worked out from a cleaned record. Its name begins
// with "#". An empty value is absent.
type Derived struct {
	Name string
	Read func(*Reading) string
}

// At derives the text at a path that Reading.Get takes.
func At(path string) func(*Reading) string {
	return func(r *Reading) string { return r.Get(path).Str }
}

// A Collection is one indexed NSID.
type Collection struct {
	Traits
	NSID   syntax.NSID
	Schema *lexicon.Type
	// BuiltIn is false for a collection that only a folder of lexicons brought.
	BuiltIn bool
	// columns names the first of Facts.Values: the top-level scalars, then the derived ones. The nested properties follow.
	columns []string
	nested  []lexicon.Field
	// properties has the names that Schema declares, at any depth.
	properties map[string]bool
}

// NewCollection describes the records of a lexicon.
func NewCollection(schema *lexicon.Type, traits Traits) *Collection {
	c := &Collection{Traits: traits, NSID: syntax.NSID(schema.ID), Schema: schema}
	for _, field := range schema.Fields {
		if field.Type.IsScalar() {
			c.columns = append(c.columns, field.Name)
		} else {
			c.nested = append(c.nested, field)
		}
	}
	for _, derived := range traits.Derived {
		c.columns = append(c.columns, derived.Name)
	}
	c.properties = map[string]bool{}
	for _, t := range lexicon.Within(schema) {
		for _, field := range t.Fields {
			c.properties[field.Name] = true
		}
	}
	return c
}

// Column returns the position in Facts.Values of a top-level string, integer or
// boolean property, or of a derived value. It is -1 for any other name.
func (c *Collection) Column(name string) int { return slices.Index(c.columns, name) }

// Nested returns the position in Facts.Values of any other top-level property, and its type. It is -1 for any other name.
func (c *Collection) Nested(name string) (column int, of *lexicon.Type) {
	i := slices.IndexFunc(c.nested, func(field lexicon.Field) bool { return field.Name == name })
	if i < 0 {
		return -1, nil
	}
	return len(c.columns) + i, c.nested[i].Type
}

// SortAt is the time that a record sorts by. Outside the built-in apps, one with no time of its own
// takes that of its TID key, which is the same whenever it arrives. Either is held back to soon after it was indexed.
func (c *Collection) SortAt(r Record, dated bool) int64 {
	if c.BuiltIn || dated || r.Deleted() {
		return r.SortAt
	}
	key, err := syntax.ParseTID(string(r.RKey()))
	if err != nil {
		return r.SortAt
	}
	return min(key.Time().UnixMicro(), r.IndexedAt+ClockSkew.Microseconds())
}

// A Choice is what a store indexes. Every process that writes to it must have made the same one.
type Choice struct {
	Apps        []string      `json:"apps"`
	Collections []syntax.NSID `json:"collections"`
	KnownOnly   []syntax.NSID `json:"knownOnly"`
	// Own has the collections that no app brings, and Prefix is what an app's NSIDs were
	// renamed to begin with. They let a command make the choice again.
	Own    []syntax.NSID `json:"own"`
	Prefix string        `json:"prefix"`
}

// ID is never zero. It is part of the stored format.
func (c Choice) ID() int64 {
	return int64(hash(fmt.Sprint(slices.Sorted(slices.Values(c.Apps)), c.Collections, c.KnownOnly)) | 1)
}

// Meta is the row that records the choice.
func (c Choice) Meta() Meta {
	text, _ := json.Marshal(c) // it has only names
	return Meta{Name: CatalogID, Value: c.ID(), Text: string(text)}
}

// ChoiceIn reverses Choice.Meta. It gives nil for a store that has recorded none.
func ChoiceIn(meta Meta) (choice *Choice) {
	if json.Unmarshal([]byte(meta.Text), &choice) != nil {
		return nil
	}
	return choice
}

// Lacks lists the collections that c keeps less fully than wanted does.
func (c Choice) Lacks(wanted Choice) (lacked []syntax.NSID) {
	for _, nsid := range wanted.Collections {
		if !slices.Contains(c.Collections, nsid) || slices.Contains(c.KnownOnly, nsid) && !slices.Contains(wanted.KnownOnly, nsid) {
			lacked = append(lacked, nsid)
		}
	}
	return lacked
}

// Matching returns those of nsids that a pattern names. A pattern is an NSID, or
// a prefix and a star: "com.example.*".
func Matching(pattern string, nsids []syntax.NSID) []syntax.NSID {
	prefix, wild := strings.CutSuffix(strings.TrimSpace(pattern), "*")
	var matched []syntax.NSID
	for _, nsid := range nsids {
		if string(nsid) == prefix || wild && strings.HasPrefix(string(nsid), prefix) {
			matched = append(matched, nsid)
		}
	}
	return matched
}
