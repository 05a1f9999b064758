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

// narrowBySearch keeps the entries that have every term. A query with no term
// in it, such as stop words alone, matches nothing; a blank one is no filter.
func (r *run) narrowBySearch(set *bitset.BitSet) error {
	query := strings.TrimSpace(r.Search)
	if query == "" {
		return nil
	}
	if !r.SearchLinks {
		return r.narrowByWords(set, query)
	}
	linking := r.having(tokenKey(record.TokenOf(record.Anywhere, query)))
	defer release(linking)
	r.addPosted(linking, tokenKey(record.TokenOf(record.Mentioned, query)))
	linking.InPlaceIntersection(set)
	err := r.narrowByWords(set, query)
	set.InPlaceUnion(linking)
	return err
}

func (r *run) narrowByWords(set *bitset.BitSet, query string) error {
	if r.collection.Typeahead {
		return r.narrowByTypeahead(set, query)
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
	return nil
}

// narrowByTypeahead keeps the profile of a handle, or else those in which each
// word of the query begins a word of the text or of the account's handle.
func (r *run) narrowByTypeahead(set *bitset.BitSet, query string) error {
	if actor := r.snapshot.withHandle(query); actor.Exists() {
		intersect(set, r.writtenBy([]string{actor.doc.Name()}))
		return nil
	}
	prefixes := normalize.Words(strings.ToValidUTF8(query[:min(len(query), maxTypeahead)], ""))
	if len(prefixes) == 0 {
		set.ClearAll()
	}
	for _, prefix := range prefixes {
		if set.None() {
			break
		}
		if err := r.narrowByPrefix(set, prefix); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) narrowByPrefix(set *bitset.BitSet, prefix string) error {
	having, err := r.beginning(r.Table, prefix, func(e Entry) iter.Seq[string] { return e.row().targets(record.Word).all })
	if err != nil {
		return err
	}
	actors := &r.snapshot.tables[actorTable]
	named, err := r.beginning(actors, prefix, func(e Entry) iter.Seq[string] { return slices.Values(handleWords(e.standing().Handle)) })
	if err != nil {
		return err
	}
	defer release(named)
	err = r.scan(actors, named, func(actor Entry) { r.addPosted(having, r.key(authors, actor.doc.Name())) })
	intersect(set, having)
	return err
}

// beginning returns the shown entries of a table that have a word with a prefix.
func (r *run) beginning(t *Table, prefix string, words func(Entry) iter.Seq[string]) (*bitset.BitSet, error) {
	set := t.none()
	low, high := wordRange(prefix)
	for i := range t.parts {
		for posting := range t.parts[i].Postings(low, high) {
			posting.AddTo(t.parts[i].within(set))
		}
	}
	set.InPlaceIntersection(t.flag(shown))
	if len(prefix) <= wordBytes {
		return set, nil
	}
	return set, r.keep(t, set, func(e Entry) bool {
		for word := range words(e) {
			if strings.HasPrefix(word, prefix) {
				return true
			}
		}
		return false
	})
}
