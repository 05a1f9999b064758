// Package nodetest runs real nodes for tests. No product code imports it.
package nodetest

import (
	"bytes"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/collector"
	"endorsed/internal/app"
	"endorsed/internal/apps"
	"endorsed/internal/apps/atfund"
	"endorsed/internal/apps/semble"
	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/node/cache"
	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

// Apps returns the built-in apps.
func Apps() []app.App { return apps.All(semble.Prefix) }

// Catalog returns their collections.
var Catalog = sync.OnceValue(func() *index.Catalog { return CatalogOf(app.Choice{}) })

// CatalogOf returns the collections of a valid choice, in which nil Apps means all.
func CatalogOf(choice app.Choice, available ...app.App) *index.Catalog {
	if available == nil {
		available = Apps()
	}
	if choice.Apps == nil {
		choice.Apps = app.Names(available)
	}
	selection, err := choice.Select(available)
	if err != nil {
		panic(err)
	}
	return selection.Catalog
}

// A Node is a running node that stops with its test.
type Node struct {
	*node.Node
	// Redis is nil for a node started On another store.
	Redis *testkit.Redis
	// Stop drains the node and closes its store. It may be called again.
	Stop func()
	t    testing.TB
}

// Start runs a node on a Redis of its own. A nil config.Catalog means Catalog.
func Start(t testing.TB, config node.Config) *Node {
	t.Helper()
	return Join(t, testkit.StartRedis(t), config)
}

// Join runs one more node on a Redis, as a second writer or a fresh boot.
func Join(t testing.TB, redis *testkit.Redis, config node.Config) *Node {
	t.Helper()
	s, err := store.OpenRedis(redis.URL, store.DefaultPrefix)
	if err != nil {
		t.Fatal(err)
	}
	n := On(t, s, config)
	n.Redis = redis
	return n
}

// On runs a node on any store, and returns once it is loaded.
func On(t testing.TB, s *store.Store, config node.Config) *Node {
	t.Helper()
	if config.Catalog == nil {
		config.Catalog = Catalog()
	}
	if config.CacheDir == "" {
		config.CacheDir = t.TempDir()
	}
	opened, err := node.Open(s, config)
	testkit.Must(t, err)
	n := &Node{Node: opened, t: t}
	ctx, cancel := context.WithCancel(context.Background())
	loaded, ended := make(chan struct{}), make(chan error, 1)
	announce := sync.OnceFunc(func() { close(loaded) })
	go func() {
		ended <- n.Run(ctx, func(ctx context.Context) error {
			announce()
			<-ctx.Done()
			return nil
		})
	}()
	select {
	case <-loaded:
	case err := <-ended:
		t.Fatalf("the node did not start: %v", err)
	}
	n.Stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Errorf("the node ended with: %v", err)
		}
		_ = s.Close()
	})
	t.Cleanup(n.Stop)
	return n
}

// Snapshot returns the index as it is now, which is held until the test ends.
func (n *Node) Snapshot() *index.Snapshot { return Hold(n.t, n.Index) }

// Hold is Node.Snapshot for any index.
func Hold(t testing.TB, x *index.Index) *index.Snapshot {
	s := x.Acquire()
	t.Cleanup(s.Release)
	return s
}

// NewIndex returns an empty index, with its files in a folder of the test's.
func NewIndex(t testing.TB, catalog *index.Catalog, labelers []syntax.DID, now func() time.Time) *index.Index {
	folder, err := cache.Borrow(t.TempDir())
	testkit.Must(t, err)
	return index.New(catalog, folder, labelers, now)
}

// Feed hands Jetstream frames to the node, and returns once they are stored.
func (n *Node) Feed(frames ...[]byte) {
	n.t.Helper()
	if err := n.TryFeed(n.t.Context(), frames...); err != nil {
		n.t.Fatal(err)
	}
}

// TryFeed is Feed for other goroutines, and for tests that expect trouble.
func (n *Node) TryFeed(ctx context.Context, frames ...[]byte) error {
	path := filepath.Join(n.t.TempDir(), "frames.jsonl")
	if err := os.WriteFile(path, bytes.Join(frames, []byte("\n")), 0o600); err != nil {
		return err
	}
	replay := &collector.Replay{Path: path, Sink: n.Node, Skips: n.Skips}
	return replay.Run(ctx)
}

// MustCommit commits changes, and fails the test if it cannot.
func (n *Node) MustCommit(changes ...record.Change) {
	n.t.Helper()
	if err := n.Commit(n.t.Context(), changes...); err != nil {
		n.t.Fatal(err)
	}
}

// Billed is Redis.Billed, for the only node of a Redis, once that has done what its start and its commits left to do.
func (n *Node) Billed() int {
	n.t.Helper()
	n.Redis.AwaitBlocked(1)
	return n.Redis.Billed()
}

// Sets returns what the public sets must hold, by the node's index.
func (n *Node) Sets() map[string][]string { return SetsOf(n.Index) }

// SetsOf is Sets for any index.
func SetsOf(x *index.Index) map[string][]string {
	sets := map[string][]string{}
	for key, members := range KeysOf(x) {
		if subject, found := strings.CutPrefix(key, "dids:"); found {
			sets[subject] = slices.Sorted(maps.Keys(members))
		}
	}
	return sets
}

// KeysOf returns what all the public keys must hold.
func KeysOf(x *index.Index) testkit.PublicKeys {
	s := x.Acquire()
	defer s.Release()
	return KeysIn(s)
}

// KeysIn is KeysOf for a snapshot.
func KeysIn(s *index.Snapshot) testkit.PublicKeys {
	keys := testkit.PublicKeys{}
	for _, kind := range s.KeyKinds() {
		for name := range kind.Names(s) {
			for member := range kind.Holds(s, name) {
				keys.Add(kind.Key(name).String(), strings.Clone(member.Name), member.Value)
			}
		}
	}
	return keys
}

// Count returns how many accounts endorse a subject.
func (n *Node) Count(subject string) int {
	s := n.Acquire()
	defer s.Release()
	return atfund.Count(s, subject)
}

// Repair repairs the public keys, and returns how they differed.
func (n *Node) Repair() (repaired []record.Drift) {
	n.t.Helper()
	testkit.Must(n.t, n.RepairKeys(n.t.Context(), func(drift record.Drift) { repaired = append(repaired, drift) }))
	return repaired
}
