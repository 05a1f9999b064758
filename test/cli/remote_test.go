package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// The token is the password that expect looks for in all output.
var adminToken = []string{"ENDORSED_ADMIN_TOKEN=hunter2"}

func didsFile(t *testing.T, accounts int) string {
	var list strings.Builder
	for i := range accounts {
		fmt.Fprintln(&list, simnet.DID(i))
	}
	path := filepath.Join(t.TempDir(), "members.txt")
	testkit.Must(t, os.WriteFile(path, []byte(list.String()), 0o600))
	return path
}

func TestARemoteJobNamesTheWrongSetting(t *testing.T) {
	redis := []string{"REDIS_URL=" + testkit.StartRedis(t).URL}
	url := " --url " + testkit.Serve(t, redis, "--admin-token=hunter2").URL
	for args, says := range map[string]string{
		"backfill --admin-token=hunter22" + url:               "refused --admin-token",
		"backfill --admin-token=" + url:                       "needs the daemon's --admin-token",
		"backfill --admin-token=hunter2\x01" + url:            "control character",
		"backfill --admin-token=hunter2":                      "needs --url",
		"backfill --url=":                                     "--url must be a URL",
		"backfill" + url + "/graphql":                         "check --url",
		"verify --discover" + url:                             "the daemon's --relay-url is empty",
		"verify --did ?" + url:                                "--did",
		"verify --dids-file " + didsFile(t, 70_000) + url:     "split --dids-file",
		"verify --data-dir x" + url:                           "--data-dir can have no effect with --url",
		"verify --apps atfund --cache-dir x --plc-url=" + url: "--apps, --cache-dir, --plc-url can have no effect",
		"backfill --url " + testkit.Serve(t, redis).URL:       "admin routes are off",
		"backfill --url " + testkit.Serve(t, redis, "--admin-token=hunter2", "--read-only").URL: "read-only replica",
	} {
		expect(t, append(redis, adminToken...), words(args), 2, says)
	}
	for _, limit := range []string{"", "-1", "1.5", "101%", "%", "5%%", "NaN%", "1e3", "few"} {
		expect(t, nil, []string{"backfill", "--allow-failures", limit}, 2, "--allow-failures", "such as 5%")
	}
	expect(t, words("ENDORSED_ALLOW_FAILURES=few"), words("verify"), 2, "ENDORSED_ALLOW_FAILURES is not a valid count or percentage")
	expect(t, adminToken, words("backfill --url http://127.0.0.1:"+testkit.FreePort(t)), 3, "refused")
}

func TestTheURLVariableNeverTakesAJobFromAStore(t *testing.T) {
	away := "ENDORSED_URL=http://127.0.0.1:" + testkit.FreePort(t)
	const ignored, done = "ENDORSED_URL is ignored", "repos: 0 changed"
	expect(t, append(adminToken, away, "REDIS_URL="+testkit.StartRedis(t).URL), words("backfill"), 0, ignored, done)
	dir := t.TempDir()
	expect(t, []string{away}, []string{"backfill", "--data-dir", dir}, 0, ignored, done)
	expect(t, []string{away, "ENDORSED_DATA_DIR=" + dir}, words("verify"), 2, ignored, "no author yet")

	daemon := testkit.Serve(t, adminToken)
	unused := filepath.Join(t.TempDir(), "store")
	expect(t, append(adminToken, "ENDORSED_URL="+daemon.URL, "ENDORSED_DATA_DIR="+unused), words("backfill"), 0, done)
	if _, err := os.Stat(unused); err == nil {
		t.Error("the client made a store")
	}
	// Beside the flag, not even a wrong value of a local setting matters.
	expect(t, append(adminToken, "REDIS_URL=nowhere", "ENDORSED_AUTHOR_MAX_BYTES=many"), words("backfill --url "+daemon.URL+"/"), 0, done)
}

// answering is a daemon, or a proxy before one, with one answer. Headers are name and value in turn.
func answering(code int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

func streaming(lines ...string) http.HandlerFunc {
	return answering(http.StatusOK, strings.Join(lines, "\n")+"\n", "Content-Type", "application/x-ndjson")
}

// serveInTurn gives each answer once, and then the last for good.
func serveInTurn(t *testing.T, answers ...http.HandlerFunc) string {
	var asked atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answers[min(int(asked.Add(1)), len(answers))-1](w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestOnlyAWholeReportFromTheDaemonSucceeds(t *testing.T) {
	const report = `{"repos":2,"unchanged":2,"differences":[],"failures":[]}`
	elsewhere := serveInTurn(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	for _, c := range []struct {
		answer http.HandlerFunc
		code   int
		says   string
	}{
		{streaming(`{}`, `{"progress":{"done":1,"total":2},"later":1}`, `{"report":`+report+`}`), 0, "done=1 of=2"},
		{streaming(`{"report":{"differenceCount":1,"differences":[{"kind":"\u001b[2J"}]}}`), 1, `\x1b[2J`},
		{streaming(`{"progress":{"done":2,"total":2}}`), 3, "cut short"},
		{streaming(`{"report":{"repos":2`), 3, "cut short"},
		{streaming(`{"error":"\u001b[2J"}`), 3, `ended early: "\x1b[2J"`},
		{streaming(`{"waiting":{"reason":"Redis is away","seconds":5}}`, `{"report":`+report+`}`), 0, "2 unchanged"},
		{streaming(`{"waiting":{"reason":"Redis is away","seconds":61}}`, `{"report":`+report+`}`), 3, "Redis is away"},
		{answering(503, `{"message":"the backfill ended early: context canceled"}`), 3, "ended early"},
		// A proxy, or another server.
		{answering(200, report, "Content-Type", "application/json"), 3, "not that of an endorsed daemon"},
		{answering(200, `<html>`), 3, "not that of an endorsed daemon"},
		{answering(502, `<html>`), 3, "502: Bad Gateway"},
		{answering(413, `<html>`), 2, "Too Large"},
		{answering(403, `{"message":"Bearer hunter2\u001b[2J"}`), 2, `Bearer TOKEN\x1b[2J`},
		{answering(307, "", "Location", elsewhere), 2, "redirects to " + elsewhere},
		{answering(429, `{"message":"slow down"}`, "Retry-After", "3600"), 3, "slow down"},
	} {
		got := expect(t, adminToken, words("verify --url "+serveInTurn(t, c.answer)), c.code, c.says)
		if strings.Contains(got.Stdout+got.Stderr, "\x1b") {
			t.Errorf("the daemon steered the terminal: %q", got.Stdout+got.Stderr)
		}
	}
	busy := serveInTurn(t, answering(503, `{"message":"not loaded yet"}`, "Retry-After", "1"), answering(429, "", "Retry-After", "1"), streaming(`{"report":`+report+`}`))
	expect(t, adminToken, words("backfill --url "+busy), 0, "not loaded yet", "2 unchanged")
}
