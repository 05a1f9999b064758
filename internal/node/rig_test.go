package node_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/google/go-cmp/cmp"

	"endorsed/internal/index"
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

// housekeep runs a node's housekeeping until the test ends, or it fails.
func housekeep(t *testing.T, n *nodetest.Node) <-chan error {
	ended := make(chan error, 1)
	var running sync.WaitGroup
	running.Go(func() { ended <- n.Housekeep(t.Context()) })
	t.Cleanup(running.Wait)
	return ended
}

// crash takes Redis back to its last snapshot.
func crash(redis *testkit.Redis) {
	redis.Kill()
	redis.Start()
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

// A rig is a node that moves only when its test says so, and another writer on its Redis.
type rig struct {
	*node.Node
	redis *testkit.Redis
	other *store.Store
	t     *testing.T
	// logBytes, if set, is for the stores that are opened from then on.
	logBytes uint64
}

// newRig loads a node of a store that holds rows.
func newRig(t *testing.T, catalog *index.Catalog, rows ...record.Row) *rig {
	t.Helper()
	r := &rig{redis: testkit.StartRedis(t), t: t}
	r.other = r.open()
	r.bootWith(catalog, t.TempDir())
	r.put(rows...)
	r.load()
	return r
}

func (r *rig) open() *store.Store {
	s, err := store.OpenRedis(r.redis.URL, store.DefaultPrefix)
	testkit.Must(r.t, err)
	r.t.Cleanup(func() { _ = s.Close() })
	if r.logBytes != 0 {
		s.LogBytes = r.logBytes
	}
	return s
}

func (r *rig) load() {
	r.t.Helper()
	_, err := r.Load(r.t.Context())
	testkit.Must(r.t, err)
}

// boot replaces the node with a new one on a cache folder, which is yet to load.
func (r *rig) boot(dir string) { r.bootWith(r.Index.Catalog, dir) }

func (r *rig) bootWith(catalog *index.Catalog, dir string) {
	n, err := node.Open(r.open(), node.Config{Catalog: catalog, CacheDir: dir})
	testkit.Must(r.t, err)
	r.t.Cleanup(n.CloseFolder)
	r.Node = n
}

// shutDown saves the cache and gives its folder up.
func (r *rig) shutDown() {
	ended, cancel := context.WithCancel(r.t.Context())
	cancel()
	r.Compact(ended)
}

// loadUntil begins a load, and returns once that waits for a reason. The channel tells how it ends.
func (r *rig) loadUntil(reason string) <-chan error {
	r.t.Helper()
	ended := make(chan error, 1)
	go func() {
		_, err := r.Load(r.t.Context())
		ended <- err
	}()
	await(r.t, "whether the load waits for "+reason, func() bool { return strings.Contains(r.Status().Reason, reason) }, true)
	return ended
}

// commit writes as the other writer, and returns the new head.
func (r *rig) commit(commit store.Commit) record.Position {
	r.t.Helper()
	commit.After, commit.At = r.storeHead(), time.Now().UnixMicro()
	commit.Puts = append(commit.Puts, record.Meta{Name: record.Rows, Value: 1}) // a store that does not count its rows has lost rows
	entry, err := r.other.Commit(r.t.Context(), commit)
	testkit.Must(r.t, err)
	return entry.Position
}

func (r *rig) put(rows ...record.Row) record.Position {
	r.t.Helper()
	return r.commit(store.Commit{Puts: rows})
}

func (r *rig) Snapshot() *index.Snapshot { return nodetest.Hold(r.t, r.Index) }

func (r *rig) Sets() sets { return nodetest.SetsOf(r.Index) }

func (r *rig) head() record.Position {
	head, _ := nodetest.Head(r.Index)
	return head
}

func (r *rig) storeHead() record.Position {
	r.t.Helper()
	head, _, err := r.other.Head(r.t.Context())
	testkit.Must(r.t, err)
	return head
}

// follow returns once the node is in step, with a channel for how Follow ends.
func (r *rig) follow() <-chan error {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute) // only ends a hung test
	r.t.Cleanup(cancel)
	ended := make(chan error, 1)
	go func() { ended <- r.Follow(ctx) }()
	r.redis.AwaitBlocked(1)
	return ended
}

func (r *rig) await(head record.Position) {
	r.t.Helper()
	testkit.Eventually(r.t, func() error {
		if r.head() != head {
			return fmt.Errorf("at %s, not %s", r.head(), head)
		}
		return nil
	})
}

// cost counts the commands that Redis runs during do.
func (r *rig) cost(do func()) int {
	before := r.redis.Billed()
	do()
	return r.redis.Billed() - before
}

func (r *rig) sentBytes() int {
	r.t.Helper()
	sent, err := strconv.Atoi(r.redis.InfoMap(r.t.Context(), "stats").Item("Stats", "total_net_output_bytes"))
	testkit.Must(r.t, err)
	return sent
}

func row(did string, collection syntax.NSID, body string) record.Record {
	return record.Record{
		Ref: record.NewRef(syntax.DID(did), collection, "k"),
		Rev: syntax.TID(simnet.TID(1)), CID: syntax.CID(simnet.CID([]byte(body))), Body: body,
	}
}

// endorsement is the same record for each DID, so another subject makes an update.
func endorsement(did, subject string) record.Record {
	return row(did, "fund.at.graph.endorse", fmt.Sprintf(`{"subject":%q, "extra":1, "createdAt":"2026-01-01T00:00:00Z"}`, subject))
}

func expectError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}
