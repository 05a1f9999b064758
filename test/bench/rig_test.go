package bench

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

// A rig is a Redis, a cache folder, and the daemon that was last started on them.
type rig struct {
	*testkit.Daemon
	b         *testing.B
	redis     *testkit.Redis
	jetstream *simnet.Jetstream
	directory *directory

	binary string // empty for today's
	limit  string
	cache  string
	env    []string
}

func newRig(b *testing.B, labels []simnet.Label) *rig {
	r := &rig{b: b, redis: testkit.StartRedis(b), directory: startDirectory(b), limit: *limit}
	r.cache = filepath.Join(b.TempDir(), "cache")
	if labels != nil {
		r.label(labels)
	}
	return r
}

// label imports labels, since a labeler's signatures would take minutes to make and check.
func (r *rig) label(labels []simnet.Label) {
	export := []byte(`{"endorsedExport":1}` + "\n")
	for _, l := range labels {
		at, err := time.Parse(time.RFC3339, l.CTS)
		testkit.Must(r.b, err)
		const line = `{"label":{"src":%q,"uri":%q,"val":%q,"cts":%q,"at":%d}}` + "\n"
		export = fmt.Appendf(export, line, labelerDID, l.URI, l.Val, l.CTS, at.UnixMicro())
	}
	export = fmt.Appendf(export, `{"rows":%d}`+"\n", len(labels))
	file := filepath.Join(r.b.TempDir(), "labels.jsonl")
	testkit.Must(r.b, os.WriteFile(file, export, 0o600))
	cmd := testkit.Command(r.b.Context(), r.b, nil, "import", file, "--redis-url", r.redis.URL)
	cmd.Path = cmp.Or(r.binary, cmd.Path) // a baseline may not read today's format
	if output, err := cmd.CombinedOutput(); err != nil {
		r.b.Fatalf("%v: %s", err, output)
	}
}

// launch returns as soon as the daemon answers.
func (r *rig) launch(flags ...string) {
	env := []string{"GOMEMLIMIT=" + r.limit, "ENDORSED_CACHE_DIR=" + r.cache} // an older binary would refuse the flag
	r.jetstream = simnet.StartJetstream(r.b)
	sources := []string{"--redis-url", r.redis.URL, "--jetstream-url", r.jetstream.URL}
	r.Daemon = testkit.ServeBinary(r.b, r.binary, append(env, r.env...), slices.Concat(sources, r.directory.flags(), flags)...)
}

// start returns how long the daemon took to be ready.
func (r *rig) start(flags ...string) time.Duration {
	began := time.Now()
	r.launch(flags...)
	r.await("the start", isReady)
	return time.Since(began)
}

func (r *rig) dropCache() { testkit.Must(r.b, os.RemoveAll(r.cache)) }

// close frees the memory before the benchmark ends.
func (r *rig) close() {
	r.Kill()
	r.redis.Kill()
}

func (r *rig) host() string { return strings.TrimPrefix(r.URL, "http://") }

func (r *rig) health() (h status.Health) {
	testkit.Must(r.b, r.Get("/health", &h))
	return h
}

func isReady(h status.Health) bool { return h.Ready }

// await is more patient than testkit, but not with a daemon that says it is stuck.
func (r *rig) await(what string, done func(status.Health) bool) {
	going := lasting(20 * time.Minute)
	for h := r.health(); !done(h); h = r.health() {
		stuck := h.Store.State == "waiting" && time.Since(h.Store.Since) > 30*time.Second
		if stuck || !going() {
			r.b.Fatalf("%s did not end: %s %s", what, h.Store.State, h.Store.Reason)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// ingest returns the events a second, from the first frame sent until the last can be queried.
func (r *rig) ingest(frames [][]byte) float64 {
	runtime.GC() // or the generator's garbage would be collected on the daemon's time
	last := lastTime(frames)
	r.jetstream.Append(frames...)
	began := time.Now()
	r.await("ingest", func(h status.Health) bool { return h.Cursor >= last })
	return float64(len(frames)) / time.Since(began).Seconds()
}

// weave brings closures to their cap.
func (r *rig) weave() {
	r.ingest(web(r.health().Cursor + 1))
	r.settle()
}

func (r *rig) records() (total int) {
	var report status.Report
	testkit.Must(r.b, r.Get("/status", &report))
	for _, count := range report.Records {
		total += count
	}
	return total
}

// capacity is how many such records Upstash's free 256 MB would hold beside a full log, if it counts as Redis does.
func (r *rig) capacity(records int) int {
	const free, fullLog = 256_000_000, 20_000_000
	log := r.redis.MemoryUsage(r.b.Context(), r.redis.Prefix+"db:log", 0).Val()
	return (free - fullLog) * records / (r.redisStat("Memory", "used_memory") - int(log))
}

func (r *rig) redisStat(section, name string) int {
	value, err := strconv.Atoi(r.redis.InfoMap(r.b.Context(), section).Item(section, name))
	testkit.Must(r.b, err)
	return value
}
