package browser_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"endorsed/internal/simnet"
	"endorsed/internal/status"
	"endorsed/internal/testkit"
)

// await returns once the daemon's report passes a check.
func await(t *testing.T, d *testkit.Daemon, check func(status.Report) bool) {
	t.Helper()
	testkit.Eventually(t, func() error {
		var report status.Report
		if err := d.Get("/status", &report); err != nil || check(report) {
			return err
		}
		return fmt.Errorf("the daemon says %+v", report)
	})
}

func serveExample(t *testing.T, env ...string) *testkit.Daemon {
	d := testkit.Serve(t, env, "--replay", filepath.Join(testkit.Root(), "examples", "stream.jsonl"))
	await(t, d, func(r status.Report) bool { return r.Stream.State == "done" })
	return d
}

func TestTheStatusPage(t *testing.T) {
	b, redis := newTab(t), testkit.StartRedis(t)
	d := serveExample(t, "REDIS_URL="+redis.URL)
	b.device(1280, "light")
	b.open(d.URL)
	b.shows("#state", "ok")
	b.shows("#records", "org.hypercerts.claim.activity3")
	b.shows("#sources", "Streamdone24 events", "Backfillidle")
	b.shows("#commands", "of the free tier's 500,000")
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
	if b.isSound(); eval[string](b, "getComputedStyle(document.body).backgroundColor") == light {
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
	b.shows("#schema", "Query › Issuer", "displayName: String")

	b.enter("#query", "{ nonsense }")
	b.click("#request button")
	b.shows("#result", "with errors", "GRAPHQL_VALIDATION_FAILED")
	b.enter("#variables", "{")
	b.click("#request button")
	b.shows("#result", "The variables are not JSON")
	b.isSound()
}

const hostile = `</title><img src=x onerror=alert(1)><script>alert(2)</script>'&amp;`

// Every element that hostile would make is unlike the pages' own.
func (b *tab) hasNoInjection() {
	b.t.Helper()
	if b.isSound(); eval[bool](b, `!!document.querySelector("[onerror], script:not([src])")`) {
		b.t.Error("users' text became markup")
	}
}

func TestUsersTextStaysText(t *testing.T) {
	b, now := newTab(t), time.Now().UnixMicro()
	viewer, friend, subject := simnet.DID(1), simnet.DID(2), "did:x:"+hostile+strings.Repeat("w", 300)
	name := hostile[:36] + strings.Repeat("W", 28)
	write := func(did, collection, rkey, format string, args ...any) []byte {
		now++
		return simnet.Create(now, did, collection, rkey, `{"createdAt":"2026-01-01T00:00:00Z",`+fmt.Sprintf(format, args...)+"}")
	}
	stream := simnet.StartJetstream(t,
		write(viewer, "app.certified.actor.profile", "self", `"displayName":%q`, name),
		write(friend, "app.certified.actor.profile", "self", `"displayName":%q`, "2"+name[:60]),
		write(viewer, "app.certified.badge.definition", "k", `"badgeType":"endorsement","title":"Partner"`),
		write(viewer, "app.certified.badge.award", "k", `"badge":{"uri":"at://%s/app.certified.badge.definition/k","cid":%q},`+
			`"subject":{"$type":"app.certified.defs#did","did":%q}`, viewer, simnet.CID(nil), friend),
		[]byte(hostile),
		write(viewer, "fund.at.graph.endorse", "k", `"subject":%q`, subject))
	d := testkit.Serve(t, nil, "--jetstream-url", stream.URL)
	await(t, d, func(r status.Report) bool { return r.Records["fund.at.graph.endorse"] == 1 })

	b.device(375, "light")
	b.open(d.URL + "/?subject=" + url.QueryEscape(subject))
	b.shows("#top", subject)
	b.shows("#endorsers", subject, name)
	b.shows("#closure", name+" reaches", "2"+name[:60])
	b.shows("#skipped", "malformed_frame1")
	b.hasNoInjection()
	b.enter("[name=viewer]", hostile+"\n")
	b.shows("#closure", hostile)
	b.hasNoInjection()

	b.open(d.URL + "/explorer")
	b.shows("#result", subject)
	b.hasNoInjection()
	b.open(d.URL + "/endorsements/badge.svg?subject=" + url.QueryEscape(subject))
	b.shows("title", subject+": endorsed by 1")
	if eval[bool](b, `!!document.querySelector("img, script")`) {
		t.Error("the subject became markup in the badge")
	}
}

// The daemon lets no markup into a handle or a skip's cause, so a proxy puts it there, and in the errors.
func TestThePageTrustsNoReply(t *testing.T) {
	b := newTab(t)
	daemon, _ := url.Parse(serveExample(t).URL)
	proxy := httputil.NewSingleHostReverseProxy(daemon)
	proxy.ModifyResponse = func(response *http.Response) error {
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		text := strings.NewReplacer(
			`"handle":null`, `"handle":"handle`+hostile+`"`, `"skipped":{}`, `"skipped":{"cause`+hostile+`":1}`,
			`"state":"done"`, `"state":"connecting","lastError":"stream`+hostile+`"`, `"owed":`, `"lastError":"backfill`+hostile+`","owed":`,
			`"head":`, `"since":"2026-01-01T00:00:00Z","reason":"store`+hostile+`","head":`,
			`"readOnly":`, `"labelers":{"did":{"state":"connected","events":1,"note":"labeler`+hostile+`"}},"readOnly":`,
		).Replace(string(body))
		response.Body = io.NopCloser(strings.NewReader(text))
		response.Header.Del("Content-Length")
		return err
	}
	server := httptest.NewServer(proxy)
	defer server.Close()

	b.device(375, "dark")
	b.open(server.URL)
	b.shows("#endorsers", "handle"+hostile)
	b.shows("#skipped", "cause"+hostile)
	b.shows("#sources", "stream"+hostile, "backfill"+hostile, "labeler"+hostile)
	b.shows("#alert", "store"+hostile)
	b.hasNoInjection()

	// The policy is the second line of defence. This also shows that the console is heard.
	if eval[bool](b, `try { document.body.innerHTML = "<b>"; true } catch { false }`) || b.console() == nil {
		t.Error("the policy let a script write markup")
	}
}
