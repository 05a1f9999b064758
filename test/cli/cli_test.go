// Package cli tests the commands of the real binary, as an operator types them.
package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

var example = filepath.Join(testkit.Root(), "examples", "stream.jsonl")

// expect runs a command, and checks its exit code and that its output holds each text.
func expect(t *testing.T, env []string, args []string, code int, texts ...string) testkit.Result {
	t.Helper()
	result := testkit.Run(t, env, args...)
	output := result.Stdout + result.Stderr
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("%v %v does not say %q:\n%s", env, args, text, output)
		}
	}
	if result.Code != code || strings.Contains(output, "hunter2") {
		t.Errorf("%v %v exited %d, want %d and no password:\n%s", env, args, result.Code, code, output)
	}
	return result
}

var words = strings.Fields

func replayed(t *testing.T, env []string) *testkit.Daemon {
	t.Helper()
	daemon := testkit.Serve(t, env, "--replay", example)
	testkit.Eventually(t, func() error {
		var health status.Health
		if err := daemon.Get("/health", &health); err != nil || health.Stream.State != "done" {
			return fmt.Errorf("stream %q: %w", health.Stream.State, err)
		}
		return nil
	})
	return daemon
}

// logged waits for a daemon to log something, and returns the pattern's groups.
func logged(t *testing.T, daemon *testkit.Daemon, pattern string) (groups []string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if groups = regexp.MustCompile(pattern).FindStringSubmatch(daemon.Log()); groups == nil {
			return fmt.Errorf("the log lacks %s", pattern)
		}
		return nil
	})
	return groups[1:]
}

func TestCountAndStatusFindTheDaemonOrReadTheStore(t *testing.T) {
	for name, env := range map[string][]string{
		"file": {"ENDORSED_DATA_DIR=" + t.TempDir()}, "redis": {"REDIS_URL=" + testkit.StartRedis(t).URL},
	} {
		t.Run(name, func(t *testing.T) {
			daemon := replayed(t, env)
			beside := append(env, "ENDORSED_LISTEN="+strings.TrimPrefix(daemon.URL, "http://")) //nolint:gocritic // env has no room to share
			expect(t, beside, words("count https://Fern.example/about"), 0, "2\n")
			expect(t, env, words("count fern.example"), 0, "2\n")
			expect(t, nil, words("count moss.example --json --url "+daemon.URL), 0, `"count": 1`)
			expect(t, beside, words("status"), 0, "done", "3 org.hypercerts.claim.activity", "2026-01-01T09:24:00Z")
			// A daemon on another store must not answer for this one.
			expect(t, beside, words("count fern.example --redis-url "+testkit.StartRedis(t).URL), 0, "0\n")
			logged(t, daemon, "the file is read")
			if log := daemon.Log(); daemon.Stop() != 0 || strings.Count(log, "\n") != 2 || strings.Count(log, "level=INFO") != 2 {
				t.Errorf("a sound run should log its start and the end of its file, and exit 0:\n%s", log)
			}
			expect(t, beside, words("count fern.example"), 0, "2\n")
			expect(t, beside, words("status --json"), 0, `"cursor": 1767259440000000`, `"org.hypercerts.claim.activity": 3`)
			expect(t, nil, words("status --url "+daemon.URL), 3, "refused")
		})
	}
}

func TestBadSettingsFailAtOnceAndAreNamed(t *testing.T) {
	for _, c := range []struct{ env, args, says string }{
		{"REDIS_URL=redis://u:hunter2/x@127.0.0.1", "serve", "REDIS_URL"},
		{"ENDORSED_REQUIRE_REDIS=true", "serve", "--redis-url"},
		{"ENDORSED_AUTO_BACKFILL=perhaps", "serve", "ENDORSED_AUTO_BACKFILL"},
		{"BSKY_PROFILE_BACKFILL_ENABLED=perhaps", "serve", "BSKY_PROFILE_BACKFILL_ENABLED"},
		{"ENDORSED_LISTEN= PORT=web", "serve", "PORT"},
		{"", "serve --listen nowhere", "--listen"},
		{"", "serve --jetstream-url https://u:hunter2@127.0.0.1/subscribe", "--jetstream-url"},
		{"", "serve --plc-url 127.0.0.1", "--plc-url"},
		{"", "serve --labeler labeler.example", "--labeler"},
		{"", "serve --service-did index.example", "--service-did"},
		{"", "serve --notification-reasons likes", "--notification-reasons"},
		{"", "serve --read-only", "--redis-url"},
		{"", "serve --replay missing.jsonl", "--replay"},
		{"", "serve --lexicons missing", "--lexicons"},
		{"", "serve --apps atfund,fund", `"fund" is not an app; choose from atfund, bsky, certified, semble, or none`},
		{"ENDORSED_APPS=hypercerts", "backfill", "choose from"},
		{"", "serve --apps none,semble", "none cannot go with an app"},
		{"", "serve --apps=", "the list is empty"},
		{"", "serve --collections fund.at.*", "no record type in a --lexicons folder"},
		{"ENDORSED_KNOWN_ONLY=network.*", "schema --apps atfund", "choose from fund.at.actor.declaration, fund.at.contribute"},
		{"", "serve --semble-prefix !", "--semble-prefix"},
		{"", "serve --author-max-bytes -1", "--author-max"},
		{"", "serve --rate-limit lots", `"--rate-limit" flag: must be an integer`},
		{"", "serve --log-level loud", "--log-level"},
		{"", "backfill --discover", "--relay-url"},
		{"", "backfill --did ?", "--did"},
		{"", "verify --dids-file missing.csv", "--dids-file"},
		{"", "verify", "no store"},
		{"", "count a/b", "a/b"},
		{"", "count fern.example", "no store"},
		{"", "export", "no store"},
		{"", "count", "1 arg"},
		{"", "block fern.example", `"fern.example" is not a DID`},
		{"", "serve --auto-backfill false", "=false"},
		{"", "completion bsh", "bash"},
		{"", "serve redis://u:hunter2@127.0.0.1", "redis://u:"},
		{"", "import rediss://:a@hunter2/x@127.0.0.1", "rediss://:"},
		{"", `serve --jetstream-url ws://u:"hunter2@127.0.0.1`, "--jetstream-url"},
		{"", "serv", "serve"},
	} {
		expect(t, words(c.env), words(c.args), 2, c.says)
	}
	expect(t, nil, words("backfill --redis-url redis://u:hunter2@127.0.0.1:"+testkit.FreePort(t)), 3, "Redis is away")
}

func TestTheSmallCommandsPrintWhatTheyName(t *testing.T) {
	expect(t, nil, words("completion bash"), 0, "__start_endorsed")
	expect(t, nil, words("version --json"), 0, `"storeFormat": 2`)
	expect(t, nil, words("schema"), 0, "followerEvents")
}

func TestABlockFromTheTerminalReachesTheDaemon(t *testing.T) {
	redis := testkit.StartRedis(t)
	env := []string{"REDIS_URL=" + redis.URL}
	daemon := replayed(t, env)
	expect(t, env, words("block did:web:river-trust.example"), 0)
	expect(t, env, words("block"), 0, "did:web:river-trust.example\n")
	expectCount(t, daemon, "fern.example", 1)
	expect(t, env, words("unblock did:web:river-trust.example"), 0)
	if listed := expect(t, env, words("block"), 0).Stdout; listed != "" {
		t.Errorf("still blocked: %s", listed)
	}
}

func expectCount(t *testing.T, daemon *testkit.Daemon, subject string, want int) {
	t.Helper()
	testkit.Eventually(t, func() error {
		var reply struct{ Count int }
		if err := daemon.Get("/endorsements?subject="+subject, &reply); err != nil || reply.Count != want {
			return fmt.Errorf("%s counts %d, want %d: %w", subject, reply.Count, want, err)
		}
		return nil
	})
}

func TestANewInstallFindsItsHistoryAndLabelsUnaided(t *testing.T) {
	network := pdsnet.New(t)
	pds := network.NewPDS()
	old, late := network.NewAccount(pds, "old.test"), network.NewAccount(pds, "late.test")
	old.Put("fund.at.endorse", "k", `{"uri":"fern.example"}`)
	old.Put("example.garden.plant", "k", `{"name":"Royal fern","height":120}`)
	lexicons := testkit.Lexicons(t, `{"lexicon":1,"id":"example.garden.plant","defs":{"main":{"type":"record",
		"key":"any","record":{"type":"object","properties":{"name":{"type":"string"},"height":{"type":"integer"}}}}}}`)
	labeler := declaredLabeler(t, network)
	labeler.Emit(simnet.Label{URI: string(old.DID), Val: "high-quality"})
	stream := simnet.StartJetstream(t)
	daemon := testkit.Serve(t, []string{"REDIS_URL=" + testkit.StartRedis(t).URL},
		append(network.Flags(), "--auto-backfill", "--jetstream-url", stream.URL, "--lexicons", lexicons, "--labeler", labeler.DID)...)
	expectCount(t, daemon, "fern.example", 1)

	// The stream shows only the second of a new author's records.
	late.Put("fund.at.endorse", "missed", `{"uri":"fern.example"}`)
	late.Put("fund.at.endorse", "seen", `{"uri":"moss.example"}`)
	stream.Append(simnet.Create(time.Now().UnixMicro(), string(late.DID), "fund.at.endorse", "seen", `{"uri":"moss.example"}`))
	expectCount(t, daemon, "fern.example", 2)

	if wanted := stream.Dials()[0]["wantedCollections"]; !slices.Contains(wanted, "example.garden.plant") {
		t.Errorf("the stream was asked for %v", wanted)
	}
	expectData(t, daemon, `{ exampleGardenPlant(authorLabels: ["high-quality"], where: {height: {gt: 100}}) { edges { node { name } } } }`,
		`{"exampleGardenPlant":{"edges":[{"node":{"name":"Royal fern"}}]}}`)
}

func expectData(t *testing.T, daemon *testkit.Daemon, query, want string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		var reply struct{ Data, Errors jsontext.Value }
		if err := daemon.Post("/graphql", fmt.Sprintf(`{"query":%q}`, query), &reply); err != nil || string(reply.Data) != want {
			return fmt.Errorf("got %s %s, want %s: %w", reply.Data, reply.Errors, want, err)
		}
		return nil
	})
}

func TestALabelerThatCannotBeResolvedDoesNotEndTheDaemon(t *testing.T) {
	network := pdsnet.New(t)
	// The last of a request's attempts is the one that gets a lasting answer.
	network.PLC.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if network.PLC.Requests("") < 3 {
			return pdsnet.Reply("", http.StatusBadGateway, "")(w, r)
		}
		return pdsnet.Reply("", http.StatusForbidden, "")(w, r)
	})
	daemon := testkit.Serve(t, nil, append(network.Flags(), "--labeler", simnet.DID(1))...)
	testkit.Eventually(t, func() error {
		if !strings.Contains(daemon.Log(), "HTTP 403") {
			return errors.New("the labeler has not failed yet")
		}
		return nil
	})
	if code := daemon.Stop(); code != 0 || !strings.Contains(daemon.Log(), "retrying") {
		t.Errorf("exited %d", code)
	}
}

func TestADataDirAloneOnTheCommandLineNeverMeansRedis(t *testing.T) {
	redis := testkit.StartRedis(t)
	env := []string{"REDIS_URL=" + redis.URL}
	export := fixture(t, "format1", "export.jsonl")
	for _, variables := range []string{"REDIS_URL=", "ENDORSED_REDIS_URL=", "ENDORSED_REQUIRE_REDIS=true REDIS_URL="} {
		dir := t.TempDir()
		expect(t, words(variables+redis.URL), []string{"import", export, "--data-dir", dir}, 0)
		expect(t, words(variables+redis.URL), []string{"count", "fern.example", "--data-dir", dir}, 0, "2\n")
	}
	expect(t, env, []string{"import", export, "--data-dir", t.TempDir(), "--redis-url="}, 0)
	if keys := redis.DBSize(t.Context()).Val(); keys != 0 {
		t.Errorf("Redis got %d keys", keys)
	}
	// The image sets the variable, whichever store is used.
	expect(t, append(env, "ENDORSED_DATA_DIR="+t.TempDir()), []string{"import", export}, 0)
	expect(t, env, words("count fern.example"), 0, "2\n")
}

func TestASignalEndsACommandThatWaitsForInput(t *testing.T) {
	for _, args := range []string{"import", "backfill --dids-file -"} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var stderr strings.Builder
		cmd := testkit.Command(ctx, t, nil, words(args)...)
		cmd.Stderr = &stderr
		stdin, err := cmd.StdinPipe()
		testkit.Must(t, err)
		testkit.Must(t, cmd.Start())
		// A pipe holds less than this, so the command is reading once it is written.
		_, err = stdin.Write(bytes.Repeat([]byte("\n"), 1<<20))
		testkit.Must(t, errors.Join(err, cmd.Process.Signal(os.Interrupt)))
		_ = cmd.Wait()
		if cmd.ProcessState.ExitCode() != 3 || !strings.Contains(stderr.String(), "interrupted") {
			t.Errorf("%s: %s: %s", args, cmd.ProcessState, &stderr)
		}
	}
}

func TestReadyFailsForAsLongAsReadsDo(t *testing.T) {
	redis := testkit.StartRedis(t)
	env := []string{"REDIS_URL=" + redis.URL}
	replayed(t, env).Stop()
	redis.Stop()
	daemon := testkit.Serve(t, env)
	for _, path := range []string{"/ready", "/endorsements?subject=fern.example"} {
		if err := daemon.Get(path, &status.Health{}); err == nil || !strings.HasPrefix(err.Error(), "503") {
			t.Errorf("%s without an index: %v", path, err)
		}
	}
	redis.Start()
	expectCount(t, daemon.Ready(), "fern.example", 2)
	redis.Kill()
	expectCount(t, daemon.Ready(), "fern.example", 2)

	fly, err := os.ReadFile(filepath.Join(testkit.Root(), "fly.toml"))
	if err != nil || !strings.Contains(string(fly), `path = "/ready"`) {
		t.Errorf("fly.toml does not check /ready: %v", err)
	}
}
