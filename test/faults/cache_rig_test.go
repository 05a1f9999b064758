package faults

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"endorsed/internal/testing/testkit"
)

// A cacheRig has a cache that a daemon left after the start of the history.
type cacheRig struct {
	*rig
	dir    string
	binary string // the usual one, if empty
}

const rebuilding = "rebuilding the index cache"

func newCacheRig(t *testing.T) *cacheRig {
	r := &cacheRig{rig: newRig(t, "--slowlog-log-slower-than", "0", "--slowlog-max-len", "100000"), dir: filepath.Join(t.TempDir(), "cache")}
	daemon := r.writer("--cache-dir", r.dir)
	r.send(300)
	r.caughtUp(daemon)
	r.stop(daemon, 0)
	return r
}

// cached starts a daemon on the cache, with no stream unless args name one.
func (r *cacheRig) cached(args ...string) *testkit.Daemon {
	r.Helper()
	return testkit.ServeBinary(r, r.binary, r.env, append(args, "--cache-dir", r.dir)...).Ready()
}

func (r *cacheRig) cachedWriter() *testkit.Daemon { return r.cached("--jetstream-url", r.stream.URL) }

// stop checks that a daemon ends well, and how often it rebuilt the cache.
func (r *cacheRig) stop(d *testkit.Daemon, rebuilds int) {
	r.Helper()
	testkit.Equal(r, "the exit code", d.Stop(), 0)
	testkit.Equal(r, "rebuilds", strings.Count(d.Log(), rebuilding), rebuilds)
}

// resumes starts a writer that must not read every row.
func (r *cacheRig) resumes() *testkit.Daemon {
	r.Helper()
	r.do(r.redis, "SLOWLOG RESET")
	daemon := r.cachedWriter()
	testkit.Equal(r, "whether it scanned the rows", r.scannedRows(), false)
	return daemon
}

func (r *cacheRig) scannedRows() bool {
	commands, err := r.redis.SlowLogGet(r.Context(), -1).Result()
	r.must(err)
	return slices.ContainsFunc(commands, func(c redis.SlowLog) bool {
		return c.Args[0] == "scan" && strings.Contains(strings.Join(c.Args, " "), ":row:")
	})
}

// bypass stores more of the history, and leaves the cache as it is.
func (r *cacheRig) bypass(count int) {
	r.Helper()
	daemon := r.writer()
	r.send(count)
	r.caughtUp(daemon)
	daemon.Stop()
}

// answersAsFromTheRows compares a daemon with one that reads the store.
func (r *cacheRig) answersAsFromTheRows(d *testkit.Daemon) {
	r.Helper()
	fresh := r.replica()
	defer fresh.Kill()
	sets, errSets := endorsementsOf(fresh)()
	records, errRecords := recordsOf(fresh)()
	r.must(cmp.Or(errSets, errRecords, same(d.URL, endorsementsOf(d), sets), same(d.URL, recordsOf(d), records)))
}

// segments returns the paths of the cache's segments, the largest first, and their size.
func (r *cacheRig) segments() (paths []string, total int64) {
	paths, _ = filepath.Glob(filepath.Join(r.dir, "*.segment"))
	sizes := map[string]int64{}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			sizes[path], total = info.Size(), total+info.Size()
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) })
	return paths, total
}

func (r *cacheRig) segment(rank int) string {
	paths, _ := r.segments()
	return paths[rank]
}

func (r *cacheRig) manifest() string { return filepath.Join(r.dir, "manifest") }

func (r *cacheRig) read(path string) []byte {
	r.Helper()
	data, err := os.ReadFile(path)
	r.must(err)
	return data
}

func (r *cacheRig) write(path string, data []byte) {
	r.Helper()
	r.must(os.WriteFile(path, data, 0o600))
}

// flipAByte flips one near the end, which in a segment is the head.
func (r *cacheRig) flipAByte(path string) {
	data := r.read(path)
	data[len(data)-30] ^= 1
	r.write(path, data)
}

func (r *cacheRig) usualBinary() string { return testkit.Command(r.Context(), r, nil).Path }
