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

func TestRowsThatAreGoneAtAStartAreAGapAndTheSetsAreKept(t *testing.T) {
	for name, gone := range map[string][]string{"a record": {rowOf(b)}, "the count too": {rowOf(b), "endorse:db:row:m:rows"}} {
		t.Run(name, func(t *testing.T) {
			config := leader(app.Choice{})
			config.CacheDir = t.TempDir()
			last := completeStore(t, config)
			last.Stop()
			replica := nodetest.Join(t, last.Redis, node.Config{})
			testkit.Must(t, last.Redis.Del(t.Context(), gone...).Err())
			testkit.Equal(t, "a reader's doubt", nodetest.Join(t, last.Redis, node.Config{}).Vitals().Doubted, true)

			n := nodetest.Join(t, last.Redis, config)
			testkit.Equal(t, "discovered, and the key", []bool{n.Standing().Discovered, hasKey(t, n)()}, []bool{false, false})
			testkit.Equal(t, "the index, whose cache had the row", n.Sets(), sets{fern: {a}})
			testkit.Equal(t, "the labeler's cursor", n.Mark(record.LabelCursor(labeler)), 0)
			await(t, "the index of a replica that had it", replica.Sets, sets{fern: {a}})
			mended, err := n.MendSets(t.Context())
			testkit.Must(t, err)
			testkit.Equal(t, "mended", mended, nil)
			testkit.Equal(t, "public sets", publicSets(t, n)(), sets{fern: {a, b}})

			n.Stop()
			testkit.Equal(t, "the gap after another start", nodetest.Join(t, n.Redis, config).Mark(record.Gap), n.Mark(record.Gap))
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
			testkit.Must(t, redis.Expire(t.Context(), rowOf(b), time.Hour).Err()) // so that it alone can go
			testkit.Must(t, redis.ConfigSet(t.Context(), "maxmemory-policy", "volatile-lru").Err())
			testkit.Must(t, redis.ConfigSet(t.Context(), "maxmemory", "1").Err())
			await(t, "the row", func() int64 { return redis.Exists(t.Context(), rowOf(b)).Val() }, 0)
			testkit.Must(t, redis.ConfigSet(t.Context(), "maxmemory", "0").Err())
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

func TestLookingForALossCostsNoCommand(t *testing.T) {
	config := leader(app.Choice{})
	config.IdleSave = 50 * time.Millisecond
	n := completeStore(t, config)
	tend(t, n)
	looks := func(more int) {
		for range 2*more + 1 { // it sends nothing else while idle, and a look is two commands
			before, _ := n.Store.Traffic()
			await(t, "a look", func() bool {
				sent, _ := n.Store.Traffic()
				return sent > before
			}, true)
		}
	}
	looks(10)
	scans := n.Redis.Calls("scan")
	looks(20)
	testkit.Equal(t, "scans", n.Redis.Calls("scan"), scans)

	for i := range 10 { // another app's keys come and go
		testkit.Must(t, n.Redis.Set(t.Context(), "other", i, 0).Err())
		looks(2)
		testkit.Must(t, n.Redis.Del(t.Context(), "other").Err())
		looks(2)
	}
	if counts := n.Redis.Calls("scan") - scans; counts == 0 || counts > 3 {
		t.Errorf("ten false alarms had the rows counted %d times", counts)
	}
}
