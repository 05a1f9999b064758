package backfill_test

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/backfill"
	"endorsed/internal/apps/bsky"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet/pdsnet"
)

var repos = backfill.HealOptions{Repos: true}

func (r *rig) awaitSweep() {
	r.t.Helper()
	r.await("the sweep ends", func() bool {
		return r.index.Mark(record.Discovered) == int64(r.runner.Scope) && r.index.Mark(record.GapCovered) == r.index.Mark(record.Gap)
	})
}

// awaitComplete returns once a restart would not sweep again.
func (r *rig) awaitComplete() {
	r.t.Helper()
	r.await("the index is complete", func() bool { return r.index.Mark(record.Complete) != 0 })
}

func (r *rig) awaitPaid(a *pdsnet.Account, debts record.Debts) {
	r.t.Helper()
	r.await("the debt is paid", func() bool { return r.actor(a).DID != "" && r.actor(a).Owed&debts == 0 })
}

func TestHealFillsAnEmptyStoreAndThenCostsNothing(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	stop := r.heal(backfill.HealOptions{Repos: true, Profiles: true, Every: time.Hour})
	r.awaitCounts(counts{"fern.example": 1})
	r.awaitPaid(a, record.OweRepo|record.OweProfile)
	r.await("the schedule starts", func() bool { return r.index.Mark(record.Scheduled) != 0 })
	r.awaitComplete()
	stop()
	if got := r.runner.Status(); got != (backfill.Status{Done: 1}) {
		t.Errorf("got the status %+v", got)
	}

	r.restart()
	requests := r.Relay.Requests("") + r.pds.Requests("")
	r.heal(backfill.HealOptions{Repos: true, Profiles: true, Every: time.Hour})
	r.awaitPolls()
	billed := r.redis.Billed()
	r.awaitPolls()
	if commands, requests := r.redis.Billed()-billed, r.Relay.Requests("")+r.pds.Requests("")-requests; commands != 0 || requests != 0 {
		t.Errorf("an idle healer made %d commands and %d requests", commands, requests)
	}
}

func TestHealListsAnAuthorFirstSeenAndOneReactivated(t *testing.T) {
	r := newRig(t)
	r.heal(repos)
	r.awaitSweep()
	a := r.author(r.pds, "a", "old.example")
	r.live(endorse(a, "k", "new.example"))
	r.awaitCounts(counts{"old.example": 1, "new.example": 1})

	r.commit(record.AccountEvent{DID: a.DID, Status: "deactivated", Stamp: stamp()})
	a.Delete(endorsements, "old.example")
	r.commit(record.AccountEvent{DID: a.DID, Status: record.Active, Stamp: stamp()})
	r.awaitCounts(counts{"new.example": 1})
}

func TestHealFollowsAMoveOnAnIdentityEventAlone(t *testing.T) {
	for _, name := range []string{"at once", "once repos are on", "once the new PDS is up"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			a, home := r.author(r.pds, "a", "k1.example", "k2.example"), r.NewPDS()
			stop := r.heal(repos)
			r.awaitSweep()
			r.awaitPaid(a, record.OweRepo)
			switch name {
			case "once repos are on":
				stop()
				stop = r.heal(backfill.HealOptions{})
			case "once the new PDS is up":
				home.Intercept(pdsnet.Reply("", 404, ""))
			}

			r.FreezeSlingshot()
			a.MoveTo(home)
			a.SetHandle("b.test")
			a.Delete(endorsements, "k1.example")
			endorse(a, "k3.example", "k3.example")
			r.commit(record.IdentityEvent{DID: a.DID, Stamp: stamp()})
			r.await("the identity is stored", func() bool { return r.actor(a).Identity == record.Identity{Handle: "b.test", PDS: home.URL} })
			if name != "at once" {
				stop()
				r.wantCounts(counts{"k1.example": 1, "k2.example": 1})
				home.Intercept(nil)
				r.restart()
				r.heal(repos)
			}
			r.awaitCounts(counts{"k2.example": 1, "k3.example": 1})
			r.awaitPaid(a, record.OweIdentity|record.OweRepo)
		})
	}
}

func TestAnIdentityEventDuringAVisitIsNotLost(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a")
	r.live(endorse(a, "k", "fern.example"))
	rename := sync.OnceFunc(func() {
		a.SetHandle("b.test")
		r.commit(record.IdentityEvent{DID: a.DID, Stamp: stamp()})
	})
	r.pds.Intercept(func(http.ResponseWriter, *http.Request) bool { rename(); return false })
	r.commit(record.IdentityEvent{DID: a.DID, Stamp: stamp()})
	r.heal(repos)
	r.awaitPaid(a, record.OweIdentity|record.OweRepo)
	if got := r.actor(a).Handle; got != "b.test" {
		t.Errorf("got the handle %q", got)
	}
}

func TestHealClosesAGapEvenWhileTheRelayIsDown(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	r.heal(repos)
	r.awaitSweep()
	r.awaitPaid(a, record.OweRepo)

	a.Delete(endorsements, "fern.example")
	r.author(r.pds, "newcomer", "moss.example")
	r.Relay.Intercept(pdsnet.Reply("", 404, ""))
	r.commit(record.Progress{Mark: record.Mark{Name: record.Gap, Value: 7}})
	r.awaitCounts(counts{})
	r.await("the failure shows", func() bool { return r.runner.Status().LastError != "" })
	if r.index.Mark(record.GapCovered) == 7 {
		t.Error("the gap counts as covered without discovery")
	}
	r.Relay.Intercept(nil)
	r.awaitCounts(counts{"moss.example": 1})
	r.awaitSweep()
}

func TestHealListsEveryRepoWhenTheCollectionsChange(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	a.Put(legacy, "k", `{"uri":"moss.example"}`)
	r.runner.Collections, r.runner.Scope = []syntax.NSID{endorsements}, 1
	stop := r.heal(repos)
	r.awaitSweep()
	r.awaitPaid(a, record.OweRepo)
	stop()
	r.wantCounts(counts{"fern.example": 1})
	r.restart()
	r.heal(repos)
	r.awaitCounts(counts{"fern.example": 1, "moss.example": 1})
}

func TestHealRunsAJobThatFellDueWhileItWasDown(t *testing.T) {
	r := newRig(t)
	r.mislist()
	r.author(r.pds, "newcomer", "fern.example")
	last := time.Now().Add(-2 * time.Hour).UnixMicro()
	r.commit(
		record.Progress{Mark: record.Mark{Name: record.Discovered, Value: int64(r.runner.Scope)}, Reset: true},
		record.Progress{Mark: record.Mark{Name: record.Scheduled, Value: last}},
	)
	r.heal(backfill.HealOptions{Repos: true, Every: time.Hour})
	r.await("the job is marked", func() bool { return r.index.Mark(record.Scheduled) > last })
	r.wantCounts(counts{"fern.example": 2, "moss.example": 1})
	if got := r.runner.Status(); got.Running || got.LastRun.IsZero() {
		t.Errorf("got the status %+v", got)
	}
}

func TestAProfileIsRetriedAndNeverReplacesANewerOne(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "unlisted.example")
	old := a.Put(bsky.Profile, "self", `{"displayName":"Old"}`)
	r.live(endorse(a, "k", "fern.example"))
	r.pds.Intercept(pdsnet.Reply("getRecord", 400, ""))
	r.heal(backfill.HealOptions{Profiles: true})
	r.await("the fetch fails", func() bool { return r.runner.Status().Failed > 0 })
	if r.actor(a).Owed&record.OweProfile == 0 {
		t.Fatal("a failure was marked as fetched")
	}

	r.pds.Intercept(func(w http.ResponseWriter, req *http.Request) bool {
		if pdsnet.Method(req) != "getRecord" {
			return false
		}
		r.live(a.Put(bsky.Profile, "self", `{"displayName":"New"}`))
		fmt.Fprintf(w, `{"uri":"at://%s/%s/self","cid":%q,"value":%s}`, a.DID, old.Collection, old.CID, old.Body)
		return true
	})
	r.awaitPaid(a, record.OweProfile)
	if !r.storesProfile(a, "New") {
		t.Error("the fetched profile replaced a newer one")
	}
	r.wantCounts(counts{"fern.example": 1})
}

func TestADeadPDSIsAskedEverLessOftenAndForFree(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	r.pds.Intercept(pdsnet.Reply("", 404, ""))
	began := time.Now()
	r.heal(repos)
	r.await("the PDS is stored", func() bool { return r.actor(a).PDS != "" })
	commits := r.index.commits.Load()
	r.await("a retry fails", func() bool { return r.runner.Status().Failed >= 2 })
	if took := time.Since(began); took < 800*time.Millisecond {
		t.Errorf("retried within %s", took)
	}
	r.awaitPolls()
	r.await("the debt shows", func() bool { return r.runner.Status().Owed == 1 })
	if got := r.index.commits.Load() - commits; got != 0 {
		t.Errorf("retrying made %d commits", got)
	}
}

func TestHealReturnsTheErrorOfTheStore(t *testing.T) {
	r := newRig(t)
	r.author(r.pds, "a", "fern.example")
	r.index.refuse.Store(true)
	if err := r.runner.Heal(t.Context(), repos); !errors.Is(err, errRefused) {
		t.Errorf("got %v", err)
	}
	r.heal(repos)
	r.awaitCounts(counts{"fern.example": 1})
}

func TestABlockEndsWhatADeadAccountOwes(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	r.pds.Intercept(pdsnet.Reply("", 404, ""))
	r.heal(repos)
	r.await("the visit fails", func() bool { return r.runner.Status().Failed > 0 })
	r.awaitPolls()
	r.commit(record.Block{DID: a.DID, Blocked: true})
	r.awaitPolls()
	r.await("nothing is owed", func() bool { return r.runner.Status().Owed == 0 })
}
