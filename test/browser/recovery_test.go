package browser_test

import (
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

func (b *tab) showsTheExample() {
	b.t.Helper()
	b.shows("#state", "ok")
	b.shows("#endorsers", "fern.example2 endorsers", "Example Seed Library")
	b.shows("#closure", "Example River Trust reaches 3 accounts")
	b.shows("#records", "org.hypercerts.claim.activity3")
	b.shows("#lag", "behind the clock")
}

func TestThePageOutlastsARestart(t *testing.T) {
	b, redis := newTab(t), testkit.StartRedis(t)
	env := "REDIS_URL=" + redis.URL
	d := serveExample(t, env)
	b.open(d.URL)
	b.showsTheExample()

	d.Stop()
	redis.Stop()
	b.enter("[name=subject]", "Fern.example\n")
	b.shows("#endorsers", "The daemon cannot be reached")
	b.refresh()
	b.shows("#alert", "The daemon cannot be reached", "what it last knew")

	testkit.Serve(t, []string{env}, "--read-only", "--listen="+strings.TrimPrefix(d.URL, "http://"))
	b.shows("#state", "loading")
	b.reload()
	for _, panel := range []string{"#alert", "#endorsers", "#closure"} {
		b.shows(panel, "still loading its index")
	}

	redis.Start()
	b.shows("#state", "degraded") // a replica knows nothing of the replay
	b.shows("#endorsers", "fern.example2 endorsers")
	b.shows("#closure", "Example River Trust reaches 3 accounts")
	b.shows("#alert", "Counts may be wrong")
}

// watchRedis opens the page of a daemon that keeps a live stream in a Redis of its own.
func watchRedis(t *testing.T) (*tab, *testkit.Redis, *simnet.Jetstream) {
	b, redis := newTab(t), testkit.StartPlain(t)
	stream := simnet.StartJetstream(t, endorse(simnet.DID(1), "fern.example"))
	d := testkit.Serve(t, []string{"REDIS_URL=" + redis.URL}, "--jetstream-url", stream.URL)
	await(t, d, func(r status.Report) bool { return r.Status == "ok" && r.Records[endorsements] == 1 })
	b.device(phone, "light")
	b.open(d.URL)
	b.shows("#state", "ok")
	b.shows("#count", "1 endorser")
	return b, redis, stream
}

func TestThePageSaysThatRedisHangs(t *testing.T) {
	b, redis, _ := watchRedis(t)
	pid, err := strconv.Atoi(redis.InfoMap(t.Context(), "server").Item("Server", "process_id"))
	testkit.Must(t, err)
	testkit.Must(t, syscall.Kill(pid, syscall.SIGSTOP))
	b.shows("#alert", "Redis does not answer")
	b.shows("#state", "degraded")
	b.shows("#sources", "Rediswaiting")
	b.sees("#alert")

	testkit.Must(t, syscall.Kill(pid, syscall.SIGCONT))
	b.shows("#state", "ok")
	b.is(`document.getElementById("alert").textContent`, "")
	b.isSound()
}

func TestThePageSaysThatRedisIsFull(t *testing.T) {
	b, redis, stream := watchRedis(t)
	testkit.Must(t, redis.ConfigSet(t.Context(), "maxmemory", "1").Err())
	stream.Append(endorse(simnet.DID(2), "fern.example"))
	b.shows("#alert", "Redis is full")
	b.shows("#state", "degraded")
	b.is(`/OOM|script|ERR/.test(document.body.innerText)`, "false")

	testkit.Must(t, redis.ConfigSet(t.Context(), "maxmemory", "0").Err())
	b.shows("#count", "2 endorsers")
	b.shows("#state", "ok")
	b.isSound()
}

func TestThePageSaysThatRedisCameBackEmpty(t *testing.T) {
	for name, empty := range map[string]func(*testing.T, *testkit.Redis, *simnet.Jetstream){
		"restarted": func(_ *testing.T, redis *testkit.Redis, _ *simnet.Jetstream) {
			redis.Kill()
			redis.Start()
		},
		"flushed": func(t *testing.T, redis *testkit.Redis, stream *simnet.Jetstream) {
			testkit.Must(t, redis.FlushAll(t.Context()).Err())
			stream.Append(endorse(simnet.DID(2), "fern.example"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			b, redis, stream := watchRedis(t)
			empty(t, redis, stream)
			b.shows("#alert", "Redis came back empty", "may lack records")
			b.shows("#sources", "Redisok")
			b.shows("#state", "degraded") // although this daemon does not backfill
			b.reload()
			b.shows("#alert", "Redis came back empty")
			b.sees("#alert")
		})
	}
}

func TestBothPagesOpenWhileTheDaemonIsAway(t *testing.T) {
	var away atomic.Bool
	address := behind(t, serveExample(t), func(w http.ResponseWriter, r *http.Request) bool {
		if isFile(r) || !away.Load() {
			return false
		}
		http.Error(w, "<h1>Bad Gateway</h1>", http.StatusBadGateway)
		return true
	})
	b := newTab(t)
	away.Store(true)
	b.open(address)
	b.shows("#alert", "The daemon cannot be reached. This page keeps trying.")
	away.Store(false)
	b.showsTheExample()

	away.Store(true)
	b.open(address + "/explorer#query={__typename}")
	b.shows("#result", "The daemon cannot be reached")
	b.shows("#schema", "The daemon cannot be reached")
	away.Store(false)
	b.shows("#result", `"Query"`)
	b.shows("#schema", "endorsementClosure")
	b.shows("#examples", "Who saved a URL")
}

func TestAPanelOutlastsAFailureOfTheDaemon(t *testing.T) {
	var mended atomic.Bool
	b := newTab(t)
	b.open(behind(t, serveExample(t), func(w http.ResponseWriter, r *http.Request) bool {
		fails := r.URL.Path == "/endorsements" && !mended.Load()
		if fails {
			http.Error(w, `{"error":"InternalServerError","message":"the request failed"}`, http.StatusInternalServerError)
		}
		return fails
	}))
	b.shows("#endorsers", "failed")
	mended.Store(true)
	b.showsTheExample()
}
