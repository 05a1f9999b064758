package cli

import (
	"os"
	"strings"
	"testing"

	"endorsed/internal/testing/testkit"
)

func TestAReplayRefusesAStoreThatHasFollowedAStream(t *testing.T) {
	for name, replayFirst := range map[string]bool{"a new store": false, "a store of replays": true} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			if replayFirst {
				replayed(t, s.env).Stop()
				replayed(t, s.env).Stop()
			}
			daemon := s.serve()
			expectBegun(t, s)
			refused := func() {
				t.Helper()
				before := s.redis.Get(t.Context(), "endorse:db:head").Val()
				expect(t, s.env, []string{"serve", "--replay", example, "--apps", "atfund"}, 2, "has followed a stream")
				testkit.Equal(t, "head", s.redis.Get(t.Context(), "endorse:db:head").Val(), before)
			}
			daemon.Stop()
			refused()

			daemon = s.serve()
			s.author("alder")
			s.settle(daemon)
			daemon.Stop()
			refused()
			// Either mark is enough.
			testkit.Must(t, s.redis.Del(t.Context(), "endorse:db:row:m:began").Err())
			refused()

			s.redis.Stop()
			waiting := testkit.Serve(t, s.env, "--replay", example)
			s.redis.Start()
			testkit.Equal(t, "exit code once Redis is back", waiting.Exited(), 2)
		})
	}
}

func TestAReplayWithNoStoreNamedLeavesNothingBehind(t *testing.T) {
	temporary := t.TempDir()
	left := func() int {
		entries, err := os.ReadDir(temporary)
		testkit.Must(t, err)
		return len(entries)
	}
	daemon := replayed(t, []string{"TMPDIR=" + temporary})
	expect(t, nil, words("count fern.example --listen "+strings.TrimPrefix(daemon.URL, "http://")), 0, "2\n")
	testkit.Equal(t, "stores while it runs", left(), 1)
	testkit.Equal(t, "exit code", daemon.Stop(), 0)
	testkit.Equal(t, "stores afterwards", left(), 0)
}
