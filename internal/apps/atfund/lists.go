package atfund

import (
	"slices"
	"strings"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/index"
)

// A list is some subjects, each with a score that counts accounts. It offers every row that may be on a page.
type list func(s *index.Snapshot, to *page, m merger)

// everyone lists every subject, by all its endorsers.
func everyone(s *index.Snapshot, to *page, m merger) {
	for did, parts := range m.parts {
		count, _ := newCircle(s, nil).tally(parts)
		to.offer(rank{count, did}, nil)
	}
	enough := to.offered + to.limit + 1 // the rest come in order
	ranks := mostEndorsed(s, allSubjects, to.after)
	if to.onlyHandles {
		ranks = mostEndorsed(s, notDIDs, rank{})
	}
	for at := range ranks {
		if to.offered == enough {
			return
		}
		if m.group(at.Subject) == "" {
			to.offer(at, nil)
		}
	}
}

// among lists what some accounts endorse, by its endorsers among them.
func among(accounts func() []string) list {
	return func(s *index.Snapshot, to *page, m merger) {
		dids := accounts()
		slices.Sort(dids)
		dids = slices.Compact(dids)
		merged := map[string]*bitset.BitSet{}
		for did := range m.parts {
			merged[did] = new(bitset.BitSet)
		}
		for subject, endorsers := range endorsedAmong(s, dids) {
			places := merged[m.group(subject)]
			if places == nil {
				to.offer(rank{len(endorsers), subject}, func() []string { return copies(endorsers) })
				continue
			}
			for _, did := range slices.Backward(endorsers) { // so that the set grows once
				place, _ := slices.BinarySearch(dids, did)
				places.Set(uint(place))
			}
		}
		for did, places := range merged {
			to.offer(rank{int(places.Count()), did}, func() (endorsers []string) {
				for place := range places.EachSet() {
					endorsers = append(endorsers, dids[place])
				}
				return endorsers
			})
		}
	}
}

func copies(views []string) []string {
	texts := make([]string, len(views))
	for i, view := range views {
		texts[i] = strings.Clone(view)
	}
	return texts
}
