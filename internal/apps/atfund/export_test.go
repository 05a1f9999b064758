package atfund

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"endorsed/internal/base/fair"
	"endorsed/internal/index"
)

// A busy machine must not leave a row unmerged, so a request waits for any answer unless its test calls LimitLookups.
func init() { lookupTime = time.Minute }

// LimitLookups gives requests their real time, for one test that is not parallel.
func LimitLookups(t *testing.T) {
	ample := lookupTime
	lookupTime = fair.LookupTime
	t.Cleanup(func() { lookupTime = ample })
}

var EndorsedAmong, EndorsedBy, EndorsersOfAny = endorsedAmong, endorsedBy, endorsersOfAny

// Tally returns how many accounts endorse any of some names, and how many of those are among some DIDs.
func Tally(s *index.Snapshot, dids, names []string) (count, among int) {
	return newCircle(s, slices.Sorted(slices.Values(dids))).tally(names)
}

// Ranking lists the subjects with their counts, from beyond one.
func Ranking(s *index.Snapshot, count int, subject string) (ranks []string) {
	for at := range mostEndorsed(s, allSubjects, rank{count, subject}) {
		ranks = append(ranks, fmt.Sprint(at.Score, " ", at.Subject))
	}
	return ranks
}
