package store_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

const largeBody = 900_000

// putLarge commits records that are too large for one reply together, one at a time.
func putLarge(t *testing.T, s *store.Store, head record.Position, count int) (posts []record.Record) {
	for n := range count {
		large := post(n)
		large.Body = strings.Repeat(strconv.Itoa(n%10), largeBody)
		removal := record.Event{Op: record.Delete, Ref: large.Ref, Rev: large.Rev, CID: large.CID, Removed: large.Body}
		head = must(s.Commit(t.Context(), store.Commit{After: head, Puts: []record.Row{large}, Events: []record.Event{removal}}))(t).Position
		posts = append(posts, large)
	}
	return posts
}

func TestLargeRowsComeInPages(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *store.Store, reopen func() *store.Store) {
		posts := putLarge(t, s, record.Position{}, 14)
		s = reopen()
		var keys []record.Key
		for _, large := range posts {
			keys = append(keys, large.Key())
		}
		scanned, got := scanAll(t, s), must(s.Get(t.Context(), keys))(t)
		for i, large := range posts {
			if scanned[large.Key()] != large || got[i] != large {
				t.Fatalf("row %d did not come back whole", i)
			}
		}
		var pages []int
		testkit.Must(t, s.GetEach(t.Context(), record.Position{}, keys, func(keys []record.Key, _ []record.Row) error {
			pages = append(pages, len(keys))
			return nil
		}))
		if len(pages) < len(keys)/2 {
			t.Errorf("the pages had %v rows of %d bytes", pages, largeBody)
		}
	})
}

func TestALargeLogComesInPages(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *store.Store, _ func() *store.Store) {
		first := must(s.Commit(t.Context(), store.Commit{}))(t).Position
		putLarge(t, s, first, 14)
		head, _, err := s.Head(t.Context())
		testkit.Must(t, err)
		for _, wait := range []time.Duration{0, time.Minute} {
			read := 0
			for at := first; at != head; {
				for _, entry := range must(s.Await(t.Context(), at, wait))(t) {
					equal(t, "the entry before", must(entry.Summary())(t).Previous, at)
					at, read = entry.Position, read+1
				}
			}
			equal(t, "entries", read, 14)
		}
	})
}

func TestReadsShrinkToALowerLimit(t *testing.T) {
	redis := testkit.StartUpstash(t)
	s := openRedis(t, redis, store.DefaultPrefix)
	commit, set := store.Commit{}, adding("fern.example")
	for n := range 3000 {
		commit.Puts, set.Put = append(commit.Puts, post(n)), append(set.Put, record.Member{Name: fmt.Sprint("did:web:member", n)})
	}
	commit.Keys = changing(set)
	commit.After = must(s.Commit(t.Context(), commit))(t).Position
	redis.Upstash.Limit.Store(20_000)
	equal(t, "rows", len(scanAll(t, s)), 3000)
	equal(t, "drifts", audit(t, s, set), nil)
	if redis.Upstash.Refused.Load() == 0 {
		t.Error("nothing was refused")
	}
	if _, err := s.Commit(t.Context(), commit); !errors.Is(err, store.ErrTooLarge) {
		t.Errorf("a commit over the limit gave %v", err)
	}
}

func TestKeyChangesOfAnySizeAreStored(t *testing.T) {
	redis := testkit.StartUpstash(t)
	redis.Upstash.Limit.Store(2 << 20)
	s := openRedis(t, redis, store.DefaultPrefix)
	var changes []record.KeyChange
	want := map[string][]string{}
	for n := range 3000 {
		long := fmt.Sprintf("did:web:%04d%s", n, strings.Repeat("x", 500))
		changes, want[long], want["fern.example"] = append(changes, adding(long, "a")), []string{"a"}, append(want["fern.example"], long)
	}
	popular := adding("fern.example", want["fern.example"]...)
	popular.Clear = true
	commit := store.Commit{Puts: []record.Row{post(1)}, Keys: changing(append(changes, popular)...), Complete: true}
	redis.SAdd(t.Context(), "endorse:dids:fern.example", "stray")
	before := redis.Billed()
	must(s.Commit(t.Context(), commit))(t)
	equal(t, "commands counted", int(s.Commands()), redis.Billed()-before)
	equal(t, "sets", must(redis.Sets())(t), want)
	equal(t, "log entries", redis.XLen(t.Context(), "endorse:db:log").Val(), 1)
	equal(t, "refusals", redis.Upstash.Refused.Load(), 0)
	equal(t, "the dirty flag, and complete", []string{must(s.DirtyFlag(t.Context()))(t), redis.Get(t.Context(), "endorse:complete").Val()}, []string{"", "1"})
}

// A commit in parts costs more commands, and takes the key "complete" away until its last.
func TestFiveThousandEndorsementsTakeOneScript(t *testing.T) {
	redis := testkit.StartRedis(t)
	s := openRedis(t, redis, store.DefaultPrefix)
	var changes []record.KeyChange
	for n := range 5000 {
		did := fmt.Sprintf("did:plc:%024d", n)
		changes = append(changes, adding(did, did))
	}
	head := must(s.Commit(t.Context(), store.Commit{}))(t).Position // which loads the script
	before := redis.Calls("evalsha")
	must(s.Commit(t.Context(), store.Commit{After: head, Keys: changing(changes...)}))(t)
	equal(t, "scripts", redis.Calls("evalsha")-before, 1)
}

func TestNoReadGivesWhatALaggingReplicaHolds(t *testing.T) {
	redis := testkit.StartUpstash(t)
	writer, reader := openRedis(t, redis, store.DefaultPrefix), openRedis(t, redis, store.DefaultPrefix)
	first := must(writer.Commit(t.Context(), store.Commit{Puts: []record.Row{post(1), post(2)}}))(t).Position
	redis.Upstash.Freeze()
	edited := post(1)
	edited.CID, edited.Body = "bafyreiedited", `{"n":2}`
	second := must(writer.Commit(t.Context(), store.Commit{
		After: first, Puts: []record.Row{edited, post(3)}, Drops: []record.Key{post(2).Key()},
		Keys: changing(adding("fern.example", "a")),
	}))(t).Position
	equal(t, "the replica's count", must(reader.Count(t.Context(), adding("fern.example").PublicKey))(t), 0)

	head, _, err := reader.Head(t.Context())
	testkit.Must(t, err)
	equal(t, "head", head, second)
	equal(t, "Scan", scanAll(t, reader), map[record.Key]record.Row{edited.Key(): edited, post(3).Key(): post(3)})
	equal(t, "Get", must(reader.Get(t.Context(), []record.Key{edited.Key(), post(2).Key()}))(t), []record.Row{edited, nil})
	equal(t, "the next entry", must(reader.Await(t.Context(), first, 0))(t)[0].Position, second)
	equal(t, "drifts", audit(t, reader, adding("fern.example", "a")), nil)
}

func TestAUserWithoutScriptsIsToldThatAReplicaIsBehind(t *testing.T) {
	redis := testkit.StartUpstash(t)
	redis.Upstash.Freeze()
	head := must(openRedis(t, redis, store.DefaultPrefix).Commit(t.Context(), store.Commit{Puts: []record.Row{post(1)}}))(t).Position
	testkit.Must(t, redis.ACLSetUser(t.Context(), "default", "-@scripting").Err())
	err := openRedis(t, redis, store.DefaultPrefix).GetEach(t.Context(), head, []record.Key{post(1).Key()}, func(_ []record.Key, rows []record.Row) error {
		return fmt.Errorf("got the rows %v", rows)
	})
	if err == nil || !strings.Contains(err.Error(), "is behind") {
		t.Error(err)
	}
}

func TestAUserThatMayOnlyReadCanLoad(t *testing.T) {
	redis := testkit.StartPlain(t, "--user", "reader", "on", ">secret", "~*", "+@read")
	head := must(openRedis(t, redis, store.DefaultPrefix).Commit(t.Context(), store.Commit{Puts: []record.Row{post(1)}}))(t).Position
	reader := must(store.OpenRedis("redis://reader:secret@"+redis.Addr, store.DefaultPrefix))(t)
	defer reader.Close()
	found, _, err := reader.Head(t.Context())
	testkit.Must(t, err)
	equal(t, "head", found, head)
	equal(t, "rows", scanAll(t, reader), map[record.Key]record.Row{post(1).Key(): post(1)})
}

func TestEachQuotaIsNamed(t *testing.T) {
	proxy := testkit.StartProxy(t, testkit.StartRedis(t).Addr)
	s := must(store.OpenRedis("redis://"+proxy.Addr, store.DefaultPrefix))(t)
	defer s.Close()
	for answer, want := range map[string]string{
		"ERR max requests limit exceeded. Limit: 500000, Usage: 500000":    "next month",
		"ERR max daily request limit exceeded. Limit: 10000, Usage: 10000": "next day",
		"ERR DB capacity quota exceeded":                                   "Redis is full",
	} {
		proxy.Answer(answer)
		if _, err := s.Commit(t.Context(), store.Commit{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", answer, err, want)
		}
	}
}

func TestTrafficIsCountedAsRedisCountsIt(t *testing.T) {
	redis := testkit.StartPlain(t)
	s := openRedis(t, redis, store.DefaultPrefix)
	putLarge(t, s, record.Position{}, 2)
	scanAll(t, s)
	stats := redis.InfoMap(t.Context(), "stats")
	sent, received := s.Traffic()
	for name, counted := range map[string]int64{"total_net_input_bytes": sent, "total_net_output_bytes": received} {
		const others = 20_000 // this test's own connection
		total := must(strconv.ParseInt(stats.Item("Stats", name), 10, 64))(t)
		if counted > total || counted < total-others {
			t.Errorf("the store counted %d bytes, and %s is %d", counted, name, total)
		}
	}
}

func TestTheSizeGrowsWithTheRows(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *store.Store, _ func() *store.Store) {
		before := must(s.Size(t.Context()))(t)
		putLarge(t, s, record.Position{}, 3)
		if grown := must(s.Size(t.Context()))(t) - before; grown < 3*largeBody {
			t.Errorf("the store grew by %d bytes", grown)
		}
	})
}

func TestTheCompleteKeyFollowsEachCommit(t *testing.T) {
	redis := testkit.StartRedis(t)
	s := openRedis(t, redis, store.DefaultPrefix)
	var head record.Position
	for _, want := range []string{"", "1", "1", "", ""} {
		before, counted := redis.Billed(), s.Commands()
		head = must(s.Commit(t.Context(), store.Commit{After: head, Complete: want != ""}))(t).Position
		equal(t, "commands counted", int(s.Commands()-counted), redis.Billed()-before)
		equal(t, "the key", redis.Get(t.Context(), "endorse:complete").Val(), want)
	}
}
