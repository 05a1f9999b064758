package record

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"

	"endorsed/internal/base/jsontree"
	"endorsed/internal/lexicon"
	"endorsed/normalize"
)

// Facts is what the index reads from a record's body, as a search engine reads a document's fields.
// One walk through the cleaned record, guided by its lexicon, gathers them:
//   - A column is a top-level property, or a value that the record's app derives.
//   - A link is a strongRef, AT-URI or DID that the lexicon declares, at any depth.
//   - A token is a hash of a path and a short value or a URI. Filters and backlinks look these up.
//   - A term is a stemmed word of the record's free text.
//
// Facts are not stored. Each build works them out anew, so changing them needs no migration.
type Facts struct {
	// Violation says why the record does not fit its lexicon. Such a record is stored,
	// but hidden.
	Violation error
	CreatedAt int64 // zero if absent or unparseable
	Values    Values
	Links     []Link // distinct; by path, and then in the record's order
	Terms     []normalize.Term
	Tokens    []Token

	collection *Collection
	body       string
}

// A Summary is what is known of a record: its Facts, or the index's entry.
type Summary interface {
	// Link returns the first target at a path, or "".
	Link(Path) string
	// Text returns a column by its name, or "".
	Text(column string) string
}

// A Link is something that a record points at, and can be found by.
type Link struct {
	Path   Path
	Target string
}

// A Path says where in a record a link is, as a lexicon.Leaf spells it:
// "subject.uri". A link that the lexicon does not declare has a path that begins with "#".
type Path string

// The paths that the engine adds.
const (
	Subject   Path = "#subject" // what Traits.Subject named
	Owner     Path = "#owner"   // the author of a linked record; see Reading.AddOwners
	Word      Path = "#word"    // a word to be found by its start; see Traits.Typeahead
	SelfLabel Path = "#label"   // the value of a label that the author gave the record
)

// Link implements Summary.
func (f Facts) Link(path Path) string {
	for _, link := range f.Links {
		if link.Path == path {
			return link.Target
		}
	}
	return ""
}

// Text implements Summary.
func (f Facts) Text(column string) string {
	if f.Values == "" {
		return ""
	}
	text, _ := f.collection.Value(f.Values, f.collection.Column(column), func(from, size int) string { return f.body[from:][:size] })
	return text
}

// A Token stands for a value at a path, so that the records which have it can be
// looked up. Its hash is no secret: whoever forges a match could have written the value.
type Token uint64

// The paths of the tokens that stand for no single property.
const (
	Anywhere Path = "#anywhere" // what a record points at, by any path
	Present  Path = "#present"  // the name of a top-level property that is no scalar
)

// ShortValue is the longest text that has a token, unless it is a URI.
// Kinds, states and tags are short; longer text is seldom asked for whole.
const ShortValue = 20

// TokenOf returns the token of a value. The spellings of a URL have the same one.
func TokenOf(path Path, text string) Token {
	return Token(xxhash.Sum64String(normalize.URL(text)) + 3*xxhash.Sum64String(string(path)))
}

// HasToken reports whether a value of a type gets a token at its path.
func HasToken(t *lexicon.Type, text string) bool {
	isText := t.Kind == lexicon.Boolean || t.Kind == lexicon.String && t.Format != "datetime"
	return isText && (lexicon.IsURI(text) || len(normalize.URL(text)) <= ShortValue)
}

func (r *Reading) addTokens(leaf lexicon.Leaf) {
	points := leaf.Points()
	if points || HasToken(leaf.Type, leaf.Text) {
		r.Tokens = append(r.Tokens, TokenOf(Path(leaf.Path), leaf.Text))
	}
	if points {
		r.Tokens = append(r.Tokens, TokenOf(Anywhere, leaf.Text))
	}
}

// maxTerms bounds the memory that one record's text can claim.
const maxTerms = 20_000

var errNoObject = errors.New("the record is missing, too large or not a JSON object")

var readings = sync.Pool{New: func() any { return new(Reading) }}

// Facts works out the facts of a record or a tombstone. They may alias its body.
func (c *Collection) Facts(row Record) Facts {
	switch {
	case row.Deleted() && row.Body != "" && c.Outlasts != "":
		return Facts{Links: []Link{{c.Outlasts, row.Body}}}
	case row.Deleted():
		return Facts{}
	case !strings.HasPrefix(row.Body, "{"):
		return Facts{Violation: errNoObject}
	}
	r := readings.Get().(*Reading)
	defer readings.Put(r)
	r.Facts = Facts{Links: r.Links[:0], Tokens: r.Tokens[:0], collection: c, body: row.Body}
	r.Ref, r.Raw, r.packed, r.seen = row.Ref, row.Body, r.packed[:0], nil
	if err := c.read(r); err != nil {
		r.Violation = err
	}
	slices.SortStableFunc(r.Links, func(a, b Link) int { return cmp.Compare(a.Path, b.Path) })
	facts := r.Facts
	facts.Links = append([]Link(nil), r.Links...) // the next reading takes r's
	facts.Tokens = append([]Token(nil), r.Tokens...)
	return facts
}

func (c *Collection) read(r *Reading) error {
	r.written = r.scanners[0].Scan(r.Raw)
	clean, violations, unlisted := c.Schema.Inspect(r.written)
	if c.Subject != nil {
		subject, err := c.Subject(r.Raw)
		if err != nil {
			return errors.New(JoinViolations(err.Error(), violations))
		}
		r.Add(Subject, subject)
	}
	if clean == "" {
		return errors.New(violations)
	}
	r.clean = r.scanners[1].Scan(clean)
	if at, ok := normalize.Time(r.clean.Get("createdAt").Str()); ok {
		r.CreatedAt = cmp.Or(at, 1) // zero would mean absent, and so now
	}
	c.readValues(r, violations)
	c.survey(r)
	r.readSelfLabels()
	c.readText(r, unlisted)
	for _, path := range c.Relies {
		r.Each(string(path), func(target string) { r.Add(path, target) })
	}
	if c.Read != nil {
		c.Read(r)
	}
	return nil
}

// JoinViolations puts the reason why a record is hidden ahead of its other violations. Either may be empty.
func JoinViolations(reason, others string) string {
	if others == "" || strings.Contains(others, reason) {
		return cmp.Or(others, reason)
	}
	return reason + lexicon.ViolationSeparator + others
}

func (c *Collection) survey(r *Reading) {
	r.prose = slices.Delete(r.prose, 0, len(r.prose))
	c.Schema.Survey(r.clean, func(leaf lexicon.Leaf) {
		r.addTokens(leaf)
		if leaf.IsLink() {
			r.Add(Path(leaf.Path), leaf.Text)
		} else if c.Search == nil && leaf.IsProse() {
			r.prose = append(r.prose, leaf.Text)
		}
	})
	for name := range r.clean.All {
		if c.Column(name) < 0 {
			r.Tokens = append(r.Tokens, TokenOf(Present, name))
		}
	}
}

func (c *Collection) readText(r *Reading, unlisted []lexicon.Unlisted) {
	for _, value := range unlisted {
		within := func(searched string) bool { return strings.HasPrefix(searched+".", value.Path+".") }
		if c.Search != nil && !slices.ContainsFunc(c.Search, within) {
			continue
		}
		value.Survey(func(leaf lexicon.Leaf) {
			if leaf.IsProse() {
				r.prose = append(r.prose, leaf.Text)
			}
		})
	}
	for _, path := range c.Search {
		r.Each(path, func(text string) { r.prose = append(r.prose, text) })
	}
	if !c.Typeahead {
		terms := normalize.Terms(r.prose...)
		r.Terms = terms[:min(len(terms), maxTerms)]
		return
	}
	words := normalize.Words(r.prose...)
	for _, word := range words[:min(len(words), maxTerms)] {
		r.Add(Word, word)
	}
}

// A Reading is a record on its way to being Facts, as Traits see it.
type Reading struct {
	Facts
	Ref Ref
	// Raw is the body as it came.
	Raw string

	written, clean jsontree.Value
	scanners       [2]jsontree.Scanner // of each
	packed         []byte              // room for Values
	prose          []string            // the text to search
	seen           map[Link]bool
}

// Get follows a path into the cleaned record: names joined by dots and, from the
// first array on, gjson's syntax.
func (r *Reading) Get(path string) gjson.Result {
	v, rest := r.clean, path
	for rest != "" && v.IsObject() {
		var name string
		name, rest, _ = strings.Cut(rest, ".")
		v = v.Get(name)
	}
	switch {
	case rest == "":
		return v.Result()
	case !v.IsArray():
		return gjson.Result{}
	}
	return gjson.Get(v.Raw, rest)
}

// Each visits the strings at a path, unless they are empty. As in a link's Path, arrays add nothing to it.
func (r *Reading) Each(path string, visit func(string)) { eachText(r.clean, path, visit) }

func eachText(value jsontree.Value, path string, visit func(string)) {
	switch name, rest, _ := strings.Cut(path, "."); {
	case value.IsArray():
		for _, item := range value.All {
			eachText(item, path, visit)
		}
	case path != "" && value.IsObject():
		eachText(value.Get(name), rest, visit)
	case path == "":
		if text := value.Str(); text != "" {
			visit(text)
		}
	}
}

// Add links a target, unless it is empty or is linked at that path already.
func (r *Reading) Add(path Path, target string) {
	const few = 32 // up to here a scan beats a map
	link := Link{path, target}
	if target == "" || r.seen[link] || slices.Contains(r.Links[:min(len(r.Links), few)], link) {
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

// AddOwners links, as Owner, the author of each record that is linked at a path.
func (r *Reading) AddOwners(path Path) {
	for _, link := range r.Links {
		if link.Path != path {
			continue
		}
		if author := string(Ref{link.Target}.DID()); strings.HasPrefix(author, "did:") {
			r.Add(Owner, author)
		}
	}
}
