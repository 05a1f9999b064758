package index

import (
	"iter"
	"slices"
	"strings"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/record"
	"endorsed/normalize"
)

const maxTypeahead = 500 // bytes, as for any other search

// searchFilter keeps the records that have every term. A query with no term
// in it, such as stop words alone, matches nothing; a blank one is no filter.
func (r *run) searchFilter() filter {
	query := strings.TrimSpace(r.plan.Search)
	if query == "" {
		return nil
	}
	return r.lookedUp(func(found *bitset.BitSet) {
		r.invert(found)
		r.narrowByWords(found, query)
		if r.plan.SearchLinks {
			r.addPosted(found, tokenKey(record.TokenOf(record.Anywhere, query)))
		}
	})
}

func (r *run) narrowByWords(set *bitset.BitSet, query string) {
	if r.collection.Typeahead {
		r.narrowByTypeahead(set, query)
		return
	}
	terms := normalize.QueryTerms(query)
	if len(terms) == 0 {
		set.ClearAll()
	}
	for _, term := range terms {
		intersect(set, r.having(hash(term).in(names)))
		if set.None() {
			break
		}
	}
}

// narrowByTypeahead keeps the profile of a handle, or else those in which each
// word of the query begins a word of the text or of the account's handle.
func (r *run) narrowByTypeahead(set *bitset.BitSet, query string) {
	if actor := r.snapshot.withHandle(query); actor.Exists() {
		intersect(set, r.writtenBy([]string{actor.doc.Name()}))
		return
	}
	prefixes := normalize.Words(strings.ToValidUTF8(query[:min(len(query), maxTypeahead)], ""))
	if len(prefixes) == 0 {
		set.ClearAll()
	}
	for _, prefix := range prefixes {
		if set.None() || !r.plan.afford(0) {
			break
		}
		r.narrowByPrefix(set, prefix)
	}
}

func (r *run) narrowByPrefix(set *bitset.BitSet, prefix string) {
	having := r.beginning(r.Table, prefix, func(e Entry) iter.Seq[string] { return e.row().targets(record.Word).all })
	actors := &r.snapshot.tables[actorTable]
	named := r.beginning(actors, prefix, func(e Entry) iter.Seq[string] { return slices.Values(handleWords(e.standing().Handle)) })
	defer release(named)
	r.plan.scan(actors.whole(named), func(_ uint, actor Entry) { r.addPosted(having, r.key(authors, actor.doc.Name())) })
	intersect(set, having)
}

// beginning returns the shown entries of a table that have a word with a prefix.
func (r *run) beginning(t *Table, prefix string, words func(Entry) iter.Seq[string]) *bitset.BitSet {
	set := t.none()
	low, high := wordRange(prefix)
	for i := range t.parts {
		for posting := range t.parts[i].Postings(low, high) {
			posting.AddTo(t.parts[i].within(set))
		}
	}
	set.InPlaceIntersection(t.flag(shown))
	if len(prefix) <= wordBytes {
		return set
	}
	r.plan.keep(t.whole(set), func(e Entry) bool {
		for word := range words(e) {
			if strings.HasPrefix(word, prefix) {
				return true
			}
		}
		return false
	})
	return set
}
