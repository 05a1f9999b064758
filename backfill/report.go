package backfill

import (
	"cmp"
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
	Unavailable int `json:"unavailable"` // the account is not active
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
	// Subject is a record's URI, an account's DID or a public set's subject.
	Subject string `json:"subject"`
	// Held is the CID, status, handle or PDS that the index had, and Found is the
	// true one. For a set, they are the members it should not have and those it lacked.
	Held  string `json:"held,omitzero"`
	Found string `json:"found,omitzero"`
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
	Set     Kind = "set"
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
	r.DifferenceCount++
	if len(r.Differences) < listed {
		r.Differences = append(r.Differences, d)
	}
	switch d.Kind {
	case Missing:
		r.Added++
	case Stale:
		r.Updated++
	case Gone:
		r.Removed++
	case Set:
		r.Sets++
	}
}

func (r *Report) addFailure(subject string, err error) {
	r.Repos++
	r.Failed++
	failure := Failure{subject, err.Error()}
	if len(r.Failures) < listed || failure.isSearch() {
		r.Failures = append(r.Failures, failure)
	}
}

func (r *Report) addVisit(v *visit) {
	switch {
	case v.err != nil:
		r.addFailure(string(v.before.DID), v.err)
		return
	case v.standing.status != record.Active:
		r.Unavailable++
	case v.differs:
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
