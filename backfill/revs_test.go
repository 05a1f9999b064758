package backfill_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/backfill"
	"endorsed/internal/apps/bsky"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

var (
	counter   = time.UnixMicro(1000)
	nextYear  = time.Now().AddDate(1, 0, 0)
	lowerRevs = map[string]time.Time{"a counter": counter, "an hour behind": time.Now().Add(-time.Hour)}
)

// stream sends commits through the collector, as they arrive now, and returns their frames.
func (r *rig) stream(commits ...pdsnet.Commit) (frames [][]byte) {
	r.t.Helper()
	for _, c := range commits {
		frames = append(frames, c.Frame(r.tick()))
	}
	r.node.Feed(frames...)
	return frames
}

// announce sends an account's new status.
func (r *rig) announce(a *pdsnet.Account, status string) []byte {
	r.t.Helper()
	frame := simnet.Account(r.tick(), string(a.DID), status)
	r.node.Feed(frame)
	return frame
}

// tick is the stream's clock, which never repeats.
func (r *rig) tick() int64 {
	r.clock = max(r.clock+1, time.Now().UnixMicro())
	return r.clock
}

// replay sends frames again, as their own host would and then as one that runs behind it.
func (r *rig) replay(want counts, frames ...[]byte) {
	r.t.Helper()
	for _, frame := range frames {
		r.node.Feed(frame)
		r.wantCounts(want)
	}
	for _, frame := range frames {
		r.node.Feed(simnet.Arriving(r.tick(), frame))
		r.wantCounts(want)
	}
}

func TestABackfillCorrectsARepoWhoseRevsWentBack(t *testing.T) {
	for name, start := range lowerRevs {
		for _, moves := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ", moves: ", moves), func(t *testing.T) {
				r := newRig(t)
				if name == "an hour behind" && !moves { // only time tells this from a PDS that lags
					r.runner.Lag = time.Nanosecond
				}
				a := r.author(r.pds, "a")
				old := r.stream(endorse(a, "k1", "k1.example"), endorse(a, "k2", "old.example"), endorse(a, "same", "same.example"))
				r.stream(endorse(a, "back", "x.example"), a.Delete(endorsements, "back"), a.Put(bsky.Profile, "self", `{"displayName":"Old"}`))
				r.run(known, report{Unchanged: 1})

				if moves {
					a.MoveTo(r.NewPDS())
				}
				a.CountRevsFrom(start)
				a.Delete(endorsements, "k1")
				endorse(a, "k2", "new.example")
				endorse(a, "k3", "k3.example")
				endorse(a, "back", "back.example")
				a.Put(bsky.Profile, "self", `{"displayName":"New"}`)
				r.command(1, "verify")
				r.run(known, report{Changed: 1, Added: 2, Updated: 2, Removed: 1})
				right := counts{"new.example": 1, "k3.example": 1, "same.example": 1, "back.example": 1}
				r.wantCounts(right)
				testkit.Equal(t, "the new profile is stored", r.storesProfile(a, "New"), true)
				r.command(0, "verify")
				commits := r.index.commits.Load()
				r.run(known, report{Unchanged: 1})
				testkit.Equal(t, "commits of a second run", r.index.commits.Load(), commits)

				r.replay(right, old...)
				r.stream(a.Delete(endorsements, "same"), endorse(a, "k2", "newer.example"), endorse(a, "k4", "k4.example"))
				r.replay(counts{"newer.example": 1, "k3.example": 1, "k4.example": 1, "back.example": 1}, old...)
			})
		}
	}
}

func TestAWriteWithALowerRevHasTheRepoAsked(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "k1.example", "k2.example")
	r.serveQueue(repos)
	r.awaitCounts(counts{"k1.example": 1, "k2.example": 1})
	a.CountRevsFrom(counter)
	r.stream(a.Delete(endorsements, "k1.example"))
	r.awaitCounts(counts{"k2.example": 1})
}

func TestARestartedCounterCannotUndoADeleteByReplay(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a")
	r.runner.Lag = time.Nanosecond
	a.CountRevsFrom(counter.Add(20 * time.Microsecond))
	old := r.stream(endorse(a, "k1", "k1.example"))
	a.CountRevsFrom(counter.Add(time.Millisecond))
	r.stream(endorse(a, "k2", "k2.example"))
	r.run(known, report{Unchanged: 1})
	a.CountRevsFrom(counter)
	a.Delete(endorsements, "k1")
	r.run(known, report{Changed: 1, Removed: 1})
	r.replay(counts{"k2.example": 1}, old...)
}

func TestWritesApplyOnceAClockThatRanAheadIsRepaired(t *testing.T) {
	for _, how := range []string{"from the stream", "in a backfill"} {
		t.Run(how, func(t *testing.T) {
			r := newRig(t)
			a := r.author(r.pds, "a")
			a.CountRevsFrom(nextYear)
			early := endorse(a, "k1", "k1.example").Frame(r.tick())
			endorse(a, "k2", "k2.example")
			r.run(discover, report{Changed: 1, Added: 2})

			a.CountRevsFrom(time.Time{})
			repaired := []pdsnet.Commit{a.Delete(endorsements, "k1"), endorse(a, "k3", "k3.example")}
			if how == "from the stream" {
				r.stream(repaired...)
			} else {
				r.run(verify, report{Changed: 1, Added: 1, Removed: 1})
				r.run(known, report{Changed: 1, Added: 1, Removed: 1})
			}
			r.replay(counts{"k2.example": 1, "k3.example": 1}, early)
			r.stream(endorse(a, "k1", "again.example"), endorse(a, "k2", "edited.example"))
			r.replay(counts{"again.example": 1, "edited.example": 1, "k3.example": 1}, early)
			r.run(verify, report{Unchanged: 1})
		})
	}
}

func TestAnAccountThatIsReactivatedWithLowerRevsIsIndexed(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a")
	a.CountRevsFrom(counter)
	old := r.stream(endorse(a, "k1", "k1.example"))
	a.Delete(endorsements, "k1")
	old = append(old, r.announce(a, "deleted"))
	r.announce(a, "")
	r.stream(endorse(a, "k2", "k2.example"))
	stop := r.serveQueue(repos)
	r.awaitCounts(counts{"k2.example": 1})
	r.awaitDone(a, itsRepo)
	stop()
	r.stream(endorse(a, "k3", "k3.example"))
	r.replay(counts{"k2.example": 1, "k3.example": 1}, old...)
}

func TestTheLastOperationOfACommitStands(t *testing.T) {
	// An empty subject is a delete.
	for _, subjects := range [][]string{
		{"a.example", "b.example"}, {"b.example", "a.example"}, {"a.example", ""}, {"", "a.example"},
		{"a.example", "b.example", "c.example"}, {"a.example", "", "b.example"},
	} {
		t.Run(fmt.Sprintf("%q", subjects), func(t *testing.T) {
			r := newRig(t)
			a := r.author(r.pds, "a")
			endorse(a, "k", "before.example")
			r.run(discover, report{Changed: 1, Added: 1})
			var commits []pdsnet.Commit
			want := counts{}
			a.InOneCommit(func() {
				for _, subject := range subjects {
					clear(want)
					if subject == "" {
						commits = append(commits, a.Delete(endorsements, "k"))
						continue
					}
					commits = append(commits, endorse(a, "k", subject))
					want[subject] = 1
				}
			})
			frames := r.stream(commits...)
			if len(subjects) == 2 {
				r.wantCounts(want)
				r.node.Feed(frames[0])
				r.wantCounts(want)
			}
			stop := r.serveQueue(repos)
			r.awaitDone(a, itsRepo)
			stop()
			r.wantCounts(want)
			r.replay(want, frames...)
		})
	}
}

// lag streams a write that the PDS lacks for so many answers about the repo's rev.
func (r *rig) lag(answers int64) *pdsnet.Account {
	a := r.author(r.pds, "a", "fern.example")
	r.run(discover, report{Changed: 1, Added: 1})
	head := endorse(a, "k", "reed.example")
	r.stream(endorse(a, "new", "moss.example"))
	var asked atomic.Int64
	r.pds.Intercept(func(w http.ResponseWriter, req *http.Request) bool {
		if pdsnet.Method(req) != "getRepoStatus" {
			return false
		}
		if asked.Add(1) > answers {
			endorse(a, "new", "moss.example")
			return false
		}
		a.Delete(endorsements, "new")
		fmt.Fprintf(w, `{"active":true,"rev":%q}`, head.Rev)
		return true
	})
	return a
}

func TestAJobGivesALaggingPDSTimeToCatchUp(t *testing.T) {
	r := newRig(t)
	r.lag(1)
	r.run(known, report{Changed: 1, Added: 1})
	r.wantCounts(counts{"fern.example": 1, "moss.example": 1, "reed.example": 1})
}

func TestAJobKeepsWhatALaggingPDSHasSentUntilItMustHaveCaughtUp(t *testing.T) {
	r := newRig(t)
	r.lag(1000)
	r.command(1, "backfill")
	r.wantCounts(counts{"fern.example": 1, "moss.example": 1, "reed.example": 1})
	got := r.run(known, report{Failed: 1})
	testkit.Equal(t, "the cause", got.Failures[0].Cause, "the PDS is behind the stream")

	r.runner.Lag = time.Nanosecond
	r.run(verify, report{Changed: 1, Removed: 1})
	r.run(known, report{Changed: 1, Removed: 1})
}

func TestAListingThatLagsItsOwnRevRemovesNothing(t *testing.T) {
	r := newRig(t)
	a := r.backfilledAuthor()
	sent := endorse(a, "new", "moss.example")
	r.stream(sent)
	a.Delete(endorsements, "new")
	r.pds.Intercept(pdsnet.Reply("getRepoStatus", 200, fmt.Sprintf(`{"active":true,"rev":%q}`, sent.Rev)))
	r.run(known, report{Failed: 1})
	r.wantCounts(counts{"fern.example": 1, "moss.example": 1})
}

func TestAnEditDuringAListingIsNoLag(t *testing.T) {
	r := newRig(t)
	a := r.backfilledAuthor()
	r.stream(endorse(a, "new", "moss.example"))
	var edit sync.Once
	r.pds.Intercept(func(_ http.ResponseWriter, req *http.Request) bool {
		if pdsnet.Method(req) == "listRecords" {
			edit.Do(func() { endorse(a, "new", "reed.example") })
		}
		return false
	})
	r.run(known, report{Unchanged: 1})
	r.run(known, report{Changed: 1, Updated: 1})
	r.wantCounts(counts{"fern.example": 1, "reed.example": 1})
}

// undoings make two commits, of which the second undoes the first. A listing after both has nothing to change.
var undoings = map[string]func(*pdsnet.Account) (first, second pdsnet.Commit){
	"created and deleted": func(a *pdsnet.Account) (_, _ pdsnet.Commit) {
		return endorse(a, "k", "moss.example"), a.Delete(endorsements, "k")
	},
	"edited and edited back": func(a *pdsnet.Account) (_, _ pdsnet.Commit) {
		return endorse(a, "fern.example", "moss.example"), endorse(a, "fern.example", "fern.example")
	},
	"deleted and created again": func(a *pdsnet.Account) (_, _ pdsnet.Commit) {
		return a.Delete(endorsements, "fern.example"), endorse(a, "fern.example", "fern.example")
	},
}

func TestAStreamThatTrailsAListingEndsWhereTheListingDid(t *testing.T) {
	listNothing := func(r *rig) { r.run(known, report{Unchanged: 1}) }
	for order, deliver := range map[string]func(r *rig, first, second pdsnet.Commit){
		"the first during the listing": func(r *rig, first, second pdsnet.Commit) {
			arrive := sync.OnceFunc(func() { r.live(first) })
			r.pds.Intercept(func(_ http.ResponseWriter, req *http.Request) bool {
				if pdsnet.Method(req) == "listRecords" {
					arrive()
				}
				return false
			})
			listNothing(r)
			r.stream(second)
		},
		"both after it": func(r *rig, first, second pdsnet.Commit) {
			listNothing(r)
			r.stream(first, second)
		},
		"the wrong way round": func(r *rig, first, second pdsnet.Commit) {
			listNothing(r)
			r.stream(second, first)
		},
		"the second from a host whose clock is behind": func(r *rig, first, second pdsnet.Commit) {
			listNothing(r)
			r.stream(first)
			r.node.Feed(second.Frame(r.clock - 1))
		},
	} {
		for name, undoing := range undoings {
			t.Run(name+", "+order, func(t *testing.T) {
				r := newRig(t)
				a := r.author(r.pds, "a")
				r.stream(endorse(a, "fern.example", "fern.example"), endorse(a, "k", "ivy.example"), a.Delete(endorsements, "k"))
				first, second := undoing(a)
				deliver(r, first, second)
				r.wantCounts(fern)
				testkit.Equal(t, "whether the repo is asked too", r.waitsFor(a, itsRepo), true)
			})
		}
	}
}

func TestAResyncSaysNothingOfARecordThatCameAfterIt(t *testing.T) {
	r := newRig(t)
	a := r.backfilledAuthor()
	listed := r.actor(a).Sync.Rev
	r.commit(record.Resync{DID: a.DID})
	r.stream(endorse(a, "new", "moss.example"))
	a.Delete(endorsements, "new")
	r.pds.Intercept(pdsnet.Reply("getRepoStatus", 200, fmt.Sprintf(`{"active":true,"rev":%q}`, listed)))
	r.run(known, report{Failed: 1})
	r.commit(record.IdentityEvent{DID: a.DID, Stamp: stamp()}) // which renews the task
	r.run(known, report{Failed: 1})
	r.wantCounts(counts{"fern.example": 1, "moss.example": 1})
}

func TestWhatARestoredPDSLostStaysDeleted(t *testing.T) {
	r := newRig(t)
	r.runner.Lag = time.Nanosecond
	a := r.backfilledAuthor()
	backup := time.Now()
	r.stream(a.Put(bsky.Profile, "self", `{}`))
	lost := r.stream(endorse(a, "lost", "moss.example"), endorse(a, "fern.example", "edited.example"), a.Put(bsky.Profile, "self", `{"displayName":"Lost"}`))
	a.Delete(endorsements, "lost")
	a.Delete(bsky.Profile, "self")
	endorse(a, "fern.example", "fern.example")
	a.CountRevsFrom(backup.Add(-time.Millisecond))
	r.run(known, report{Changed: 1, Updated: 1, Removed: 2})

	a.CountRevsFrom(time.Time{})
	r.stream(endorse(a, "later", "reed.example"))
	r.run(known, report{Unchanged: 1})
	r.replay(counts{"fern.example": 1, "reed.example": 1}, lost...)
	testkit.Equal(t, "the profile is revived", r.storesProfile(a, "Lost"), false)
}

func TestTheDaemonKeepsAFreshEventAndComesBackToALaggingPDS(t *testing.T) {
	r := newRig(t)
	a := r.lag(12) // more than one resync waits for
	r.commit(record.Enqueue{DID: a.DID, Work: record.Work{Repo: record.Unread}})
	r.serveQueue(repos)
	r.await("the first resync fails", func() bool { return r.runner.Status().Failed > 0 })
	r.awaitDone(a, itsRepo)
	r.wantCounts(counts{"fern.example": 1, "moss.example": 1, "reed.example": 1})
	events, _ := r.node.Store.Log(t.Context(), record.Position{}, 1000)
	for _, entry := range events {
		summary, _ := entry.Summary()
		for _, event := range summary.Events {
			testkit.Equal(t, "the effect on "+event.URI, event.Op, record.Create)
		}
	}
}

func TestAFormerPDSThatStillAnswersCorrectsNothing(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	last := endorse(a, "k", "fern.example")
	r.run(discover, report{Changed: 1, Added: 2})
	r.FreezeSlingshot()
	r.pds.Intercept(pdsnet.Reply("", 200, fmt.Sprintf(`{"active":true,"rev":%q,"records":[]}`, last.Rev)))
	a.MoveTo(r.NewPDS())
	r.stream(endorse(a, "new", "moss.example"))
	r.run(known, report{Changed: 1})
	r.wantCounts(counts{"fern.example": 1, "moss.example": 1})
}

func TestAResyncListsARepoWhoseRevHasNotMoved(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	r.serveQueue(repos)
	r.awaitCounts(counts{"fern.example": 1})
	r.awaitComplete()
	a.CountRevsFrom(counter)
	r.run(known, report{Unchanged: 1})
	a.Delete(endorsements, "fern.example")
	a.CountRevsFrom(counter)
	r.commit(record.Resync{DID: a.DID}, record.Resync{DID: "did:plc:stranger"})
	r.awaitCounts(counts{})
	testkit.Equal(t, "known accounts", len(r.node.Actors()), 1)
}

func TestRecordsThatDescribeRepoOmitsAreFound(t *testing.T) {
	for _, how := range []string{"by discovery", "by the daemon", "by name", "after an event"} {
		t.Run(how, func(t *testing.T) {
			r := newRig(t)
			a := r.author(r.pds, "a", "hidden.example")
			a.DescribeAs(string(legacy))
			described := a.Put(legacy, "k", `{"uri":"fern.example"}`)
			names := []syntax.AtIdentifier{a.DID.AtIdentifier()}
			r.run(backfill.Job{Roster: names}, report{Changed: 1, Added: 1})
			r.command(1, "verify")
			switch how {
			case "by discovery":
				r.run(discover, report{Changed: 1, Added: 1})
			case "by the daemon":
				r.serveQueue(repos)
			case "by name":
				r.run(backfill.Job{Actors: names}, report{Changed: 1, Added: 1})
			default:
				a.DescribeAs("app.bsky.feed.post")
				r.stream(a.Put(legacy, "k", described.Body))
				r.run(known, report{Changed: 1, Added: 1})
			}
			r.awaitCounts(counts{"fern.example": 1, "hidden.example": 1})
			r.command(0, "verify")
		})
	}
}

func TestARepoThatIsPutOffFailsABackfillAndStaysQueued(t *testing.T) {
	r := newRig(t)
	r.limits.Commands = 10
	r.restart()
	a := r.author(r.pds, "a")
	for _, subject := range []string{"first.example", "k1.example", "k2.example"} { // the last is over the limit
		r.stream(endorse(a, syntax.RecordKey(subject[:2]), subject))
	}
	got := r.run(known, report{Unchanged: 1, Failed: 1})
	testkit.Equal(t, "why it failed", got.Failures[0].Cause, record.ErrOverAllowance.Error())
	r.wantCounts(counts{"first.example": 1, "k1.example": 1})

	r.limits.Commands = 0
	r.restart()
	r.run(known, report{Changed: 1, Added: 1})
	r.wantCounts(counts{"first.example": 1, "k1.example": 1, "k2.example": 1})
	testkit.Equal(t, "the limit that it is over", r.actor(a).Over, "")
	testkit.Equal(t, "the repo is still queued, for what may have been refused meanwhile", r.waitsFor(a, itsRepo), true)
}

func TestAWriteThatAListingShouldHaveFoundHasEveryCollectionListed(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a")
	a.DescribeAs(string(legacy))
	first, second := a.Put(legacy, "k", `{"uri":"fern.example"}`), endorse(a, "k", "moss.example")
	r.stream(first)
	r.run(known, report{Unchanged: 1})
	r.stream(second)
	r.run(known, report{Changed: 1, Added: 1})
}

func TestALateEventWithARepairedClockIsQueued(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a")
	a.CountRevsFrom(nextYear)
	endorse(a, "k1", "k1.example")
	r.run(discover, report{Changed: 1, Added: 1})
	a.CountRevsFrom(time.Time{})
	now := r.tick()
	r.node.Feed(simnet.Identity(now, simnet.DID(7)), a.Delete(endorsements, "k1").Frame(now-1))
	testkit.Equal(t, "queued", r.waitsFor(a, itsRepo), true)
}

func TestAStoredProfileIsPartOfAListing(t *testing.T) {
	r := newRig(t)
	a := r.backfilledAuthor()
	r.stream(a.Put(bsky.Profile, "self", `{"displayName":"Old"}`))
	a.Put(bsky.Profile, "self", `{"displayName":"New"}`)
	r.pds.Intercept(pdsnet.Reply("getRecord", 400, ""))
	r.run(known, report{Failed: 1})
	r.pds.Intercept(nil)
	r.run(known, report{Changed: 1, Updated: 1})

	var commits []pdsnet.Commit
	a.InOneCommit(func() {
		commits = append(commits, a.Put(bsky.Profile, "self", `{"displayName":"Gone"}`), a.Delete(bsky.Profile, "self"))
	})
	frames := r.stream(commits...)
	r.run(known, report{Unchanged: 1})
	r.replay(fern, frames[0])
	testkit.Equal(t, "revived", r.storesProfile(a, "Gone"), false)
}

func TestAnEditThatIsUndoneDuringACorrectionIsQueued(t *testing.T) {
	r := newRig(t)
	a := r.backfilledAuthor()
	a.CountRevsFrom(counter)
	r.stream(endorse(a, "fern.example", "moss.example"))
	undo := sync.OnceFunc(func() { r.live(endorse(a, "fern.example", "fern.example")) })
	r.pds.Intercept(func(_ http.ResponseWriter, req *http.Request) bool {
		if req.URL.Query().Has("cursor") { // the only page has been read
			undo()
		}
		return false
	})
	r.run(known, report{Changed: 1, Updated: 1})
	testkit.Equal(t, "queued", r.waitsFor(a, itsRepo), true)
	r.serveQueue(repos)
	r.awaitCounts(fern)
}
