package atfund

import (
	"fmt"
	"slices"

	"endorsed/internal/index"
)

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
