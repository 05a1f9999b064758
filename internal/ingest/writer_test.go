package ingest_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"endorsed/internal/ingest"
	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

const activities = "org.hypercerts.claim.activity"

func claim(seconds int, did, rkey string, size int) []byte {
	body := fmt.Sprintf(`{"title":"t","shortDescription":"s","createdAt":"2026-01-01T00:00:00Z","extra":%q}`, strings.Repeat("x", size))
	return simnet.Create(at(seconds), did, activities, rkey, body)
}

func TestCommitsShrinkToWhatTheStoreTakes(t *testing.T) {
	redis := testkit.StartUpstash(t)
	n := nodetest.Join(t, redis, node.Config{})
	n.Feed(claim(0, b, "deleted", 200_000))
	redis.Upstash.Limit.Store(100_000)
	frames, want := [][]byte{claim(1, b, "refused", 200_000), simnet.Delete(at(2), b, activities, "deleted")}, sets{}
	for i := range 1500 {
		subject := fmt.Sprintf("s%d.example", i)
		frames, want[subject] = append(frames, endorse(3+i, a, fmt.Sprint("k", i), subject)), []string{a}
	}
	n.Feed(append(frames, claim(2000, b, "fits", 80_000))...)
	expectSets(t, n, want)
	testkit.Equal(t, "activities", n.Counts()[activities], 1)
	testkit.Equal(t, "skips", n.Skips.Counts()["too_large_for_store"], 1)

	// One event, which no batch can divide, changes every set.
	n.Feed(simnet.Account(at(2001), a, "deactivated"))
	expectSets(t, n, sets{})
	testkit.Equal(t, "trouble", n.Status().Reason, "")
}

func TestAPassingRefusalCostsASmallRecordNothing(t *testing.T) {
	redis := testkit.StartUpstash(t)
	n := nodetest.Join(t, redis, node.Config{})
	redis.Upstash.Limit.Store(300)
	fed := make(chan error)
	go func() { fed <- n.TryFeed(t.Context(), endorse(1, a, "k", fern)) }()
	testkit.Eventually(t, func() error {
		if n.Writer.Fault() == nil {
			return errors.New("the writer is not waiting yet")
		}
		return nil
	})
	redis.Upstash.Limit.Store(10 << 20)
	testkit.Must(t, <-fed)
	expectSets(t, n, sets{fern: {a}})
}

func TestLongNamesMakeNoCommitTooLargeToReadBack(t *testing.T) {
	redis := testkit.StartUpstash(t)
	n := nodetest.Join(t, redis, node.Config{})
	long := "did:web:" + strings.Repeat("x", 2000)
	const count = 4000
	var frames [][]byte
	for i := range count {
		frames = append(frames, endorse(i, long, fmt.Sprint(strings.Repeat("k", 500), i), fmt.Sprintf("s%d.example", i)))
	}
	n.Feed(frames...)
	testkit.Equal(t, "sets of a fresh boot", len(nodetest.Join(t, redis, node.Config{}).Sets()), count)
	n.Feed(simnet.Account(at(count), long, "deleted"))
	expectSets(t, n, sets{})
	testkit.Equal(t, "refusals", redis.Upstash.Refused.Load(), 0)
}

func TestACommitThatWaitsWhileTheWriterIsSupersededFails(t *testing.T) {
	n := nodetest.Start(t, node.Config{Role: node.Leader})
	testkit.Must(t, n.Writer.Await())
	_ = n.Writer.Supersede() // which drops the changes before that commit
	if err := n.Writer.Await(); !errors.Is(err, ingest.ErrSuperseded) {
		t.Errorf("the commit ended with %v", err)
	}
}
