package store_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

// openCrowded opens a store whose pool has more connections than a command has tries, and whose watcher is idle.
func openCrowded(t *testing.T, redis *testkit.Redis, url, name string) *store.Store {
	s := must(store.OpenRedis(url+"client_name="+name, "{endorse}:"))(t)
	t.Cleanup(func() { _ = s.Close() })
	testkit.Eventually(t, func() error {
		var group sync.WaitGroup
		for range 16 {
			group.Go(func() { _, _, _ = s.Head(t.Context()) })
		}
		group.Wait()
		if count := connections(t, redis, name); count < 4 {
			return fmt.Errorf("%s has %d connections", name, count)
		}
		return nil
	})
	use(t, s)
	return s
}

func connections(t *testing.T, redis *testkit.Redis, name string) int {
	return strings.Count(must(redis.ClientList(t.Context()).Result())(t), " name="+name+" ")
}

func use(t *testing.T, s *store.Store) {
	t.Helper()
	_, _, err := s.Head(t.Context())
	testkit.Must(t, err)
	must(s.Await(t.Context(), record.Position{}, time.Millisecond))(t)
}

func TestCommandsWorkAfterAQuietSpell(t *testing.T) {
	t.Parallel()
	redis := testkit.StartUpstash(t)
	s := openCrowded(t, redis, redis.URL+"?", "quiet")
	testkit.Eventually(t, func() error {
		if open := redis.Upstash.Open.Load(); open > 0 {
			return fmt.Errorf("%d connections are open", open)
		}
		return nil
	})
	use(t, s)
}

func TestEveryKindOfClientClosesIdleConnectionsUnlessItsURLSaysOtherwise(t *testing.T) {
	t.Parallel()
	single := testkit.StartPlain(t)
	sentinel := testkit.StartSentinel(t, "sentinel monitor main "+strings.Replace(single.Addr, ":", " ", 1)+" 1")
	cluster := testkit.StartPlain(t, "--cluster-enabled", "yes", "--cluster-port", testkit.FreePort(t))
	testkit.Must(t, cluster.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	testkit.Eventually(t, func() error { return cluster.Exists(t.Context(), "any").Err() })

	patient := []string{"conn_max_idle_time", "idle_timeout"}
	for _, option := range patient {
		openCrowded(t, single, single.URL+"?"+option+"=1h&", option)
	}
	openCrowded(t, single, single.URL+"?", "usual")
	openCrowded(t, single, sentinel.URL+"?master_name=main&", "usual")
	openCrowded(t, cluster, cluster.URL+"?cluster=true&", "usual")
	testkit.Eventually(t, func() error {
		if open := connections(t, single, "usual") + connections(t, cluster, "usual"); open > 0 {
			return fmt.Errorf("%d connections are open", open)
		}
		return nil
	})
	for _, option := range patient {
		equal(t, option+" keeps its connections", connections(t, single, option) >= 4, true)
	}
}

func TestCommandsWorkAfterARestartHasClosedFreshConnections(t *testing.T) {
	redis := testkit.StartPlain(t)
	s := openCrowded(t, redis, redis.URL+"?", "fresh")
	redis.Stop()
	redis.Start()
	use(t, s)
}
