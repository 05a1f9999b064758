package ingest_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/app"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

var sembleAlone = nodetest.CatalogOf(app.Choice{Apps: []string{"semble"}})

func sweep(t *testing.T, n *nodetest.Node, c *clock) {
	t.Helper()
	c.advance(record.Retention + time.Minute)
	if err := n.Sweep(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestASweepKeepsTheAccountOfUnindexedRecords(t *testing.T) {
	var c clock
	whole := nodetest.Start(t, node.Config{Now: c.now})
	whole.Feed(endorse(1, a, "k", fern), simnet.Account(at(2), a, "takendown"))
	narrow := nodetest.Join(t, whole.Redis, node.Config{Catalog: sembleAlone, Now: c.now})
	whole.Feed(endorse(3, b, "k", fern)) // one that it learns of from the log
	if err := narrow.CatchUp(t.Context()); err != nil {
		t.Fatal(err)
	}
	sweep(t, narrow, &c)
	testkit.Equal(t, "accounts", len(narrow.Actors()), 2)
	expectSets(t, nodetest.Join(t, whole.Redis, node.Config{}), sets{fern: {b}})
}

func TestADeletionErasesUnindexedRecordsInPiecesAndThenCostsNothing(t *testing.T) {
	dir := t.TempDir()
	redis := nodetest.Start(t, node.Config{}).Redis
	for name, open := range map[string]func() (*store.Store, error){
		"file":  func() (*store.Store, error) { return store.OpenFile(dir) },
		"redis": func() (*store.Store, error) { return store.OpenRedis(redis.URL, store.DefaultPrefix) },
	} {
		start := func(config node.Config) *nodetest.Node {
			s, err := open()
			if err != nil {
				t.Fatal(err)
			}
			return nodetest.On(t, s, config)
		}
		const neighbour = "did:web:a.example.org" // its keys begin as the deleted account's do
		frames := [][]byte{endorse(1, neighbour, "k", fern)}
		for i := range 5000 { // more than one commit erases
			frames = append(frames, endorse(9, "did:web:a.example", fmt.Sprint("k", i), moss)) // by a clock that ran ahead
		}
		n := start(node.Config{})
		n.Feed(frames...)
		n.Stop()

		n = start(node.Config{Catalog: sembleAlone})
		deletion := simnet.Account(at(2), "did:web:a.example", "deleted")
		n.Feed(deletion)
		n.Feed(deletion)
		testkit.Equal(t, name+": unindexed records", n.Snapshot().UnindexedOf("did:web:a.example"), nil)
		n.Feed(simnet.Account(at(3), "did:web:a.example", ""))
		n.Stop()

		n = start(node.Config{})
		n.Feed(frames[1])
		testkit.Equal(t, name+": sets", n.Sets(), sets{fern: {neighbour}})
		n.Stop()
	}
}

func TestAnAccountGoesWithAllThatWasKeptBecauseItWasKnown(t *testing.T) {
	var c clock
	catalog := nodetest.CatalogOf(app.Choice{KnownOnly: []string{current}})
	n := nodetest.Start(t, node.Config{Catalog: catalog, Now: c.now})
	frames := [][]byte{endorse(1, b, "k", fern), simnet.Create(at(1), a, legacy, "k", `{"uri":"fern.example"}`)}
	for i := range 5000 { // more than one commit erases
		frames = append(frames, endorse(2, a, fmt.Sprint("k", i), moss))
	}
	n.Feed(frames...)
	sweep(t, n, &c)
	expectSets(t, n, sets{fern: {a}, moss: {a}})

	n.Feed(simnet.Delete(at(3), a, legacy, "k"))
	sweep(t, n, &c)
	expectSets(t, n, nil)
	testkit.Equal(t, "rows", n.Redis.Keys(t.Context(), "endorse:db:row:[ra]:*").Val(), nil)
	_, known := n.Actor(syntax.DID(a))
	testkit.Equal(t, "known", known, false)
}

func TestErasingUnindexedRecordsSearchesNoStore(t *testing.T) {
	whole := nodetest.Start(t, node.Config{})
	var frames [][]byte
	var deletions []record.Change
	for i := range 30 {
		frames = append(frames, endorse(1, simnet.DID(i), "k", fern))
		deletions = append(deletions, record.AccountEvent{DID: syntax.DID(simnet.DID(i)), Status: record.Deleted, Stamp: record.Stamp{At: at(2)}})
	}
	whole.Feed(frames...)
	whole.Stop()
	narrow := nodetest.Join(t, whole.Redis, node.Config{Catalog: sembleAlone})
	scans := whole.Redis.Calls("scan")
	narrow.MustCommit(deletions[1:]...)
	testkit.Equal(t, "scans", whole.Redis.Calls("scan"), scans)
	testkit.Equal(t, "records", len(whole.Redis.Keys(t.Context(), "endorse:db:row:r:*").Val()), 1)
}
