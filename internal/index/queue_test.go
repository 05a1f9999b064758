package index_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	. "endorsed/internal/testing/world"
)

func TestTheQueueAgreesWithAScan(t *testing.T) {
	x, random := NewDirect(t), rand.New(rand.NewPCG(9, 0))
	actors, found := map[syntax.DID]record.Actor{}, 0
	coin := func() bool { return random.IntN(2) == 0 }
	someWork := func() record.Work {
		return record.Work{Repo: record.RepoState(random.IntN(5)), Identity: coin(), Profile: coin()}
	}
	for range 300 {
		a := record.Actor{
			DID: syntax.DID(simnet.DID(random.IntN(20))), Task: record.Task{Work: someWork(), Tried: coin(), Unavailable: random.IntN(4) == 0},
			Blocked: random.IntN(8) == 0, Status: []record.Status{record.Active, record.Inactive}[random.IntN(2)],
		}
		actors[a.DID] = a
		x.Apply(nil, x.NewBatch([]index.Put{{Row: a}}), index.Step{})
		if random.IntN(10) == 0 {
			delete(actors, a.DID)
			x.Apply([]record.Key{a.Key()}, x.NewBatch(nil), index.Step{})
		}
		can, tried, queued := someWork(), coin(), 0
		var want, got []syntax.DID
		var repos record.Repos
		for _, a := range actors {
			repos.Count(&a, 1)
			if a.Pending().Within(can) == (record.Work{}) {
				continue
			}
			queued++
			if a.Task.Tried == tried && string(a.DID) != Alder {
				want = append(want, a.DID)
			}
		}
		x.Snapshot().Queued(can, tried, func(did syntax.DID) bool { return string(did) == Alder }, func(a record.Actor) { got = append(got, a.DID) })
		slices.Sort(want)
		slices.Sort(got)
		Same(t, "the queue", got, want)
		Same(t, "its length", x.Snapshot().CountQueued(can), queued)
		Same(t, "the counts", x.Snapshot().Repos(), repos)
		found += len(want)
	}
	if found < 500 {
		t.Errorf("a weak test: %d accounts were queued", found)
	}
}
