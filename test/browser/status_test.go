package browser_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

func TestTheStatusPage(t *testing.T) {
	b, redis := newTab(t), testkit.StartRedis(t)
	d := serveExample(t, "REDIS_URL="+redis.URL)
	b.device(1280, "light")
	b.open(d.URL)
	b.shows("#state", "ok")
	b.shows("#records", "org.hypercerts.claim.activity3")
	b.shows("#sources", "Streamdone24 events", "Countscomplete4 repos", "Backfillidle")
	b.shows("#apps", "atfund", "semble", "bsky", "certified")
	b.shows("#usage", "Commands ", "of 500,000", "Traffic ", "of 10 GB", "Size ", "of 256 MB")
	b.shows("#endorsers", "fern.example", "Example River Trust", "Example Seed Library")
	b.shows("#closure", "Example River Trust reaches 3 accounts", "Example Tide Lab")
	if edges := eval[int](b, `document.querySelectorAll(".edge").length`); edges != 3 {
		t.Errorf("the closure has %d edges", edges)
	}

	b.enter("[name=subject]", "https://Moss.example/about\n")
	b.shows("#endorsers", "moss.example", "Example Tool Shed")
	b.click(".account")
	b.shows("#closure", "Example Tool Shed reaches 1 account ")
	b.open(eval[string](b, "location.href"))
	b.shows("#endorsers", "moss.example")
	b.shows("#closure", "Example Tool Shed reaches")
	b.enter("[name=viewer]", "nobody.example\n")
	b.shows("#closure", "No indexed account has the handle nobody.example")

	b.is(`/^\d+$/.test(document.querySelector("#events strong")?.textContent)`, "true")
	b.isSound()
	light := eval[string](b, "getComputedStyle(document.body).backgroundColor")
	b.device(375, "dark")
	b.isSound()
	if eval[string](b, "getComputedStyle(document.body).backgroundColor") == light {
		t.Error("dark mode looks the same")
	}

	b.enter("[name=subject]", "a/b\n")
	b.shows("#endorsers", "a hostname cannot contain")
	redis.Kill()
	await(t, d, func(r status.Report) bool { return strings.Contains(r.Store.Reason, "away") })
	b.open(d.URL)
	b.shows("#state", "degraded")
	b.shows("#alert", "Redis is away")
	b.shows("#endorsers", "Example River Trust")
}

func TestTheLagIsThatOfStatus(t *testing.T) {
	b := newTab(t)
	// A replay has no lag, so the history is given one.
	b.open(behind(t, serveExample(t), func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/status/history" {
			fmt.Fprint(w, `{"samples":[{"at":"2026-01-01T00:00:00Z","lagSeconds":7,"eventsPerMinute":1},{"at":"2026-01-01T00:00:10Z","lagSeconds":7,"eventsPerMinute":1}]}`)
		}
		return r.URL.Path == "/status/history"
	}))
	b.shows("#events", "peak 1")
	b.shows("#lag", "0 msbehind the clock", "peak 7 s")
}

func TestThePageShowsOnlyTheAppsThatAreOn(t *testing.T) {
	b := newTab(t)
	const visible = `[...document.querySelectorAll("form")].filter((form) => form.checkVisibility()).map((form) => form.id)`
	b.open(serveExample(t, "ENDORSED_APPS=atfund").URL)
	b.shows("#endorsers", "fern.example", "did:web:river-trust.example")
	b.shows("#usage", "embedded file", "every few minutes")
	b.is("apps.textContent", "atfund")
	b.is(visible, "endorsers-form")
	b.isSound()

	b.open(serveExample(t, "ENDORSED_APPS=none").URL)
	b.shows("#apps", "No built-in app")
	b.is(visible, "")
	b.isSound()
}

func TestACompleteWriterAndItsReplica(t *testing.T) {
	b, network := newTab(t), pdsnet.New(t)
	network.NewAccount(network.NewPDS(), "fern.test").Put(endorsements, "k", `{"subject":"moss.example"}`)
	env := []string{"REDIS_URL=" + testkit.StartRedis(t).URL}
	writer := testkit.Serve(t, env, append(network.Flags(), "--auto-backfill", "--jetstream-url", simnet.StartJetstream(t).URL)...)
	await(t, writer, func(r status.Report) bool { return r.Complete })
	b.open(writer.URL)
	b.shows("#sources", "Countscomplete")

	b.open(testkit.Serve(t, env, "--read-only").Ready().URL)
	b.shows("#about", "replica")
	b.shows("#events", "a replica follows the store")
	b.shows("#endorsers", "moss.example1 endorser", "fern.testdid:plc:")
	b.isSound()
}
