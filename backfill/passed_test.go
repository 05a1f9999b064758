package backfill_test

import (
	"fmt"
	"testing"
	"time"

	"endorsed/backfill"
	"endorsed/internal/apps/bsky"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
)

func TestWhatAnEarlierReleasePassedOverIsKeptUntilItIsBackfilled(t *testing.T) {
	const passedRecord, passedSingle = 16, 32 // as format 1 has them
	for name, pay := range map[string]func(*rig){
		"by the healer": func(r *rig) { r.heal(backfill.HealOptions{Repos: true}) },
		"by a run": func(r *rig) {
			_, err := r.runner.Run(r.t.Context(), known)
			testkit.Must(r.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			stop := r.heal(backfill.HealOptions{Repos: true}) // so that no later sweep of every repo finds them by chance
			r.awaitComplete()
			stop()
			lacksRecord, lacksProfile, idle := r.author(r.pds, "a", "fern.example"), r.author(r.pds, "b"), r.author(r.pds, "c")
			lacksProfile.Put(bsky.Profile, "self", `{"displayName":"Bo"}`)
			r.plantActor(lacksRecord, fmt.Sprint(`"handle":"a.test","owed":`, passedRecord))
			r.plantActor(lacksProfile, fmt.Sprint(`"handle":"b.test","owed":`, passedSingle))
			r.plantActor(idle, `"handle":"c.test"`)

			r.node.Stop()
			r.node = nodetest.Join(t, r.redis, node.Config{Now: func() time.Time { return time.Now().Add(record.Retention + time.Hour) }})
			testkit.Must(t, r.node.Sweep(t.Context()))
			r.restart()
			testkit.Equal(t, "debts after a sweep", []record.Debts{r.actor(lacksRecord).Owed, r.actor(lacksProfile).Owed}, []record.Debts{record.OweRepo, record.OweRefetch})
			_, kept := r.index.Actor(idle.DID)
			testkit.Equal(t, "whether an account is kept that is as old and owes nothing", kept, false)

			pay(r)
			r.awaitCounts(counts{"fern.example": 1})
			r.await("the profile is stored", func() bool { return r.storesProfile(lacksProfile, "Bo") })
			r.awaitPaid(lacksRecord, record.OweRepo)
			r.awaitPaid(lacksProfile, record.OweRefetch)
		})
	}
}
