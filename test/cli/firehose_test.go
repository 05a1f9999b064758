package cli

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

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
