package store_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

var kinds = map[record.KeyType]string{record.Set: "dids", record.SortedSet: "feed", record.Hash: "actor"}

// putting takes members and their values by turns.
func putting(of record.KeyType, name string, words ...string) record.KeyChange {
	c := record.KeyChange{PublicKey: record.PublicKey{Kind: kinds[of], Name: name, Type: of}}
	for pair := range slices.Chunk(words, 2) {
		c.Put = append(c.Put, record.Member{Name: pair[0], Value: pair[1]})
	}
	return c
}

func adding(subject string, dids ...string) record.KeyChange {
	c := putting(record.Set, subject)
	for _, did := range dids {
		c.Put = append(c.Put, record.Member{Name: did})
	}
	return c
}

func removing(c record.KeyChange, members ...string) record.KeyChange {
	c.Remove = members
	return c
}

func changing(changes ...record.KeyChange) func() ([]record.KeyChange, error) {
	return func() ([]record.KeyChange, error) { return changes, nil }
}

// audit compares keys of one type with what some changes put in them.
func audit(t *testing.T, s *store.Store, want ...record.KeyChange) (drifts []string) {
	t.Helper()
	found, members := store.Screening{Reads: math.MaxInt}, map[record.PublicKey][]record.Member{}
	for chunk := range slices.Chunk(want, store.ScreenKeys) {
		var expected []store.Expected
		for _, c := range chunk {
			expected, members[c.PublicKey] = append(expected, store.Expected{PublicKey: c.PublicKey, Members: c.Put}), c.Put
		}
		testkit.Must(t, s.Screen(t.Context(), &found, expected))
	}
	for _, key := range found.Left {
		testkit.Must(t, s.Compare(t.Context(), key, slices.Values(members[key]), func(drift record.Drift) error {
			found.Drifts = append(found.Drifts, drift)
			return nil
		}))
	}
	for _, drift := range found.Drifts {
		drifts = append(drifts, fmt.Sprint(drift.Name, " ", drift.Missing, drift.Extra, drift.WrongType))
	}
	slices.Sort(drifts)
	return drifts
}

func TestACommitChangesEachTypeOfPublicKey(t *testing.T) {
	redis := testkit.StartRedis(t)
	s := openRedis(t, redis, store.DefaultPrefix)
	const awkward, time = "a*b\x00\r\nFLUSHALL", "1767225600123457"
	head := must(s.Commit(t.Context(), store.Commit{Keys: changing(
		adding("fern", "a", "b"), adding("moss", "a"), adding("reed", "a"), adding(awkward, awkward),
		putting(record.SortedSet, "a", "old", "1", "moved", "2"), putting(record.Hash, "a", "handle", "a.test", "pds", "123"),
	)}))(t)
	anew := adding("reed", "z")
	anew.Clear = true
	must(s.Commit(t.Context(), store.Commit{After: head.Position, Cursor: 1_767_225_600_123_457, Keys: changing(
		removing(adding("fern", "c"), "a"), removing(adding("moss"), "a"), anew,
		removing(putting(record.SortedSet, "a", "moved", time, "early", "-5"), "old"), removing(putting(record.Hash, "a", "pds", awkward), "handle"),
	)}))(t)
	equal(t, "commands counted", int(s.Commands()), redis.Billed())
	equal(t, "keys", must(redis.PublicKeys())(t), testkit.PublicKeys{
		"dids:fern": {"b": "", "c": ""}, "dids:reed": {"z": ""}, "dids:" + awkward: {awkward: ""},
		"feed:a": {"moved": time, "early": "-5"}, "actor:a": {"pds": awkward},
	})
	equal(t, "cursor", redis.Get(t.Context(), "endorse:cursor").Val(), time)
	equal(t, "count", must(s.Count(t.Context(), adding("fern").PublicKey))(t), 2)

	for _, other := range []string{"endorse:feeds:a", "endorse:feed", "endorse:account:a", "endorse:by:a", "other:feed:a"} {
		redis.Set(t.Context(), other, "not ours", 0)
	}
	var scanned []string
	testkit.Must(t, s.ScanKeys(t.Context(), []string{"feed", "actor"}, func(kind, name string) { scanned = append(scanned, kind+" "+name) }))
	equal(t, "scanned", slices.Sorted(slices.Values(scanned)), []string{"actor a", "feed a"})
}

func TestAnAuditFindsEveryKindOfDrift(t *testing.T) {
	for of, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			onEachRedis(t, func(t *testing.T, redis *testkit.Redis) { auditFindsDrift(t, redis, of) })
		})
	}
}

func auditFindsDrift(t *testing.T, redis *testkit.Redis, of record.KeyType) {
	s, value := openRedis(t, redis, store.DefaultPrefix), "1767225600123457"
	if of == record.Set {
		value = ""
	}
	var want []record.KeyChange
	for n := range 3000 {
		first, second := fmt.Sprint("d", n%7), fmt.Sprint("e", n%11)
		if of == record.SortedSet { // an event is in one feed
			first, second = fmt.Sprint("d", n), fmt.Sprint("e", n)
		}
		want = append(want, putting(of, fmt.Sprintf("s%04d", n), first, value, second, value))
	}
	head := must(s.Commit(t.Context(), store.Commit{Keys: changing(want...)}))(t).Position
	before := redis.Billed()
	equal(t, "drifts", audit(t, s, want...), nil)
	allowed := 6
	if redis.Upstash != nil || of == record.Hash {
		allowed += len(want) + 9 // it takes no ZUNION of them
	}
	if cost := redis.Billed() - before; cost > allowed {
		t.Errorf("auditing 3,000 sound keys took %d commands", cost)
	}

	// A member that moves leaves every size and the union as they were.
	damage := []record.KeyChange{
		removing(putting(of, "s0001", "d2", value), "d1"), removing(putting(of, "s0002", "d1", value), "d2"),
		removing(putting(of, "s0006"), "d6", "e6"), putting(of, "stray", "x", value),
	}
	drifts := []string{"s0001 [d1] [d2] false", "s0002 [d2] [d1] false", "s0005 [d5 e5] [] true", "s0006 [d6 e6] [] false"}
	if of != record.Set {
		damage, drifts = append(damage, putting(of, "s2000", want[2000].Put[0].Name, "1767225600123458")), append(drifts, fmt.Sprintf("s2000 [%[1]s] [%[1]s] false", want[2000].Put[0].Name))
	}
	must(s.Commit(t.Context(), store.Commit{After: head, Keys: changing(damage...)}))(t)
	redis.Set(t.Context(), "endorse:"+want[5].String(), "text", 0)
	equal(t, "drifts", audit(t, s, append(want, putting(of, "stray"))...), append(drifts, "stray [] [x] false"))
}

func TestAScreeningWithoutChecksumsReadsEachKey(t *testing.T) {
	redis := testkit.StartRedis(t)
	s, set := openRedis(t, redis, store.DefaultPrefix), adding("fern", "a")
	must(s.Commit(t.Context(), store.Commit{Keys: changing(set)}))(t)
	found := store.Screening{Reads: 1, NoChecksums: true}
	testkit.Must(t, s.Screen(t.Context(), &found, []store.Expected{{PublicKey: set.PublicKey, Members: set.Put}}))
	equal(t, "checksums, reads and drifts", []int{redis.Calls("zunion"), redis.Calls("sscan"), len(found.Drifts)}, []int{0, 1, 0})
}

func TestAScreeningReadsOnlyItsSampleUnlessAKeyIsMissing(t *testing.T) {
	redis := testkit.StartRedis(t)
	s := openRedis(t, redis, store.DefaultPrefix)
	var changes []record.KeyChange
	var want []store.Expected
	for n := range 500 {
		changes = append(changes, putting(record.Hash, fmt.Sprint(n), "handle", "a.test"))
		want = append(want, store.Expected{PublicKey: changes[n].PublicKey, Members: changes[n].Put})
	}
	must(s.Commit(t.Context(), store.Commit{Keys: changing(changes...)}))(t)
	found := store.Screening{Reads: 20}
	testkit.Must(t, s.Screen(t.Context(), &found, want))
	equal(t, "reads, reads left and drifts", []int{redis.Calls("hscan"), found.Reads, len(found.Drifts)}, []int{20, 0, 0})
	redis.Del(t.Context(), "endorse:actor:77")
	testkit.Must(t, s.Screen(t.Context(), &found, want))
	equal(t, "drifts", fmt.Sprint(found.Drifts), "[actor:77]")
}

// Each of these leaves a public key wrong, on a store that was complete.
func TestTheDirtyFlagKeepsCompleteAwayUntilItIsCleaned(t *testing.T) {
	deny := func(command string) func(*testing.T, *testkit.Redis, *store.Commit) {
		return func(t *testing.T, redis *testkit.Redis, _ *store.Commit) {
			testkit.Must(t, redis.ACLSetUser(t.Context(), "default", strings.Fields(command)...).Err())
		}
	}
	for name, c := range map[string]struct {
		fault          func(*testing.T, *testkit.Redis, *store.Commit)
		stored, killed bool
	}{
		"the rows are refused":              {fault: deny("-mset"), killed: true},
		"the rows and the dirt are refused": {fault: deny("-mset -set")},
		"the last part is too large": {killed: true, fault: func(_ *testing.T, _ *testkit.Redis, c *store.Commit) {
			large, set := post(1), adding("fern")
			large.Body = strings.Repeat("x", 2<<20)
			for n := range 30_000 {
				set.Put = append(set.Put, record.Member{Name: fmt.Sprint("did:web:member", n)})
			}
			c.Puts, c.Keys = []record.Row{large}, changing(set)
		}},
		"a key holds something else": {stored: true, killed: true, fault: func(t *testing.T, redis *testkit.Redis, _ *store.Commit) {
			redis.Set(t.Context(), "endorse:dids:fern", "text", 0)
		}},
		"the commit says so": {stored: true, killed: true, fault: func(_ *testing.T, _ *testkit.Redis, c *store.Commit) { c.Dirties = true }},
	} {
		t.Run(name, func(t *testing.T) {
			redis := testkit.StartUpstash(t)
			redis.Upstash.Limit.Store(2 << 20)
			s := openRedis(t, redis, store.DefaultPrefix)
			commit := func(c store.Commit) (dirty bool, complete string) {
				c.After, _, _ = s.Head(t.Context())
				c.Complete = true
				must(s.Commit(t.Context(), c))(t)
				return s.Dirty(), redis.Get(t.Context(), "endorse:complete").Val()
			}
			commit(store.Commit{})
			faulty := store.Commit{Complete: true, Keys: changing(adding("fern", "a"))}
			faulty.After, _, _ = s.Head(t.Context())
			c.fault(t, redis, &faulty)
			_, err := s.Commit(t.Context(), faulty)
			equal(t, fmt.Sprint("whether it was stored, with ", err), err == nil, c.stored)
			equal(t, "whether the set was written", redis.SCard(t.Context(), "endorse:dids:fern").Val() > 0, true)
			equal(t, "complete", redis.Get(t.Context(), "endorse:complete").Val(), "")

			testkit.Must(t, redis.ACLSetUser(t.Context(), "default", "+@all").Err())
			if c.killed {
				s = openRedis(t, redis, store.DefaultPrefix)
			}
			equal(t, "the next commit", fmt.Sprintln(commit(store.Commit{})), "true \n")
			dirty := must(s.DirtyFlag(t.Context()))(t)
			commit(store.Commit{Dirties: true})
			equal(t, "cleaning less than all", fmt.Sprintln(commit(store.Commit{Cleans: dirty})), "true \n")
			equal(t, "cleaning the rest", fmt.Sprintln(commit(store.Commit{Cleans: must(s.DirtyFlag(t.Context()))(t)})), "false 1\n")
		})
	}
}
