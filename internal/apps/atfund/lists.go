package atfund

import (
	"context"
	"slices"
	"sync"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/index"
)

// A list is some subjects, each with a score that counts accounts.
type list interface {
	// hostnames offers those that may be a handle.
	hostnames(ctx context.Context, to *page)
	// fill offers every row that may be on a page.
	fill(ctx context.Context, to *page, m merger)
	// score is that of some subjects taken as one.
	score(subjects []string) int
}

// everyone lists every subject, by all its endorsers.
type everyone struct{ snapshot *index.Snapshot }

func (l everyone) hostnames(ctx context.Context, to *page) {
	for set := range l.snapshot.SetsBelow(index.Ranked{}) {
		if ctx.Err() != nil {
			return
		}
		if handleOf(set.Subject) != "" {
			to.offer(rank{set.Count, set.Subject}, nil)
		}
	}
}

func (l everyone) fill(_ context.Context, to *page, m merger) {
	for did, parts := range m.parts {
		to.offer(rank{l.score(parts), did}, nil)
	}
	taken := 0
	for set := range l.snapshot.SetsBelow(index.Ranked{Subject: to.after.Subject, Count: to.after.Score}) {
		if taken > to.limit {
			return
		}
		if m.group(set.Subject) == "" {
			to.offer(rank{set.Count, set.Subject}, nil)
			taken++
		}
	}
}

func (l everyone) score(subjects []string) int {
	return l.snapshot.Circle(nil).Tally(subjects, "", 0).Count
}

// among lists what some accounts endorse, by its endorsers among them.
type among struct {
	snapshot *index.Snapshot
	dids     []string // sorted and distinct
	// circle is made only if a merge needs it, since it has a bit for every membership in the index.
	circle func() index.Circle
}

func newAmong(snapshot *index.Snapshot, dids []string) among {
	slices.Sort(dids)
	dids = slices.Compact(dids)
	return among{snapshot, dids, sync.OnceValue(func() index.Circle { return snapshot.Circle(dids) })}
}

func (l among) hostnames(ctx context.Context, to *page) {
	for subject, places := range l.snapshot.SetsAmong(l.dids) {
		if ctx.Err() != nil {
			return
		}
		if handleOf(subject) != "" {
			to.offer(rank{len(places), subject}, nil)
		}
	}
}

func (l among) fill(ctx context.Context, to *page, m merger) {
	merged := map[string]*bitset.BitSet{}
	for did := range m.parts {
		merged[did] = new(bitset.BitSet)
	}
	for subject, places := range l.snapshot.SetsAmong(l.dids) {
		if ctx.Err() != nil {
			return
		}
		endorsers := merged[m.group(subject)]
		if endorsers == nil {
			l.offer(to, subject, places)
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
		l.offer(to, did, places)
	}
}

func (l among) offer(to *page, subject string, places []int) {
	to.offer(rank{len(places), subject}, func() []string {
		endorsers := make([]string, len(places))
		for i, place := range places {
			endorsers[i] = l.dids[place]
		}
		return endorsers
	})
}

func (l among) score(subjects []string) int {
	return l.circle().Tally(subjects, "", 0).Among
}
