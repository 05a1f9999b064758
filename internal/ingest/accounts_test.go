package ingest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

func actor(n *nodetest.Node, did string) record.Actor {
	found, _ := n.Actor(syntax.DID(did))
	return found
}

func settle(n *nodetest.Node, did string) {
	n.MustCommit(record.Resynced{Before: actor(n, did), Task: &record.Task{}})
}

func TestAnInactiveAccountIsHiddenUntilItReturns(t *testing.T) {
	n := nodetest.Start(t, node.Config{})
	n.Feed(endorse(1, a, "k", fern), endorse(2, b, "k", fern))
	settle(n, a)
	n.Feed(simnet.Account(at(3), a, "deactivated"), endorse(4, a, "m", moss))
	expectSets(t, n, sets{fern: {b}})
	n.Feed(simnet.Account(at(5), a, ""))
	expectSets(t, n, sets{fern: {a, b}, moss: {a}})
	testkit.Equal(t, "work after the return", actor(n, a).Task.Work, record.Work{Repo: record.Unread})

	n.Feed(simnet.Arriving(at(60), simnet.Account(at(3), a, "deactivated"))) // replayed by another host
	expectSets(t, n, sets{fern: {a, b}, moss: {a}})
}

func TestDeletionErasesAnAccountInPiecesAndForGood(t *testing.T) {
	n := nodetest.Start(t, node.Config{})
	var frames [][]byte
	for i := range 7000 { // more than one commit erases
		frames = append(frames, endorse(1, a, fmt.Sprint("k", i), fmt.Sprint(i%10, ".example")))
	}
	n.Feed(append(frames, simnet.Create(at(2), a, profile, "self", `{"displayName":"A"}`))...)
	n.MustCommit(record.Progress{Meta: record.Meta{Name: record.Seen(syntax.DID(a)), Value: 1}})
	n.Feed(simnet.Account(at(3), a, "deleted"))
	n.Feed(frames[0])
	testkit.Equal(t, "keys", n.Redis.Keys(t.Context(), "*"+a+"*").Val(), []string{"endorse:db:row:a:" + a})

	n.Feed(simnet.Account(at(4), a, ""), frames[1], endorse(5, a, "new", fern), simnet.Account(at(3), a, "deleted"))
	expectSets(t, n, sets{fern: {a}})
}

func TestAResyncKeepsWhatTheStreamSaidMeanwhile(t *testing.T) {
	n := nodetest.Start(t, node.Config{})
	n.Feed(endorse(1, a, "k", fern))
	testkit.Equal(t, "work for a new author", actor(n, a).Task.Work, record.FirstWork)
	before := actor(n, a)
	n.Feed(simnet.Account(at(2), a, "takendown"), simnet.Identity(at(3), a))
	n.MustCommit(record.Resynced{
		Before: before, Status: new(record.Active), Identity: &record.Identity{Handle: "old.example"}, Task: &record.Task{},
	})
	after := actor(n, a)
	if after.Status != "takendown" || after.Handle != "" || !after.Task.Identity {
		t.Fatalf("a stale resync left %+v", after)
	}
	settle(n, a)
	n.Feed(simnet.Identity(at(3), a))
	testkit.Equal(t, "work after a replay", actor(n, a).Task.Work, record.Work{})
}

func TestOnlyKnownAccountsKeepABlueskyProfile(t *testing.T) {
	n := nodetest.Start(t, node.Config{})
	named := func(seconds int, did, name string) []byte {
		return simnet.Update(at(seconds), did, profile, "self", fmt.Sprintf(`{"displayName":%q}`, name))
	}
	n.Feed(endorse(1, a, "k", fern), named(3, a, "Newer"), named(2, a, "Older"), named(4, b, "Stranger"))
	testkit.Equal(t, "name", n.Snapshot().Issuer(a).DisplayName, "Newer")
	for _, key := range n.Redis.Keys(t.Context(), "*").Val() {
		if strings.Contains(key, b) {
			t.Errorf("a stranger left %s", key)
		}
	}
}
