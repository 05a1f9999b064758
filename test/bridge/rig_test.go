//go:build bridge

// Package bridge_test runs the files of examples/semble against the real binary, with
// each version of npm's eventsource. scripts/test-bridge installs those and runs it.
package bridge_test

import (
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

const (
	card       = "network.cosmik.card"
	collection = "network.cosmik.collection"
	link       = "network.cosmik.collectionLink"
	unread     = "at.margin.bookmark" // indexed, but not asked for
)

// The workers' scripts.
const plainWorker, sembleWorker = "worker.mjs", "semble.mjs"

var author = simnet.DID(0)

// A rig is a daemon on a stream and a Redis, and a folder in which Node finds one version of the client.
type rig struct {
	t      *testing.T
	folder string
	stream *simnet.Jetstream
	redis  *testkit.Redis
	listen string
	daemon *testkit.Daemon
	clock  int64
}

func eachClient(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	for _, client := range []string{"eventsource-3", "eventsource-4"} {
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, client))
		})
	}
}

func newRig(t *testing.T, client string) *rig {
	modules := filepath.Join(testkit.Root(), ".cache", client, "node_modules")
	if _, err := os.Stat(modules); err != nil {
		t.Fatal("these tests need npm's eventsource: run them with scripts/test-bridge")
	}
	r := &rig{t: t, folder: t.TempDir(), stream: simnet.StartJetstream(t), redis: testkit.StartRedis(t), clock: time.Now().UnixMicro()}
	testkit.Must(t, os.Symlink(modules, filepath.Join(r.folder, "node_modules")))
	r.install("bridge.mjs", "examples/semble/bridge.mjs")
	r.install(plainWorker, "test/bridge/worker.mjs")
	r.install(sembleWorker, "test/bridge/semble.mjs", "examples/semble/worker.js")
	r.listen = "127.0.0.1:" + testkit.FreePort(t)
	r.serve()
	return r
}

// install joins some of the project's files into one in the folder.
func (r *rig) install(name string, paths ...string) {
	var joined []byte
	for _, path := range paths {
		text, err := os.ReadFile(filepath.Join(testkit.Root(), path))
		testkit.Must(r.t, err)
		joined = append(joined, text...)
	}
	testkit.Must(r.t, os.WriteFile(filepath.Join(r.folder, name), joined, 0o600))
}

func (r *rig) serve() {
	dials := len(r.stream.Dials())
	r.daemon = testkit.Serve(r.t, []string{"REDIS_URL=" + r.redis.URL}, "--listen="+r.listen, "--apps=semble", "--jetstream-url="+r.stream.URL).Ready()
	r.await("the daemon to dial", func() bool { return len(r.stream.Dials()) > dials && r.stream.Connections() > 0 })
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	testkit.Eventually(r.t, func() error {
		if !done() {
			return fmt.Errorf("waiting for %s", what)
		}
		return nil
	})
}

func uriOf(nsid, rkey string) string { return "at://" + author + "/" + nsid + "/" + rkey }

// create sends a record, and returns what a worker prints when it handles it.
func (r *rig) create(nsid, rkey string) string {
	ref := func(nsid string) string {
		return fmt.Sprintf(`{"uri":%q,"cid":%q}`, uriOf(nsid, rkey), simnet.CID(nil))
	}
	fields := map[string]string{
		card:       `"type":"URL","content":{"url":"https://fern.example/a b"}`,
		collection: `"name":"書","accessType":"OPEN"`,
		link:       `"card":` + ref(card) + `,"collection":` + ref(collection) + `,"addedBy":"a","addedAt":"2026-01-01T00:00:00Z"`,
		unread:     `"source":"https://fern.example"`,
	}[nsid]
	r.clock++
	r.stream.Append(simnet.Create(r.clock, author, nsid, rkey, fmt.Sprintf(`{"$type":%q,%s}`, nsid, fields)))
	return "create " + rkey + " " + nsid
}

// store is create for a record that the daemon must have before the test goes on.
func (r *rig) store(nsid, rkey string) string {
	r.t.Helper()
	line := r.create(nsid, rkey)
	r.await(line, func() bool { return r.serves(nsid, rkey) })
	return line
}

func (r *rig) serves(nsid, rkey string) bool {
	var resolved struct {
		CID string `json:"cid"`
	}
	return r.daemon.Get("/records/resolve?uri="+url.QueryEscape(uriOf(nsid, rkey)), &resolved) == nil && resolved.CID != ""
}

// A worker is a running script that uses the bridge.
type worker struct {
	*rig
	cmd    *exec.Cmd
	input  io.WriteCloser
	output string // a file
}

type options struct {
	Daemon      string   `json:"daemon"`
	Collections []string `json:"collections"`
	Place       string   `json:"place"`
	MaxQueued   int      `json:"maxQueued,omitzero"`
	FailOn      string   `json:"failOn,omitzero"` // a record's key
}

func (r *rig) start(o options) *worker { return r.run(plainWorker, o) }

func (r *rig) run(script string, o options) *worker {
	if o.Daemon == "" {
		o.Daemon = r.daemon.URL
	}
	o.Collections = []string{card, collection, link}
	argument, err := json.Marshal(o)
	testkit.Must(r.t, err)
	output, err := os.CreateTemp(r.folder, "output")
	testkit.Must(r.t, err)
	defer output.Close()
	w := &worker{rig: r, cmd: exec.CommandContext(r.t.Context(), "node", script, string(argument)), output: output.Name()}
	w.cmd.Dir, w.cmd.Stdout, w.cmd.Stderr = r.folder, output, output
	w.input, err = w.cmd.StdinPipe() // which closes even if this process is killed
	testkit.Must(r.t, err)
	testkit.Must(r.t, w.cmd.Start())
	r.t.Cleanup(func() {
		w.kill()
		if r.t.Failed() {
			r.t.Logf("a worker printed:\n%s", strings.Join(w.lines(""), "\n"))
		}
	})
	return w
}

func (w *worker) kill() {
	_ = w.cmd.Process.Kill()
	_ = w.cmd.Wait()
}

// end waits for the worker to exit by itself, and says how it did.
func (w *worker) end() string {
	defer time.AfterFunc(time.Minute, func() { _ = w.cmd.Process.Kill() }).Stop()
	return fmt.Sprint(w.cmd.Wait())
}

// allow lets the handler finish so many more changes.
func (w *worker) allow(changes int) *worker {
	_, err := fmt.Fprintln(w.input, changes)
	testkit.Must(w.t, err)
	return w
}

// lines returns the rest of each whole line that begins with a word.
func (w *worker) lines(word string) (rests []string) {
	text, err := os.ReadFile(w.output)
	testkit.Must(w.t, err)
	for line := range strings.Lines(string(text)) {
		rest, begins := strings.CutPrefix(line, word)
		if begins && strings.HasSuffix(rest, "\n") {
			rests = append(rests, strings.TrimSpace(rest))
		}
	}
	return rests
}

// printed waits for so many of those lines.
func (w *worker) printed(word string, count int) []string {
	w.t.Helper()
	w.await(fmt.Sprintf("%d lines of %q", count, word), func() bool { return len(w.lines(word)) >= count })
	return w.lines(word)
}

func (w *worker) handles(want ...string) {
	w.t.Helper()
	testkit.Equal(w.t, "what was handled", w.printed("handled", len(want)), want)
}

func (w *worker) place() string {
	saved := w.printed("saved", 1)
	return saved[len(saved)-1]
}

func (w *worker) awaitSave(of string) {
	w.t.Helper()
	w.await("the save after "+of, func() bool {
		lines := w.lines("")
		at := slices.Index(lines, "handled "+of)
		return at >= 0 && slices.ContainsFunc(lines[at:], func(line string) bool { return strings.HasPrefix(line, "saved") })
	})
}
