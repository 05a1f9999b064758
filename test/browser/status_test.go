package browser_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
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
	b.shows("#usage", "file store", "every few minutes")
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

func TestEveryCollectionIsListedAndASkipLeadsToItsReason(t *testing.T) {
	const posts, rkey = "com.example.trail.post", "3mbdzln7ds222"
	path := filepath.Join(t.TempDir(), "frames.jsonl")
	invalid := "at://" + simnet.DID(1) + "/" + posts + "/" + rkey
	frames := [][]byte{
		write(simnet.DID(1), posts, rkey, `"text":7`),
		[]byte("{"),
		write(simnet.DID(1), "com.example.trail.follow", rkey, `"subject":%q`, simnet.DID(2)),
	}
	testkit.Must(t, os.WriteFile(path, bytes.Join(frames, []byte("\n")), 0o600))
	d := serveFile(t, path, "ENDORSED_APPS=none", "ENDORSED_LEXICONS="+filepath.Join(testkit.Root(), "examples", "trails", "lexicons"))
	var resolved struct {
		Detail string `json:"detail"`
	}
	testkit.Must(t, d.Get("/records/resolve?uri="+invalid, &resolved))
	if !strings.Contains(resolved.Detail, "text") {
		t.Fatalf("the record's fault is %q", resolved.Detail)
	}

	b := newTab(t)
	b.device(phone, "light")
	b.open(d.URL)
	b.shows("#records", "com.example.trail.follow1", posts+"0", "com.example.trail.like0", "com.example.trail.profile0")
	b.shows("#skipped", "invalid_record1", "does not fit its lexicon", invalid, resolved.Detail, "malformed_frame1", "Line 2: ")
	if strings.Contains(b.texts("#skipped")[0], path) {
		t.Error("the page shows where the file is")
	}
	b.isSound()
	b.press("#skipped a")
	b.is("location.pathname", "/records/resolve")
	b.shows("pre", invalid, `"detail"`)
}

func TestASkipDoesNotSayWhoIsBlocked(t *testing.T) {
	blocked, stream := simnet.DID(7), simnet.StartJetstream(t)
	d := testkit.Serve(t, []string{"ENDORSED_ADMIN_TOKEN=secret"}, "--jetstream-url", stream.URL).Ready()
	result := testkit.Run(t, []string{"ENDORSED_ADMIN_TOKEN=secret"}, "block", blocked, "--url", d.URL)
	testkit.Equal(t, "the exit of block, which said "+result.Stderr, result.Code, 0)
	stream.Append(endorse(blocked, "fern.example"))
	await(t, d, func(r status.Report) bool { return len(r.Skipped) > 0 })

	b := newTab(t)
	b.open(d.URL)
	b.shows("#skipped", "blocked_author1", "is blocked here")
	if report := eval[string](b, `fetch("status").then((r) => r.text())`); strings.Contains(report, blocked) {
		t.Errorf("the report is %s", report)
	}
}
