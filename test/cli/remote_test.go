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
	expect(t, words("ENDORSED_ALLOW_FAILURES=few"), words("verify"), 2, "ENDORSED_ALLOW_FAILURES", "such as 5%")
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

func TestARunningEmbeddedStoreIsBackedUpAndModerated(t *testing.T) {
	env := append(words("ENDORSED_DATA_DIR="+t.TempDir()), adminToken...)
	daemon := replayed(t, env)
	url, path := " --url "+daemon.URL, filepath.Join(t.TempDir(), "backup.jsonl")
	for _, command := range []string{"export", "block", "unblock " + river} {
		expect(t, append(words("ENDORSED_URL="+daemon.URL), env...), words(command), 3, "ENDORSED_URL is ignored", "with --url")
		expect(t, env, words(command+" --admin-token=hunter22"+url), 2, "refused --admin-token")
		expect(t, env, words(command+" --data-dir x"+url), 2, "can have no effect")
	}
	const withPort = "did:web:localhost%3A8080"
	testkit.Equal(t, "no blocks", expect(t, env, words("block"+url), 0).Stdout, "")
	expect(t, env, words("block "+river+" "+withPort+url), 0)
	expectCount(t, daemon, "fern.example", 1)
	testkit.Equal(t, "the blocks", expect(t, env, words("block"+url), 0).Stdout, withPort+"\n"+river+"\n")
	expect(t, env, words("unblock "+river+url), 0)
	testkit.Equal(t, "the blocks", expect(t, append(words("ENDORSED_URL="+daemon.URL), adminToken...), words("block"), 0).Stdout, withPort+"\n")

	expect(t, env, words("export "+path+url), 0, "exported")
	expect(t, env, words("export "+path+url), 0, "exported")
	other := append(words("ENDORSED_DATA_DIR="+t.TempDir()), adminToken...)
	expect(t, other, words("export "+path+" --url "+replayed(t, other).URL), 2, "the backup of another store")
	expect(t, env, words("export"+url), 0, `{"rows":`)
	restored := words("ENDORSED_DATA_DIR=" + t.TempDir())
	expect(t, restored, []string{"import", path}, 0)
	expect(t, restored, words("block"), 0, withPort)
	expect(t, restored, words("count fern.example"), 0, "1\n")
}

func TestOnlyAWholeExportFromTheDaemonSucceeds(t *testing.T) {
	redis := testkit.StartRedis(t)
	env := append(words("REDIS_URL="+redis.URL), adminToken...)
	daemon := replayed(t, env)
	path, untouched := backUp(t, env)
	const header, row = `{"endorsedExport":1}`, `{"mark":{"name":"cursor","value":1}}`
	for says, answer := range map[string]http.HandlerFunc{
		"cut short after 1 rows":         streaming(header, row),
		"1 rows of 2":                    streaming(header, row, `{"rows":2}`),
		"daemon's log":                   answering(200, header, "Content-Type", "application/x-ndjson", "Content-Length", "999"),
		"not that of an endorsed daemon": answering(200, "<html>"),
	} {
		for _, command := range []string{"export " + path, "export"} {
			expect(t, env, words(command+" --url "+serveInTurn(t, answer)), 3, says)
		}
	}
	daemon.Stop()
	daemon = testkit.Serve(t, env).Ready()
	testkit.Must(t, redis.FlushAll(t.Context()).Err())
	expect(t, env, words("export "+path+" --url "+daemon.URL), 2, "there is no store")
	untouched()
	left, err := os.ReadDir(filepath.Dir(path))
	testkit.Must(t, err)
	testkit.Equal(t, "files", len(left), 1)
}

func TestAnotherServersAnswerIsNoBlock(t *testing.T) {
	url := " --url " + serveInTurn(t, answering(200, `{}`, "Content-Type", "application/json"))
	expect(t, adminToken, words("block "+river+url), 3, "not that of an endorsed daemon")
	expect(t, adminToken, words("block"+url), 3, "not a whole list")
}
