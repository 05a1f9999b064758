package atfund

import (
	"slices"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/index"
)

// A list is some subjects, each with a score that counts accounts. It offers every row that may be on a page.
type list func(s *index.Snapshot, to *page, m merger)

// everyone lists every subject, by all its endorsers.
func everyone(s *index.Snapshot, to *page, m merger) {
	for did, parts := range m.parts {
		to.offer(rank{s.Circle(nil).Tally(parts, "", 0).Count, did}, nil)
	}
	enough := to.offered + to.limit + 1 // the rest come in order
	sets := s.SetsBelow(index.Ranked{Subject: to.after.Subject, Count: to.after.Score})
	if to.onlyHandles {
		sets = s.SetsOfNames()
	}
	for set := range sets {
		if to.offered == enough {
			return
		}
		if m.group(set.Subject) == "" {
			to.offer(rank{set.Count, set.Subject}, nil)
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
		for subject, places := range s.SetsAmong(dids) {
			endorsers := merged[m.group(subject)]
			if endorsers == nil {
				offerAmong(to, subject, dids, places)
				continue
			}
			for _, place := range slices.Backward(places) { // so that the set grows once
				endorsers.Set(uint(place))
			}
		}
		var places []int
		for did, endorsers := range merged {
			places = places[:0]
			for place := range endorsers.EachSet() {
				places = append(places, int(place))
			}
			offerAmong(to, did, dids, places)
		}
	}
}

// offerAmong offers a subject whose endorsers are at some places in dids.
func offerAmong(to *page, subject string, dids []string, places []int) {
	to.offer(rank{len(places), subject}, func() []string {
		endorsers := make([]string, len(places))
		for i, place := range places {
			endorsers[i] = dids[place]
		}
		return endorsers
	})
}
