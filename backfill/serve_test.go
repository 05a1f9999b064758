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
	"endorsed/internal/testing/testkit"
)

func TestServeFillsAnEmptyStoreAndThenCostsNothing(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	stop := r.serveQueue(options{Repos: true, Profiles: true, Every: time.Hour})
	r.awaitCounts(counts{"fern.example": 1})
	r.awaitDone(a, itsRepo.With(itsProfile))
	r.await("the schedule starts", func() bool { return r.node.Meta(record.Scheduled) != 0 })
	r.awaitComplete()
	stop()
	if got := r.runner.Status(); got != (backfill.Status{Done: 1}) {
		t.Errorf("got the status %+v", got)
	}

	r.restart()
	searches := r.Relay.Requests("listReposByCollection")
	r.serveQueue(options{Repos: true, Profiles: true, Every: time.Hour})
	head, _ := r.node.Head()
	r.author(r.pds, "unnamed", "moss.example")
	b := r.author(r.pds, "b")
	r.live(endorse(b, "k", "reed.example")) // to show that the queue has been looked at
	r.awaitDone(b, itsRepo)
	r.wantCounts(counts{"fern.example": 1, "reed.example": 1})
	testkit.Equal(t, "searches", r.Relay.Requests("listReposByCollection"), searches)
	testkit.Equal(t, "resyncs", r.runner.Status().Done, 1)
	entries, _ := r.node.Store.Log(t.Context(), head.Next(), 10)
	testkit.Equal(t, "commits, which are the event's and its resync's", len(entries), 2)
}

func TestServeListsAnAuthorFirstSeenAndOneReactivated(t *testing.T) {
	r := newRig(t)
	r.serveQueue(repos)
	r.awaitDiscovery()
	a := r.author(r.pds, "a", "old.example")
	r.live(endorse(a, "k", "new.example"))
	r.awaitCounts(counts{"old.example": 1, "new.example": 1})

	r.commit(record.AccountEvent{DID: a.DID, Status: "deactivated", Stamp: stamp()})
	a.Delete(endorsements, "old.example")
	r.commit(record.AccountEvent{DID: a.DID, Status: record.Active, Stamp: stamp()})
	r.awaitCounts(counts{"new.example": 1})
}

func TestServeFollowsAMoveOnAnIdentityEventAlone(t *testing.T) {
	for _, name := range []string{"at once", "once repos are on", "once the new PDS is up"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			a, home := r.author(r.pds, "a", "k1.example", "k2.example"), r.NewPDS()
			stop := r.serveQueue(repos)
			r.awaitDiscovery()
			r.awaitDone(a, itsRepo)
			switch name {
			case "once repos are on":
				stop()
				stop = r.serveQueue(options{})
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
				r.serveQueue(repos)
			}
			r.awaitCounts(counts{"k2.example": 1, "k3.example": 1})
			r.awaitDone(a, itsRepo.With(itsIdentity))
		})
	}
}

func TestAnIdentityEventDuringAResyncIsNotLost(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a")
	r.live(endorse(a, "k", "fern.example"))
	rename := sync.OnceFunc(func() {
		a.SetHandle("b.test")
		r.commit(record.IdentityEvent{DID: a.DID, Stamp: stamp()})
	})
	r.pds.Intercept(func(http.ResponseWriter, *http.Request) bool { rename(); return false })
	r.commit(record.IdentityEvent{DID: a.DID, Stamp: stamp()})
	r.serveQueue(repos)
	r.awaitDone(a, itsRepo.With(itsIdentity))
	if got := r.actor(a).Handle; got != "b.test" {
		t.Errorf("got the handle %q", got)
	}
}

func TestServeClosesAGapEvenWhileTheRelayIsDown(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	r.serveQueue(repos)
	r.awaitDiscovery()
	r.awaitDone(a, itsRepo)

	a.Delete(endorsements, "fern.example")
	r.author(r.pds, "newcomer", "moss.example")
	r.Relay.Intercept(pdsnet.Reply("", 404, ""))
	r.commit(record.Progress{Meta: record.Meta{Name: record.Gap, Value: 7}})
	r.awaitCounts(counts{})
	r.await("the failure shows", func() bool { return r.runner.Status().LastError != "" })
	if r.node.Coverage().Discovered {
		t.Error("the gap counts as covered without discovery")
	}
	r.Relay.Intercept(nil)
	r.awaitCounts(counts{"moss.example": 1})
	r.awaitDiscovery()
}

func TestServeListsEveryRepoWhenTheCollectionsChange(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	a.Put(legacy, "k", `{"uri":"moss.example"}`)
	r.runner.Collections, r.runner.Choice = []syntax.NSID{endorsements}, 1
	stop := r.serveQueue(repos)
	r.awaitDiscovery()
	r.awaitDone(a, itsRepo)
	stop()
	r.wantCounts(counts{"fern.example": 1})
	r.restart()
	r.commit(record.Raise(record.Gap, r.tick()))
	r.serveQueue(repos)
	r.awaitCounts(counts{"fern.example": 1, "moss.example": 1})
}

func TestServeRunsAJobThatFellDueWhileItWasDown(t *testing.T) {
	r := newRig(t)
	r.mislist()
	r.author(r.pds, "newcomer", "fern.example")
	last := time.Now().Add(-2 * time.Hour).UnixMicro()
	r.commit(record.Raise(record.Queued, 1), record.Raise(record.Discovered, 1), record.Raise(record.Scheduled, last))
	r.serveQueue(options{Repos: true, Every: time.Hour})
	r.await("the job is marked", func() bool { return r.node.Meta(record.Scheduled) > last })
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
	r.serveQueue(options{Profiles: true})
	r.await("the fetch fails", func() bool { return r.runner.Status().Failed > 0 })
	if !r.waitsFor(a, itsProfile) {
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
	r.awaitDone(a, itsProfile)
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
	r.serveQueue(repos)
	r.await("the PDS is stored", func() bool { return r.actor(a).PDS != "" })
	commits := r.index.commits.Load()
	r.await("a retry fails", func() bool { return r.runner.Status().Failed >= 2 })
	if took := time.Since(began); took < 800*time.Millisecond {
		t.Errorf("retried within %s", took)
	}
	r.await("the task shows", func() bool { return r.runner.Status().Pending == 1 })
	if got := r.index.commits.Load() - commits; got != 0 {
		t.Errorf("retrying made %d commits", got)
	}
}

func TestServeReturnsTheErrorOfTheStore(t *testing.T) {
	r := newRig(t)
	r.author(r.pds, "a", "fern.example")
	r.index.refuse.Store(true)
	if err := r.runner.Serve(t.Context(), true, 0); !errors.Is(err, errRefused) {
		t.Errorf("got %v", err)
	}
	r.serveQueue(repos)
	r.awaitCounts(counts{"fern.example": 1})
}

func TestABlockEndsTheTaskOfADeadAccount(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	r.pds.Intercept(pdsnet.Reply("", 404, ""))
	r.serveQueue(repos)
	r.await("the resync fails", func() bool { return r.runner.Status().Failed > 0 })
	r.commit(record.Block{DID: a.DID, Blocked: true})
	r.await("nothing is pending", func() bool { return r.runner.Status().Pending == 0 })
}
