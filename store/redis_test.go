package store_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

func TestPublicKeys(t *testing.T) {
	redis := testkit.StartRedis(t)
	s := openRedis(t, redis, store.DefaultPrefix)
	const awkward = "a*b\x00\r\nFLUSHALL"
	head := must(s.Commit(t.Context(), store.Commit{Sets: []store.SetChange{
		{Subject: "fern.example", Add: []string{"a", "b"}}, {Subject: "moss.example", Add: []string{"a"}},
		{Subject: "reed.example", Add: []string{"a"}}, {Subject: awkward, Add: []string{"a"}},
	}}))(t)
	must(s.Commit(t.Context(), store.Commit{After: head.Position, Cursor: 1_767_225_600_123_457, Sets: []store.SetChange{
		{Subject: "fern.example", Add: []string{"c"}, Remove: []string{"a"}}, {Subject: "moss.example", Remove: []string{"a"}},
		{Subject: "reed.example", Clear: true, Add: []string{"z"}},
	}}))(t)
	equal(t, "sets", must(redis.Sets())(t), map[string][]string{"fern.example": {"b", "c"}, "reed.example": {"z"}, awkward: {"a"}})
	equal(t, "cursor", redis.Get(t.Context(), "endorse:cursor").Val(), "1767225600123457")
	equal(t, "count", must(s.CountEndorsers(t.Context(), "fern.example"))(t), 2)
	if billed := redis.Billed() - 5; int(s.Commands()) != billed { // less this test's own reads
		t.Errorf("the store counted %d commands, and Redis %d", s.Commands(), billed)
	}
}

func TestAnAuditFindsEveryKindOfDriftInFewCommands(t *testing.T) { onEachRedis(t, auditFindsDrift) }

func auditFindsDrift(t *testing.T, redis *testkit.Redis) {
	s, want := openRedis(t, redis, store.DefaultPrefix), map[string][]string{}
	var commit store.Commit
	for n := range 5000 {
		subject := fmt.Sprintf("s%04d", n)
		want[subject] = []string{fmt.Sprint("d", n%7), fmt.Sprint("e", n%11)}
		commit.Sets = append(commit.Sets, store.SetChange{Subject: subject, Add: want[subject]})
	}
	must(s.Commit(t.Context(), commit))(t)
	before := redis.Billed()
	equal(t, "drifts", len(must(s.AuditSets(t.Context(), sets(want)))(t)), 0)
	allowed := 5
	if redis.Upstash != nil {
		allowed += len(want) + 10 // it takes no ZUNION of them
	}
	if cost := redis.Billed() - before; cost > allowed {
		t.Errorf("auditing 5,000 sound sets took %d commands", cost)
	}

	// A member that moves leaves every size and the union as they were.
	redis.SMove(t.Context(), "endorse:dids:s0001", "endorse:dids:s0002", "d1")
	redis.SMove(t.Context(), "endorse:dids:s0002", "endorse:dids:s0001", "d2")
	redis.Del(t.Context(), "endorse:dids:s3000")
	redis.Set(t.Context(), "endorse:dids:s4000", "text", 0)
	redis.SAdd(t.Context(), "endorse:dids:stray", "x")
	equal(t, "drifts", must(s.AuditSets(t.Context(), sets(want)))(t), []record.SetDrift{
		{Subject: "s0001", Missing: []string{"d1"}, Extra: []string{"d2"}},
		{Subject: "s0002", Missing: []string{"d2"}, Extra: []string{"d1"}},
		{Subject: "s3000", Missing: want["s3000"]},
		{Subject: "s4000", Missing: want["s4000"], Extra: []string{"(a value that is not a set)"}},
		{Subject: "stray", Extra: []string{"x"}},
	})
}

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
		commit.Puts = append(commit.Puts, record.Mark{Name: record.MarkName(strconv.Itoa(i)), Value: 1})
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
