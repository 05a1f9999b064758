package cli

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tidwall/gjson"

	"endorsed/internal/testing/promised"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// gainsKeys starts a daemon that can write no hash at first. That holds the store at a moment when keys are missing.
func (s *site) gainsKeys(args []string, kinds ...string) *testkit.Daemon {
	s.t.Helper()
	s.do("ACL", "SETUSER", "default", "-hset")
	daemon := testkit.Serve(s.t, s.env, slices.Concat(s.Flags(), args)...)
	s.awaitRefusal(daemon)
	testkit.Equal(s.t, "complete, while keys are missing", s.isComplete(), false)
	s.do("ACL", "SETUSER", "default", "+hset")
	s.expectKeys(daemon.Ready(), kinds...)
	return daemon
}

func TestTheStoreOfEachReleaseGetsEveryKeyByItself(t *testing.T) {
	lexicons := " --lexicons " + lexiconFolder(t, "lexicons", "com.example.note")
	for release, c := range map[string]struct{ flags, kinds string }{
		"format1": {"--labeler " + simnet.DID(0), "dids by feed actor label"},
		"f206b93": {"--labeler " + simnet.DID(99) + lexicons, "dids by feed actor label"},
		"69da684": {"--apps atfund,bsky --labeler " + simnet.DID(99) + lexicons, "dids by actor label"},
	} {
		t.Run(release, func(t *testing.T) {
			s := newSite(t)
			s.redis.Kill()
			unpack(t, release, "dump.rdb", s.redis.Dir)
			s.redis.Start()
			s.gainsKeys(words(c.flags), words(c.kinds)...)
			testkit.Equal(t, "the keys of other kinds", s.keys(promised.Kinds...), s.keys(words(c.kinds)...))
			testkit.Equal(t, "complete, which it must earn again", s.isComplete(), false)
		})
	}
}

func TestACompleteStoreWithOnlyTheSetsOfEndorsersIsNotCompleteUntilItHasTheOtherKeys(t *testing.T) {
	s := newKeySite(t, 3)
	s.lead().Stop()
	for key := range s.keys("by", "feed", "actor", "label") {
		s.do("DEL", "endorse:"+key)
	}
	const rows = "endorse:db:row:m:rows"
	left := gjson.Get(s.redis.Get(t.Context(), rows).Val(), "value").Int()
	left -= s.redis.Del(t.Context(), "endorse:db:row:m:kept", "endorse:db:row:m:label time").Val()
	s.do("SET", rows, fmt.Sprintf(`{"name":"rows","value":%d}`, left))
	testkit.Equal(t, "complete at first", s.isComplete(), true)

	// Without --auto-backfill, a store that was taken to have lost rows would never be complete again.
	daemon := s.gainsKeys(words("--labeler "+s.labeler.DID+" --jetstream-url "+s.stream.URL), promised.Kinds...)
	s.awaitComplete()
	testkit.Must(t, s.compareKeys(daemon, promised.Kinds...))
}
