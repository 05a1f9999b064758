package node_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"endorsed/internal/app"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/view"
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
			testkit.Equal(t, "a reader's doubt", nodetest.Join(t, last.Redis, node.Config{}).Vitals().Desynced, true)

			n := nodetest.Join(t, last.Redis, config)
			testkit.Equal(t, "discovered, and the key", []bool{n.Coverage().Discovered, hasKey(t, n)()}, []bool{false, false})
			testkit.Equal(t, "the index, whose cache had the row", n.Sets(), sets{fern: {a}})
			testkit.Equal(t, "the labeler's cursor", n.Meta(record.LabelCursor(labeler)), 0)
			await(t, "the index of a replica that had it", replica.Sets, sets{fern: {a}})
			testkit.Equal(t, "mended", fmt.Sprint(n.Repair()), fmt.Sprintf("[by:%s]", b))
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
			if err := <-tend(t, n); !errors.Is(err, view.ErrLoss) {
				t.Errorf("housekeeping ended with %v", err)
			}
		})
	}
}

func TestAnEvictedSetIsMendedWhileRunning(t *testing.T) {
	config := leader(app.Choice{})
	config.IdleSave = 50 * time.Millisecond
	n := completeStore(t, config)
	testkit.Must(t, n.Redis.SRem(t.Context(), "endorse:dids:"+fern, a).Err())
	tend(t, n)
	await(t, "the sets after the first check", publicSets(t, n), sets{fern: {a, b}})
	evict(t, n.Redis, "endorse:dids:"+fern)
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
	tend(t, n)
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
	tend(t, n)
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
