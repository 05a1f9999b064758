package ingest_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/memory"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

const activities = "org.hypercerts.claim.activity"

func claim(seconds int, did, rkey string, size int) []byte {
	body := fmt.Sprintf(`{"title":"t","shortDescription":"s","createdAt":"2026-01-01T00:00:00Z","extra":%q}`, strings.Repeat("x", size))
	return simnet.Create(at(seconds), did, activities, rkey, body)
}

// startRoomy runs a node whose level of memory the test sets.
func startRoomy(t *testing.T) (n *nodetest.Node, setLevel func(memory.Level)) {
	var level atomic.Int64
	n = nodetest.Start(t, node.Config{Level: func() memory.Level { return memory.Level(level.Load()) }})
	return n, func(next memory.Level) { level.Store(int64(next)) }
}

func markComplete(n *nodetest.Node) {
	epoch := record.Epoch(n.Catalog.Scope(), n.Mark(record.Gap))
	n.MustCommit(record.Progress{Mark: record.Mark{Name: record.Complete, Value: epoch}, Reset: true})
}

func hasCompleteKey(t *testing.T, n *nodetest.Node) bool {
	return n.Redis.Exists(t.Context(), "endorse:complete").Val() == 1
}

func TestWhenMemoryIsTightOnlyWhatShrinksOrCountsGoesOn(t *testing.T) {
	n, setLevel := startRoomy(t)
	c, d := simnet.DID(3), simnet.DID(4)
	n.Feed(claim(1, a, "deleted", 0), claim(2, a, "shrunk", 100), claim(3, b, "grown", 0), claim(4, d, "spam", 0))
	markComplete(n)
	before := liveRecords(n)
	setLevel(memory.Tight)

	n.Feed(claim(1, a, "deleted", 0), simnet.Delete(at(5), a, activities, "deleted"), claim(6, a, "shrunk", 0), endorse(7, a, "k", fern))
	n.Feed(simnet.Delete(at(7), a, activities, "unseen"))
	testkit.Equal(t, "accounts passed over by a replay, deletes and a smaller edit", n.PassedOver(), 0)
	n.Feed(claim(8, b, "grown", 100), claim(9, c, "new", 0), endorse(10, c, "k", fern), claim(11, d, "more", 0))
	seen := record.Mark{Name: record.Seen(syntax.DID(a)), Value: 7}
	n.MustCommit(record.Block{DID: syntax.DID(d), Blocked: true}, record.Progress{Mark: seen})

	after := liveRecords(n)
	testkit.Equal(t, "records", len(after), 4)
	testkit.Equal(t, "the edit that grew", after[uri(b, activities, "grown")], before[uri(b, activities, "grown")])
	testkit.Equal(t, "whether the smaller edit is stored", after[uri(a, activities, "shrunk")] != before[uri(a, activities, "shrunk")], true)
	expectSets(t, n, sets{fern: {a, c}})
	testkit.Equal(t, "seen mark", n.Mark(seen.Name), 7)
	testkit.Equal(t, "position", n.Position(), at(11))
	testkit.Equal(t, "skips", n.Skips.Counts()["memory_ceiling"], 3)
	testkit.Equal(t, "accounts passed over, but for the blocked one", n.Vitals().Ceiling.PassedOver, 2)
	testkit.Equal(t, "the key, as no count is too low", hasCompleteKey(t, n), true)
}

func TestAFloodThatIsPassedOverCostsNoCommits(t *testing.T) {
	n, setLevel := startRoomy(t)
	setLevel(memory.Tight)
	write := func(i int) record.Change {
		return record.Write{Ref: record.NewRef(syntax.DID(a), activities, syntax.RecordKey(fmt.Sprint("k", i))), Rev: syntax.TID(simnet.TID(at(i))), CID: "bafyreiexample", Body: "{}"}
	}
	n.MustCommit(write(0))
	before, _ := n.Head()
	for i := range 20 {
		n.MustCommit(write(1 + i))
	}
	after, _ := n.Head()
	testkit.Equal(t, "head", after, before)
}

func TestWhenMemoryIsFullNothingIsAddedAndCountsAreNotComplete(t *testing.T) {
	n, setLevel := startRoomy(t)
	n.Feed(endorse(1, a, "k", fern), endorse(2, a, "m", moss))
	markComplete(n)
	setLevel(memory.Full)
	n.Feed(simnet.Delete(at(3), a, current, "m"), simnet.Delete(at(3), b, current, "unseen"))
	testkit.Equal(t, "the key after deletes", hasCompleteKey(t, n), true)

	n.Feed(endorse(4, b, "k", fern))
	expectSets(t, n, sets{fern: {a}})
	testkit.Equal(t, "known accounts", len(n.Actors()), 1)
	testkit.Equal(t, "the key after a lost endorsement", hasCompleteKey(t, n), false)
	testkit.Equal(t, "whether every repo is to be read again", n.Mark(record.Gap) > n.Mark(record.GapCovered), true)
}

func TestReopeningOwesWhatWasPassedOver(t *testing.T) {
	n, setLevel := startRoomy(t)
	n.Feed(endorse(1, a, "k", fern), endorse(2, b, "k", fern))
	settle(n, a)
	settle(n, b)
	setLevel(memory.Tight)
	n.Feed(claim(3, a, "new", 0), simnet.Create(at(4), b, profile, "self", `{}`))
	n.MustCommit(record.Reopen{DID: syntax.DID(a)}, record.Reopen{DID: syntax.DID(b)})
	testkit.Equal(t, "debts", []record.Debts{actor(n, a).Owed, actor(n, b).Owed}, []record.Debts{record.OweRepo, record.OweRefetch})
	testkit.Equal(t, "accounts passed over", n.PassedOver(), 0)
}

func TestALabelWaitsForRoomAndHoldsNobodyUp(t *testing.T) {
	n, setLevel := startRoomy(t)
	setLevel(memory.Tight)
	label := record.Label{Src: "did:web:labeler.example", URI: a, Val: "spam", At: 1}
	impatient, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := n.Commit(impatient, label); err == nil {
		t.Fatal("the label was taken")
	}
	stored := make(chan error)
	go func() { stored <- n.Commit(t.Context(), label) }()
	n.Feed(endorse(1, a, "k", fern))
	setLevel(memory.Roomy)
	testkit.Must(t, <-stored)
	_, held := n.StoredLabel(label)
	testkit.Equal(t, "whether it is held", held, true)
}
