package ingest_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/normalize"
	"endorsed/store"
)

// history is what a few accounts really did, in order. Few keys and subjects make it collide often.
func history(rng *rand.Rand) (frames [][]byte) {
	subjects := []string{`"fern.example"`, `"https://Fern.example/x"`, `"moss.example."`, `"did:web:reed.example"`, `"not a subject"`, `42`}
	gone := map[string]bool{}
	for second := 1; second <= 250; second++ {
		did, rkey := simnet.DID(rng.IntN(10)), fmt.Sprint("k", rng.IntN(3))
		collection, field := legacy, "uri"
		if rng.IntN(2) == 0 {
			collection, field = current, "subject"
		}
		switch roll := rng.IntN(100); {
		case gone[did]:
		case roll < 60:
			frames = append(frames, simnet.Update(at(second), did, collection, rkey, fmt.Sprintf(`{%q:%s}`, field, subjects[rng.IntN(len(subjects))])))
		case roll < 85:
			frames = append(frames, simnet.Delete(at(second), did, collection, rkey))
		case roll < 99:
			frames = append(frames, simnet.Account(at(second), did, []string{"", "", "", "deactivated", "takendown"}[rng.IntN(5)]))
		default:
			frames, gone[did] = append(frames, simnet.Account(at(second), did, "deleted")), true
		}
	}
	return frames
}

// garbled has every frame at least once, in any order.
func garbled(rng *rand.Rand, frames [][]byte) [][]byte {
	mixed := slices.Clone(frames)
	for range len(frames) / 3 {
		mixed = append(mixed, frames[rng.IntN(len(frames))])
	}
	rng.Shuffle(len(mixed), func(i, j int) { mixed[i], mixed[j] = mixed[j], mixed[i] })
	return mixed
}

// feedWithInterruptions cuts the writer off at random moments. Like a stream, it
// then replays what was not acknowledged.
func feedWithInterruptions(t *testing.T, rng *rand.Rand, n *nodetest.Node, frames [][]byte) {
	for piece := range slices.Chunk(frames, 15+rng.IntN(30)) {
		if rng.IntN(3) == 0 {
			cut, cancel := context.WithTimeout(t.Context(), time.Duration(rng.IntN(3000))*time.Microsecond)
			_ = n.TryFeed(cut, piece[:rng.IntN(len(piece))]...)
			cancel()
			_ = n.Redis.ClientKillByFilter(t.Context(), "TYPE", "normal").Err()
		}
		if err := n.TryFeed(t.Context(), piece...); err != nil {
			t.Error(err)
		}
	}
}

func TestAnyOrderFromTwoWritersEndsAsTheModel(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			frames := history(rand.New(rand.NewPCG(seed, 0)))
			var model simnet.Model
			model.Apply(frames...)
			want := model.Endorsements(normalize.Subject)
			if len(want) == 0 {
				t.Fatal("the history endorses nothing")
			}

			first := nodetest.Start(t, node.Config{})
			second := nodetest.Join(t, first.Redis, node.Config{})
			var writers sync.WaitGroup
			for i, n := range []*nodetest.Node{first, second} {
				rng := rand.New(rand.NewPCG(seed, uint64(i+1)))
				writers.Go(func() { feedWithInterruptions(t, rng, n, garbled(rng, frames)) })
			}
			writers.Wait()

			for _, n := range []*nodetest.Node{first, second, nodetest.Join(t, first.Redis, node.Config{})} {
				testkit.Eventually(t, func() error { return n.CatchUp(t.Context()) })
				expectSets(t, n, want)
				testkit.Equal(t, "records", liveRecords(n), model.Records())
			}
			expectEachEventOnce(t, first)
		})
	}
}

// expectEachEventOnce replays the log: every event must change something, and together they must give the rows.
func expectEachEventOnce(t *testing.T, n *nodetest.Node) {
	replayed := map[string]string{}
	for _, event := range loggedEvents(t, n) {
		held := replayed[event.URI]
		if (held == "") != (event.Op == record.Create) || (held == string(event.CID)) != (event.Op == record.Delete) {
			t.Fatalf("%+v does not follow from %q", event, held)
		}
		replayed[event.URI] = string(event.CID)
		if event.Op == record.Delete {
			delete(replayed, event.URI)
		}
	}
	stored := map[string]string{}
	for _, actor := range n.Actors() {
		for ref, held := range n.Versions(actor.DID) {
			if held.CID != "" {
				stored[ref.URI] = string(held.CID)
			}
		}
	}
	testkit.Equal(t, "records by the log", replayed, stored)
}

func TestTheEmbeddedStoreEndsAsTheModel(t *testing.T) {
	rng, dir := rand.New(rand.NewPCG(1, 0)), t.TempDir()
	frames := append(history(rng), simnet.Generate(1, 2000, 50)...)
	var model simnet.Model
	model.Apply(frames...)
	for _, feed := range [][][]byte{garbled(rng, frames), nil} { // the second time is a fresh boot
		s, err := store.OpenFile(dir)
		if err != nil {
			t.Fatal(err)
		}
		n := nodetest.On(t, s, node.Config{})
		n.Feed(feed...)
		testkit.Equal(t, "sets", n.Sets(), model.Endorsements(normalize.Subject))
		testkit.Equal(t, "records", liveRecords(n), model.Records())
		n.Stop()
	}
}
