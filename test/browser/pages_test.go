package browser_test

import (
	"fmt"
	"strings"
	"testing"

	"endorsed/internal/testing/simnet"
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
	b.shows("#sources", "Streamdone24 events", "Countsincomplete", "Backfillidle")
	b.shows("#commands", "of the free tier's 500,000", "traffic, 0 MB", "size, ")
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

	b.shows("#events", "peak 24") // the page refreshes itself, and draws the second sample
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

func TestTheExplorer(t *testing.T) {
	b := newTab(t)
	b.device(375, "dark")
	b.open(serveExample(t).URL)
	b.shows("#commands", "embedded")
	b.click("nav a")
	b.shows("#schema", "endorsementClosure: EndorsementClosure", "orgHypercertsClaimActivity")

	answers := []string{`"fern.example"`, "Mangrove survey", "Example Tide Lab", "cert.create", "Field guides"}
	if examples := eval[int](b, `document.querySelector("#examples").length`); examples != len(answers) {
		t.Fatalf("there are %d examples", examples)
	}
	for i, answer := range answers {
		eval[bool](b, fmt.Sprintf(`examples.selectedIndex = %d, examples.dispatchEvent(new Event("change"))`, i))
		b.shows("#result", "200 in", answer)
		b.isSound()
	}
	b.click("#schema .member .link")
	b.shows("#schema", "Query › ExternalLabel", "val: String!")
	b.click("#schema .trail .link")
	b.shows("#schema", "Live updates")
	b.click("#schema .quiet .link")
	b.shows("#schema", "Query › Subscription", "recordEvents")

	b.enter("#query", "{ nonsense }")
	b.click("#request button")
	b.shows("#result", "with errors", "GRAPHQL_VALIDATION_FAILED")
	b.enter("#variables", "{")
	b.click("#request button")
	b.shows("#result", "The variables are not JSON")
	b.isSound()
}

func TestLongListsAreCut(t *testing.T) {
	b, viewer := newTab(t), simnet.DID(100)
	frames := [][]byte{badge(viewer)}
	for i := range 9 {
		did := simnet.DID(i)
		frames = append(frames, award(viewer, did), named(did, fmt.Sprint("Grower ", i)), write(did, endorsements, "k", `"subject":"fern.example"`))
	}
	b.device(375, "light")
	b.open(serveFrames(t, frames...).URL)
	b.shows("#closure", "reaches 9 accounts", "7 of 9 at degree 1")
	b.shows("#endorsers", "Grower 0", "Grower 5")
	b.click(".pages button")
	b.shows("#endorsers", "Grower 6", "Grower 8", "First page")
	b.isSound()
}

func TestThePagesShowOnlyTheAppsThatAreOn(t *testing.T) {
	b := newTab(t)
	const visible = `[...document.querySelectorAll("form")].filter((form) => form.checkVisibility()).map((form) => form.id).join()`
	const examples = `[...document.querySelectorAll("option")].map((option) => option.value).join()`

	d := serveExample(t, "ENDORSED_APPS=atfund")
	b.open(d.URL)
	b.shows("#endorsers", "fern.example", "did:web:river-trust.example")
	if got := eval[string](b, visible); got != "endorsers-form" {
		t.Errorf("with atfund the page has %q", got)
	}
	b.isSound()

	d = serveExample(t, "ENDORSED_APPS=semble")
	b.open(d.URL + "/explorer")
	b.shows("#result", "cardsForUrl", "collections")
	if got := eval[string](b, examples); got != "Who saved a URL" {
		t.Errorf("with semble the examples are %q", got)
	}
	b.open(serveExample(t, "ENDORSED_APPS=none").URL + "/explorer")
	b.shows("#result", "resolveRecord")
	b.isSound()
}
