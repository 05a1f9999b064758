package record

import (
	"encoding/binary"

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
	Terms     []normalize.Term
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
	Word                        // a word of a profile, to be found by its start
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
