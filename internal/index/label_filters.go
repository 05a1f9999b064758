package index

import (
	"cmp"
	"slices"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// labelFilter compiles the query's lists of labels.
func (r *run) labelFilter() (f filter) {
	q := &r.plan.Query
	if len(q.Labels) > 0 {
		f = append(f, r.labelled(q.Labels, true, r.rules.AccountLabels)...)
	}
	if len(q.ExcludeLabels) > 0 {
		// The labels that authors give their own records can only leave those out, or anyone could claim a labeler's praise.
		own := r.lookedUp(r.postedUnder(r.snapshot.seed.space(string(record.SelfLabel)), q.ExcludeLabels))
		f = append(f, noneOf(r.labelled(q.ExcludeLabels, true, r.rules.AccountLabels), own)...)
	}
	if len(q.AuthorLabels) > 0 {
		f = append(f, r.labelled(q.AuthorLabels, false, true)...)
	}
	if len(q.ExcludeAuthorLabels) > 0 {
		f = append(f, noneOf(r.labelled(q.ExcludeAuthorLabels, false, true))...)
	}
	return f
}

// labelled keeps the records that any labeler has given any of some values, itself or by its account.
func (r *run) labelled(values []string, itself, byAccount bool) filter {
	return r.lookedUp(func(found *bitset.BitSet) {
		for _, src := range r.snapshot.index.labelers {
			for _, value := range values {
				if itself {
					found.InPlaceUnion(r.flag(labelFlag(false, src, value)))
				}
				if byAccount {
					found.InPlaceUnion(r.flag(labelFlag(true, src, value)))
				}
			}
		}
	})
}

// A LabelTest asks for a label on a record, or on its author.
type LabelTest struct {
	OnAuthor bool
	// Ended also takes a labeler's newest word if that is a negation or has expired.
	Ended bool
	// Source and Value have the comparisons that the one label must satisfy. They need no Field.
	Source, Value []Condition
}

func (r *run) compileLabel(test LabelTest) (filter, error) {
	isSource, errSource := r.matchAll(test.Source)
	isValue, errValue := r.matchAll(test.Value)
	matches := func(src, value string) bool {
		return slices.Contains(r.snapshot.index.labelers, syntax.DID(src)) && isSource(src) && isValue(value)
	}
	add := r.addByLabelFlags
	if test.Ended {
		add = r.addByLabelRows
	}
	return r.lookedUp(func(found *bitset.BitSet) { add(found, test.OnAuthor, matches) }), cmp.Or(errSource, errValue)
}

func (r *run) addByLabelFlags(found *bitset.BitSet, onAuthor bool, matches func(src, value string) bool) {
	for _, l := range r.labellings() {
		if l.onAccount == onAuthor && matches(string(l.src), l.value) {
			found.InPlaceUnion(l.slots)
		}
	}
}

// addByLabelRows visits every label, since only those in force are flags.
func (r *run) addByLabelRows(found *bitset.BitSet, onAuthor bool, matches func(src, value string) bool) {
	labels := &r.snapshot.tables[labelTable]
	r.plan.scan(labels.whole(labels.flag(held)), func(_ uint, row Entry) {
		switch l := row.label(); {
		case !matches(string(l.Src), l.Val):
		case onAuthor:
			r.addPosted(found, r.key(authors, l.URI))
		default:
			addEntry(found, r.find(l.URI))
		}
	})
}

// matchAll makes one test of some comparisons of a text that is never absent.
func (r *run) matchAll(comparisons []Condition) (func(string) bool, error) {
	var tests []func(string, bool) bool
	for _, c := range comparisons {
		test, err := r.comparison(nil, c)
		if err != nil {
			return nil, err
		}
		tests = append(tests, test)
	}
	return func(text string) bool {
		return !slices.ContainsFunc(tests, func(test func(string, bool) bool) bool { return !test(text, true) })
	}, nil
}
