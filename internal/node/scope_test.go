package node_test

import (
	"context"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/app"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

var labelers = []syntax.DID{"did:web:one.example", "did:web:two.example"}

// following returns a node that has cursors for labelers but has noted no scope.
// Account a has a profile, b has none, c is blocked, and nothing is owed for any.
func following(t *testing.T) *nodetest.Node {
	n := nodetest.Start(t, node.Config{Now: clockAt(0)})
	n.Feed(endorse(a, fern), endorse(b, fern), simnet.Create(start, a, "app.bsky.actor.profile", "self", `{}`))
	n.MustCommit(record.Block{DID: syntax.DID(c), Blocked: true})
	for _, actor := range n.Actors() {
		n.MustCommit(record.Visit{Before: actor, Paid: actor.Owed})
	}
	for _, did := range labelers {
		n.MustCommit(record.Progress{Mark: record.Mark{Name: record.LabelCursor(did), Value: 50}})
	}
	return n
}

// restart boots again an hour later with another choice.
func restart(t *testing.T, n *nodetest.Node, choice app.Choice) *nodetest.Node {
	testkit.Must(t, n.NoteScope(t.Context()))
	n.Stop()
	return nodetest.Join(t, n.Redis, node.Config{Catalog: nodetest.CatalogOf(choice), Now: clockAt(time.Hour)})
}

type repairs struct {
	Gap     int64
	Cursors [2]int64        // of labelers
	Owed    [3]record.Debts // for a, b and c
}

var noRepairs = repairs{Cursors: [2]int64{50, 50}}

func repairsOf(n *nodetest.Node) repairs {
	found := repairs{Gap: n.Mark(record.Gap)}
	for i, did := range labelers {
		found.Cursors[i] = n.Mark(record.LabelCursor(did))
	}
	for i, did := range []string{a, b, c} {
		actor, _ := n.Actor(syntax.DID(did))
		found.Owed[i] = actor.Owed
	}
	return found
}

func TestTheFirstScopeIsNotedAndNeedsNoRepair(t *testing.T) {
	n := following(t)
	testkit.Equal(t, "followed otherwise", n.FollowedOtherwise(), false)
	testkit.Must(t, n.NoteScope(t.Context()))
	testkit.Equal(t, "scope of the stream", n.Mark(record.Followed), int64(n.Catalog.Scope()))
	testkit.Equal(t, "unfollowed", len(n.Unfollowed()), 0)
	testkit.Equal(t, "repairs", repairsOf(n), noRepairs)
}

func TestTheSameScopeCostsNoCommand(t *testing.T) {
	last := following(t)
	testkit.Must(t, last.NoteScope(t.Context()))
	last.Stop()

	// This node is loaded but not running, so no reader of the log adds to the count.
	n := open(t, last.Redis.URL)
	testkit.Must(t, n.Load(t.Context()))
	ctx, cancel := context.WithCancel(t.Context())
	cancel() // a commit would fail, and not wait for a writer
	before := n.Store.Commands()
	testkit.Must(t, n.NoteScope(ctx))
	testkit.Equal(t, "commands", n.Store.Commands(), before)
	testkit.Equal(t, "followed otherwise", n.FollowedOtherwise(), false)
}

func TestIndexingLessNeedsNoRepair(t *testing.T) {
	n := restart(t, following(t), app.Choice{Apps: []string{"atfund"}, KnownOnly: []string{"fund.at.endorse"}})
	testkit.Equal(t, "followed otherwise", n.FollowedOtherwise(), true)
	testkit.Must(t, n.NoteScope(t.Context()))
	testkit.Equal(t, "followed otherwise, once noted", n.FollowedOtherwise(), false)
	testkit.Equal(t, "repairs", repairsOf(n), noRepairs)
}

func TestWhatWasLeftOutIsRepaired(t *testing.T) {
	for name, c := range map[string]struct {
		less       app.Choice
		unfollowed int
		owed       record.Debts
	}{
		"an app":    {app.Choice{Apps: []string{"atfund", "certified"}}, 10, 0},
		"strangers": {app.Choice{KnownOnly: []string{"fund.at.endorse"}}, 1, 0},
		"profiles":  {app.Choice{Apps: []string{"atfund", "semble"}}, 18, record.OweRefetch},
	} {
		n := restart(t, restart(t, following(t), c.less), app.Choice{})
		testkit.Equal(t, name+": unfollowed", len(n.Unfollowed()), c.unfollowed)
		testkit.Must(t, n.NoteScope(t.Context()))
		testkit.Equal(t, name+": unfollowed, once noted", len(n.Unfollowed()), 0)
		testkit.Equal(t, name, repairsOf(n), repairs{Gap: n.Now().UnixMicro(), Owed: [3]record.Debts{c.owed, c.owed, 0}})
	}
}

func TestARefetchWaitsForAnInactiveAccount(t *testing.T) {
	n := restart(t, restart(t, following(t), app.Choice{Apps: []string{"atfund"}}), app.Choice{})
	testkit.Must(t, n.NoteScope(t.Context()))
	n.Feed(simnet.Account(start+1, a, "deactivated"))
	testkit.Equal(t, "debtors", len(n.Debtors(record.OweRefetch, 10, nil)), 1)
}

func TestAnImportOfAnotherScopeNotesAGapAndKeepsOurs(t *testing.T) {
	n := following(t)
	testkit.Must(t, n.NoteScope(t.Context()))
	ours := n.Mark(record.Followed)
	n.MustCommit(record.Restore{Row: record.Mark{Name: record.Followed, Value: ours}})
	testkit.Equal(t, "the gap after the same scope", n.Mark(record.Gap), 0)
	for _, theirs := range []int64{ours - 1, ours + 1} {
		n.MustCommit(record.Restore{Row: record.Mark{Name: record.Followed, Value: theirs}})
		testkit.Equal(t, "the gap", n.Mark(record.Gap), n.Now().UnixMicro())
		testkit.Equal(t, "the scope", n.Mark(record.Followed), ours)
	}
}
