package node_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

const (
	endorsements = "fund.at.graph.endorse"
	fern, moss   = "fern.example", "moss.example"
	// start is 2026-01-01.
	start = 1_767_225_600_000_000
)

var a, b, c = simnet.DID(1), simnet.DID(2), simnet.DID(3)

type sets = map[string][]string

func endorse(did, subject string) []byte {
	return simnet.Create(start, did, endorsements, "k", fmt.Sprintf(`{"subject":%q}`, subject))
}

// clockAt returns a clock that stands at some time after start.
func clockAt(elapsed time.Duration) func() time.Time {
	return func() time.Time { return time.UnixMicro(start).Add(elapsed) }
}

// open returns a node that its test must run.
func open(t *testing.T, url string) *node.Node {
	t.Helper()
	s, err := store.OpenRedis(url, store.DefaultPrefix)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	n, err := node.Open(s, node.Config{Catalog: nodetest.Catalog(), CacheDir: t.TempDir()})
	testkit.Must(t, err)
	return n
}

func await[T any](t *testing.T, what string, get func() T, want T) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if diff := cmp.Diff(want, get()); diff != "" {
			return fmt.Errorf("%s (-want +got):\n%s", what, diff)
		}
		return nil
	})
}
