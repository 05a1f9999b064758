package node_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

func cursorAt(value int64) record.Progress {
	return record.Progress{Meta: record.Meta{Name: record.Cursor, Value: value}}
}

func TestWorkBeginsAnewFromTheStoredMarksAfterTheStoreGoesBack(t *testing.T) {
	redis := testkit.StartRedis(t)
	n := open(t, redis.URL)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // only ends a hung test
	defer cancel()
	var beginnings []int64
	testkit.Must(t, n.Run(ctx, func(ctx context.Context) error {
		beginnings = append(beginnings, n.Vitals().Cursor)
		if len(beginnings) > 1 {
			return nil
		}
		testkit.Must(t, n.Commit(ctx, cursorAt(10)))
		testkit.Must(t, redis.Save(ctx).Err())
		testkit.Must(t, n.Commit(ctx, cursorAt(20)))
		redis.Kill()
		redis.Start()
		<-ctx.Done()
		return nil
	}))
	testkit.Equal(t, "where work began", beginnings, []int64{0, 10})
	testkit.Equal(t, "reloads", n.Status().Reloads, 1)
}

func TestAStoppedNodeStoresWhatIsQueuedAndReturnsTheErrorOfItsWork(t *testing.T) {
	redis := testkit.StartRedis(t)
	n := open(t, redis.URL)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	failure := errors.New("the source failed")
	err := n.Run(ctx, func(ctx context.Context) error {
		lazy := cursorAt(10)
		lazy.Lazy = true // so that nothing but the drain stores it
		testkit.Must(t, n.Submit(ctx, lazy))
		stop()
		return failure
	})
	if !errors.Is(err, failure) {
		t.Errorf("Run returned %v", err)
	}
	testkit.Equal(t, "stored cursor", redis.Get(t.Context(), "endorse:cursor").Val(), "10")
}

func TestAStoreOfANewerReleaseEndsTheRunBeforeAnyWork(t *testing.T) {
	redis := testkit.StartRedis(t)
	testkit.Must(t, redis.Set(t.Context(), "endorse:db:format", store.Format+1, 0).Err())
	err := open(t, redis.URL).Run(t.Context(), func(context.Context) error { return errors.New("work began") })
	if !errors.Is(err, store.ErrUnusable) {
		t.Errorf("Run returned %v", err)
	}
}

func TestANodeIsLoadingUntilItRuns(t *testing.T) {
	n := open(t, testkit.StartRedis(t).URL)
	testkit.Equal(t, "readiness", n.Vitals().Ready, false)
	testkit.Equal(t, "status", n.Status(), node.StoreStatus{State: "loading", Head: "0-0"})
}

func TestVitalsGiveTheHeadTheLagAndTheSkips(t *testing.T) {
	n := nodetest.Start(t, node.Config{Now: clockAt(time.Minute)})
	n.Feed(endorse(a, fern), []byte("not a frame"))
	n.MustCommit(cursorAt(start))
	vitals := n.Vitals()
	testkit.Equal(t, "readiness", vitals.Ready, true)
	testkit.Equal(t, "state", n.Status().State, "ok")
	testkit.Equal(t, "head", n.Status().Head, n.Redis.Get(t.Context(), "endorse:db:head").Val())
	testkit.Equal(t, "cursor", vitals.Cursor, start)
	testkit.Equal(t, "lag", vitals.Now.Sub(time.UnixMicro(vitals.Cursor)), time.Minute)
	testkit.Equal(t, "malformed frames", n.Skipped()["malformed_frame"], 1)
	if month := n.Status().CommandsThisMonth; month == 0 || month > n.Status().Commands {
		t.Errorf("%d commands this month, of %d", month, n.Status().Commands)
	}
	if s := n.Status(); s.BytesThisMonth == 0 || s.BytesThisMonth > s.BytesSent+s.BytesReceived || s.SizeBytes == 0 {
		t.Errorf("the bytes are %+v", s)
	}
}

func TestANodeSaysWhyItWaitsUntilItRecovers(t *testing.T) {
	n := nodetest.Start(t, node.Config{})
	n.MustCommit(cursorAt(5))
	state := func() string { return n.Status().State }
	expectWaiting := func(reason string) {
		t.Helper()
		await(t, "whether the reason is "+reason, func() bool { return strings.Contains(n.Status().Reason, reason) }, true)
		testkit.Equal(t, "state", state(), "waiting")
		testkit.Equal(t, "whether it says since when", n.Status().Since.IsZero(), false)
		testkit.Equal(t, "readiness", n.Vitals().Ready, true)
	}

	// Only the writer notices a full Redis.
	testkit.Must(t, n.Redis.ConfigSet(t.Context(), "maxmemory", "1").Err())
	testkit.Must(t, n.Submit(t.Context(), cursorAt(10)))
	expectWaiting("Redis is full")
	testkit.Must(t, n.Redis.ConfigSet(t.Context(), "maxmemory", "0").Err())
	await(t, "state with room", state, "ok")
	testkit.Equal(t, "cursor", n.Meta(record.Cursor), 10)

	// With nothing to write, only the reader notices one that is away.
	n.Redis.Stop()
	expectWaiting("Redis is away")
	n.Redis.Start()
	await(t, "state after the restart", state, "ok")
	testkit.Equal(t, "reloads", n.Status().Reloads, 0)
}

func TestTheCheckOfTheSetsOnlyAddsUntilTheStoreHasBeenComplete(t *testing.T) {
	n := nodetest.Join(t, testkit.StartRedis(t, "--maxmemory-policy", "allkeys-lru"), node.Config{})
	n.Feed(endorse(a, fern))
	testkit.Must(t, n.Redis.SRem(t.Context(), "endorse:dids:"+fern, a).Err())
	for _, subject := range []string{fern, moss} {
		testkit.Must(t, n.Redis.SAdd(t.Context(), "endorse:dids:"+subject, b).Err())
	}
	tend(t, n)
	await(t, "public sets", publicSets(t, n), sets{fern: {a, b}, moss: {b}})
	testkit.Equal(t, "eviction", n.Status().Eviction, "allkeys-lru")

	readAll(n)
	await(t, "the key", hasKey(t, n), true)
	testkit.Equal(t, "public sets", publicSets(t, n)(), sets{fern: {a}})
}

// heldOf returns those of some entries that a snapshot's log has.
func heldOf(s *index.Snapshot, entries []store.Entry) (held []store.Entry) {
	for _, entry := range entries {
		if c, found := s.LogAt(entry.Position); found && !slices.Contains(held, entry) {
			held = append(held, store.Entry{Position: c.At, Payload: s.Summary(c)})
		}
	}
	return held
}

func TestASweepDropsOnlyWhatIsPastRetention(t *testing.T) {
	first := nodetest.Start(t, node.Config{Now: clockAt(0)})
	first.Feed(endorse(a, fern), endorse(b, fern))
	first.Feed(simnet.Delete(start+1, b, endorsements, "k"))
	first.Stop()
	logged := func(n *nodetest.Node) []store.Entry {
		entries, err := n.Store.Log(t.Context(), record.Position{}, 100)
		testkit.Must(t, err)
		return entries
	}

	early := nodetest.Join(t, first.Redis, node.Config{Now: clockAt(record.Retention - time.Second)})
	early.Feed(endorse(c, moss))
	entries := logged(early)
	testkit.Must(t, early.Sweep(t.Context()))
	testkit.Equal(t, "entries after an early sweep", len(logged(early)), len(entries))
	testkit.Equal(t, "actors after an early sweep", len(early.Actors()), 3)
	before := early.Snapshot()
	early.Stop()

	late := nodetest.Join(t, first.Redis, node.Config{Now: clockAt(record.Retention)})
	testkit.Must(t, late.Sweep(t.Context()))
	oldest, err := logged(late)[0].Summary()
	testkit.Must(t, err)
	testkit.Equal(t, "time of the oldest entry", oldest.At, early.Now().UnixMicro())
	testkit.Equal(t, "the log that the index had after an early sweep", heldOf(before, entries), entries)
	remaining := logged(late)
	testkit.Equal(t, "the log that the index has", heldOf(late.Snapshot(), slices.Concat(entries, remaining)), remaining)
	testkit.Equal(t, "actors, less the one that had only a tombstone", len(late.Actors()), 2)
	testkit.Equal(t, "sets", late.Sets(), sets{fern: {a}, moss: {c}})
}
