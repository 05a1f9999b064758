package browser_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"endorsed/collector"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

// await returns once the daemon's report passes a check.
func await(t *testing.T, d *testkit.Daemon, check func(status.Report) bool) {
	t.Helper()
	testkit.Eventually(t, func() error {
		var report status.Report
		if err := d.Get("/status", &report); err != nil || check(report) {
			return err
		}
		return fmt.Errorf("the daemon says %+v", report)
	})
}

func serveFile(t *testing.T, path string, env ...string) *testkit.Daemon {
	d := testkit.Serve(t, env, "--replay", path)
	await(t, d, func(r status.Report) bool { return r.Stream.State == collector.Done })
	return d
}

func serveExample(t *testing.T, env ...string) *testkit.Daemon {
	return serveFile(t, filepath.Join(testkit.Root(), "examples", "stream.jsonl"), env...)
}

func serveFrames(t *testing.T, frames ...[]byte) *testkit.Daemon {
	path := filepath.Join(t.TempDir(), "frames.jsonl")
	if err := os.WriteFile(path, bytes.Join(frames, []byte("\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	return serveFile(t, path)
}

const endorsements = "fund.at.graph.endorse"

func write(did, collection, rkey, format string, args ...any) []byte {
	return simnet.Create(time.Now().UnixMicro(), did, collection, rkey, `{"createdAt":"2026-01-01T00:00:00Z",`+fmt.Sprintf(format, args...)+"}")
}

func named(did, name string) []byte {
	return write(did, "app.certified.actor.profile", "self", `"displayName":%q`, name)
}

func badge(issuer string) []byte {
	return write(issuer, "app.certified.badge.definition", "k", `"badgeType":"endorsement","title":"Partner"`)
}

func award(issuer, to string) []byte {
	return write(issuer, "app.certified.badge.award", to, `"badge":{"uri":"at://%s/app.certified.badge.definition/k","cid":%q},`+
		`"subject":{"$type":"app.certified.defs#did","did":%q}`, issuer, simnet.CID(nil), to)
}
