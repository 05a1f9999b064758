package browser_test

import (
	"fmt"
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
	b.shows("#alert", "The daemon cannot be reached", "what it last knew")

	testkit.Serve(t, []string{env}, "--read-only", "--listen="+strings.TrimPrefix(d.URL, "http://"))
	b.shows("#notice", "answering again")
	b.shows("#state", "loading")
	b.reload()
	for _, panel := range []string{"#alert", "#endorsers", "#closure"} {
		b.shows(panel, "still loading its index")
	}

	redis.Start()
	b.shows("#state", "ok")
	b.shows("#endorsers", "fern.example2 endorsers")
	b.shows("#closure", "Example River Trust reaches 3 accounts")
	b.is("document.getElementById('alert').textContent", "")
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

func TestThePagesLoadUnderARateLimit(t *testing.T) {
	const perMinute = 30
	b := newTab(t)
	// The proxy gives the browser an address of its own, which leaves it the whole limit.
	d := serveExample(t, fmt.Sprint("ENDORSED_RATE_LIMIT=", perMinute), "ENDORSED_CLIENT_IP_HEADER=X-Client")
	address := behind(t, d, func(_ http.ResponseWriter, r *http.Request) bool {
		r.Header.Set("X-Client", "192.0.2.1")
		return false
	})
	b.open(address)
	b.showsTheExample()
	b.open(address + "/explorer")
	b.shows("#result", "OK")
	b.isSound() // a 429 would be in the console

	for range 2 * perMinute {
		response, err := http.Get(address + "/status")
		testkit.Must(t, err)
		testkit.Must(t, response.Body.Close())
	}
	b.open(address)
	b.shows("#limited", "waiting for its turn")
	b.showsTheExample()
}
