package cli

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

func TestTheDefaultHostsBeginWithV2(t *testing.T) {
	var paths []string
	help := expect(t, nil, words("serve --help"), 0).Stdout
	for _, match := range regexp.MustCompile(`wss://[\w.-]+(/[\w./]+)`).FindAllStringSubmatch(help, -1) {
		paths = append(paths, match[1])
	}
	testkit.Equal(t, "paths", paths, []string{simnet.V2Path, simnet.V2Path, "/subscribe", "/subscribe", "/subscribe"})
}

func TestDoctorTellsAV2HostFromAV1HostBehindItsPath(t *testing.T) {
	frame := simnet.Identity(1_767_225_600_000_000, simnet.DID(1))
	expect(t, nil, words("doctor --jetstream-url "+simnet.StartJetstreamV2(t, frame).URL), 0, " answers")
	wrong := strings.Replace(simnet.StartJetstream(t, frame).URL, "/subscribe", simnet.V2Path, 1)
	expect(t, nil, words("doctor --jetstream-url "+wrong), 1, "another Jetstream version")
}

func TestALabelerThatSignsAsAnotherShows(t *testing.T) {
	network := pdsnet.New(t)
	labeler, label := declaredLabeler(t, network), simnet.Label{URI: simnet.DID(1), Val: "good"}
	labeler.SignAs(simnet.DID(98))
	labeler.Emit(label)
	flags, cause := append(network.Flags(), "--labeler", labeler.DID), "the source is another DID, "+simnet.DID(98)
	expect(t, nil, append(words("doctor"), flags...), 1, cause)

	daemon := testkit.Serve(t, nil, flags...).Ready()
	awaitHealth := func(want, fault string) {
		testkit.Eventually(t, func() error {
			var health status.Health
			err := daemon.Get("/health", &health)
			for _, got := range health.Labelers {
				if health.Status == want && got.Fault == fault {
					return nil
				}
			}
			return fmt.Errorf("got %+v, %w", health, err)
		})
	}
	awaitHealth("degraded", "its labels are refused, 1 in a row: "+cause)
	expect(t, nil, words("status --url "+daemon.URL), 0, cause)
	labeler.SignAs(labeler.DID)
	labeler.Emit(label)
	awaitHealth("ok", "")
}

func TestDoctorProbesAFirehose(t *testing.T) {
	firehose := simnet.StartFirehose(t)
	doctor := func(code int, url string, texts ...string) string {
		return expect(t, nil, words("doctor --allow-private-network --jetstream-url "+url), code, texts...).Stdout
	}
	doctor(0, firehose.URL, "warn  jetstream", "has sent nothing")
	firehose.Emit(time.Now().UnixMicro(), "#identity", map[string]any{"did": simnet.DID(1)})
	if output := doctor(0, firehose.URL, " answers"); strings.Contains(output, "warn") {
		t.Errorf("a sound firehose has a warning:\n%s", output)
	}
	doctor(2, firehose.URL+","+simnet.StartJetstream(t).URL, "a firehose must be the only URL")
	expect(t, nil, words("doctor --jetstream-url "+firehose.URL), 0, "warn  firehose", "without --allow-private-network")
}

func TestOneFrameOfAWrongURLDegradesTheDaemon(t *testing.T) {
	firehose := simnet.StartFirehose(t)
	daemon := testkit.Serve(t, nil, "--jetstream-url", strings.Replace(firehose.URL, simnet.FirehosePath, "/subscribe", 1)).Ready()
	testkit.Eventually(t, func() error {
		if firehose.Connections() == 0 {
			return fmt.Errorf("no connection after %d dials", len(firehose.Dials()))
		}
		return nil
	})
	firehose.Emit(time.Now().UnixMicro(), "#identity", map[string]any{"did": simnet.DID(1)})
	testkit.Eventually(t, func() error {
		var health status.Health
		if err := daemon.Get("/health", &health); health.Status != "degraded" || !strings.Contains(health.Stream.Fault, "cannot be decoded") {
			return fmt.Errorf("got %+v, %w", health, err)
		}
		return nil
	})
}

func TestRecordsThatAFirehoseLeavesOutAreFetchedFromStrangersToo(t *testing.T) {
	network, firehose := pdsnet.New(t), simnet.StartFirehose(t)
	daemon := testkit.Serve(t, nil, append(network.Flags(), "--relay-url=", "--auto-backfill", "--jetstream-url", firehose.URL)...).Ready()
	for i, spoiled := range []map[string]any{{"blocks": simnet.CAR()}, {"tooBig": true, "ops": []any{}}} {
		author := network.NewAccount(network.NewPDS(), fmt.Sprintf("author%d.test", i))
		put := author.Put("fund.at.endorse", "k", `{"uri":"fern.example"}`)
		op := simnet.Op{Action: "create", Path: "fund.at.endorse/k", Block: []byte("left out")}
		commit := simnet.RepoCommit(put.Rev.Time().UnixMicro(), string(author.DID), op)
		maps.Copy(commit, spoiled)
		firehose.Emit(time.Now().UnixMicro(), "#commit", commit)
		expectCount(t, daemon, "fern.example", i+1)
	}
}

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
			// Either row of metadata is enough.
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
