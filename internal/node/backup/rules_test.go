package backup_test

import (
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/ingest"
	"endorsed/internal/node"
	"endorsed/internal/node/backup"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

type sets = map[string][]string

func actorOf(n *nodetest.Node, did string) record.Actor {
	actor, _ := n.Actor(syntax.DID(did))
	return actor
}

func settle(n *nodetest.Node, did string, sync *record.Sync) {
	n.MustCommit(record.Resynced{Before: actorOf(n, did), Sync: sync, Task: &record.Task{}})
}

func syncAt(at int64) *record.Sync { return &record.Sync{Rev: syntax.TID(simnet.TID(at)), Digest: 1} }

// An aging is a node whose clock stands at start until it is moved.
type aging struct {
	*nodetest.Node
	elapsed *atomic.Int64
}

func newAging(t *testing.T) aging {
	elapsed := &atomic.Int64{}
	now := func() time.Time { return time.UnixMicro(start).Add(time.Duration(elapsed.Load())) }
	return aging{nodetest.Start(t, node.Config{Now: now}), elapsed}
}

func (n aging) outliveDeletes() { n.elapsed.Add(int64(record.Retention + time.Hour)) }

func TestOfTwoDecisionsOnABlockTheNewerWins(t *testing.T) {
	n, did := newAging(t), syntax.DID(active)
	decide := func(blocked bool) (file string) {
		n.elapsed.Add(int64(time.Second))
		n.MustCommit(record.Block{DID: did, Blocked: blocked})
		n.Feed(endorse(start+n.elapsed.Load(), active, fern))
		return export(t, n.Node)
	}
	whileBlocked := decide(true)
	undated := regexp.MustCompile(`,"blockDecided":\d+`).ReplaceAllString(whileBlocked, "")
	testkit.Equal(t, "the block has a time", undated != whileBlocked, true)
	unblocked := decide(false)
	for _, file := range []string{whileBlocked, undated} {
		restore(t, n.Node, file)
		expectSets(t, n.Node, sets{fern: {active}})

		other := nodetest.Start(t, node.Config{})
		restore(t, other, file)
		testkit.Equal(t, "blocked in an empty store", actorOf(other, active).Blocked, true)
		restore(t, other, unblocked)
		expectSets(t, other, sets{fern: {active}})
	}

	fresh := nodetest.Start(t, node.Config{})
	fresh.MustCommit(record.Block{DID: did})
	restore(t, fresh, whileBlocked)
	testkit.Equal(t, "blocked, after the unblock of a stranger", actorOf(fresh, active).Blocked, false)

	decide(true)
	restore(t, n.Node, unblocked)
	expectSets(t, n.Node, nil)

	n.MustCommit(record.Block{DID: did})
	settle(n.Node, active, nil)
	n.outliveDeletes()
	testkit.Must(t, n.Sweep(t.Context()))
	restore(t, n.Node, whileBlocked)
	testkit.Equal(t, "blocked, long after an unblock", actorOf(n.Node, active).Blocked, false)
}

func TestAnImportStoresNothingOfABlockedAccount(t *testing.T) {
	source := nodetest.Start(t, node.Config{})
	source.Feed(endorse(start, active, fern), simnet.Account(start+1, active, ""))
	target := nodetest.Start(t, node.Config{})
	target.MustCommit(record.Block{DID: syntax.DID(active), Blocked: true})
	restore(t, target, export(t, source))
	testkit.Equal(t, "blocked", actorOf(target, active).Blocked, true)
	testkit.Equal(t, "rows", len(target.Versions(syntax.DID(active))), 0)
	expectSets(t, target, nil)
}

func TestAnImportReplacesOnlyOlderRows(t *testing.T) {
	put := func(at int64, rkey, subject string) []byte {
		return simnet.Create(at, active, endorsements, rkey, `{"subject":"`+subject+`"}`)
	}
	source, target := nodetest.Start(t, node.Config{}), nodetest.Start(t, node.Config{})
	source.Feed(put(start+5, "edited", "old.example"), put(start+5, "deleted", "gone.example"), put(start+5, "behind", fern),
		simnet.Delete(start+5, active, endorsements, "made"))
	target.Feed(put(start+1, "behind", "stale.example"), put(start+9, "edited", moss), put(start+9, "made", "reed.example"),
		simnet.Delete(start+9, active, endorsements, "deleted"))
	restore(t, target, export(t, source))
	expectSets(t, target, sets{fern: {active}, moss: {active}, "reed.example": {active}})
}

func TestAnImportRevivesNothingThatTheStoreSawGo(t *testing.T) {
	remove := simnet.Delete(start+10, active, endorsements, "k")
	for name, lose := range map[string]func(*testing.T, aging){
		"a swept delete": func(t *testing.T, n aging) {
			n.Feed(simnet.Create(start+9, active, endorsements, "other", `{}`), remove)
			settle(n.Node, active, nil)
			n.outliveDeletes()
			testkit.Must(t, n.Sweep(t.Context()))
		},
		"a swept delete and its author": func(t *testing.T, n aging) {
			n.Feed(remove)
			n.outliveDeletes()
			testkit.Must(t, n.Sweep(t.Context()))
			testkit.Equal(t, "actors", len(n.Actors()), 0)
		},
		"a swept deletion of the account": func(t *testing.T, n aging) {
			n.Feed(simnet.Account(start+10, active, "deleted"))
			n.outliveDeletes()
			testkit.Must(t, n.Sweep(t.Context()))
			testkit.Equal(t, "actors", len(n.Actors()), 0)
		},
		"an account that was deleted and is back": func(_ *testing.T, n aging) {
			n.Feed(simnet.Account(start+10, active, "deleted"), simnet.Account(start+11, active, ""))
			settle(n.Node, active, nil)
		},
		"a later listing without it": func(_ *testing.T, n aging) {
			n.MustCommit(record.Block{DID: syntax.DID(active), Blocked: true}, record.Block{DID: syntax.DID(active)})
			settle(n.Node, active, syncAt(start+10))
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newAging(t)
			n.Feed(endorse(start, active, fern))
			settle(n.Node, active, nil)
			file := export(t, n.Node)
			lose(t, n)
			restore(t, n.Node, file)
			testkit.Must(t, n.Sweep(t.Context()))
			expectSets(t, n.Node, nil)
			testkit.Equal(t, "queued", actorOf(n.Node, active).Task.Repo >= record.Unread, true)
		})
	}
}

func TestWhatAnImportAddsBehindTheStreamIsQueued(t *testing.T) {
	source := nodetest.Start(t, node.Config{})
	source.Feed(endorse(start, active, fern))
	settle(source, active, syncAt(start))
	file := export(t, source)

	empty, following := nodetest.Start(t, node.Config{}), nodetest.Start(t, node.Config{})
	following.Feed(simnet.Identity(start+100, blocked))
	for n, queued := range map[*nodetest.Node]bool{empty: false, following: true} {
		restore(t, n, file)
		expectSets(t, n, sets{fern: {active}})
		testkit.Equal(t, "queued", actorOf(n, active).Task.Repo >= record.Unread, queued)
	}
}

func TestAnImportThatWasCutShortCanBeRepeated(t *testing.T) {
	source, target := filled(t), nodetest.Start(t, node.Config{})
	settle(source, active, syncAt(start+50))
	file := export(t, source)
	actors, _, _ := strings.Cut(file, `{"record"`)
	_, err := backup.Import(t.Context(), strings.NewReader(actors), target)
	testkit.Equal(t, "refused", err != nil, true)
	for range 2 {
		restore(t, target, file)
		testkit.Equal(t, "rows", stored(t, target), stored(t, source))
	}
}

func TestAnImportKeepsEveryRowPastAnAuthorsLimitsAndObeysAHandlesHolder(t *testing.T) {
	named := func(n *nodetest.Node, did string) {
		n.MustCommit(record.Resynced{Before: actorOf(n, did), Identity: &record.Identity{Handle: "a.example"}, Task: &record.Task{}})
	}
	source, target := filled(t), nodetest.Start(t, node.Config{Limits: ingest.Limits{Records: 1, Bytes: 1, Commands: 1}})
	named(source, active)
	target.Feed(endorse(start, simnet.DID(9), moss))
	named(target, simnet.DID(9))
	restore(t, target, export(t, source))
	testkit.Equal(t, "rows", target.Versions(syntax.DID(active)), source.Versions(syntax.DID(active)))
	testkit.Equal(t, "the holder", target.DIDOf("a.example"), syntax.DID(simnet.DID(9)))
	testkit.Equal(t, "the other is to be resolved", actorOf(target, active).Task.Identity, true)
}

func TestAnImportBringsALaterDeletionOfAnAccount(t *testing.T) {
	source, target := nodetest.Start(t, node.Config{}), nodetest.Start(t, node.Config{})
	target.Feed(endorse(start, active, fern))
	target.MustCommit(progress(record.Seen(syntax.DID(active)), 1))
	older := export(t, target)
	source.Feed(endorse(start, active, fern), simnet.Account(start+1, active, "deleted"))
	restore(t, target, export(t, source))
	restore(t, target, older)
	testkit.Equal(t, "keys", target.Redis.Keys(t.Context(), "*"+active+"*").Val(), []string{"endorse:db:row:a:" + active})
}

func TestACursorThatSkipsSweptDeletesIsAGap(t *testing.T) {
	for _, away := range []time.Duration{time.Hour, record.Retention + time.Hour} {
		n := newAging(t)
		n.Feed(endorse(start, active, fern))
		n.MustCommit(progress(record.CursorHost, 5))
		n.elapsed.Add(int64(away))
		later := nodetest.Start(t, node.Config{})
		later.MustCommit(progress(record.Cursor, start+away.Microseconds()), progress(record.CursorHost, 9), progress(record.StreamSeq("host"), 1))
		restore(t, n.Node, export(t, later))
		testkit.Equal(t, "cursor", n.Meta(record.Cursor), start+away.Microseconds())
		testkit.Equal(t, "gap", n.Meta(record.Gap) != 0, away > record.Retention)
		testkit.Equal(t, "host and seq", []int64{n.Meta(record.CursorHost), n.Meta(record.StreamSeq("host"))}, []int64{-1, 0})
	}
}

func TestWhatAnImportRemovesBehindTheStreamIsQueued(t *testing.T) {
	source, target := nodetest.Start(t, node.Config{}), nodetest.Start(t, node.Config{})
	source.Feed(simnet.Delete(start+10, active, endorsements, "k"))
	settle(source, active, nil)
	target.Feed(simnet.Arriving(start+20, endorse(1000, active, fern))) // from a PDS that counts its revs
	settle(target, active, nil)
	restore(t, target, export(t, source))
	testkit.Equal(t, "queued", actorOf(target, active).Task.Repo >= record.Unread, true)
}

func TestASweptRevFromTheFutureKeepsNoLaterRecordOut(t *testing.T) {
	source, target := nodetest.Start(t, node.Config{}), newAging(t)
	target.Feed(simnet.Delete(2*start, blocked, endorsements, "k"))
	target.outliveDeletes()
	testkit.Must(t, target.Sweep(t.Context()))
	target.outliveDeletes()
	source.Feed(endorse(start+2*record.Retention.Microseconds(), active, fern))
	restore(t, target.Node, export(t, source))
	expectSets(t, target.Node, sets{fern: {active}})
}
