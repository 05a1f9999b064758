package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"endorsed/internal/testing/testkit"
)

const rebuilding = "rebuilding the index cache"

func namesIn(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	testkit.Must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestEitherStoreHasACacheInTheDataDirUnasked(t *testing.T) {
	t.Parallel()
	for url, want := range map[string][]string{"": {"cache", "endorsed.db"}, testkit.StartRedis(t).URL: {"cache"}} {
		dir := t.TempDir()
		env := []string{"ENDORSED_DATA_DIR=" + dir, "REDIS_URL=" + url}
		replayed(t, env).Stop()
		testkit.Equal(t, "the data directory", namesIn(t, dir), want)
		for _, rebuilds := range []int{0, 1} {
			daemon := testkit.Serve(t, env).Ready()
			expectCount(t, daemon, "fern.example", 2)
			daemon.Stop()
			testkit.Equal(t, "rebuilds", strings.Count(daemon.Log(), rebuilding), rebuilds)
			testkit.Must(t, os.Remove(filepath.Join(dir, "cache", "manifest")))
		}
	}
}

func TestADataDirTypedBesideRedisHoldsOnlyTheCache(t *testing.T) {
	t.Parallel()
	for _, typed := range []string{"--redis-url=URL", "--require-redis"} {
		redis, dir := testkit.StartRedis(t), t.TempDir()
		env := []string{"REDIS_URL=" + redis.URL}
		expect(t, env, []string{"import", fixture(t, "export.jsonl"), "--data-dir", dir, strings.Replace(typed, "URL", redis.URL, 1)}, 0)
		testkit.Equal(t, "the data directory", namesIn(t, dir), []string{"cache"})
		expect(t, env, words("count fern.example"), 0, "2\n")
	}
}
