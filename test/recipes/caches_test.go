//go:build bridge

package recipes_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

func TestTheCachesOfApolloAndUrqlKeepEveryAnswer(t *testing.T) {
	t.Parallel()
	trails, installed := filepath.Join(testkit.Root(), "examples", "trails"), filepath.Join(testkit.Root(), ".cache", "clients")
	for name, source := range map[string]string{"example.mjs": filepath.Join(trails, "caches.mjs"), "caches.mjs": "caches.mjs"} {
		text, err := os.ReadFile(source)
		testkit.Must(t, err)
		if err := os.WriteFile(filepath.Join(installed, name), text, 0o600); err != nil {
			t.Fatalf("this test needs npm's packages, so run it with scripts/test-recipes: %v", err)
		}
	}
	daemon := testkit.Serve(t, nil, "--apps=none", "--lexicons", filepath.Join(trails, "lexicons"), "--replay", filepath.Join(trails, "stream.jsonl"))
	testkit.Eventually(t, func() error {
		var health status.Health
		if err := daemon.Get("/health", &health); err != nil || health.Stream.State != "done" {
			return fmt.Errorf("stream %q: %w", health.Stream.State, err)
		}
		return nil
	})
	// The clients warn only in development.
	output, err := exec.CommandContext(t.Context(), "node", "--conditions=development", filepath.Join(installed, "caches.mjs"), daemon.URL+"/graphql").CombinedOutput()
	testkit.Equal(t, "the output", string(output), "apollo agrees\nurql agrees\n")
	testkit.Must(t, err)
}
