package backfill

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"endorsed/internal/record"
)

// listed is the most differences, and the most failures, that a Report spells out.
const listed = 1000

// A Report says what a Job found. For a job that writes nothing, Added, Updated,
// Removed and Sets are what a backfill would do.
type Report struct {
	// Repos is the sum of the next four.
	Repos       int `json:"repos"`
	Changed     int `json:"changed"`
	Unchanged   int `json:"unchanged"`
	Unavailable int `json:"unavailable"` // the account is not active, its DID is gone, or it has failed for a day
	// Failed also counts each handle, follow list and discovery that failed.
	Failed int `json:"failed"`

	Added   int `json:"added"`
	Updated int `json:"updated"`
	Removed int `json:"removed"`
	Sets    int `json:"sets"`

	// DifferenceCount and Failed are exact. The lists stop at 1,000.
	DifferenceCount int          `json:"differenceCount"`
	Differences     []Difference `json:"differences"`
	Failures        []Failure    `json:"failures"`
}

// A Difference is one way in which the index was wrong.
type Difference struct {
	Kind Kind `json:"kind"`
	// Subject is a record's URI, an account's DID, the subject of a set of endorsers, or another public key less its prefix.
	Subject string `json:"subject"`
	// Stored is the CID, status, handle or PDS that the index had, and Found is the
	// true one. For a public key, they are the members it should not have and those it lacked.
	Stored string `json:"held,omitzero"`
	Found  string `json:"found,omitzero"`
}

// A Kind is a sort of Difference.
type Kind string

// The sorts of Difference.
const (
	Missing Kind = "missing" // a record that the index lacks
	Stale   Kind = "stale"   // a record of which it has another version
	Gone    Kind = "gone"    // a record that the repo no longer has
	Account Kind = "status"
	Handle  Kind = "handle"
	PDS     Kind = "pds"
	Set     Kind = "set" // of endorsers
	Key     Kind = "key" // any other public key
)

// A Failure is something that could not be read.
type Failure struct {
	Subject string `json:"subject"`
	Cause   string `json:"cause"`
}

// The subjects of a search for repos.
const discovery, followsOf = "discovery", "follows of "

func (f Failure) isSearch() bool {
	return f.Subject == discovery || strings.HasPrefix(f.Subject, followsOf)
}

// SearchFailed reports whether discovery or a follow list failed, which hides any number of repos.
func (r Report) SearchFailed() bool { return slices.ContainsFunc(r.Failures, Failure.isSearch) }

func (r *Report) addDifference(d Difference) {
	one := Report{DifferenceCount: 1, Differences: []Difference{d}}
	switch d.Kind {
	case Missing:
		one.Added++
	case Stale:
		one.Updated++
	case Gone:
		one.Removed++
	case Set, Key:
		one.Sets++
	}
	r.addDifferences(one)
}

func (r *Report) addDrift(drift record.Drift) {
	d := Difference{Kind: Key, Subject: drift.String(), Stored: some(drift.Extra), Found: some(drift.Missing)}
	if drift.Kind == "dids" {
		d.Kind, d.Subject = Set, drift.Name
	}
	if drift.WrongType {
		d.Stored = "(a value of another type)"
	}
	r.addDifference(d)
}

func some(members []string) string {
	const shown = 10
	members = slices.Compact(slices.Sorted(slices.Values(members)))
	if len(members) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(members[:shown], " "), len(members)-shown)
	}
	return strings.Join(members, " ")
}

func (r *Report) addDifferences(more Report) {
	r.Added, r.Updated, r.Removed, r.Sets = r.Added+more.Added, r.Updated+more.Updated, r.Removed+more.Removed, r.Sets+more.Sets
	r.DifferenceCount += more.DifferenceCount
	r.Differences = append(r.Differences, more.Differences[:min(len(more.Differences), listed-len(r.Differences))]...)
}

func (r *Report) addFailure(subject string, err error) {
	r.Repos++
	r.Failed++
	failure := Failure{subject, err.Error()}
	if len(r.Failures) < listed || failure.isSearch() {
		r.Failures = append(r.Failures, failure)
	}
}

func (r *Report) addVisit(v *visit, unavailable bool) {
	r.addDifferences(v.found)
	switch {
	case v.err != nil && !unavailable:
		r.addFailure(string(v.before.DID), v.err)
		return
	case v.err != nil, v.standing.status != record.Active:
		r.Unavailable++
	case v.found.DifferenceCount > 0:
		r.Changed++
	default:
		r.Unchanged++
	}
	r.Repos++
}

func (r *Report) sort() {
	slices.SortFunc(r.Differences, func(a, b Difference) int {
		return cmp.Or(cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Kind, b.Kind))
	})
	slices.SortFunc(r.Failures, func(a, b Failure) int { return cmp.Compare(a.Subject, b.Subject) })
}
