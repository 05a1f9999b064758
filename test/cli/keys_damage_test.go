package cli

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/tidwall/gjson"

	"endorsed/internal/testing/promised"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// damages each spoil one key of a kind, given one of its members, and return its name. A name of "" means that the kind cannot have it.
var damages = map[string]func(s *site, kind, key, member string) string{
	"a missing key": func(s *site, _, key, _ string) string {
		s.do("DEL", "endorse:"+key)
		return key
	},
	"a missing member": func(s *site, kind, key, member string) string {
		s.do(byType(kind, "SREM", "ZREM", "HDEL"), "endorse:"+key, member)
		return key
	},
	"an extra member": func(s *site, kind, key, _ string) string { return s.put(kind, key, "extra") },
	"a wrong value": func(s *site, kind, key, member string) string {
		switch kind {
		case "actor":
			return s.put(kind, key, member)
		case "feed":
			s.do("ZINCRBY", "endorse:"+key, 1, member) // the least that a score can be off
			return key
		}
		return ""
	},
	"a string": func(s *site, _, key, _ string) string {
		s.do("SET", "endorse:"+key, "text")
		return key
	},
	"the same members in another type": func(s *site, kind, key, _ string) string {
		members := s.keys(kind)[key]
		s.do("DEL", "endorse:"+key)
		for member := range members {
			s.put(byType(kind, "actor", "by", "feed"), key, member)
		}
		return key
	},
	"a stray key": func(s *site, kind, _, member string) string { return s.put(kind, kind+":"+simnet.DID(50), member) },
	"a stray string": func(s *site, kind, _, _ string) string {
		s.do("SET", "endorse:"+kind+":"+simnet.DID(51), "text")
		return kind + ":" + simnet.DID(51)
	},
}

func byType[T any](kind string, set, sortedSet, hash T) T {
	switch kind {
	case "feed":
		return sortedSet
	case "actor":
		return hash
	}
	return set
}

// put adds a member as a kind's type has them, with 1 for a score or a value.
func (s *site) put(kind, key, member string) string {
	name := "endorse:" + key
	s.do(byType(kind, []any{"SADD", name, member}, []any{"ZADD", name, 1, member}, []any{"HSET", name, member, 1})...)
	return key
}

// newDamageSite has a complete store in which each kind has keys of more than one member, and no daemon.
func newDamageSite(t *testing.T) (s *keySite, sound promised.Keys) {
	s = newKeySite(t, len(damages))
	for n, a := range s.authors {
		next := (n + 1) % len(s.authors)
		s.publish(a.Put(activities, "more", activityBody), a.Put(endorsements, "more", fmt.Sprintf(`{"subject":"site%d.example"}`, next)))
		s.label(simnet.Label{URI: string(a.DID), Val: fmt.Sprint("value", n)})
	}
	daemon := s.lead()
	s.expectKeys(daemon, promised.Kinds...)
	daemon.Stop()
	return s, s.keys(promised.Kinds...)
}

// damage spoils the nth key of a kind.
func (s *site) damage(sound promised.Keys, how, kind string, n int) string {
	key := slices.Sorted(maps.Keys(promised.Only(sound, kind)))[n]
	return damages[how](s, kind, key, slices.Min(slices.Collect(maps.Keys(sound[key]))))
}

// isSound also counts the keys, since one of another type is not read.
func (s *site) isSound(sound promised.Keys) error {
	for _, name := range s.redis.Keys(s.t.Context(), "endorse:?[^b]*:*").Val() {
		key := name[len("endorse:"):]
		if sound[key] == nil || s.redis.Type(s.t.Context(), name).Val() == "string" {
			return fmt.Errorf("%s is still there", name)
		}
	}
	return promised.Compare(s.keys(promised.Kinds...), sound)
}

func TestVerifyReportsAndBackfillRepairsEachDamageToEachKindOfKey(t *testing.T) {
	s, sound := newDamageSite(t)
	s.job(words("verify"), 0)
	var damaged []string
	for _, kind := range promised.Kinds {
		for n, how := range slices.Sorted(maps.Keys(damages)) {
			if key := s.damage(sound, how, kind, n); key != "" {
				damaged = append(damaged, key)
			}
		}
	}
	spoiled := s.keys(promised.Kinds...)
	var reported []string
	for _, d := range gjson.Get(expect(t, s.env, append(words("verify --json"), s.Flags()...), 1).Stdout, "differences").Array() {
		reported = append(reported, map[string]string{"set": "dids:"}[d.Get("kind").Str]+d.Get("subject").Str)
	}
	testkit.Equal(t, "the keys that verify reports", slices.Sorted(slices.Values(reported)), slices.Sorted(slices.Values(damaged)))
	testkit.Equal(t, "the keys after verify", s.keys(promised.Kinds...), spoiled)
	s.job(words("backfill"), 0)
	testkit.Must(t, s.isSound(sound))
	s.job(words("verify"), 0)
	testkit.Equal(t, "complete", s.isComplete(), true)
}

// One damage at a time, since the first that a start finds has it repair them all.
func TestAStartRepairsEachDamageToEachKindOfKeyInASmallStore(t *testing.T) {
	s, sound := newDamageSite(t)
	for _, kind := range promised.Kinds {
		for n, how := range slices.Sorted(maps.Keys(damages)) {
			if s.damage(sound, how, kind, n) == "" {
				continue
			}
			if s.isSound(sound) == nil {
				t.Fatalf("%s did no harm to a key of the kind %s", how, kind)
			}
			t.Log(how, "to a key of the kind", kind)
			daemon := s.serve("--labeler", s.labeler.DID)
			testkit.Eventually(t, func() error { return s.isSound(sound) })
			daemon.Stop()
		}
	}
}

func TestASetThatBecameASortedSetIsFoundWhenNothingElseIsWrong(t *testing.T) {
	s := newKeySite(t, 1)
	s.lead().Stop()
	sound := s.keys(promised.Kinds...)
	s.do("ZUNIONSTORE", "endorse:dids:fern.example", 1, "endorse:dids:fern.example")
	s.job(words("verify"), 1, "fern.example")
	s.job(words("backfill"), 0)
	testkit.Must(t, s.isSound(sound))
}
