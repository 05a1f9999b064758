package index

import (
	"iter"
	"strings"

	"endorsed/internal/record"
)

// labelKeys has a set for each value, of what a named labeler's label with that value is in force on. A key
// cannot follow the clock, so it goes by record.LabelTime, which a commit moves past each expiry.
var labelKeys = &KeyKind{Word: "label", Type: record.Set, Names: labelValuesOf, Holds: labelled, Finder: findLabelled, Touched: touchLabels}

type changedLabel struct{ value, uri, cause string }

func (c *Delta) noteLabel(l record.Label, cause string) {
	if c != nil {
		c.labels = append(c.labels, changedLabel{l.Val, l.URI, cause})
	}
}

// noteLabelsOn follows a record that is dropped, and so no longer of another version than its labels name.
func (d *draft) noteLabelsOn(e Entry) {
	if d.change == nil || len(d.tables[labelTable].parts) == 0 {
		return
	}
	for row := range d.labelsOn(d.seed.hash(e.URI())) {
		d.change.noteLabel(row.label(), e.did())
	}
}

func touchLabels(c *Delta, touch Touch) {
	for _, l := range c.labels {
		touch(l.value, l.uri, l.cause)
	}
	for l := range c.After.expiring(c.Before.Meta(record.LabelTime), c.After.Meta(record.LabelTime)) {
		touch(l.Val, l.URI, "")
	}
}

// expiring yields the labels that are in force at just one of two times.
func (s *Snapshot) expiring(one, other int64) iter.Seq[record.Label] {
	return func(yield func(record.Label) bool) {
		t := &s.tables[labelTable]
		for at, e := range t.rising(held, t.momentOf(min(one, other)+1, ""), byExpiry) {
			if at > max(one, other) || !yield(e.label()) {
				return
			}
		}
	}
}

// LabelsExpired reports whether the sets of labels would change if record.LabelTime were now.
func (s *Snapshot) LabelsExpired() bool {
	for l := range s.expiring(s.Meta(record.LabelTime), s.index.now().UnixMicro()) {
		if s.Meta(record.Named(l.Src)) != 0 {
			return true
		}
	}
	return false
}

// publishes is false for a value that the protocol does not allow, which only an import can bring.
func (s *Snapshot) publishes(l record.Label) bool {
	fits := l.Val != "" && len(l.Val) <= record.MaxLabelValue
	return fits && (l.Exp == 0 || l.Exp > s.Meta(record.LabelTime)) && !l.Neg && s.Meta(record.Named(l.Src)) != 0 && s.covers(l)
}

// publisher returns the first of the labels that put a subject in the set of a value, if any.
func (s *Snapshot) publisher(value, uri string) Entry {
	for e := range s.labelsOn(s.seed.hash(uri)) {
		if l := e.label(); l.Val == value && s.publishes(l) {
			return e
		}
	}
	return Entry{}
}

func findLabelled(s *Snapshot, value string) Find {
	return func(uri string) (string, bool) { return "", s.publisher(value, uri).Exists() }
}

func labelled(s *Snapshot, value string) iter.Seq[record.Member] {
	return func(yield func(record.Member) bool) {
		t := &s.tables[labelTable]
		for e := range t.posted(t.key(labelValues, value), held) {
			if uri := e.label().URI; s.publisher(value, uri) == e && !yield(record.Member{Name: uri}) {
				return
			}
		}
	}
}

func labelValuesOf(s *Snapshot) iter.Seq[string] {
	return func(yield func(string) bool) {
		seen := map[string]bool{}
		for e := range s.tables[labelTable].Current {
			value := e.label().Val
			if !seen[value] && !yield(strings.Clone(value)) {
				return
			}
			seen[value] = true
		}
	}
}
