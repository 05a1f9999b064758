package store_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

func TestAPrefixIsTextAndKeepsStoresApart(t *testing.T) {
	redis := testkit.StartRedis(t)
	plain, starred := openRedis(t, redis, "ab:"), openRedis(t, redis, "a*:")
	must(plain.Commit(t.Context(), store.Commit{Puts: []record.Row{post(1)}}))(t)
	must(starred.Commit(t.Context(), store.Commit{Puts: []record.Row{post(2)}}))(t)
	equal(t, "rows", scanAll(t, starred), map[record.Key]record.Row{post(2).Key(): post(2)})
}

func TestAScanMissesNoRowIfRedisRestartsMeanwhile(t *testing.T) {
	const count = 25_000 // over two pages of SCAN
	redis := testkit.StartPlain(t)
	s := openRedis(t, redis, store.DefaultPrefix)
	var commit store.Commit
	for i := range count {
		commit.Puts = append(commit.Puts, record.Meta{Name: record.MetaKey(strconv.Itoa(i)), Value: 1})
	}
	must(s.Commit(t.Context(), commit))(t)

	restart := sync.OnceFunc(func() {
		redis.Stop()
		redis.Start()
	})
	wanted := func(record.Key) bool {
		restart()
		return true
	}
	found := map[record.Key]bool{}
	testkit.Must(t, s.Scan(t.Context(), store.Selection{Wanted: wanted}, func(rows []record.Row) error {
		for _, row := range rows {
			found[row.Key()] = true
		}
		return nil
	}))
	equal(t, "rows", len(found), count)
}

func TestAWaitFailsIfRedisHasGoneBackSinceTheLastOne(t *testing.T) {
	redis := testkit.StartRedis(t)
	s := openRedis(t, redis, store.DefaultPrefix)
	kept := must(s.Commit(t.Context(), store.Commit{Cursor: 1}))(t).Position
	testkit.Must(t, redis.Save(t.Context()).Err())
	lost := must(s.Commit(t.Context(), store.Commit{After: kept, Cursor: 2}))(t).Position
	must(s.Await(t.Context(), lost, time.Millisecond))(t)
	redis.Kill()
	redis.Start()
	for _, connection := range []string{"kept", "new"} {
		if _, err := s.Await(t.Context(), lost, time.Millisecond); err == nil {
			t.Errorf("a %s connection waited beyond the end of the log", connection)
		}
	}
	must(s.Await(t.Context(), kept, time.Millisecond))(t)
}

func TestADamagedRowSpoilsNoOther(t *testing.T) {
	redis := testkit.StartRedis(t)
	s := openRedis(t, redis, store.DefaultPrefix)
	must(s.Commit(t.Context(), store.Commit{Puts: []record.Row{post(1), post(2)}}))(t)
	redis.MSet(t.Context(), "endorse:db:row:r:"+post(2).URI, "junk", "endorse:db:row:a:did:web:x", "{", "endorse:db:row:", "?")
	equal(t, "rows", scanAll(t, s), map[record.Key]record.Row{post(1).Key(): post(1)})
}

func TestAStoreThatCannotBeUsedSaysWhy(t *testing.T) {
	for key, want := range map[string]string{"endorse:db:format": "upgrade endorsed", "endorse:cursor": "cursor", "endorse:db:head": "head"} {
		redis := testkit.StartRedis(t)
		redis.Set(t.Context(), key, "2x", 0)
		_, _, err := openRedis(t, redis, store.DefaultPrefix).Head(t.Context())
		if !errors.Is(err, store.ErrUnusable) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an unusable store and %q", key, err, want)
		}
	}
}

func TestABadURLNeverShowsItsPassword(t *testing.T) {
	for _, url := range []string{
		"redis://u:hunter2@", "redis://u:hunter2%zz@127.0.0.1", "redis://u:hunter2/x@127.0.0.1", "redis://u:1/hunter2@127.0.0.1",
		"redis://u:1?hunter2=@127.0.0.1", "redis://u:1#hunter2@127.0.0.1", "https://u:hunter2@127.0.0.1", "u:hunter2@127.0.0.1:6379",
		"redis://u:hunter2@127.0.0.1/first", "redis://u:hunter2@127.0.0.1?nonsense=1", "redis://u:hunter2@127.0.0.1?cluster=true",
		"redis-cli --tls -u redis://u:hunter2@127.0.0.1",
	} {
		if _, err := store.OpenRedis(url, store.DefaultPrefix); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestTheFileHasOneProcess(t *testing.T) {
	dir := t.TempDir()
	defer must(store.OpenFile(dir))(t).Close()
	if _, err := store.OpenFile(dir); !errors.Is(err, store.ErrLocked) {
		t.Fatalf("a second open gave %v", err)
	}
}

func TestAURLSharedWithANodeAppLeadsToTheSameDatabase(t *testing.T) {
	redis := testkit.StartPlain(t)
	head := must(openRedis(t, redis, store.DefaultPrefix).Commit(t.Context(), store.Commit{Cursor: 1}))(t).Position
	testkit.Must(t, redis.Do(t.Context(), "ACL", "SETUSER", "app", "on", ">secret", "~*", "+@all").Err())
	reach := func(query string) error {
		s, err := store.OpenRedis(redis.URL+"?"+query, store.DefaultPrefix)
		if err != nil {
			return err
		}
		defer s.Close()
		found, _, err := s.Head(t.Context())
		if err == nil && found != head {
			return errors.New("another database")
		}
		return err
	}
	for _, query := range []string{
		"family=0&name=web", "family=6&connectTimeout=10000&maxRetriesPerRequest=null&lazyConnect=true&pool_size=2",
		"tls=false&ssl_cert_reqs=required", "username=app&password=secret",
	} {
		if err := reach(query); err != nil {
			t.Errorf("%s: %v", query, err)
		}
	}
	for query, want := range map[string]string{
		"family=0&db=1": "another database", "username=app&password=wrong": "password", "clutser=true": "clutser",
	} {
		if err := reach(query); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", query, err, want)
		}
	}
	secure := must(store.OpenRedis(redis.URL+"?tls=true", store.DefaultPrefix))(t)
	defer secure.Close()
	equal(t, "TLS", secure.UsesTLS(), true)
}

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

// A Retry tries again soon only after an error of the network's, and the status must not go on saying that Redis hangs.
func TestAPingFailsOnlyForSilenceAndThenAsTheNetworkDoes(t *testing.T) {
	proxy := testkit.StartProxy(t, testkit.StartRedis(t).Addr)
	s := must(store.OpenRedis("redis://"+proxy.Addr, store.DefaultPrefix))(t)
	defer s.Close()
	proxy.Answer("NOPERM this user has no permissions to run the 'ping' command")
	testkit.Must(t, s.Ping(t.Context()))

	proxy.Answer("")
	proxy.SetDelay(time.Hour)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := s.Ping(ctx); !errors.As(err, new(net.Error)) || !strings.HasPrefix(err.Error(), "Redis does not answer") {
		t.Errorf("got %v", err)
	}
}

func TestAWaitThatOutlastsTheIdleTimeKeepsItsConnection(t *testing.T) {
	redis := testkit.StartPlain(t)
	s := must(store.OpenRedis(redis.URL+"?conn_max_idle_time=100ms", store.DefaultPrefix))(t)
	defer s.Close()
	head := must(s.Commit(t.Context(), store.Commit{Cursor: 1}))(t).Position
	must(s.Await(t.Context(), head, 300*time.Millisecond))(t)
	checks := redis.Calls("mget")
	must(s.Await(t.Context(), head, time.Millisecond))(t)
	equal(t, "the reads of the head, which a new connection costs", redis.Calls("mget")-checks, 0)
}
