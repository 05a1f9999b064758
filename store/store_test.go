package store_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/google/go-cmp/cmp"

	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func openRedis(t *testing.T, redis *testkit.Redis, prefix string) *store.Store {
	s := must(store.OpenRedis(redis.URL, prefix))(t)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func onEachRedis(t *testing.T, test func(*testing.T, *testkit.Redis)) {
	t.Run("redis", func(t *testing.T) { test(t, testkit.StartRedis(t)) })
	t.Run("upstash", func(t *testing.T) { test(t, testkit.StartUpstash(t)) })
}

// onEachBackend gives a test an empty store, and a way to open it again.
func onEachBackend(t *testing.T, test func(t *testing.T, s *store.Store, reopen func() *store.Store)) {
	onEachRedis(t, func(t *testing.T, redis *testkit.Redis) {
		open := func() *store.Store { return openRedis(t, redis, store.DefaultPrefix) }
		test(t, open(), open)
	})
	t.Run("file", func(t *testing.T) {
		dir := t.TempDir()
		s := must(store.OpenFile(dir))(t)
		defer func() { _ = s.Close() }()
		test(t, s, func() *store.Store {
			_ = s.Close()
			s = must(store.OpenFile(dir))(t)
			return s
		})
	})
}

func post(n int) record.Record {
	return record.Record{
		Ref: record.Ref{URI: fmt.Sprintf("at://did:web:a.example/example.post/k%d", n)},
		Rev: "3mbdzln7ds222", CID: "bafyreiexample", SortAt: -5, IndexedAt: 1_767_225_600_000_001, Body: `{"n":1}`,
	}
}

func scanAll(t *testing.T, s *store.Store) map[record.Key]record.Row {
	t.Helper()
	found := map[record.Key]record.Row{}
	if err := s.Scan(t.Context(), store.Selection{}, func(rows []record.Row) error {
		for _, row := range rows {
			found[row.Key()] = row
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return found
}

func TestEveryKindOfRowSurvivesReopening(t *testing.T) {
	awkward := post(1)
	awkward.Body, awkward.Backfilled = "{\"text\":\"\\ud800 \xff\x00\",\n\"list\":[]}", true
	rows := []record.Row{
		awkward,
		record.Record{Ref: post(2).Ref, Rev: "3mbdzln7ds223", IndexedAt: 7},
		record.Actor{
			DID: "did:web:a.example", Identity: record.Identity{Handle: "a.example", PDS: "https://pds.example"},
			Status: "takendown", StatusStamp: record.Stamp{At: 1, Seq: 2, Arrived: 3}, Erased: "3mbdzln7ds222",
			Sync: record.Sync{Rev: "3mbdzln7ds224", Digest: 1<<64 - 1}, Cascaded: []uint64{1 << 63}, Task: record.Task{Work: record.FirstWork, Due: 9}, Since: 8,
		},
		record.Label{Src: "did:web:l.example", URI: "did:web:a.example", Val: "two words", CTS: "2026-01-01T00:00:00Z", At: 1, Exp: 2},
		record.Meta{Name: record.Discovered, Value: -1 << 62},
	}
	onEachBackend(t, func(t *testing.T, s *store.Store, reopen func() *store.Store) {
		const cursor = 1_767_225_600_123_457 // 16 digits, which Lua's numbers would round
		written := must(s.Commit(t.Context(), store.Commit{Puts: rows, Cursor: cursor}))(t).Position
		written = must(s.Commit(t.Context(), store.Commit{After: written}))(t).Position
		s = reopen()
		head, stored, err := s.Head(t.Context())
		if err != nil || head != written || stored != cursor {
			t.Fatalf("head %s, cursor %d, %v; want %s, %d", head, stored, err, written, cursor)
		}
		keys, want := []record.Key{post(3).Key()}, map[record.Key]record.Row{}
		for _, row := range rows {
			keys, want[row.Key()] = append(keys, row.Key()), row
		}
		equal(t, "Get", must(s.Get(t.Context(), keys))(t), append([]record.Row{nil}, rows...))
		equal(t, "Scan", scanAll(t, s), want)
	})
}

func TestACommitOnAMovedHeadWritesNothing(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *store.Store, _ func() *store.Store) {
		head := must(s.Commit(t.Context(), store.Commit{Puts: []record.Row{post(1)}, Cursor: 1}))(t).Position
		for _, stale := range []record.Position{{}, {Offset: head.Offset, Nonce: head.Nonce + 1}} {
			_, err := s.Commit(t.Context(), store.Commit{After: stale, Puts: []record.Row{post(2)}, Drops: []record.Key{post(1).Key()}, Cursor: 2})
			if !errors.Is(err, store.ErrConflict) {
				t.Fatalf("after %s: %v, want a conflict", stale, err)
			}
		}
		_, cursor, _ := s.Head(t.Context())
		equal(t, "cursor", cursor, 1)
		equal(t, "rows", scanAll(t, s), map[record.Key]record.Row{post(1).Key(): post(1)})
	})
}

func TestACommitMayBeLargerThanLuaCanUnpack(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *store.Store, _ func() *store.Store) {
		var add, remove store.Commit
		feed := record.KeyChange{PublicKey: record.PublicKey{Kind: "feed", Name: "a", Type: record.SortedSet}}
		for n := range 9000 {
			add.Puts, remove.Drops = append(add.Puts, post(n)), append(remove.Drops, post(n).Key())
			feed.Put = append(feed.Put, record.Member{Name: fmt.Sprint("did:web:", n), Value: fmt.Sprint(n)})
		}
		add.Keys, remove.Drops = changing(feed), remove.Drops[1:]
		remove.After = must(s.Commit(t.Context(), add))(t).Position
		equal(t, "rows", len(scanAll(t, s)), 9000)
		if s.Billed() {
			equal(t, "drifts", audit(t, s, feed), nil)
		}
		must(s.Commit(t.Context(), remove))(t)
		equal(t, "rows", len(scanAll(t, s)), 1)
	})
}

func TestTheLogChainsCommitsAndWakesItsReader(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *store.Store, _ func() *store.Store) {
		first := must(s.Commit(t.Context(), store.Commit{}))(t).Position
		equal(t, "entries after the head", len(must(s.Await(t.Context(), first, 0))(t)), 0)
		woken := make(chan []store.Entry)
		go func() {
			entries, _ := s.Await(t.Context(), first, time.Minute)
			woken <- entries
		}()
		event := record.Event{Op: record.Create, Ref: post(1).Ref, Rev: post(1).Rev, CID: post(1).CID}
		second := must(s.Commit(t.Context(), store.Commit{
			After: first, At: 5, Cursor: 6, Puts: []record.Row{post(1)}, Drops: []record.Key{post(2).Key()}, Events: []record.Event{event},
		}))(t)
		entries := <-woken
		if len(entries) != 1 || entries[0] != second {
			t.Fatalf("woke with %v, want %+v", entries, second)
		}
		equal(t, "summary", must(entries[0].Summary())(t), store.Summary{
			Previous: first, At: 5, Cursor: 6, Keys: []record.Key{post(2).Key(), post(1).Key()}, Events: []record.Event{event},
		})
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := s.Await(ended, second.Position, time.Minute); !errors.Is(err, context.Canceled) {
			t.Fatalf("a cancelled wait gave %v", err)
		}
	})
}

func TestTheLogIsCappedBySizeAndCanBeTrimmed(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *store.Store, _ func() *store.Store) {
		s.LogBytes = 3500
		bulky := []record.Event{{Op: record.Delete, Ref: post(1).Ref, Rev: post(1).Rev, Removed: strings.Repeat("x", 900)}}
		heads := []record.Position{{}}
		for range 10 {
			heads = append(heads, must(s.Commit(t.Context(), store.Commit{After: heads[len(heads)-1], Events: bulky}))(t).Position)
		}
		oldest := func() record.Position { return must(s.Log(t.Context(), record.Position{}, 1))(t)[0].Position }
		equal(t, "oldest entry under the cap", oldest(), heads[7])
		must(s.Commit(t.Context(), store.Commit{After: heads[10], TrimLog: heads[9].Offset}))(t)
		equal(t, "oldest entry after a trim", oldest(), heads[10])
	})
}

func TestAClaimIsGrantedOnceUntilItExpires(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *store.Store, reopen func() *store.Store) {
		equal(t, "first claim", must(s.Claim(t.Context(), "long", time.Hour))(t), true)
		equal(t, "another name", must(s.Claim(t.Context(), "short", time.Millisecond))(t), true)
		s = reopen()
		equal(t, "second claim", must(s.Claim(t.Context(), "long", time.Hour))(t), false)
		testkit.Eventually(t, func() error {
			if !must(s.Claim(t.Context(), "short", time.Millisecond))(t) {
				return errors.New("the claim has not expired")
			}
			return nil
		})
	})
}

func TestRowsAndLogEntriesAreStoredInTheirFormat(t *testing.T) {
	redis := testkit.StartRedis(t)
	event := record.Event{
		Op: record.Delete, Ref: post(2).Ref, Rev: "3mbdzln7ds223", CID: "bafy", Subject: "é<\u2028", Removed: "{\"a\":\"\xff\"}\n",
		Cause: record.Hidden, Status: record.Takendown, Moved: true,
	}
	s := openRedis(t, redis, store.DefaultPrefix)
	full := must(s.Commit(t.Context(), store.Commit{
		At: 3, Cursor: 4, Puts: []record.Row{post(1)}, Drops: []record.Key{post(2).Key()}, Events: []record.Event{event},
		Reactivated: []syntax.DID{"did:web:a.example"}, Hidden: []record.Hiding{{DID: "did:web:b.example", Status: record.Takendown}},
	}))(t)
	equal(t, "a row", redis.Get(t.Context(), "endorse:db:row:r:"+post(1).URI).Val(), "3mbdzln7ds222 bafyreiexample -5 1767225600000001 s\n{\"n\":1}")
	equal(t, "an entry", full.Payload, `{"previous":"0-0","at":3,"cursor":4,"keys":["r:`+post(1).URI+`"],"events":[{"op":"delete","uri":"`+post(2).URI+
		`","rev":"3mbdzln7ds223","cid":"bafy","subject":"é<`+"\u2028"+`","removed":"{\"a\":\"`+"\ufffd"+`\"}\n","cause":"inactive","status":"takendown","moved":true}],`+
		`"returned":["did:web:a.example"],"hidden":[{"did":"did:web:b.example","status":"takendown"}]}`)
	empty := must(s.Commit(t.Context(), store.Commit{After: full.Position}))(t)
	equal(t, "an empty entry", empty.Payload, `{"previous":"`+full.String()+`","at":0}`)
}
