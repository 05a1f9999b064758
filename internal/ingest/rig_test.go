package ingest_test

import (
	"fmt"
	"maps"
	"sync/atomic"
	"testing"
	"time"

	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

const (
	legacy  = "fund.at.endorse"
	current = "fund.at.graph.endorse"
	profile = "app.bsky.actor.profile"

	fern, moss = "fern.example", "moss.example"
	// start is 2026-01-01, and at counts seconds from it.
	start = 1_767_225_600_000_000
)

var a, b = simnet.DID(1), simnet.DID(2)

func at(seconds int) int64 { return start + int64(seconds)*1e6 }

func uri(did, rkey string) string { return "at://" + did + "/" + current + "/" + rkey }

func endorse(seconds int, did, rkey, subject string) []byte {
	return simnet.Create(at(seconds), did, current, rkey, fmt.Sprintf(`{"subject":%q}`, subject))
}

type sets = map[string][]string

// expectSets checks both Redis and the index.
func expectSets(t *testing.T, n *nodetest.Node, want sets) {
	t.Helper()
	public, err := n.Redis.Sets()
	if err != nil {
		t.Fatal(err)
	}
	testkit.Equal(t, "public sets", public, want)
	testkit.Equal(t, "indexed sets", n.Sets(), want)
	for subject, members := range want {
		testkit.Equal(t, "count of "+subject, n.Count(subject), len(members))
	}
}

// liveRecords returns the CID of each live record of a visible account.
func liveRecords(n *nodetest.Node) map[string]string {
	live := map[string]string{}
	for _, actor := range n.Actors() {
		for ref, held := range n.Versions(actor.DID) {
			live[ref.URI] = string(held.CID)
		}
		maps.DeleteFunc(live, func(uri, cid string) bool {
			return cid == "" || !actor.Visible() && record.Ref{URI: uri}.DID() == actor.DID
		})
	}
	return live
}

func loggedEvents(t *testing.T, n *nodetest.Node) (events []record.Event) {
	t.Helper()
	entries, err := n.Store.Log(t.Context(), record.Position{}, 1<<20)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		summary, err := entry.Summary()
		if err != nil {
			t.Fatal(err)
		}
		events = append(events, summary.Events...)
	}
	return events
}

// A clock stands at start until it is moved.
type clock struct{ elapsed atomic.Int64 }

func (c *clock) now() time.Time          { return time.UnixMicro(start).Add(time.Duration(c.elapsed.Load())) }
func (c *clock) advance(d time.Duration) { c.elapsed.Add(int64(d)) }
