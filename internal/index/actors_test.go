package index_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	. "endorsed/internal/testing/world"
)

func TestDebtorsAgreeWithAScan(t *testing.T) {
	x, random := NewDirect(t), rand.New(rand.NewPCG(9, 0))
	actors, found := map[syntax.DID]record.Actor{}, 0
	skip := func(did syntax.DID) bool { return string(did) == Alder }
	for range 300 {
		a := record.Actor{
			DID: syntax.DID(simnet.DID(random.IntN(20))), Owed: record.Debts(random.IntN(16)), Due: minute(random.IntN(4) - 2),
			Blocked: random.IntN(8) == 0, Status: []record.Status{record.Active, record.Inactive}[random.IntN(2)],
		}
		actors[a.DID] = a
		x.Apply(nil, x.Stage([]index.Put{{Row: a}}), index.Step{})
		if random.IntN(10) == 0 {
			delete(actors, a.DID)
			x.Apply([]record.Key{a.Key()}, x.Stage(nil), index.Step{})
		}
		owed, limit := record.Debts(random.IntN(16)), random.IntN(12)
		want := slices.DeleteFunc(slices.Collect(maps.Values(actors)), func(a record.Actor) bool { return !a.Owes(owed) || a.Due > minute(0) || skip(a.DID) })
		slices.SortFunc(want, func(a, b record.Actor) int { return cmp.Or(cmp.Compare(a.Due, b.Due), cmp.Compare(a.DID, b.DID)) })
		want = want[:min(len(want), limit)]
		Same(t, fmt.Sprint("debts ", owed), x.Debtors(owed, limit, skip), want)
		found += len(want)
	}
	if found < 500 {
		t.Errorf("a weak test: %d debtors", found)
	}
}
