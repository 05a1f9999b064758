package node_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"testing"
	"time"

	"endorsed/internal/app"
	"endorsed/internal/index"
	"endorsed/internal/ingest"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/testing/world"
	"endorsed/store"
)

func rowOf(did string) string { return "endorse:db:row:r:at://" + did + "/" + endorsements + "/k" }

func evict(t *testing.T, redis *testkit.Redis, key string) {
	t.Helper()
	before := redis.InfoMap(t.Context(), "stats").Item("Stats", "evicted_keys")
	testkit.Must(t, redis.Expire(t.Context(), key, time.Hour).Err()) // so that it alone can go
	testkit.Must(t, redis.ConfigSet(t.Context(), "maxmemory-policy", "volatile-lru").Err())
	testkit.Must(t, redis.ConfigSet(t.Context(), "maxmemory", "1").Err())
	await(t, "an eviction", func() bool { return redis.InfoMap(t.Context(), "stats").Item("Stats", "evicted_keys") != before }, true)
	testkit.Must(t, redis.ConfigSet(t.Context(), "maxmemory", "0").Err())
}

func TestRowsThatAreGoneAtAStartAreAGapAndTheSetsAreKept(t *testing.T) {
	for name, gone := range map[string][]string{"a record": {rowOf(b)}, "the count too": {rowOf(b), "endorse:db:row:m:rows"}} {
		t.Run(name, func(t *testing.T) {
			config := leader(app.Choice{})
			config.CacheDir = t.TempDir()
			last := completeStore(t, config)
			last.Stop()
			replica := nodetest.Join(t, last.Redis, node.Config{})
			testkit.Must(t, last.Redis.Del(t.Context(), gone...).Err())
			reader := nodetest.Join(t, last.Redis, node.Config{})
			testkit.Equal(t, "whether a reader is desynced", reader.Vitals().Desynced, true)
			reader.Stop()

			n := nodetest.Join(t, last.Redis, config)
			testkit.Equal(t, "discovered, and the key", []bool{n.Coverage().Discovered, hasKey(t, n)()}, []bool{false, false})
			testkit.Equal(t, "the index, whose cache had the row", n.Sets(), sets{fern: {a}})
			testkit.Equal(t, "the labeler's cursor", n.Meta(record.LabelCursor(labeler)), 0)
			await(t, "the index of a replica that had it", replica.Sets, sets{fern: {a}})
			await(t, "the replica's state", stateOf(replica), []string{"ok", ""})
			testkit.Equal(t, "repaired", fmt.Sprint(n.Repair()), fmt.Sprintf("[by:%s]", b))
			testkit.Equal(t, "public sets", publicSets(t, n)(), sets{fern: {a, b}})

			n.Stop()
			testkit.Equal(t, "the gap after another start", nodetest.Join(t, n.Redis, config).Meta(record.Gap), n.Meta(record.Gap))
		})
	}
}

func TestALossIsSeenWhileRunning(t *testing.T) {
	for name, lose := range map[string]func(*testing.T, *testkit.Redis){
		"deleted": func(t *testing.T, redis *testkit.Redis) { testkit.Must(t, redis.Del(t.Context(), rowOf(b)).Err()) },
		"evicted for more keys of another app": func(t *testing.T, redis *testkit.Redis) {
			for i := range 10 {
				testkit.Must(t, redis.Set(t.Context(), fmt.Sprint("other:", i), "", 0).Err())
			}
			evict(t, redis, rowOf(b))
		},
	} {
		t.Run(name, func(t *testing.T) {
			config := leader(app.Choice{})
			last := completeStore(t, config)
			last.Stop()
			config.IdleSave = time.Second
			n := nodetest.Join(t, last.Redis, config)
			lose(t, n.Redis)
			if err := <-housekeep(t, n); !errors.Is(err, node.ErrLoss) {
				t.Errorf("housekeeping ended with %v", err)
			}
		})
	}
}

func TestAnEvictedSetIsRepairedWhileRunning(t *testing.T) {
	config := leader(app.Choice{})
	config.IdleSave = 50 * time.Millisecond
	n := completeStore(t, config)
	testkit.Must(t, n.Redis.SRem(t.Context(), "endorse:dids:"+fern, a).Err())
	housekeep(t, n)
	await(t, "the sets after the first check", publicSets(t, n), sets{fern: {a, b}})
	evict(t, n.Redis, "endorse:dids:"+fern)
	await(t, "the sets", publicSets(t, n), sets{fern: {a, b}})
}

func TestASetThatIsEvictedBetweenALookAndItsCountIsRepaired(t *testing.T) {
	config := leader(app.Choice{})
	config.IdleSave = 50 * time.Millisecond
	n := completeStore(t, config)
	housekeep(t, n)
	n.Redis.AwaitChores()
	looks(t, n, 2)
	// A look that finds fewer keys catches up before it counts, and so waits for this planner.
	testkit.Must(t, n.Advance(t.Context(), func(*index.Snapshot) (*ingest.Plan, error) {
		testkit.Must(t, n.Redis.Expire(t.Context(), "endorse:dids:"+fern, time.Hour).Err())
		waiting, stacks := regexp.MustCompile(`CatchUp\(.*\n.*\n.*lookForLoss\(`), make([]byte, 4<<20)
		await(t, "a look that waits", func() bool { return waiting.Match(stacks[:runtime.Stack(stacks, true)]) }, true)
		evict(t, n.Redis, "endorse:dids:"+fern)
		return nil, nil
	}))
	await(t, "the sets", publicSets(t, n), sets{fern: {a, b}})
}

// looks waits for more of them. A node sends nothing else while idle, and a look is two commands.
func looks(t *testing.T, n *nodetest.Node, more int) {
	t.Helper()
	for range 2*more + 1 {
		before, _ := n.Store.Traffic()
		await(t, "a look", func() bool {
			sent, _ := n.Store.Traffic()
			return sent > before
		}, true)
	}
}

func TestLookingForALossCostsNoCommand(t *testing.T) {
	config := leader(app.Choice{})
	config.IdleSave = 50 * time.Millisecond
	n := completeStore(t, config)
	housekeep(t, n)
	looks(t, n, 10)
	scans := n.Redis.Calls("scan")
	looks(t, n, 20)
	testkit.Equal(t, "scans", n.Redis.Calls("scan"), scans)

	for i := range 10 { // another app's keys come and go
		testkit.Must(t, n.Redis.Set(t.Context(), "other", i, 0).Err())
		looks(t, n, 2)
		testkit.Must(t, n.Redis.Del(t.Context(), "other").Err())
		looks(t, n, 2)
	}
	if counts := n.Redis.Calls("scan") - scans; counts == 0 || counts > 3 {
		t.Errorf("ten false alarms had the rows counted %d times", counts)
	}
}

func TestTheEvictionOfAnotherAppsCacheSeldomCostsACount(t *testing.T) {
	config := leader(app.Choice{})
	config.IdleSave = 50 * time.Millisecond
	n := completeStore(t, config)
	housekeep(t, n)
	counts := n.Redis.Calls("scan")
	for range 20 {
		testkit.Must(t, n.Redis.Set(t.Context(), "other", "", time.Hour).Err())
		evict(t, n.Redis, "other")
		looks(t, n, 2)
	}
	// The first check of the sets, and then three counts with a check each.
	if scans := n.Redis.Calls("scan") - counts; scans > 7 {
		t.Errorf("twenty evictions cost %d scans", scans)
	}
}

func TestTheCheckOfTheSetsOnlyAddsUntilTheStoreHasBeenComplete(t *testing.T) {
	n := nodetest.Join(t, testkit.StartRedis(t, "--maxmemory-policy", "allkeys-lru"), node.Config{})
	n.Feed(endorse(a, fern))
	testkit.Must(t, n.Redis.SRem(t.Context(), "endorse:dids:"+fern, a).Err())
	for _, subject := range []string{fern, moss} {
		testkit.Must(t, n.Redis.SAdd(t.Context(), "endorse:dids:"+subject, b).Err())
	}
	housekeep(t, n)
	await(t, "public sets", publicSets(t, n), sets{fern: {a, b}, moss: {b}})
	testkit.Equal(t, "eviction", n.Status().Eviction, "allkeys-lru")

	readAll(n)
	await(t, "the key", hasKey(t, n), true)
	testkit.Equal(t, "public sets", publicSets(t, n)(), sets{fern: {a}})
}

// keptOf returns those of some entries that a snapshot's log has.
func keptOf(s *index.Snapshot, entries []store.Entry) (kept []store.Entry) {
	for _, entry := range entries {
		if c, found := s.LogAt(entry.Position); found && !slices.Contains(kept, entry) {
			kept = append(kept, store.Entry{Position: c.At, Payload: s.Summary(c)})
		}
	}
	return kept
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
	testkit.Equal(t, "the log that the index had after an early sweep", keptOf(before, entries), entries)
	remaining := logged(late)
	testkit.Equal(t, "the log that the index has", keptOf(late.Snapshot(), slices.Concat(entries, remaining)), remaining)
	testkit.Equal(t, "actors, less the one that had only a tombstone", len(late.Actors()), 2)
	testkit.Equal(t, "sets", late.Sets(), sets{fern: {a}, moss: {c}})
}

func TestASubjectIsHiddenUntilItsLastTakedownByANamedLabelerExpires(t *testing.T) {
	w := world.NewWorld(t, 0)
	endorsement := w.Put(world.Alder, world.Fund, "k", world.Object{"subject": "fern.example"})
	for _, did := range []string{world.Birch, world.Cedar} {
		w.Put(did, world.Fund, "k", world.Object{"subject": "fern.example"})
	}
	hour := func(n time.Duration) int64 { return world.Start.Add(n * time.Hour).UnixMicro() }
	w.MustCommit( // before any labeler is named, as in a store whose daemon enforced none
		record.Label{Src: world.Labelers[0], URI: endorsement.URI, Val: record.Takedown, Exp: hour(1)},
		record.Label{Src: world.Labelers[1], URI: endorsement.URI, Val: record.Takedown, Exp: hour(2)},
		record.Label{Src: world.Labelers[0], URI: world.Birch, Val: record.Takedown, Exp: hour(1)},
		record.Label{Src: world.Labelers[0], URI: world.Cedar, Val: record.Takedown, Exp: hour(-1)},
		record.Label{Src: "did:web:stranger.test", URI: world.Cedar, Val: record.Takedown},
	)
	w.Flush()
	w.MustCommit(record.Raise(record.Led, 1))
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- w.ReviewLabels(ctx) }()
	for _, want := range [][]string{{world.Cedar}, {world.Birch, world.Cedar}, {world.Alder, world.Birch, world.Cedar}} {
		testkit.Eventually(t, func() error {
			sets, err := w.Redis.Sets()
			if !slices.Equal(sets["fern.example"], want) || !slices.Equal(w.Sets()["fern.example"], want) {
				return fmt.Errorf("the public sets are %v, and the index has %v", sets, w.Sets())
			}
			return err
		})
		w.Pass(time.Hour)
	}
	stop()
	testkit.Must(t, <-ended)
}

func TestAnExpiryJustAfterAnotherStillShowsWithinAMinute(t *testing.T) {
	w := world.NewWorld(t, 0)
	after := func(d time.Duration) int64 { return world.Start.Add(d).UnixMicro() }
	w.MustCommit(record.Raise(record.Led, 1), record.Raise(record.Named(world.Labelers[0]), 1))
	for did, expiry := range map[string]int64{world.Alder: after(time.Second), world.Birch: after(time.Second + time.Microsecond), world.Cedar: after(time.Hour)} {
		w.MustCommit(record.Label{Src: world.Labelers[0], URI: did, Val: "standard", Exp: expiry})
	}
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	w.Pass(time.Second)
	go func() { ended <- w.ReviewLabels(ctx) }()
	for _, want := range []int64{2, 1} {
		testkit.Eventually(t, func() error {
			if size := w.Redis.SCard(t.Context(), "endorse:label:standard").Val(); size != want {
				return fmt.Errorf("the set has %d members at %s, want %d", size, w.Time(), want)
			}
			return nil
		})
		w.Pass(59 * time.Second)
	}
	stop()
	testkit.Must(t, <-ended)
}
