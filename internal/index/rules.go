package index

import (
	"iter"

	"endorsed/internal/record"
)

// Rules say how a collection's records are judged and found when they are read.
// Every part is optional. A rule keeps nothing between calls: it works from the
// snapshot that it is given, so the index stays a function of the rows.
type Rules struct {
	Filters []Filter
	// Absence says why a shown record is not served, or "" if it is.
	Absence func(Snapshot, *Entry) Absence
	// Listed returns the test of whether a shown record belongs in a list. It is
	// called once a query, so the test may remember its work. Nil means Absence.
	Listed func(Snapshot) func(*Entry) bool
	// Lane puts a record on its author's timeline. A reader can pass over a whole
	// lane at once. It is called on writing, and may look at the entry alone.
	Lane func(*Entry) (lane string, onTimeline bool)

	// Profile, if above zero, makes the record under record.Self describe its
	// account. The higher of two comes first in Index.Issuer.
	Profile int
	// AccountLabels counts the labels on a record's author as its own.
	AccountLabels bool
	// Type is the Resolution's name for a record, in place of the NSID.
	Type string
	// Ends are the links that a Resolution reports.
	Ends []End
}

// An End names a link of a resolved record. No two may share a name.
type End struct {
	Name string
	Path record.Path
}

// A Filter is a promoted filter: one that reaches into a record's nested values
// or into other records. It shadows a scalar of the same name.
type Filter struct {
	Name, Description string
	Type              FilterType
	// Argument says that it is also an argument of the connection, meaning Equal.
	Argument bool
	// Key, if set, spells a value as the index holds it, or refuses it.
	Key func(value string) (string, error)

	// A filter has one of these. Paths matches the records that link a value at any of them.
	Paths []record.Path
	// Find yields the matches of some distinct values, in any order and maybe twice.
	Find func(s Snapshot, values []string) iter.Seq[*Entry]
	// Join reads a value to compare. While it is absent, the record matches nothing.
	Join func(s Snapshot, e *Entry) (text string, present bool)
}

// A FilterType says which values and operators a filter takes.
type FilterType uint8

// The types of filter.
const (
	ByDID     FilterType = iota // Equal and In; anything but a DID is an error
	ByKey                       // Equal and In
	ByText                      // every operator of a string
	ByBoolean                   // Equal and IsNull
)
