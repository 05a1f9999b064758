package record

import "endorsed/normalize"

// Facts is what the index reads from a record's body. Each release works
// them out anew, so changing them needs no migration.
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
