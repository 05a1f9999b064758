package ingest_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

func TestAnUpdateMovesAnEndorsementAndADeleteEndsIt(t *testing.T) {
	n := nodetest.Start(t, node.Config{})
	n.Feed(simnet.Create(at(1), a, legacy, "k1", `{"uri":"fern.example"}`))
	expectSets(t, n, sets{fern: {a}})
	n.Feed(simnet.Update(at(2), a, legacy, "k1", `{"uri":"moss.example"}`))
	expectSets(t, n, sets{moss: {a}})
	n.Feed(simnet.Delete(at(3), a, legacy, "k1"))
	expectSets(t, n, nil)

	last := loggedEvents(t, n)[2]
	if last.Op != record.Delete || last.Subject != moss || last.Removed != `{"$type":"fund.at.endorse"}` {
		t.Fatalf("the delete was logged as %+v", last)
	}
}

func TestAMemberLeavesWithTheirLastRecord(t *testing.T) {
	n := nodetest.Start(t, node.Config{})
	n.Feed(simnet.Create(at(1), a, legacy, "k", fmt.Sprintf(`{"uri":%q}`, b)), endorse(2, a, b, b))
	expectSets(t, n, sets{b: {a}})
	n.Feed(simnet.Delete(at(3), a, legacy, "k"))
	expectSets(t, n, sets{b: {a}})
	n.Feed(simnet.Delete(at(4), a, current, b))
	expectSets(t, n, nil)
}

func TestAnEditThatIsUndoneOutranksTheEditBetween(t *testing.T) {
	n := nodetest.Start(t, node.Config{})
	for _, frame := range [][]byte{endorse(1, a, "k", fern), endorse(3, a, "k", fern), endorse(2, a, "k", moss)} {
		n.Feed(frame)
	}
	expectSets(t, n, sets{fern: {a}})
	testkit.Equal(t, "events", len(loggedEvents(t, n)), 1)
}

func TestABadVersionReplacesAGoodOne(t *testing.T) {
	huge := fmt.Sprintf(`{"subject":"fern.example","pad":%q}`, strings.Repeat("x", 1<<20))
	for i, body := range []string{`{"subject":42}`, `{"subject":"a b"}`, `{}`, `[]`, `null`, huge} {
		n := nodetest.Start(t, node.Config{})
		n.Feed(endorse(1, a, "k", fern), simnet.Update(at(2), a, current, "k", body), endorse(3, b, "k", moss))
		expectSets(t, n, sets{moss: {b}})
		testkit.Equal(t, fmt.Sprint("skips of body ", i), n.Skips.Counts()["invalid_record"], 1)
	}
}

func TestSortAtIsHeldBackAndStored(t *testing.T) {
	var c clock
	n := nodetest.Start(t, node.Config{Now: c.now})
	dated := func(rkey, createdAt string) []byte {
		return simnet.Create(at(1), a, current, rkey, fmt.Sprintf(`{"subject":"x","createdAt":%q}`, createdAt))
	}
	n.Feed(dated("past", "2020-01-01T00:00:00Z"), dated("future", "2999-01-01T00:00:00Z"), dated("junk", "yesterday"))
	c.advance(time.Hour)
	booted := nodetest.Join(t, n.Redis, node.Config{Now: c.now})
	for rkey, want := range map[string]int64{"past": 1_577_836_800_000_000, "future": at(300), "junk": at(0)} {
		testkit.Equal(t, rkey, booted.Snapshot().Entry(uri(a, rkey)).SortAt(), want)
	}
}

func listed(seconds int, rkey, subject string) record.Write {
	w := record.Write{Ref: record.Ref{URI: uri(a, rkey)}, Rev: syntax.TID(simnet.TID(at(seconds))), Backfilled: true}
	if subject != "" {
		w.Body = fmt.Sprintf(`{"subject":%q}`, subject)
		w.CID = syntax.CID(simnet.CID([]byte(w.Body)))
	}
	return w
}

func TestAListingWinsATieButNotAgainstANewerEvent(t *testing.T) {
	n := nodetest.Start(t, node.Config{})
	n.Feed(endorse(5, a, "tie", "wrong.example"), endorse(6, a, "newer", moss), endorse(7, a, "kept", "kept.example"))
	n.MustCommit(listed(5, "tie", fern), listed(5, "newer", "stale.example"), listed(5, "kept", ""))
	expectSets(t, n, sets{fern: {a}, moss: {a}, "kept.example": {a}})
}

func TestAReplayCannotBringBackWhatAListingDidNotFind(t *testing.T) {
	n := nodetest.Start(t, node.Config{})
	found := listed(5, "k", fern)
	n.MustCommit(found, record.Resynced{Before: record.Actor{DID: syntax.DID(a)}, Sync: &record.Sync{Rev: found.Rev}})
	n.Feed(endorse(4, a, "gone", "gone.example"), endorse(6, a, "new", moss))
	expectSets(t, n, sets{fern: {a}, moss: {a}})
}

func TestATombstoneOutlastsAnyReplayAndThenGoes(t *testing.T) {
	var c clock
	n := nodetest.Start(t, node.Config{Now: c.now})
	n.Feed(simnet.Delete(at(2), a, current, "k"))
	sweepAfter := func(d time.Duration) {
		c.advance(d)
		if err := n.Sweep(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	sweepAfter(record.Retention - time.Minute)
	n.Feed(endorse(1, a, "k", fern))
	expectSets(t, n, nil)
	sweepAfter(2 * time.Minute)
	testkit.Equal(t, "rows", n.Redis.Keys(t.Context(), "endorse:db:row:[ra]:*").Val(), nil)
}

func TestARowThatIsNeededAgainSurvivesItsExpiry(t *testing.T) {
	var c clock
	n := nodetest.Start(t, node.Config{Now: c.now})
	n.Feed(simnet.Delete(at(1), a, current, "k"), simnet.Delete(at(1), b, current, "k"))
	c.advance(record.Retention + time.Minute)
	tombstones := slices.Collect(n.Snapshot().Expired)
	n.MustCommit(record.Expire{Key: record.Key{Space: record.Records, ID: uri(b, "k")}})
	actors := slices.DeleteFunc(slices.Collect(n.Snapshot().Expired), func(key record.Key) bool { return key.Space != record.Actors })
	testkit.Equal(t, "expired rows", []int{len(tombstones), len(actors)}, []int{2, 1})

	// Both write between the sweep's look and its commit: one before it, and one in the same batch.
	n.Feed(endorse(2, b, "k", moss))
	changes := []record.Change{listed(2, "k", fern)}
	for _, key := range slices.Concat(tombstones, actors) {
		changes = append(changes, record.Expire{Key: key})
	}
	n.MustCommit(changes...)
	expectSets(t, n, sets{fern: {a}, moss: {b}})
}
