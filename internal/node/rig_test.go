package node_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"endorsed/internal/node"
	"endorsed/internal/record"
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

// tend runs a node's housekeeping until the test ends, or it fails.
func tend(t *testing.T, n *nodetest.Node) <-chan error {
	ended := make(chan error, 1)
	var running sync.WaitGroup
	running.Go(func() { ended <- n.Housekeep(t.Context()) })
	t.Cleanup(running.Wait)
	return ended
}

// readAll does to the store what a backfill with discovery would.
func readAll(n *nodetest.Node) {
	for _, actor := range n.Actors() {
		n.MustCommit(record.Resynced{Before: actor, Task: &record.Task{}})
	}
	answered := n.Meta(record.Gap) + 1
	n.MustCommit(record.Raise(record.Queued, answered), record.Raise(record.Discovered, answered))
}

func publicSets(t *testing.T, n *nodetest.Node) func() sets {
	return func() sets {
		public, err := n.Redis.Sets()
		testkit.Must(t, err)
		return public
	}
}

func hasKey(t *testing.T, n *nodetest.Node) func() bool {
	return func() bool { return n.Redis.Exists(t.Context(), "endorse:complete").Val() == 1 }
}
