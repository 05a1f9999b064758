package faults

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

// newEndorsers gives a crowd in which everyone has endorsed, before any stream began.
func newEndorsers(t *testing.T) (*rig, *crowd) {
	r, people := newRig(t), newCrowd(t)
	for _, account := range people.accounts {
		account.Put("fund.at.endorse", "k", endorsing("fern.example"))
	}
	return r, people
}

func (r *rig) backfiller(people *crowd, args ...string) *testkit.Daemon {
	return r.writer(append(append(people.Flags(), "--auto-backfill"), args...)...)
}

// hold keeps a server's answers back until release.
func hold(t *testing.T, server *pdsnet.Server) (release func()) {
	released := make(chan struct{})
	server.Intercept(func(http.ResponseWriter, *http.Request) bool {
		<-released
		return false
	})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return release
}

func (r *rig) hasKey() bool { return r.redis.Exists(r.Context(), "endorse:complete").Val() == 1 }

func (r *rig) incomplete(daemons ...*testkit.Daemon) {
	r.Helper()
	r.until("no key", func() bool { return !r.hasKey() })
	for _, d := range daemons {
		r.await(d, "an incomplete index", func(h status.Health) bool { return !h.Complete })
	}
}

// completes checks the count at the first moment that the key exists, as at.fund would read it.
func (r *rig) completes(count int, daemons ...*testkit.Daemon) {
	r.Helper()
	r.until("the key", r.hasKey)
	testkit.Equal(r, "the count", int(r.redis.SCard(r.Context(), "endorse:dids:fern.example").Val()), count)
	for _, d := range daemons {
		r.await(d, "a complete index", func(h status.Health) bool { return h.Complete && h.Status == "ok" })
	}
}

// shows checks the status verb and the metrics.
func (r *rig) shows(d *testkit.Daemon, complete bool, metric int) {
	r.Helper()
	printed := strings.Join(strings.Fields(testkit.Run(r, nil, "status", "--url", d.URL).Stdout), " ")
	response, err := http.Get(d.URL + "/metrics")
	r.must(err)
	defer response.Body.Close()
	metrics, _ := io.ReadAll(response.Body)
	if !strings.Contains(printed, fmt.Sprint("complete ", complete)) || !strings.Contains(string(metrics), fmt.Sprintf("\nendorsed_complete %d\n", metric)) {
		r.Errorf("want complete to be %t in:\n%s\n%s", complete, printed, metrics)
	}
}

func TestTheFirstBackfillEarnsCompleteEvenAcrossAKill(t *testing.T) {
	r, people := newEndorsers(t)
	slow := people.NewPDS()
	people.accounts[0].MoveTo(slow)
	release := hold(t, slow)
	daemon, replica := r.backfiller(people), r.replica()
	r.until("all but one", func() bool { return r.redis.SCard(t.Context(), "endorse:dids:fern.example").Val() == 11 })
	if h := r.health(daemon); r.hasKey() || h.Complete || h.Status != "degraded" || !h.Ready {
		t.Errorf("with a repo still to read, the key is %t and /health has %+v", r.hasKey(), h)
	}
	r.shows(daemon, false, 0)
	daemon.Kill()
	daemon = r.backfiller(people)
	release()
	r.completes(12, daemon, replica)
	r.shows(daemon, true, 1)

	daemon.Stop()
	searches := people.Relay.Requests("")
	testkit.Equal(t, "complete after a restart", r.health(r.backfiller(people)).Complete, true)
	testkit.Equal(t, "searches of the relay", people.Relay.Requests(""), searches)
}

func TestUnreadReposHoldItBackAndAreCounted(t *testing.T) {
	r, people := newEndorsers(t)
	dead := people.NewPDS()
	dead.Intercept(pdsnet.Reply("", 404, ""))
	for _, account := range people.accounts[:6] {
		account.MoveTo(dead)
	}
	people.accounts[6].SetTombstoned(true)
	daemon, replica := r.backfiller(people), r.replica()
	for _, d := range []*testkit.Daemon{daemon, replica} {
		r.await(d, "the counts", func(h status.Health) bool { return h.Repos == record.Repos{Total: 12, Unread: 6, Unavailable: 1} })
	}
	r.lacks(daemon, "6 of 12 repos are unread")
	testkit.Equal(t, "the key", r.hasKey(), false)
	dead.Intercept(nil)
	r.completes(11, daemon, replica)
}

// lacks waits until a daemon is degraded for one reason.
func (r *rig) lacks(d *testkit.Daemon, reason string) {
	r.Helper()
	r.await(d, reason, func(h status.Health) bool {
		return !h.Complete && h.Status == "degraded" && len(h.Incomplete) == 1 && strings.Contains(h.Incomplete[0], reason)
	})
}

func TestAStreamThatIsBehindHoldsItBack(t *testing.T) {
	r, people := newEndorsers(t)
	r.stream.Append(simnet.Identity(time.Now().Add(-6*time.Hour).UnixMicro(), simnet.DID(100)))
	daemon := r.backfiller(people)
	r.completes(12) // the key's readers judge the cursor themselves
	r.lacks(daemon, "the stream has a lag of 6h")
	r.beat()
	r.completes(12, daemon)
}

func TestALabelerHoldsItBackUntilItHasCaughtUpButNotAcrossARestart(t *testing.T) {
	r, people := newEndorsers(t)
	labeler := simnet.StartLabeler(t, simnet.DID(99))
	people.PLC.Intercept(func(w http.ResponseWriter, req *http.Request) bool {
		return strings.HasSuffix(req.URL.Path, labeler.DID) && json.NewEncoder(w).Encode(labeler.Document()) == nil
	})
	labeler.Emit(simnet.Label{URI: string(people.accounts[0].DID), Val: record.Takedown})
	labeler.Refuse(true)
	daemon, replica := r.backfiller(people, "--labeler", labeler.DID), r.replica()
	r.lacks(daemon, labeler.DID)
	r.lacks(replica, labeler.DID)
	testkit.Equal(t, "the key", r.hasKey(), false)
	labeler.Refuse(false)
	r.completes(11, daemon, replica)

	daemon.Kill()
	labeler.Refuse(true)
	r.completes(11, r.backfiller(people, "--labeler", labeler.DID))
}

func TestTheFirstStartKeepsTheSetsThatItFindsUntilItHasReadTheRepos(t *testing.T) {
	r, people := newEndorsers(t)
	for _, did := range []string{string(people.accounts[0].DID), simnet.DID(100)} {
		r.do(r.redis, "SADD endorse:dids:fern.example "+did)
	}
	release := hold(t, people.pds)
	daemon := r.backfiller(people)
	r.redis.AwaitChores()
	testkit.Equal(t, "the count", r.redis.SCard(t.Context(), "endorse:dids:fern.example").Val(), 2)
	release()
	r.completes(12, daemon)
}

func TestRowsThatRedisHasEvictedAreFetchedAgainAndTheSetsAreKeptMeanwhile(t *testing.T) {
	r, people := newEndorsers(t)
	r.set("ENDORSED_CACHE_DIR", t.TempDir())
	daemon := r.backfiller(people)
	r.completes(12, daemon)
	daemon.Stop()
	for i, account := range people.accounts[:4] {
		r.do(r.redis, fmt.Sprintf("DEL endorse:db:row:r:at://%s/fund.at.endorse/k", account.DID))
		if i == 0 {
			r.do(r.redis, "DEL endorse:db:row:a:"+string(account.DID))
		}
	}
	release := hold(t, people.pds)
	daemon = r.backfiller(people)
	r.lacks(daemon, "repos are unread")
	testkit.Equal(t, "the key and the count", []any{r.hasKey(), r.redis.SCard(t.Context(), "endorse:dids:fern.example").Val()}, []any{false, int64(12)})
	release()
	r.completes(12, daemon)
	testkit.Equal(t, "records", len(r.redis.Keys(t.Context(), "endorse:db:row:r:*").Val()), 12)
	r.hasItsRows()
}

func (r *rig) hasItsRows() {
	r.Helper()
	r.until("as many rows as the store says", func() bool {
		return gjson.Get(r.redis.Get(r.Context(), "endorse:db:row:m:rows").Val(), "value").Int() == int64(len(r.redis.Keys(r.Context(), "endorse:db:row:*").Val()))
	})
}

func TestCompleteGoesUntilALossIsRepaired(t *testing.T) {
	for name, lose := range map[string]func(*rig){
		"emptied": func(r *rig) {
			r.do(r.redis, "FLUSHALL")
			r.do(r.redis, "SAVE")
		},
		"rolled back": func(*rig) {},
	} {
		t.Run(name, func(t *testing.T) {
			r, people := newEndorsers(t)
			daemon, replica := r.backfiller(people), r.replica()
			r.completes(12, daemon, replica)
			r.do(r.redis, "SAVE")
			late := people.NewAccount(people.pds, "late.test")
			late.Put("fund.at.endorse", "k", endorsing("fern.example"))
			testkit.Equal(t, "a backfill's exit code", testkit.Run(t, r.env, append([]string{"backfill", "--discover"}, people.Flags()...)...).Code, 0)
			r.until("the daemon to hear of it", func() bool {
				return r.health(daemon).Store.Head == r.redis.Get(t.Context(), "endorse:db:head").Val()
			})

			release := hold(t, people.pds)
			lose(r)
			r.redis.Kill()
			r.redis.Start()
			r.reloaded(daemon)
			r.incomplete(daemon, replica)
			release()
			r.completes(13, daemon, replica)
		})
	}
}

func TestACacheShowsThatTheStoreWentBackWhileTheDaemonWasDown(t *testing.T) {
	r, people := newEndorsers(t)
	r.set("ENDORSED_CACHE_DIR", t.TempDir())
	daemon := r.backfiller(people)
	r.completes(12, daemon)
	r.do(r.redis, "SAVE")
	r.emit(people.act(5)...)
	r.caughtUp(daemon)
	daemon.Stop()
	r.redis.Kill()
	r.redis.Start()
	r.stream = simnet.StartJetstream(t)
	r.incomplete(r.writer())
}

func TestAGapInTheStreamEndsComplete(t *testing.T) {
	r, people := newEndorsers(t)
	daemon := r.backfiller(people)
	r.completes(12, daemon)
	daemon.Stop()
	r.do(r.redis, fmt.Sprint("SET endorse:cursor ", time.Now().Add(-48*time.Hour).UnixMicro()))
	people.accounts[0].Delete("fund.at.endorse", "k")
	release := hold(t, people.pds)
	daemon = r.backfiller(people)
	r.incomplete(daemon)
	r.beat()
	release()
	r.completes(11, daemon)
}

func TestOnlyAWritingRunWithDiscoveryOfTheSetsEarnsIt(t *testing.T) {
	r, people := newEndorsers(t)
	run := func(code int, args string) {
		t.Helper()
		testkit.Equal(t, args, testkit.Run(t, r.env, append(strings.Fields(args), people.Flags()...)...).Code, code)
	}
	run(0, "backfill --did "+string(people.accounts[0].DID))
	run(0, "backfill --discover --dry-run")
	run(1, "verify --discover")
	people.Relay.Intercept(pdsnet.Reply("", 404, ""))
	run(1, "backfill --discover")
	people.Relay.Intercept(nil)
	// Repos without a record must not outweigh an outage of those with one.
	healthy, named := people.NewPDS(), ""
	for n := range 20 {
		named += " --did " + string(people.NewAccount(healthy, fmt.Sprintf("empty%d.test", n)).DID)
	}
	people.pds.Intercept(pdsnet.Reply("", 404, ""))
	run(1, "backfill --discover"+named)
	people.pds.Intercept(nil)
	testkit.Equal(t, "the key", r.hasKey(), false)

	run(0, "backfill --discover")
	// The first daemon must not leave a hole between that run and its own start.
	daemon := r.writer()
	r.completes(12, daemon)
	testkit.Equal(t, "whether the stream resumed", r.stream.Dials()[0].Has("cursor"), true)
	daemon.Stop()

	// A daemon without the sets can be complete, but vouches for no count.
	other := r.backfiller(people, "--apps", "semble")
	r.logged(other, "the gap is repaired")
	r.await(other, "a complete index", func(h status.Health) bool { return h.Complete })
	testkit.Equal(t, "the key", r.hasKey(), false)
}

func TestAReplicaTakesTheStoresChoice(t *testing.T) {
	r, people := newEndorsers(t)
	r.completes(12, r.backfiller(people, "--apps", "atfund"))
	r.completes(12, r.replica())
}

func TestWithoutAStreamTheLagRunsFromTheFirstListings(t *testing.T) {
	r, people := newEndorsers(t)
	daemon := testkit.Serve(r, r.env, append(people.Flags(), "--auto-backfill")...).Ready()
	r.completes(12, daemon)
	testkit.Equal(t, "whether the store is dated", r.redis.Exists(t.Context(), "endorse:db:row:m:"+string(record.Began)).Val(), 1)
}
