package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"endorsed/internal/testing/testkit"
)

func TestOnlyTheEmbeddedStoreHasACacheUnasked(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	env := []string{"ENDORSED_DATA_DIR=" + dir}
	replayed(t, append(env, "REDIS_URL="+testkit.StartRedis(t).URL)).Stop()
	files, err := os.ReadDir(dir)
	testkit.Must(t, err)
	testkit.Equal(t, "files made beside Redis", len(files), 0)

	replayed(t, env).Stop()
	for _, rebuilds := range []int{0, 1} {
		daemon := testkit.Serve(t, env).Ready()
		expectCount(t, daemon, "fern.example", 2)
		daemon.Stop()
		testkit.Equal(t, "rebuilds", strings.Count(daemon.Log(), "rebuilding the index cache"), rebuilds)
		testkit.Must(t, os.Remove(filepath.Join(dir, "cache", "manifest")))
	}
}
