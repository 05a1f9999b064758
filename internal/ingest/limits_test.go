package ingest_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/ingest"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

func TestABlockErasesAndRefusesUntilLifted(t *testing.T) {
	n := nodetest.Start(t, node.Config{})
	n.Feed(endorse(1, a, "k", fern), endorse(2, b, "k", fern))
	settle(n, a)
	n.MustCommit(record.Block{DID: syntax.DID(a), Blocked: true})
	n.Feed(endorse(3, a, "m", moss))
	expectSets(t, n, sets{fern: {b}})
	testkit.Equal(t, "rows", len(n.Versions(syntax.DID(a))), 0)
	testkit.Equal(t, "unwanted", n.Unwanted(listed(4, "k", fern)), true)

	n.MustCommit(record.Block{DID: syntax.DID(a)})
	testkit.Equal(t, "work", actor(n, a).Task.Work, record.FirstWork)
	n.MustCommit(listed(4, "k", fern))
	expectSets(t, n, sets{fern: {a, b}})
}

func TestAFullAuthorCanStillEditAndDelete(t *testing.T) {
	n := nodetest.Start(t, node.Config{Limits: ingest.Limits{Records: 2}})
	n.Feed(endorse(1, a, "k1", "1.example"), endorse(2, a, "k2", "2.example"), endorse(3, a, "k3", "3.example"), endorse(4, b, "k", fern))
	n.Feed(endorse(5, a, "k1", moss), simnet.Delete(at(6), a, current, "k2"))
	expectSets(t, n, sets{moss: {a}, fern: {b}})
	testkit.Equal(t, "skips", n.Skips.Counts()["author_over_size_limit"], 1)
	testkit.Equal(t, "unwanted", n.Unwanted(listed(7, "k3", fern)), true)
}

func TestInventedWordsCountTowardsAnAuthorsBytes(t *testing.T) {
	n := nodetest.Start(t, node.Config{Limits: ingest.Limits{Bytes: 5000}})
	activity := func(did string, i int, title string) []byte {
		return simnet.Create(at(i), did, "org.hypercerts.claim.activity", fmt.Sprint("k", i),
			fmt.Sprintf(`{"title":"t","shortDescription":%q,"createdAt":"2026-01-01T00:00:00Z"}`, title))
	}
	for i := range 10 {
		var invented []string
		for word := range 40 {
			invented = append(invented, fmt.Sprintf("w%dx%d", i, word))
		}
		n.Feed(activity(a, i, strings.Join(invented, " ")), activity(b, i, strings.Repeat("plain ", 40)))
	}
	testkit.Equal(t, "records", []int{len(n.Versions(syntax.DID(a))), len(n.Versions(syntax.DID(b)))}, []int{6, 10})
}

func TestABlockDoesNotOvertakeAnEarlierUnblock(t *testing.T) {
	n, did := nodetest.Start(t, node.Config{}), syntax.DID(a)
	for range 20 {
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		_ = n.Commit(impatient, record.Block{DID: did}) // it may be stored after its caller has given up
		cancel()
		n.MustCommit(record.Block{DID: did, Blocked: true})
		n.MustCommit()
		testkit.Equal(t, "blocked", actor(n, a).Blocked, true)
	}
}
