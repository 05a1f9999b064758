package index

import (
	"strings"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/record"
	"endorsed/normalize"
)

const maxTypeahead = 500 // bytes, as for any other search

// narrowBySearch keeps the entries that have every term. A query with no term
// in it, such as stop words alone, matches nothing; a blank one is no filter.
func (x *Index) narrowBySearch(t *table, bits *bitset.BitSet, query string) {
	if query = strings.TrimSpace(query); query == "" {
		return
	}
	var terms []string
	if !t.Typeahead() {
		terms = normalize.QueryTerms(query)
	} else if a := x.withHandle(query); a != nil {
		bits.InPlaceIntersection(t.linking(record.Author, []string{string(a.DID)}))
		return
	} else {
		terms = normalize.Words(strings.ToValidUTF8(query[:min(len(query), maxTypeahead)], ""))
	}
	if len(terms) == 0 {
		bits.ClearAll()
	}
	having := t.none()
	for _, term := range terms {
		if bits.None() {
			return
		}
		if having.ClearAll(); t.Typeahead() {
			t.narrowByPrefix(bits, having, term)
		} else {
			t.terms[term].addTo(having)
			bits.InPlaceIntersection(having)
		}
	}
}

// narrowByPrefix keeps the profiles with a word, in their text or their
// account's handle, that begins with prefix. having is empty scratch space.
func (t *table) narrowByPrefix(bits, having *bitset.BitSet, prefix string) {
	for word, p := range t.terms {
		if strings.HasPrefix(word, prefix) {
			p.addTo(having)
		}
	}
	afterDot, afterHyphen := "."+prefix, "-"+prefix
	t.keep(bits, func(e *Entry) bool {
		handle := string(e.author.Handle)
		return having.Test(uint(e.slot)) ||
			strings.HasPrefix(handle, prefix) || strings.Contains(handle, afterDot) || strings.Contains(handle, afterHyphen)
	})
}
