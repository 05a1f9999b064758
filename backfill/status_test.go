package backfill_test

import (
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/backfill"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

var fern = counts{"fern.example": 1}

func (r *rig) backfilledAuthor() *pdsnet.Account {
	a := r.author(r.pds, "a", "fern.example")
	r.run(discover, report{Changed: 1, Added: 1})
	return a
}

func TestOnlyTheRelayLiftsItsTakedown(t *testing.T) {
	r := newRig(t)
	a := r.backfilledAuthor()
	a.SetRelayStatus("takendown")
	r.announce(a, "takendown")
	r.run(known, report{Unavailable: 1})
	r.command(0, "verify")

	a.SetStatus("deactivated")
	r.run(known, report{Unavailable: 1})
	a.SetStatus("")
	r.Relay.Intercept(pdsnet.Reply("", 503, ""))
	r.run(known, report{Failed: 1})
	r.Relay.Intercept(pdsnet.Reply("", 404, ""))
	r.run(known, report{Unavailable: 1})
	r.wantCounts(counts{})

	r.Relay.Intercept(nil)
	a.SetRelayStatus("") // and the event is lost
	r.command(1, "verify")
	r.run(known, report{Changed: 1})
	r.wantCounts(fern)
}

func TestWithoutARelayOnlyTheStreamLiftsATakedown(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	r.config.RelayURL = ""
	r.restart()
	r.announce(a, "takendown") // while it is a stranger
	r.run(backfill.Job{Actors: []syntax.AtIdentifier{a.DID.AtIdentifier()}}, report{Changed: 1, Added: 1})
	r.run(known, report{Unavailable: 1})
	r.wantCounts(counts{})
	r.announce(a, "")
	r.wantCounts(fern)
}

func TestATakedownThatTheStreamMissedIsFound(t *testing.T) {
	r := newRig(t)
	a, stranger := r.backfilledAuthor(), r.author(r.pds, "b", "fern.example")
	a.SetRelayStatus("takendown")
	stranger.SetRelayStatus("takendown")
	for status, body := range map[int]string{200: "{}", 400: `{"error":"RepoNotFound"}`, 403: "", 501: "", 503: ""} {
		asked := r.Relay.Requests("getRepoStatus")
		r.Relay.Intercept(pdsnet.Reply("getRepoStatus", status, body))
		r.run(known, report{Failed: 1})
		testkit.Equal(t, "whether it was asked again", r.Relay.Requests("getRepoStatus") > asked+1, status != 200)
	}
	r.Relay.Intercept(pdsnet.Reply("getRepoStatus", 404, ""))
	r.run(known, report{Unchanged: 1})
	r.Relay.Intercept(nil)
	r.run(discover, report{Unavailable: 2, Added: 1})
	r.wantCounts(counts{})
	r.announce(stranger, "")
	r.wantCounts(fern)
}

func TestAPDSLiftsWhatItHid(t *testing.T) {
	for _, how := range []string{"deactivated on the stream", "taken down in a resync"} {
		t.Run(how, func(t *testing.T) {
			r := newRig(t)
			a := r.backfilledAuthor()
			r.announce(a, "")
			if how == "deactivated on the stream" {
				r.announce(a, "deactivated")
			} else {
				a.SetStatus("takendown")
				r.run(known, report{Unavailable: 1})
			}
			r.wantCounts(counts{})
			a.SetStatus("")
			r.Relay.Intercept(pdsnet.Reply("getRepoStatus", 200, `{"active":false,"status":"deactivated"}`)) // it lags
			r.run(known, report{Changed: 1})
			r.wantCounts(fern)
		})
	}
}

func TestAWriteByAHiddenAccountHasItsStatusAsked(t *testing.T) {
	r := newRig(t)
	a := r.backfilledAuthor()
	r.serveQueue(repos)
	r.awaitComplete()
	r.announce(a, "deactivated")
	// Its return was lost, and its write comes with a time that the cursor has passed.
	r.node.Feed(endorse(a, "k", "moss.example").Frame(r.clock - 1000))
	r.awaitCounts(counts{"fern.example": 1, "moss.example": 1})
}

func TestATombstonedDIDIsHiddenUntilItIsRecovered(t *testing.T) {
	r := newRig(t)
	a := r.backfilledAuthor()
	r.FreezeSlingshot()
	stop := r.serveQueue(options{})
	a.SetTombstoned(true)
	r.commit(record.IdentityEvent{DID: a.DID, Stamp: stamp()})
	r.awaitCounts(counts{})
	r.awaitDone(a, itsIdentity)
	stop()
	testkit.Equal(t, "handle", r.actor(a).Handle, "")
	r.announce(a, "")
	r.restart()
	r.run(known, report{Unavailable: 1})
	r.command(0, "verify")
	r.wantCounts(counts{})

	a.SetTombstoned(false)
	r.serveQueue(options{})
	r.commit(record.IdentityEvent{DID: a.DID, Stamp: stamp()})
	r.awaitCounts(fern)
}

func TestOnlyPLCsOwnWordHidesAnAccount(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		hides  bool
	}{
		{410, ``, true},
		{404, `{"message":"DID not available: did:plc:a"}`, true},
		{404, `{"message":"DID not registered: did:plc:a"}`, true},
		{404, `<h1>Not Found</h1>`, false},
		{404, `{"message":"no such route"}`, false},
		{503, `{"message":"DID not available: did:plc:a"}`, false},
		{200, `{}`, false},
	} {
		t.Run(c.body, func(t *testing.T) {
			r := newRig(t)
			r.backfilledAuthor()
			r.config.SlingshotURL = ""
			r.restart()
			r.PLC.Intercept(pdsnet.Reply("", c.status, c.body))
			if c.hides {
				r.run(known, report{Unavailable: 1})
				r.wantCounts(counts{})
			} else {
				r.run(known, report{Failed: 1})
				r.wantCounts(fern)
			}
		})
	}
}

func TestADIDThatPLCNeverKnewIsUnavailable(t *testing.T) {
	r := newRig(t)
	commit := endorse(r.author(r.pds, "a"), "k", "fern.example")
	commit.DID = "did:plc:elsewhere"
	r.live(commit)
	r.run(known, report{Unavailable: 1})
	r.wantCounts(fern)
}

func TestAnOddDIDDocumentStillLeadsToItsRepo(t *testing.T) {
	r := newRig(t)
	a := r.NewOddWebAccount(r.pds, "a.test")
	endorse(a, "k", "fern.example")
	r.config.SlingshotURL = ""
	r.restart()
	r.run(discover, report{Changed: 1, Added: 1})
	r.wantHolder(a.DID)
}

// wantHolder checks who has a.test.
func (r *rig) wantHolder(want syntax.DID) {
	r.t.Helper()
	testkit.Equal(r.t, "the holder", r.node.DIDOf("a.test"), want)
}

func TestAHandleHasOneHolder(t *testing.T) {
	r := newRig(t)
	a, b := r.author(r.pds, "a", "fern.example"), r.author(r.pds, "b", "fern.example")
	r.run(discover, report{Changed: 2, Added: 2})
	r.FreezeSlingshot()
	b.SetHandle("a.test") // and a's document goes on claiming it
	stop := r.serveQueue(options{})
	r.commit(record.IdentityEvent{DID: b.DID, Stamp: stamp()})
	r.awaitDone(b, itsIdentity)
	r.wantHolder(b.DID)
	r.awaitDone(a, itsIdentity)
	stop()

	r.restart() // Slingshot's stale answer must not take it back
	r.run(known, report{Unchanged: 2})
	r.announce(a, "deactivated")
	r.wantHolder(b.DID)
}

func TestAHandleThatPassesToAStrangerIsLost(t *testing.T) {
	r := newRig(t)
	r.backfilledAuthor()
	r.FreezeSlingshot()
	stop := r.serveQueue(options{})
	stranger := r.author(r.pds, "b")
	stranger.SetHandle("a.test")
	r.commit(record.IdentityEvent{DID: stranger.DID, Handle: "a.test", Stamp: stamp()})
	r.await("the handle is dropped", func() bool { return r.node.DIDOf("a.test") == "" })
	stop()
	r.restart() // Slingshot's stale answer must not give it back
	r.run(known, report{Unchanged: 1})
	r.wantHolder("")
}

func TestClaimsOnAHandleShareOneBudget(t *testing.T) {
	r := newRig(t)
	r.limits.Commands = 50
	r.restart()
	r.backfilledAuthor()
	claim := func(did int, stamp record.Stamp) int64 {
		before := r.node.Store.Commands()
		r.commit(record.IdentityEvent{DID: syntax.DID(simnet.DID(did)), Handle: "a.test", Stamp: stamp})
		return r.node.Store.Commands() - before
	}
	first := stamp()
	claim(0, first)
	head, _ := r.node.Head()
	claim(0, first)
	again, _ := r.node.Head()
	testkit.Equal(t, "the head after a replay", again, head)
	var commands int64
	for did := range 100 {
		commands += claim(did, stamp())
	}
	if commands > 100 {
		t.Errorf("a hundred claims cost %d commands", commands)
	}
}

func TestAnotherPartysWordDoesNotReplaceATakedown(t *testing.T) {
	for _, other := range []string{"the PDS's", "PLC's"} {
		t.Run(other, func(t *testing.T) {
			r := newRig(t)
			a := r.backfilledAuthor()
			if other == "PLC's" {
				a.SetTombstoned(true)
				r.restart()
				r.run(known, report{Unavailable: 1})
				a.SetTombstoned(false)
			}
			r.announce(a, "takendown")
			r.announce(a, "deactivated")
			r.Relay.Intercept(pdsnet.Reply("", 503, ""))
			r.run(known, report{Failed: 1})
			r.wantCounts(counts{})
		})
	}
}
