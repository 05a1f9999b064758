package view_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/view"
	"endorsed/store"
)

const fern, moss = "fern.example", "moss.example"

var a, b, c = simnet.DID(1), simnet.DID(2), simnet.DID(3)

type sets = map[string][]string

// A rig is a view that moves only when its test says so, and another writer on its Redis.
type rig struct {
	*view.View
	redis *testkit.Redis
	other *store.Store
	t     *testing.T
	// logBytes, if set, is for the stores that are opened from then on.
	logBytes uint64
}

// start loads a view of a store that holds rows.
func start(t *testing.T, catalog *index.Catalog, rows ...record.Row) *rig {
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
	s.LogBytes = cmp.Or(r.logBytes, s.LogBytes)
	return s
}

func (r *rig) load() {
	r.t.Helper()
	_, err := r.Load(r.t.Context())
	testkit.Must(r.t, err)
}

// commit writes as the other writer, and returns the new head.
func (r *rig) commit(commit store.Commit) record.Position {
	r.t.Helper()
	commit.After, commit.At = r.storeHead(), time.Now().UnixMicro()
	commit.Puts = append(commit.Puts, record.Meta{Name: record.Rows, Value: 1}) // a store without the mark has lost rows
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
	head, _ := r.Head()
	return head
}

func (r *rig) storeHead() record.Position {
	r.t.Helper()
	head, _, err := r.other.Head(r.t.Context())
	testkit.Must(r.t, err)
	return head
}

// follow returns once the view is in step, with a channel for how Follow ends.
func (r *rig) follow() <-chan error {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute) // only ends a hung test
	r.t.Cleanup(cancel)
	inStep, caughtUp := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- r.Follow(ctx, caughtUp) }()
	<-inStep.Done()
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
