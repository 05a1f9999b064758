package backfill_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/backfill"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

func (r *rig) deadPDS() *pdsnet.Server {
	dead := r.NewPDS()
	dead.Intercept(pdsnet.Reply("", 404, ""))
	return dead
}

// age makes an account's failures a day older.
func (r *rig) age(a *pdsnet.Account) {
	actor := r.actor(a)
	task := actor.Task
	task.FailingSince -= (24 * time.Hour).Microseconds()
	r.commit(record.Resynced{Before: actor, Task: &task})
}

func (r *rig) wantRepos(want record.Repos, complete bool) {
	r.t.Helper()
	testkit.Equal(r.t, "repos", r.node.Coverage().Repos, want)
	testkit.Equal(r.t, "the key", r.redis.Exists(r.t.Context(), "endorse:complete").Val() == 1, complete)
}

func TestCompleteWaitsForAllButOneRepoInTwenty(t *testing.T) {
	r := newRig(t)
	dead := r.deadPDS()
	for i := range 38 {
		r.author(r.pds, fmt.Sprint("a", i), "fern.example")
	}
	late := []*pdsnet.Account{r.author(dead, "b", "fern.example"), r.author(dead, "c", "fern.example"), r.author(dead, "d", "fern.example")}
	r.run(discover, report{Changed: 38, Failed: 3, Added: 38})
	r.wantRepos(record.Repos{Total: 41, Unread: 3}, false)

	r.age(late[0])
	r.run(verify, report{Unchanged: 38, Unavailable: 1, Failed: 2})
	r.run(known, report{Unchanged: 38, Unavailable: 1, Failed: 2})
	r.wantRepos(record.Repos{Total: 41, Unread: 2, Unavailable: 1}, true)

	dead.Intercept(nil)
	r.serveQueue(repos)
	r.awaitCounts(counts{"fern.example": 41})
	r.await("every task is done", func() bool { return r.node.Coverage().Repos == record.Repos{Total: 41} })
}

func TestAFailedCheckLeavesARepoReadAndHasItRetried(t *testing.T) {
	r := newRig(t)
	a := r.backfilledAuthor()
	r.pds.Intercept(pdsnet.Reply("", 404, ""))
	r.run(known, report{Failed: 1})
	r.wantRepos(record.Repos{Total: 1}, true)
	commits := r.index.commits.Load()
	r.run(known, report{Failed: 1})
	testkit.Equal(t, "commits for a second failure", r.index.commits.Load(), commits)
	r.age(a)
	r.command(0, "backfill")
	r.wantCounts(fern)

	r.pds.Intercept(nil)
	endorse(a, "k", "moss.example")
	r.run(known, report{Changed: 1, Added: 1})
	r.wantRepos(record.Repos{Total: 1}, true)
	testkit.Equal(t, "failing since", r.actor(a).Task.FailingSince, 0)
}

func TestADiscoveredStrangerWhoFailsIsGivenUpOnToo(t *testing.T) {
	r := newRig(t)
	r.backfilledAuthor()
	stranger := r.author(r.deadPDS(), "b", "fern.example")
	r.run(discover, report{Unchanged: 1, Failed: 1})
	r.age(stranger)
	r.run(discover, report{Unchanged: 1, Unavailable: 1})
	r.wantRepos(record.Repos{Total: 2, Unavailable: 1}, true)
}

func TestOurOwnServicesMakeNoRepoUnavailable(t *testing.T) {
	for _, service := range []string{"the relay", "PLC"} {
		t.Run(service, func(t *testing.T) {
			r := newRig(t)
			r.config.SlingshotURL = ""
			a := r.author(r.pds, "a")
			r.live(endorse(a, "k", "fern.example"))
			r.restart()
			failing := map[string]*pdsnet.Server{"the relay": r.Relay, "PLC": r.PLC}[service]
			failing.Intercept(pdsnet.Reply("", 400, ""))
			r.run(known, report{Failed: 1})
			r.age(a)
			r.run(known, report{Failed: 1})
			r.wantRepos(record.Repos{Total: 1, Unread: 1}, false)

			// Nor does that day count against the PDS.
			failing.Intercept(nil)
			r.restart()
			r.pds.Intercept(pdsnet.Reply("", 404, ""))
			r.run(known, report{Failed: 1})
			r.wantRepos(record.Repos{Total: 1, Unread: 1}, false)
			r.age(a)
			r.run(known, report{Unavailable: 1})
		})
	}
}

func TestADIDWebThatIsGoneKeepsItsRecordsAndFailsNoRun(t *testing.T) {
	r := newRig(t)
	r.config.SlingshotURL = ""
	a := r.NewWebAccount(r.pds, "a.test")
	r.live(endorse(a, "k", "fern.example"))
	a.SetTombstoned(true)
	r.restart()
	r.run(discover, report{Unavailable: 1})
	r.wantRepos(record.Repos{Total: 1, Unavailable: 1}, true)
	r.wantCounts(fern)

	a.SetTombstoned(false)
	r.run(known, report{Unchanged: 1})
	r.wantRepos(record.Repos{Total: 1}, true)
}

func TestDeletedAndUnresolvableAccountsCostNothingUntilTheirNextTry(t *testing.T) {
	r := newRig(t)
	const unresolvable = 50
	deleted := r.backfilledAuthor()
	deleted.SetStatus("deleted")
	r.announce(deleted, "deleted")
	for i := range unresolvable {
		r.node.Feed(simnet.Create(r.tick(), simnet.DID(i), string(endorsements), "k", `{"subject":"moss.example"}`))
	}
	asked := r.pds.Requests("")
	r.serveQueue(options{Repos: true, Profiles: true})
	r.await("all are given up on", func() bool { return r.node.Coverage().Unavailable == unresolvable })
	testkit.Equal(t, "requests about the deleted account", r.pds.Requests(""), asked)

	// Each newcomer has the queue looked at, at least twice.
	const newcomers = 10
	home, looks, lookUps := r.NewPDS(), r.index.looks.Load(), r.PLC.Requests("")
	for i := range newcomers {
		a := r.author(home, fmt.Sprint("b", i))
		r.live(endorse(a, "k", "reed.example"))
		r.awaitDone(a, itsRepo)
	}
	if got := r.index.looks.Load() - looks; got > 3*unresolvable+newcomers {
		t.Errorf("%d tasks were read", got)
	}
	if got := r.PLC.Requests("") - lookUps; got > unresolvable { // one round may fall due by chance
		t.Errorf("PLC was asked %d times", got)
	}
}

func TestANamedRepoAloneIsReadAndGoesAheadOfTheQueue(t *testing.T) {
	r := newRig(t)
	const waiting = 100
	for i := range waiting {
		r.live(endorse(r.author(r.pds, fmt.Sprint("a", i)), "k", "fern.example"))
	}
	user := r.author(r.pds, "user", "moss.example")
	turns := make(chan struct{})
	r.pds.Intercept(func(_ http.ResponseWriter, req *http.Request) bool {
		if query := req.URL.Query(); pdsnet.Method(req) == "getRepoStatus" && query.Get("did") != string(user.DID) {
			select {
			case <-turns:
			case <-req.Context().Done():
			}
		}
		return false
	})
	r.serveQueue(repos)
	r.await("every repo waits for the PDS", func() bool { return r.Slingshot.Requests("") > waiting })
	passed, done := 0, make(chan backfill.Report)
	go func() {
		got, _ := r.runner.Run(t.Context(), backfill.Job{Actors: []syntax.AtIdentifier{user.DID.AtIdentifier()}})
		done <- got
	}()
	for ; ; passed++ {
		select {
		case got := <-done:
			testkit.Equal(t, "repos and records", []int{got.Repos, got.Added}, []int{1, 1})
			testkit.Equal(t, "whether most of the queue still waits", passed < waiting/2, true)
			return
		case turns <- struct{}{}:
			time.Sleep(100 * time.Millisecond)
		}
	}
}
