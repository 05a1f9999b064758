package browser_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"endorsed/internal/testing/testkit"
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

func TestBothPagesOpenWhileTheDaemonIsAway(t *testing.T) {
	var away atomic.Bool
	address := behind(t, serveExample(t), func(w http.ResponseWriter, r *http.Request) bool {
		isFile := r.URL.Path == "/" || r.URL.Path == "/explorer" || strings.HasPrefix(r.URL.Path, "/assets/")
		if isFile || !away.Load() {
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
