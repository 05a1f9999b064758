package ingest_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"endorsed/collector"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// following runs a node on a stream, and returns a function that sends frames
// and counts the commands that they caused.
func following(t *testing.T, config node.Config) (*nodetest.Node, func(last int64, frames ...[]byte) int) {
	n, source := nodetest.Start(t, config), simnet.StartJetstream(t)
	stream := &collector.Jetstream{URLs: []string{source.URL}, Collections: n.Index.Catalog.Streamed(), Sink: n, Skips: n.Skips}
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- stream.Run(ctx) }()
	t.Cleanup(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	send := func(last int64, frames ...[]byte) int {
		before := n.Billed()
		source.Append(frames...)
		awaitStream(t, n, func() bool { return n.Vitals().Cursor == last })
		return n.Billed() - before
	}
	send(at(1), endorse(1, a, "first", "first.example")) // loads the script
	awaitStream(t, n, func() bool { return n.Meta(record.CursorHost) != 0 })
	return n, send
}

func awaitStream(t *testing.T, n *nodetest.Node, done func() bool) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if !done() {
			return fmt.Errorf("still busy at %d", n.Vitals().Cursor)
		}
		return nil
	})
}

func TestALoneEndorsementCostsFewCommands(t *testing.T) {
	n, send := following(t, node.Config{})
	for i, frame := range [][]byte{endorse(2, b, "k", fern), endorse(3, b, "k", moss), simnet.Delete(at(4), b, current, "k")} {
		cost := send(at(2+i), frame)
		t.Logf("change %d: %d commands", i, cost)
		if cost > 15 {
			t.Errorf("%s cost %d commands", frame, cost)
		}
		testkit.Equal(t, "stored cursor", n.Redis.Get(t.Context(), "endorse:cursor").Val(), strconv.FormatInt(at(2+i), 10))
	}
}

func TestStrangersAndReplaysCostNothing(t *testing.T) {
	n, send := following(t, node.Config{})
	frames := [][]byte{endorse(1, a, "first", "first.example")}
	for i := 2; i < 3500; i++ {
		did := simnet.DID(100 + i)
		frames = append(frames, simnet.Identity(at(i), did), simnet.Account(at(i), did, "deactivated"), simnet.Create(at(i), did, profile, "self", `{}`))
	}
	testkit.Equal(t, "commands", send(at(3500), append(frames, simnet.Identity(at(3500), b))...), 0)
	testkit.Equal(t, "stored cursor", n.Meta(record.Cursor), at(1))
	n.Stop()
	testkit.Equal(t, "cursor saved on shutdown", n.Redis.Get(t.Context(), "endorse:cursor").Val(), strconv.FormatInt(at(3500), 10))
}

func TestAnIdleDayCostsFewCommands(t *testing.T) {
	n, send := following(t, node.Config{IdleSave: 20 * time.Millisecond})
	const saves = 10
	before := n.Billed()
	for i := 2; i < 2+saves; i++ {
		send(at(i), simnet.Identity(at(i), b))
		awaitStream(t, n, func() bool { return n.Meta(record.Cursor) == at(i) })
	}
	perSave := n.Billed() - before
	before = n.Billed()
	if err := n.Sweep(t.Context()); err != nil {
		t.Fatal(err)
	}
	// A day has a save every five minutes, and four sweeps that may each trim the log.
	day := (288+4)*perSave/saves + 4*(n.Billed()-before+1)
	t.Logf("an idle day: %d commands", day)
	if day > 3000 {
		t.Fail()
	}
}
