package cli

import (
	"archive/zip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"endorsed/internal/testing/simnet"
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
		expect(t, env, []string{"import", fixture(t, "format1", "export.jsonl"), "--data-dir", dir, strings.Replace(typed, "URL", redis.URL, 1)}, 0)
		testkit.Equal(t, "the data directory", namesIn(t, dir), []string{"cache"})
		expect(t, env, words("count fern.example"), 0, "2\n")
	}
}

func TestAFolderThatCannotBeWrittenIsRefusedAtTheStart(t *testing.T) {
	s := newSite(t)
	replayed(t, s.env).Stop()
	embedded := []string{"ENDORSED_DATA_DIR=" + t.TempDir()}
	replayed(t, embedded).Stop()
	file := filepath.Join(t.TempDir(), "file") // permissions would not stop root
	testkit.Must(t, os.WriteFile(file, nil, 0o600))
	refused := func(env []string, command string, args ...string) {
		t.Helper()
		expect(t, env, append(words(command), args...), 2, "cannot write the index's files in "+file, "--cache-dir or --data-dir")
	}
	head := s.redis.Get(t.Context(), "endorse:db:head").Val()
	for _, command := range []string{"serve", "backfill", "verify", "status", "block " + river, "unblock " + river, "import"} {
		refused(s.env, command, "--cache-dir", file)
		refused(append(s.env, "ENDORSED_DATA_DIR="+file), command)
		refused(embedded, command, "--cache-dir", file)
	}
	refused(s.env, "serve --read-only", "--cache-dir", file)
	refused(embedded, "count fern.example", "--cache-dir", file)
	testkit.Equal(t, "the head", s.redis.Get(t.Context(), "endorse:db:head").Val(), head)

	// These load no index.
	for _, command := range []string{"count fern.example", "export"} {
		expect(t, append(s.env, "ENDORSED_DATA_DIR="+file), words(command), 0)
	}
}

// The archive is the --data-dir that the binary of commit 69da684 left after a replay of the example.
func TestTheCacheOfAnEarlierReleaseIsRebuilt(t *testing.T) {
	t.Parallel()
	archive, err := zip.OpenReader(filepath.Join("testdata", "69da684.zip"))
	testkit.Must(t, err)
	defer archive.Close()
	dir := t.TempDir()
	testkit.Must(t, os.CopyFS(dir, archive))
	old := namesIn(t, filepath.Join(dir, "cache"))
	for _, rebuilds := range []int{1, 0} {
		daemon := testkit.Serve(t, nil, "--data-dir", dir).Ready()
		expectCount(t, daemon, "fern.example", 2)
		expectTotals(t, daemon, 3, "orgHypercertsClaimActivity")
		testkit.Equal(t, "the exit code", daemon.Stop(), 0)
		testkit.Equal(t, "rebuilds", strings.Count(daemon.Log(), "another release made it"), rebuilds)
	}
	kept := slices.DeleteFunc(namesIn(t, filepath.Join(dir, "cache")), func(name string) bool { return !slices.Contains(old, name) })
	testkit.Equal(t, "names that are as before", kept, []string{"lock", "manifest"})
}

func TestACommandPrintsNothingThatItReadFromADamagedFile(t *testing.T) {
	t.Parallel()
	sound, block := t.TempDir(), []string{"block"}
	for n := range 300 { // enough for several blocks of a file
		block = append(block, simnet.DID(n))
	}
	replayed(t, []string{"ENDORSED_DATA_DIR=" + sound}).Stop()
	expect(t, nil, append(block, "--data-dir", sound), 0)
	for _, command := range []string{"block", "count fern.example"} {
		want, found := expect(t, nil, append(words(command), "--data-dir", sound), 0).Stdout, false
		for _, name := range namesIn(t, filepath.Join(sound, "cache")) {
			if filepath.Ext(name) != ".segment" {
				continue
			}
			dir := t.TempDir()
			testkit.Must(t, os.CopyFS(dir, os.DirFS(sound)))
			path := filepath.Join(dir, "cache", name)
			file, err := os.ReadFile(path)
			testkit.Must(t, err)
			file[len(file)/3] ^= 1
			testkit.Must(t, os.WriteFile(path, file, 0o600))
			result := expect(t, nil, append(words(command), "--data-dir", dir), 0)
			testkit.Equal(t, command, slices.Sorted(strings.Lines(result.Stdout)), slices.Sorted(strings.Lines(want)))
			found = found || strings.Contains(result.Stderr, "loading the index again")
		}
		testkit.Equal(t, "whether "+command+" met damage after its start", found, true)
	}
}
