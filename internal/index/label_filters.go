package index

import (
	"slices"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

func (r *run) narrowByLabels(set *bitset.BitSet, include, exclude []string, itself, byAccount bool) {
	if len(include) > 0 {
		intersect(set, r.labelled(include, itself, byAccount))
	}
	if len(exclude) > 0 {
		excluded := r.labelled(exclude, itself, byAccount)
		set.InPlaceDifference(excluded)
		release(excluded)
	}
}

// excludeSelfLabelled heeds the labels that authors gave their own records. Those can only
// leave a record out, or anyone could claim a labeler's praise.
func (r *run) excludeSelfLabelled(set *bitset.BitSet, values []string) {
	if len(values) == 0 {
		return
	}
	excluded := r.none()
	defer release(excluded)
	for _, value := range values {
		r.addPosted(excluded, r.linkKey(record.SelfLabel, value))
	}
	set.InPlaceDifference(excluded)
}

// labelled returns the slots that any labeler has given any of some values, itself or by its account.
func (r *run) labelled(values []string, itself, byAccount bool) *bitset.BitSet {
	set := r.none()
	for _, src := range r.labelers {
		for _, value := range values {
			if itself {
				set.InPlaceUnion(r.flag(labelFlag(false, src, value)))
			}
			if byAccount {
				set.InPlaceUnion(r.flag(labelFlag(true, src, value)))
			}
		}
	}
	return set
}

// A LabelTest asks for a label on a record, or on its author.
type LabelTest struct {
	OnAuthor bool
	// None asks that there is no such label.
	None bool
	// Ended also takes a labeler's newest word if that is a negation or has expired.
	Ended bool
	// Source and Value have the comparisons that the one label must satisfy. They need no Field.
	Source, Value []Condition
}

func (r *run) addLabelled(found *bitset.BitSet, test LabelTest) error {
	isSource, err := matchAll(test.Source)
	if err != nil {
		return err
	}
	isValue, err := matchAll(test.Value)
	if err != nil {
		return err
	}
	matches := func(src, value string) bool {
		return slices.Contains(r.labelers, syntax.DID(src)) && isSource(src) && isValue(value)
	}
	if test.Ended {
		err = r.addByLabelRows(found, test.OnAuthor, matches)
	} else {
		r.addByLabelFlags(found, test.OnAuthor, matches)
	}
	if test.None {
		r.invert(found)
	}
	return err
}

func (r *run) addByLabelFlags(found *bitset.BitSet, onAuthor bool, matches func(src, value string) bool) {
	for _, l := range r.labellings() {
		if l.onAccount == onAuthor && matches(string(l.src), l.value) {
			found.InPlaceUnion(l.slots)
		}
	}
}

// addByLabelRows visits every label, since only those in force are flags.
func (r *run) addByLabelRows(found *bitset.BitSet, onAuthor bool, matches func(src, value string) bool) error {
	labels := &r.snapshot.tables[labelTable]
	return r.scan(labels, labels.flag(held), func(row Entry) {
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
func matchAll(comparisons []Condition) (func(string) bool, error) {
	var tests []func(string) bool
	for _, c := range comparisons {
		test, err := matchText(c.Op, c.Values)
		if c.Op == IsNull {
			test, err = func(string) bool { return c.Values[0] != "true" }, nil
		}
		if err != nil {
			return nil, err
		}
		tests = append(tests, test)
	}
	return func(text string) bool {
		return !slices.ContainsFunc(tests, func(test func(string) bool) bool { return !test(text) })
	}, nil
}
