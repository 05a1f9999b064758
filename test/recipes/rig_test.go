//go:build bridge

// Package recipes_test type-checks the TypeScript in examples/, and runs it against the real binary.
// Like package bridge_test it needs npm's packages, which scripts/test-recipes installs.
package recipes_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

const endorse = "fund.at.graph.endorse"

// builds has, for each version of @upstash/redis, the folder of the programs that were compiled with it.
var builds = map[string]func() (string, error){"1.37": compile("1.37"), "1.41": compile("1.41")}

func compile(version string) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		installed := filepath.Join(testkit.Root(), ".cache", "upstash-"+version)
		tsc := filepath.Join(installed, "node_modules", "typescript", "bin", "tsc")
		if _, err := os.Stat(tsc); err != nil {
			return "", fmt.Errorf("these tests need npm's packages, so run them with scripts/test-recipes: %w", err)
		}
		copied := filepath.Join(installed, "copy")
		if err := os.RemoveAll(copied); err != nil {
			return "", err
		}
		for _, folder := range []string{"examples", "test/recipes"} {
			if err := os.CopyFS(filepath.Join(copied, folder), os.DirFS(filepath.Join(testkit.Root(), folder))); err != nil {
				return "", err
			}
		}
		programs := filepath.Join(copied, "test", "recipes")
		if output, err := exec.Command("node", tsc, "--project", programs).CombinedOutput(); err != nil {
			return "", fmt.Errorf("tsc: %w\n%s", err, output)
		}
		return programs, nil
	})
}

// A program is a Node process that answers calls, as calls.ts has it.
type program struct {
	t      *testing.T
	input  io.Writer
	output *bufio.Reader
}

func startProgram(t *testing.T, version, name string, env ...string) *program {
	folder, err := builds[version]()
	testkit.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute) // only ends a hung test
	cmd := exec.CommandContext(ctx, "node", filepath.Join(folder, name+".js"))
	cmd.Env, cmd.Stderr = append([]string{"PATH=" + os.Getenv("PATH")}, env...), t.Output()
	input, err := cmd.StdinPipe() // which closes even if this process is killed
	testkit.Must(t, err)
	output, err := cmd.StdoutPipe()
	testkit.Must(t, err)
	testkit.Must(t, cmd.Start())
	t.Cleanup(func() {
		cancel()
		_ = cmd.Wait()
	})
	return &program{t, input, bufio.NewReader(output)}
}

// try calls a function, and returns its result or what it threw.
func (p *program) try(name string, args ...any) (result jsontext.Value, thrown string) {
	p.t.Helper()
	line, err := json.Marshal(append([]any{name}, args...))
	testkit.Must(p.t, err)
	_, err = p.input.Write(append(line, '\n'))
	testkit.Must(p.t, err)
	line, err = p.output.ReadBytes('\n')
	testkit.Must(p.t, err)
	var reply struct {
		Result jsontext.Value `json:"result"`
		Error  string         `json:"error"`
	}
	testkit.Must(p.t, json.Unmarshal(line, &reply))
	return reply.Result, reply.Error
}

// call fails unless the function's result has the JSON type of T.
func call[T any](p *program, name string, args ...any) (result T) {
	p.t.Helper()
	text, thrown := p.try(name, args...)
	testkit.Equal(p.t, "what "+name+" threw", thrown, "")
	testkit.Must(p.t, json.Unmarshal(text, &result))
	return result
}

func parse(t *testing.T, text string) (value any) {
	t.Helper()
	testkit.Must(t, json.Unmarshal([]byte(text), &value))
	return value
}

// A site is a network on loopback, and a daemon that reads it into a Redis.
type site struct {
	*pdsnet.Net
	t      *testing.T
	pds    *pdsnet.Server
	stream *simnet.Jetstream
	redis  *testkit.Redis
	daemon *testkit.Daemon
	clock  int64
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{Net: pdsnet.New(t), t: t, stream: simnet.StartJetstream(t), redis: testkit.StartRedis(t)}
	s.pds = s.NewPDS()
	return s
}

// account makes one that endorses some subjects.
func (s *site) account(handle string, subjects ...string) *pdsnet.Account {
	account := s.NewAccount(s.pds, handle)
	for _, subject := range subjects {
		endorsing(account, subject)
	}
	return account
}

func endorsing(account *pdsnet.Account, subject string) pdsnet.Commit {
	return account.Put(endorse, syntax.RecordKey(subject), fmt.Sprintf(`{"subject":%q}`, subject))
}

func (s *site) serve(args ...string) {
	flags := slices.Concat(s.Flags(), []string{"--auto-backfill", "--jetstream-url=" + s.stream.URL}, args)
	s.daemon = testkit.Serve(s.t, []string{"REDIS_URL=" + s.redis.URL}, flags...).Ready()
}

func (s *site) await(what string, done func() bool) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		if !done() {
			return fmt.Errorf("waiting for %s", what)
		}
		return nil
	})
}

func (s *site) health() (health status.Health) {
	testkit.Must(s.t, s.daemon.Get("/health", &health))
	return health
}

func (s *site) awaitComplete() {
	s.t.Helper()
	s.await("a complete index", func() bool {
		return s.health().Complete && s.redis.Exists(s.t.Context(), "endorse:complete").Val() == 1
	})
}

func (s *site) tick() int64 {
	s.clock = max(s.clock+1, time.Now().UnixMicro())
	return s.clock
}

// publish sends a commit on the stream, and waits until the daemon serves its record.
func (s *site) publish(c pdsnet.Commit) {
	s.t.Helper()
	s.stream.Append(c.Frame(s.tick()))
	s.await("a record", func() bool {
		var resolved struct{ CID string }
		err := s.daemon.Get(fmt.Sprintf("/records/resolve?uri=at://%s/%s/%s", c.DID, c.Collection, c.RKey), &resolved)
		return err == nil && resolved.CID == string(c.CID)
	})
}

// hold keeps a server's answers to some requests back until release.
func (s *site) hold(server *pdsnet.Server, held func(*http.Request) bool) (release func()) {
	released := make(chan struct{})
	server.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if held(r) {
			<-released
		}
		return false
	})
	release = sync.OnceFunc(func() { close(released) })
	s.t.Cleanup(release)
	return release
}

func dids(accounts ...*pdsnet.Account) (sorted []string) {
	for _, account := range accounts {
		sorted = append(sorted, string(account.DID))
	}
	slices.Sort(sorted)
	return sorted
}
