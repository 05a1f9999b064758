package record

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"

	"endorsed/normalize"
)

// Facts is all that the index keeps of a record's body. Facts are worked out
// again at each boot, so changing them needs no migration.
type Facts struct {
	// Flaw says why the record does not fit its lexicon. Such a record is stored,
	// but hidden.
	Flaw      error
	CreatedAt int64 // zero if absent or unparseable
	Values    Values
	Links     []Link // distinct; in the record's order, but for Permits, which are sorted
	Terms     []string
}

// A Link is something that a record points at, and can be found by.
type Link struct {
	Facet Facet
	Value string
}

// A Facet says in what way a record points at something.
type Facet uint8

// The facets, with what their values are.
const (
	Author         Facet = iota // DID; the index adds it to every record
	Endorses                    // normalised subject
	Subject                     // DID that the record is about, or whose record it is about
	About                       // URI of the record that it is about
	Contributor                 // DID
	ContributorRef              // URI of a ContributorInfo
	Item                        // URI
	Wraps                       // Version of the author's own activity
	Badge                       // URI of a Definition
	Permits                     // DID that may issue the badge, or link into the collection
	Matches                     // URI of a Receipt
	CardURL                     // URL
	OfCard                      // URI of a Card
	InCollection                // URI of a CardCollection
	Removes                     // URI of a CardLink
	Facets                      // how many there are
)

// Link returns the first value of a facet, or "".
func (f Facts) Link(facet Facet) string {
	for _, link := range f.Links {
		if link.Facet == facet {
			return link.Value
		}
	}
	return ""
}

// Values packs a record's scalars into one string: for each column, its length
// plus one (zero if absent), then its text.
type Values string

// Get returns the text of a column: a string's value, or an integer or boolean as JSON.
func (v Values) Get(column int) (text string, present bool) {
	for ; column >= 0 && v != ""; column-- {
		size, width := binary.Uvarint([]byte(v[:min(len(v), binary.MaxVarintLen32)]))
		end := width + max(int(size), 1) - 1
		if column == 0 {
			return string(v[width:end]), size > 0
		}
		v = v[end:]
	}
	return "", false
}

var defaultSearch = []string{
	"title", "shortDescription", "description", "description.value", "description.blocks.#.block.plaintext",
	"workScope", "workScope.scope",
}

// maxTerms bounds the memory that one record's text can claim.
const maxTerms = 20_000

var errNoObject = errors.New("the record is missing, too large or not a JSON object")

// Read works out the facts of a record. They may alias body.
func (c *Collection) Read(ref Ref, body string) Facts {
	if !strings.HasPrefix(body, "{") {
		return Facts{Flaw: errNoObject}
	}
	r := &reading{ref: ref, raw: body}
	if c.Kind == Endorsement {
		// at.fund counts an endorsement whatever else is wrong with the record.
		if r.Flaw = readEndorsement(r); r.Flaw != nil {
			return r.Facts
		}
	}
	clean, err := c.Schema.Clean(body)
	if err != nil {
		r.Flaw = err
		return r.Facts
	}
	r.fields = make([]field, 0, len(c.Schema.Fields))
	gjson.Parse(clean).ForEach(func(name, value gjson.Result) bool {
		r.fields = append(r.fields, field{name.Str, value})
		return true
	})
	if at, ok := normalize.Time(r.get("createdAt").Str); ok {
		r.CreatedAt = cmp.Or(at, 1) // zero would mean absent, and so now
	}
	r.Values, r.Terms = c.readValues(r, len(clean)), c.readTerms(r)
	if c.traits.links != nil {
		c.traits.links(r)
	}
	return r.Facts
}

func (c *Collection) readValues(r *reading, sizeHint int) Values {
	packed := make([]byte, 0, min(sizeHint, 512))
	add := func(text string, present bool) {
		if !present {
			packed = append(packed, 0)
			return
		}
		packed = append(binary.AppendUvarint(packed, uint64(len(text)+1)), text...)
	}
	for _, name := range c.values[:len(c.values)-len(c.traits.derived)] {
		value := r.field(name)
		add(value.String(), value.Exists())
	}
	for _, d := range c.traits.derived {
		text := d.read(r)
		add(text, text != "")
	}
	return Values(packed)
}

func (c *Collection) readTerms(r *reading) []string {
	var texts []string
	for _, path := range c.traits.search {
		r.each(path, func(text string) { texts = append(texts, text) })
	}
	if c.Typeahead() {
		return normalize.Words(texts...)
	}
	terms := normalize.Terms(texts...)
	return terms[:min(len(terms), maxTerms)]
}

// A reading is a record on its way to being Facts.
type reading struct {
	Facts
	ref    Ref
	raw    string
	fields []field // of the cleaned record
	seen   map[Link]bool
}

type field struct {
	name  string
	value gjson.Result
}

func (r *reading) field(name string) gjson.Result {
	for i := range r.fields {
		if r.fields[i].name == name {
			return r.fields[i].value
		}
	}
	return gjson.Result{}
}

// get follows a gjson path into the cleaned record.
func (r *reading) get(path string) gjson.Result {
	name, rest, nested := strings.Cut(path, ".")
	value := r.field(name)
	switch {
	case !nested:
		return value
	case value.Type != gjson.JSON:
		return gjson.Result{}
	}
	return value.Get(rest)
}

// each visits the string at a path, or the strings of the array there.
func (r *reading) each(path string, visit func(string)) {
	if value := r.get(path); value.Type == gjson.String || value.IsArray() {
		value.ForEach(func(_, item gjson.Result) bool {
			if item.Str != "" {
				visit(item.Str)
			}
			return true
		})
	}
}

func (r *reading) link(facet Facet, value string) {
	const few = 32 // up to here a scan beats a map
	link := Link{facet, value}
	if value == "" || r.seen[link] || slices.Contains(r.Links[:min(len(r.Links), few)], link) {
		return
	}
	if len(r.Links) >= few {
		if r.seen == nil {
			r.seen = map[Link]bool{}
		}
		r.seen[link] = true
	}
	r.Links = append(r.Links, link)
}

func (r *reading) linkAll(facet Facet, path string) {
	r.each(path, func(value string) { r.link(facet, value) })
}

// linkPermits sorts the links, as a list of accounts can be long and is often
// searched. They must be the record's only ones.
func (r *reading) linkPermits(path string) {
	r.linkAll(Permits, path)
	slices.SortFunc(r.Links, func(a, b Link) int { return strings.Compare(a.Value, b.Value) })
}

// linkDID links a value only if it is a DID: a stored handle proves nothing.
func (r *reading) linkDID(facet Facet, value string) {
	if _, err := syntax.ParseDID(value); err == nil {
		r.link(facet, value)
	}
}

// linkAbout links the records at a path, and their authors.
func (r *reading) linkAbout(path string) {
	r.each(path, func(uri string) {
		r.link(About, uri)
		if author := (Ref{uri}).DID(); strings.HasPrefix(string(author), "did:") {
			r.link(Subject, string(author))
		}
	})
}
