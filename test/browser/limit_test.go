package browser_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"endorsed/internal/testing/testkit"
)

func TestThePagesLoadUnderARateLimit(t *testing.T) {
	// The proxy gives each page an address of its own, which leaves it the whole limit.
	var client atomic.Int32
	d := serveExample(t, "ENDORSED_RATE_LIMIT=20", "ENDORSED_CLIENT_IP_HEADER=X-Client")
	address := behind(t, d, func(_ http.ResponseWriter, r *http.Request) bool {
		r.Header.Set("X-Client", fmt.Sprint("192.0.2.", client.Load()))
		return false
	})
	b := newTab(t)
	b.open(address)
	b.showsTheExample()
	b.isSound() // a 429 would be in the console

	client.Add(1)
	b.open(address + "/explorer")
	b.shows("#result", "OK")
	b.isSound()
}

// A gate refuses the requests for some paths while it is shut, as a limit that is used up does.
type gate struct {
	prefix string
	shut   atomic.Bool
	passed atomic.Int32
}

func (g *gate) hook(w http.ResponseWriter, r *http.Request) bool {
	if !strings.HasPrefix(r.URL.Path, g.prefix) {
		return false
	}
	if !g.shut.Load() {
		g.passed.Add(1)
		return false
	}
	w.Header().Set("Retry-After", "1")
	w.WriteHeader(http.StatusTooManyRequests)
	return true
}

func TestThePageWaitsForItsTurn(t *testing.T) {
	b, g := newTab(t), &gate{prefix: "/status"}
	g.shut.Store(true)
	b.open(behind(t, serveExample(t), g.hook))
	b.shows("#limited", "waiting for its turn")
	g.shut.Store(false)
	b.showsTheExample()
	b.is("limited.textContent", "")
}

func TestARunThatIsOvertakenSpendsNoneOfTheLimit(t *testing.T) {
	b, g := newTab(t), &gate{prefix: "/graphql"}
	b.open(behind(t, serveExample(t), g.hook) + "/explorer")
	b.shows("#result", "OK")
	g.shut.Store(true)
	g.passed.Store(0)
	for i := range 6 {
		b.enter("#query", fmt.Sprintf("{run%d:__typename}", i))
		b.press("#request button")
		b.shows("#limited", "waiting for its turn")
	}
	g.shut.Store(false)
	b.shows("#result", "run5")
	b.is("limited.textContent", "")
	testkit.Equal(t, "queries, the first and the last", g.passed.Load(), 2)
}

func TestARefusedBadgeIsHiddenUntilTheNextRefresh(t *testing.T) {
	const image = `document.querySelector(".badge img")`
	b, g := newTab(t), &gate{prefix: "/endorsements/badge.svg"}
	g.shut.Store(true)
	b.open(behind(t, serveExample(t), g.hook))
	b.showsTheExample()
	b.is(image+".checkVisibility()", "false")
	g.shut.Store(false)
	b.refresh()
	b.is(image+".checkVisibility() && "+image+".naturalWidth > 0", "true")
}
