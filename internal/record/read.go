package record

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"

	"endorsed/normalize"
)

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
	r := readings.Get().(*reading)
	defer readings.Put(r)
	*r = reading{ref: ref, raw: body, fields: r.fields[:0], packed: r.packed[:0]}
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
	gjson.Parse(clean).ForEach(func(name, value gjson.Result) bool {
		r.fields = append(r.fields, field{name.Str, value})
		return true
	})
	if at, ok := normalize.Time(r.get("createdAt").Str); ok {
		r.CreatedAt = cmp.Or(at, 1) // zero would mean absent, and so now
	}
	c.readValues(r)
	c.readText(r)
	if c.traits.links != nil {
		c.traits.links(r)
	}
	return r.Facts
}

func (c *Collection) readValues(r *reading) {
	add := func(text string, present bool) {
		if !present {
			r.packed = append(r.packed, 0)
			return
		}
		r.packed = append(binary.AppendUvarint(r.packed, uint64(len(text)+1)), text...)
	}
	for _, name := range c.values[:len(c.values)-len(c.traits.derived)] {
		value := r.field(name)
		add(value.String(), value.Exists())
	}
	for _, d := range c.traits.derived {
		text := d.read(r)
		add(text, text != "")
	}
	r.Values = Values(r.packed)
}

func (c *Collection) readText(r *reading) {
	texts := make([]string, 0, 8)
	for _, path := range c.traits.search {
		r.each(path, func(text string) { texts = append(texts, text) })
	}
	if !c.Typeahead() {
		terms := normalize.Terms(texts...)
		r.Terms = terms[:min(len(terms), maxTerms)]
		return
	}
	for _, word := range normalize.Words(texts...) {
		r.link(Word, word)
	}
}

var readings = sync.Pool{New: func() any { return new(reading) }}

// A reading is a record on its way to being Facts.
type reading struct {
	Facts
	ref    Ref
	raw    string
	fields []field // of the cleaned record
	packed []byte  // Values, so far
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
