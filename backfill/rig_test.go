package backfill_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/tidwall/gjson"

	"endorsed/backfill"
	"endorsed/internal/apps/bsky"
	"endorsed/internal/base/skip"
	"endorsed/internal/ingest"
	"endorsed/internal/network"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

const (
	endorsements syntax.NSID = "fund.at.graph.endorse"
	legacy       syntax.NSID = "fund.at.endorse"
)

// A rig is the real writer on a real Redis, beside a simulated network.
type rig struct {
	*pdsnet.Net
	t       testing.TB
	redis   *testkit.Redis
	pds     *pdsnet.Server
	config  network.Config
	node    *nodetest.Node
	index   *countingIndex
	runner  *backfill.Runner
	limits  ingest.Limits
	lagging time.Duration // for the runner
	clock   int64         // of the stream
}

// A countingIndex counts the commits and the looks at a task that pass through it, and can refuse commits.
type countingIndex struct {
	backfill.Node
	commits, looks atomic.Int64
	refuse         atomic.Bool
}

var errRefused = errors.New("the store is full")

func (c *countingIndex) Commit(ctx context.Context, changes ...record.Change) error {
	c.commits.Add(1)
	if c.refuse.Swap(false) {
		return errRefused
	}
	return c.Node.Commit(ctx, changes...)
}

type countingSnapshot struct {
	backfill.Snapshot
	looks *atomic.Int64
}

func (c countingSnapshot) Queued(can record.Work, tried bool, skip func(syntax.DID) bool, yield func(record.Actor)) {
	c.Snapshot.Queued(can, tried, skip, func(a record.Actor) {
		c.looks.Add(1)
		yield(a)
	})
}

func newRig(t testing.TB) *rig {
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	n := pdsnet.New(t)
	r := &rig{Net: n, t: t, redis: testkit.StartRedis(t), pds: n.NewPDS()}
	r.config = network.Config{SlingshotURL: n.Slingshot.URL, PLCURL: n.PLC.URL, RelayURL: n.Relay.URL, Resolver: n.Resolver, AllowPrivate: true}
	r.restart()
	return r
}

// restart is a new process on the same Redis.
func (r *rig) restart() {
	if r.node != nil {
		r.node.Stop()
	}
	r.node = nodetest.Join(r.t, r.redis, node.Config{Limits: r.limits, Role: node.Writer})
	r.index = &countingIndex{Node: r.node}
	catalog := r.node.Index.Catalog
	r.runner = &backfill.Runner{
		Acquire: func() backfill.Snapshot { return countingSnapshot{r.node.Acquire(), &r.index.looks} },
		Node:    r.index, Network: network.New(r.config), Skips: &skip.Counter{},
		Collections: catalog.Signals(), KnownOnly: catalog.KnownOnly(), Singles: catalog.Singles(), Choice: catalog.ID, Lag: r.lagging,
	}
}

func endorse(a *pdsnet.Account, rkey syntax.RecordKey, subject string) pdsnet.Commit {
	return a.Put(endorsements, rkey, fmt.Sprintf(`{"$type":%q,"subject":%q,"createdAt":"2026-01-02T03:04:05Z"}`, endorsements, subject))
}

// author makes an account on pds that endorses each subject, under that key.
func (r *rig) author(pds *pdsnet.Server, name string, subjects ...string) *pdsnet.Account {
	a := r.NewAccount(pds, name+".test")
	for _, subject := range subjects {
		endorse(a, syntax.RecordKey(subject), subject)
	}
	return a
}

// live delivers a commit as the stream would.
func (r *rig) live(c pdsnet.Commit) {
	r.commit(record.Write{Ref: record.NewRef(c.DID, c.Collection, c.RKey), Rev: c.Rev, CID: c.CID, Body: c.Body})
}

func (r *rig) commit(changes ...record.Change) {
	if err := r.index.Node.Commit(r.t.Context(), changes...); err != nil {
		r.t.Error(err)
	}
}

func stamp() record.Stamp {
	now := time.Now().UnixMicro()
	return record.Stamp{At: now, Seq: now, Arrived: now}
}

func (r *rig) actor(a *pdsnet.Account) record.Actor {
	actor, _ := r.node.Actor(a.DID)
	return actor
}

func (r *rig) storesProfile(a *pdsnet.Account, name string) bool {
	s := r.node.Acquire()
	defer s.Release()
	entry := s.Entry(record.NewRef(a.DID, bsky.Profile, "self").URI)
	return entry.Exists() && gjson.Get(entry.AsWritten(), "displayName").Str == name
}

// run does a job and compares the counts of its report.
func (r *rig) run(job backfill.Job, want backfill.Report) backfill.Report {
	r.t.Helper()
	got, err := r.runner.Run(r.t.Context(), job)
	if err != nil {
		r.t.Fatal(err)
	}
	want.Repos = want.Changed + want.Unchanged + want.Unavailable + want.Failed
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(got, "DifferenceCount", "Differences", "Failures")); diff != "" {
		r.t.Fatalf("report (-want +got):\n%s\nfailures: %v", diff, got.Failures)
	}
	return got
}

var (
	known    = backfill.Job{}
	discover = backfill.Job{Discover: true}
	verify   = backfill.Job{Verify: true}
)

// counts are the sizes of the public sets.
type counts = map[string]int

func (r *rig) checkCounts(want counts) error {
	sets, err := r.redis.Sets()
	got := counts{}
	for subject, members := range sets {
		got[subject] = len(members)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("public sets (-want +got):\n%s", diff)
	}
	return err
}

func (r *rig) wantCounts(want counts) {
	r.t.Helper()
	if err := r.checkCounts(want); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) awaitCounts(want counts) {
	r.t.Helper()
	testkit.Eventually(r.t, func() error { return r.checkCounts(want) })
}

func (r *rig) await(what string, holds func() bool) {
	r.t.Helper()
	testkit.Eventually(r.t, func() error {
		if !holds() {
			return fmt.Errorf("%s; status %+v", what, r.runner.Status())
		}
		return nil
	})
}

// options are those of a daemon.
type options struct {
	Repos, Profiles bool
	Every           time.Duration
}

var repos = options{Repos: true}

// serveQueue runs a daemon's queue and its housekeeping until stop is called or the test ends.
func (r *rig) serveQueue(o options) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	ended, runner, n := make(chan error, 2), r.runner, r.node
	if o.Profiles {
		runner.Profiles = true
	}
	go func() { ended <- runner.Serve(ctx, o.Repos, o.Every) }()
	go func() { ended <- n.Housekeep(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := errors.Join(<-ended, <-ended); err != nil {
			r.t.Error(err)
		}
	})
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) awaitDiscovery() {
	r.t.Helper()
	r.await("discovery has its answer", func() bool { return r.node.Coverage().Discovered })
}

func (r *rig) awaitComplete() {
	r.t.Helper()
	r.await("the index is complete", func() bool { return r.node.Coverage().Complete(r.tick()) })
}

// The parts of a task.
var (
	itsRepo     = record.Work{Repo: record.Desynced}
	itsIdentity = record.Work{Identity: true}
	itsProfile  = record.Work{Profile: true}
)

func (r *rig) waitsFor(a *pdsnet.Account, work record.Work) bool {
	return r.actor(a).Task.Within(work) != record.Work{}
}

func (r *rig) awaitDone(a *pdsnet.Account, work record.Work) {
	r.t.Helper()
	r.await("the task is done", func() bool { return r.actor(a).Since != 0 && !r.waitsFor(a, work) })
}
