package index

import (
	"iter"
	"slices"

	"endorsed/internal/record"
)

// Rules say how a collection's records are judged and found. Every part is optional.
// A rule keeps nothing between calls: it works from the snapshot that it is given,
// so the index stays a function of the rows.
type Rules struct {
	Filters []Filter
	// Absence says why a shown record is not served, or "" if it is.
	Absence func(Entry) Absence
	// Withdrawn says that a child has ended a record, which the feed of records then deletes. The child must
	// name it by Traits.Outlasts. The rule may read the record, such children and its parents, hidden or not.
	Withdrawn func(Entry) bool
	// Reflag keeps the app's flags true, so that a count need not join. Once a batch's
	// rows are in place, it is given each version of this collection that came or went,
	// or was shown or hidden. It must set the flags of every shown record, in any
	// collection, that those can have swayed. It may read no flag that an app sets.
	Reflag func(s *Snapshot, changed []Entry, set SetFlag)
	// Watches is a link to an account. A shown record is given to Judge too when that account is hidden or shown.
	Watches record.Path
	// Served is the flag that a shown record needs to be in a list, if any. A record that
	// has it is taken to have all that it Needs, and is not looked at by a sweep.
	Served Flag
	// Timelines has those that list this collection, whichever app gave them.
	Timelines []*Timeline
	// Counter counts its records. Several collections may share one.
	Counter *Counter

	// Profile, if above zero, makes the record under record.Self describe its
	// account. The higher of two comes first in Snapshot.Issuer.
	Profile int
	// AccountLabels counts the labels on a record's author as its own.
	AccountLabels bool
	// Type is the Resolution's name for a record, in place of the NSID.
	Type string
	// Ends are the links that a Resolution reports.
	Ends []End
}

// A Flag is a fact that an entry has or lacks. A new version has none. Those that
// begin with "#" are the engine's.
type Flag string

// SetFlag gives a flag to an entry, or takes it. It passes over the zero Entry.
type SetFlag func(e Entry, flag Flag, on bool)

// Distinct returns each key that some entries have once, so that a judge does no work twice.
func Distinct(entries []Entry, key func(Entry) string) []string {
	keys := make([]string, len(entries))
	for i, e := range entries {
		keys[i] = key(e)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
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
	Find func(s *Snapshot, values []string) iter.Seq[Entry]
	// Join reads a value to compare. While it is absent, the record matches nothing.
	Join func(Entry) (text string, present bool)

	// These two only spare work. Flags has the values that a record equals just if it has a flag.
	Flags map[string]Flag
	// Probe counts the listed records that equal one value, and returns a test for them.
	Probe func(s *Snapshot, value string) (total int, matches func(Entry) bool)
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
