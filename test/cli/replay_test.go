package cli

import (
	"errors"
	"fmt"
	"syscall"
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

func TestAReplayWithNoDataDirLeavesNothingBehind(t *testing.T) {
	for _, url := range []string{"", testkit.StartRedis(t).URL} {
		temporary, address := t.TempDir(), "127.0.0.1:"+testkit.FreePort(t)
		env := []string{"REDIS_URL=" + url, "ENDORSED_LISTEN=" + address}
		daemon := testkit.Command(t.Context(), t, append(env, "TMPDIR="+temporary), "serve", "--replay", example)
		testkit.Must(t, daemon.Start())
		testkit.Eventually(t, func() error {
			if result := testkit.Run(t, nil, "count", "fern.example", "--url", "http://"+address); result.Stdout != "2\n" {
				return fmt.Errorf("count gives %+v", result)
			}
			return nil
		})
		expect(t, env, words("count fern.example"), 0, "2\n")
		testkit.Equal(t, "temporary folders while it runs", len(namesIn(t, temporary)), 1)
		testkit.Must(t, errors.Join(daemon.Process.Signal(syscall.SIGTERM), daemon.Wait()))
		testkit.Equal(t, "temporary folders afterwards", namesIn(t, temporary), nil)
		testkit.Equal(t, "the working directory", namesIn(t, daemon.Dir), nil)
	}
}
