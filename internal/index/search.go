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
func (x *Index) narrowBySearch(t *Table, bits *bitset.BitSet, query string) {
	query = strings.TrimSpace(query)
	if query == "" {
		return
	}
	if t.collection.Typeahead {
		x.narrowByTypeahead(t, bits, query)
		return
	}
	terms := normalize.QueryTerms(query)
	if len(terms) == 0 {
		bits.ClearAll()
	}
	for _, term := range terms {
		having := t.none()
		t.terms[term].addTo(having)
		intersect(bits, having)
		if bits.None() {
			return
		}
	}
}

// narrowByTypeahead keeps the profile of a handle, or else those in which each
// word of the query begins a word of the text or of the account's handle.
func (x *Index) narrowByTypeahead(t *Table, bits *bitset.BitSet, query string) {
	if a := x.withHandle(query); a != nil {
		intersect(bits, t.by(string(a.DID)))
		return
	}
	prefixes := normalize.Words(strings.ToValidUTF8(query[:min(len(query), maxTypeahead)], ""))
	if len(prefixes) == 0 {
		bits.ClearAll()
	}
	having := t.none()
	for _, prefix := range prefixes {
		having.ClearAll()
		if bits.None() {
			return
		}
		for word, p := range t.links[record.Word].all() {
			if strings.HasPrefix(word, prefix) {
				p.slots.addTo(having)
			}
		}
		afterDot, afterHyphen := "."+prefix, "-"+prefix
		t.keep(bits, func(e *Entry) bool {
			handle := string(e.author.Handle)
			return having.Test(uint(e.slot)) ||
				strings.HasPrefix(handle, prefix) || strings.Contains(handle, afterDot) || strings.Contains(handle, afterHyphen)
		})
	}
}
