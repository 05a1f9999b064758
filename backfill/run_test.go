package backfill_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/google/go-cmp/cmp"

	"endorsed/backfill"
	"endorsed/internal/apps/bsky"
	"endorsed/internal/network"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet/pdsnet"
)

type report = backfill.Report

func TestRunAddsUpdatesAndRemoves(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example", "moss.example", "reed.example")
	a.Put(legacy, "k", `{"uri":"https://Old.example/page"}`)
	r.run(discover, report{Changed: 1, Added: 4})
	before := counts{"fern.example": 1, "moss.example": 1, "reed.example": 1, "old.example": 1}
	r.wantCounts(before)
	if got := r.actor(a); got.Identity != (record.Identity{Handle: "a.test", PDS: r.pds.URL}) || r.waitsFor(a, itsRepo) {
		t.Errorf("got the actor %+v", got)
	}

	a.Delete(legacy, "k")
	endorse(a, "moss.example", "ivy.example")
	endorse(a, "sage.example", "sage.example")
	drift, commits := report{Changed: 1, Added: 1, Updated: 1, Removed: 1}, r.index.commits.Load()
	r.run(backfill.Job{DryRun: true}, drift)
	var lines []string
	for _, d := range r.run(verify, drift).Differences {
		lines = append(lines, string(d.Kind)+" "+strings.TrimPrefix(d.Subject, "at://"+string(a.DID)))
	}
	want := []string{"gone /fund.at.endorse/k", "stale /fund.at.graph.endorse/moss.example", "missing /fund.at.graph.endorse/sage.example"}
	if diff := cmp.Diff(want, lines); diff != "" || r.index.commits.Load() != commits {
		t.Errorf("made %d commits; differences:\n%s", r.index.commits.Load()-commits, diff)
	}
	r.wantCounts(before)

	r.run(known, drift)
	r.wantCounts(counts{"fern.example": 1, "ivy.example": 1, "reed.example": 1, "sage.example": 1})
	r.run(verify, report{Unchanged: 1})
}

func TestRunGathersCommitsAndASecondRunMakesNone(t *testing.T) {
	r := newRig(t)
	const authors = 100
	for i := range authors {
		r.author(r.pds, fmt.Sprint("a", i), "fern.example")
	}
	r.author(r.pds, "former", "fern.example").Delete(endorsements, "fern.example")
	r.run(discover, report{Changed: authors, Unchanged: 1, Added: authors})
	if got := r.index.commits.Load(); got > authors/5 {
		t.Errorf("the first run made %d commits", got)
	}
	if got := r.pds.Requests("listRecords"); got != 2*authors+1 {
		t.Errorf("the first run asked for %d pages, want two of each collection in use and one of the former author", got)
	}

	r.restart()
	billed := r.node.Billed()
	r.run(discover, report{Unchanged: authors + 1})
	if commits, pages := r.index.commits.Load(), r.pds.Requests("listRecords")-2*authors-1; commits != 0 || pages != 1 {
		t.Errorf("the second run made %d commits and asked for %d pages", commits, pages)
	}
	if got := r.node.Billed() - billed; got > 15+authors { // no command reads two accounts' hashes
		t.Errorf("the second run cost %d commands", got)
	}
}

func TestRunFindsEveryoneNamed(t *testing.T) {
	r := newRig(t)
	byDID, friend, blocked := r.author(r.pds, "a", "fern.example"), r.author(r.pds, "friend", "fern.example"), r.author(r.pds, "blocked", "fern.example")
	endorse(r.NewWebAccount(r.pds, "web.test"), "k", "fern.example")
	r.author(r.pds, "unnamed", "fern.example")
	viewer, quiet := r.author(r.pds, "viewer"), r.author(r.pds, "quiet")
	for i, followed := range []*pdsnet.Account{friend, quiet, blocked} {
		viewer.Put("app.bsky.graph.follow", syntax.RecordKey(fmt.Sprint(i)), fmt.Sprintf(`{"subject":%q}`, followed.DID))
	}
	r.commit(record.Block{DID: blocked.DID, Blocked: true})

	var progress []int
	got := r.run(backfill.Job{
		Actors:    []syntax.AtIdentifier{byDID.DID.AtIdentifier(), "a.test"},
		Roster:    []syntax.AtIdentifier{"web.test", "typo.test"},
		FollowsOf: []syntax.AtIdentifier{"viewer.test"},
		Progress:  func(done, total int) { progress = append(progress, done, total) },
	}, report{Changed: 3, Unchanged: 1, Failed: 1, Added: 3})
	r.wantCounts(counts{"fern.example": 3})
	if got.Failures[0].Subject != "typo.test" || fmt.Sprint(progress) != "[0 4 1 4 2 4 3 4 4 4]" {
		t.Errorf("got failures %v and progress %v", got.Failures, progress)
	}
	if _, known := r.node.Actor(quiet.DID); known {
		t.Error("an account without records became known")
	}
}

func TestRunRepairsAPublicSetChangedByHand(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	r.run(discover, report{Changed: 1, Added: 1})
	r.redis.SRem(t.Context(), "endorse:dids:fern.example", string(a.DID))
	r.redis.SAdd(t.Context(), "endorse:dids:moss.example", "did:plc:intruder")
	r.run(verify, report{Unchanged: 1, Sets: 2})
	r.wantCounts(counts{"moss.example": 1})
	r.run(known, report{Unchanged: 1, Sets: 2})
	r.wantCounts(counts{"fern.example": 1})
}

func TestRunRepairsWhatWasOverwrittenOrDeletedInRedis(t *testing.T) {
	r := newRig(t)
	r.author(r.pds, "a", "fern.example", "moss.example")
	r.run(discover, report{Changed: 1, Added: 2})
	rows := r.redis.Keys(t.Context(), "endorse:db:row:*/moss.example").Val()
	if len(rows) != 1 {
		t.Fatalf("found the rows %q", rows)
	}
	r.redis.Del(t.Context(), rows[0])
	r.redis.Set(t.Context(), "endorse:dids:fern.example", "not a set", 0)
	r.restart()
	r.run(verify, report{Changed: 1, Added: 1, Sets: 3})
	r.run(known, report{Changed: 1, Added: 1, Sets: 1})
	r.wantCounts(counts{"fern.example": 1, "moss.example": 1})
	r.run(verify, report{Unchanged: 1})
}

// mislist has a PDS leave moss.example out of a listing that seems complete.
func (r *rig) mislist() *pdsnet.Account {
	a := r.author(r.pds, "a", "moss.example")
	a.Put(legacy, "k", `{"uri":"fern.example"}`)
	r.pds.Intercept(pdsnet.Reply("describeRepo", 200, `{"collections":["fund.at.endorse"]}`))
	r.run(backfill.Job{Roster: []syntax.AtIdentifier{a.DID.AtIdentifier()}}, report{Changed: 1, Added: 1})
	r.pds.Intercept(nil)
	return a
}

func TestNamingARepoRepairsAListingThatItsPDSGotWrong(t *testing.T) {
	r := newRig(t)
	names := []syntax.AtIdentifier{r.mislist().DID.AtIdentifier()}
	r.run(verify, report{Changed: 1, Added: 1})
	r.run(backfill.Job{Roster: names}, report{Unchanged: 1})
	r.run(backfill.Job{Actors: names, Discover: true}, report{Changed: 1, Added: 1})
	r.run(verify, report{Unchanged: 1})
}

func TestAnInactiveAccountIsUnavailableAndKeepsItsRecords(t *testing.T) {
	for _, status := range []string{"deactivated", "takendown", "deleted", "deactivated while listing"} {
		t.Run(status, func(t *testing.T) {
			r := newRig(t)
			a, b := r.author(r.pds, "a", "fern.example"), r.author(r.NewPDS(), "b", "fern.example")
			r.run(discover, report{Changed: 2, Added: 2})
			endorse(a, "k", "reed.example")
			endorse(b, "k", "moss.example")
			status, late := strings.CutSuffix(status, " while listing")
			r.pds.Intercept(func(_ http.ResponseWriter, req *http.Request) bool {
				if !late || pdsnet.Method(req) == "listRecords" {
					a.SetStatus(status)
				}
				return false
			})
			r.run(known, report{Changed: 1, Unavailable: 1, Added: 1})
			r.wantCounts(counts{"fern.example": 1, "moss.example": 1})
			commits := r.index.commits.Load()
			if got := r.run(known, report{Unchanged: 1, Unavailable: 1}); got.DifferenceCount != 0 || r.index.commits.Load() != commits {
				t.Errorf("a second run found %v, or committed", got.Differences)
			}

			r.pds.Intercept(nil)
			a.SetStatus("")
			r.run(known, report{Changed: 1, Unchanged: 1, Added: 1}) // fern.example was never lost
			r.wantCounts(counts{"fern.example": 2, "moss.example": 1, "reed.example": 1})
			commits = r.index.commits.Load()
			r.run(known, report{Unchanged: 2})
			if r.index.commits.Load() != commits {
				t.Error("a run after the reactivation committed")
			}
		})
	}
}

func TestRunFollowsAMoveThatSlingshotMissed(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "k1.example", "k2.example")
	r.run(discover, report{Changed: 1, Added: 2})
	r.FreezeSlingshot()
	a.MoveTo(r.NewPDS())
	a.SetHandle("b.test")
	a.Delete(endorsements, "k1.example")
	r.run(known, report{Changed: 1, Removed: 1})
	r.restart() // with an empty cache, Slingshot's stale answer must not win
	r.run(known, report{Unchanged: 1})
	r.wantCounts(counts{"k2.example": 1})
	if r.actor(a).Handle != "b.test" {
		t.Errorf("got the actor %+v", r.actor(a))
	}
}

func TestALiveEventOutranksTheListingThatItRaces(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "edited.example", "kept.example")
	r.run(discover, report{Changed: 1, Added: 2})
	endorse(a, "deleted.example", "deleted.example")
	endorse(a, "edited.example", "stale.example")
	a.Delete(endorsements, "kept.example")
	race := sync.OnceFunc(func() { // the only page has been read, so none of this is in the listing
		r.live(a.Delete(endorsements, "deleted.example"))
		r.live(endorse(a, "edited.example", "newest.example"))
		r.live(endorse(a, "kept.example", "kept.example"))
		r.live(endorse(a, "z.example", "created.example"))
	})
	r.pds.Intercept(func(_ http.ResponseWriter, req *http.Request) bool {
		if req.URL.Query().Has("cursor") {
			race()
		}
		return false
	})
	if _, err := r.runner.Run(t.Context(), known); err != nil {
		t.Fatal(err)
	}
	r.wantCounts(counts{"newest.example": 1, "kept.example": 1, "created.example": 1})
	r.run(verify, report{Unchanged: 1})
}

func TestAFailedListingRemovesNothing(t *testing.T) {
	page := func(did syntax.DID, collection syntax.NSID, rest string) string {
		return fmt.Sprintf(`{"records":[{"uri":"at://%s/%s/planted","cid":"bafyreiaaaa","value":{"subject":"planted.example"}}]%s}`, did, collection, rest)
	}
	const did, victim = "did:plc:a", "did:plc:victim"
	for cause, hook := range map[string]pdsnet.Hook{
		"HTTP 500":                  pdsnet.Reply("listRecords", 500, ""),
		"Could not find repo":       pdsnet.Reply("listRecords", 400, `{"error":"InvalidRequest","message":"Could not find repo"}`),
		"malformed reply":           pdsnet.Reply("listRecords", 200, `{"records":[`),
		"without a list of records": pdsnet.Reply("listRecords", 200, `{}`),
		"too large":                 pdsnet.Reply("listRecords", 200, strings.Repeat(" ", 6<<20)),
		"HTTP 404":                  pdsnet.Reply("", 404, ""),
		victim:                      pdsnet.Reply("listRecords", 200, page(victim, endorsements, "")),
		string(legacy):              pdsnet.Reply("listRecords", 200, page(did, legacy, "")),
		"without getting further":   pdsnet.Reply("listRecords", 200, strings.Replace(page(did, endorsements, `,"cursor":"c"`), "planted.example", "fern.example", 1)),
	} {
		t.Run(cause, func(t *testing.T) {
			r := newRig(t)
			a := r.NewAccountWithDID(r.pds, "a.test", did)
			r.live(endorse(a, "k1", "fern.example"))
			r.live(endorse(a, "k2", "moss.example"))
			a.Delete(endorsements, "k2")
			r.pds.Intercept(hook)
			got, err := r.runner.Run(t.Context(), known)
			if err != nil || got.Failed != 1 || got.Removed != 0 || !strings.Contains(got.Failures[0].Cause, cause) {
				t.Errorf("got %+v, %v", got, err)
			}
			r.wantCounts(counts{"fern.example": 1, "moss.example": 1})
			if actor := r.actor(a); actor.Sync != (record.Sync{}) || !r.waitsFor(a, itsRepo) {
				t.Errorf("the failure was taken for a listing: %+v", actor)
			}
			r.pds.Intercept(nil)
			if _, err := r.runner.Run(t.Context(), known); err != nil {
				t.Fatal(err)
			}
			r.wantCounts(counts{"fern.example": 1})
		})
	}
}

func TestDescribeRepoCannotCauseARemoval(t *testing.T) {
	r := newRig(t)
	r.author(r.pds, "a", "fern.example")
	r.pds.Intercept(pdsnet.Reply("describeRepo", 501, ""))
	r.run(discover, report{Changed: 1, Added: 1})
	r.pds.Intercept(pdsnet.Reply("describeRepo", 200, `{"collections":[]}`))
	r.run(verify, report{Unchanged: 1})
}

func TestAHandleSurvivesAnOutageOfDNS(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	r.run(discover, report{Changed: 1, Added: 1})
	r.config.SlingshotURL = ""
	r.restart()
	r.BreakDNS(true)
	r.run(known, report{Unchanged: 1})
	if r.actor(a).Handle != "a.test" {
		t.Errorf("got the actor %+v", r.actor(a))
	}
}

func TestASilentPDSDelaysOnlyItsOwnReposAndARunResumes(t *testing.T) {
	r := newRig(t)
	const stuck, others = 200, 20
	silent := r.NewPDS()
	silent.Intercept(pdsnet.Hang)
	for i := range stuck {
		r.author(silent, fmt.Sprint("s", i), "moss.example")
	}
	for i := range others {
		r.author(r.pds, fmt.Sprint("a", i), "fern.example")
	}
	ctx, interrupt := context.WithCancel(t.Context())
	got, err := r.runner.Run(ctx, backfill.Job{Discover: true, Progress: func(done, _ int) {
		if done == others {
			interrupt()
		}
	}})
	interrupt()
	if !errors.Is(err, context.Canceled) || got.Changed != others || got.Failed != 0 {
		t.Fatalf("got %+v, %v", got, err)
	}
	r.wantCounts(counts{"fern.example": others})

	silent.Intercept(nil)
	r.restart()
	pages := r.pds.Requests("listRecords")
	r.run(discover, report{Changed: stuck, Unchanged: others, Added: stuck})
	if again := r.pds.Requests("listRecords") - pages; again != 0 {
		t.Errorf("asked again for %d pages of finished repos", again)
	}
}

func TestSilentDIDWebHostsDelayOnlyTheirOwnRepos(t *testing.T) {
	r := newRig(t)
	const stuck, others = 200, 20
	silent := r.NewPDS()
	silent.Intercept(pdsnet.Hang)
	job := backfill.Job{Discover: true}
	for i := range stuck { // leading zeros make many DIDs of one port
		port := strings.Repeat("0", i) + strings.TrimPrefix(silent.URL, "http://127.0.0.1:")
		job.Actors = append(job.Actors, syntax.AtIdentifier("did:web:127.0.0.1%3A"+port))
	}
	for i := range others {
		r.author(r.pds, fmt.Sprint("a", i), "fern.example")
	}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	job.Progress = func(done, _ int) {
		if done == others {
			interrupt()
		}
	}
	if got, _ := r.runner.Run(ctx, job); got.Changed != others || got.Failed != 0 {
		t.Errorf("%d repos were read and %d timed out first", got.Changed, got.Failed)
	}
}

func TestAFailedCommitEndsTheRunAndRecordsNoResync(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a")
	const records = 600
	for i := range records {
		if commit := endorse(a, syntax.RecordKey(fmt.Sprint(i)), "fern.example"); i == 0 {
			r.live(commit)
		}
	}
	r.index.refuse.Store(true)
	if _, err := r.runner.Run(t.Context(), known); !errors.Is(err, errRefused) || !r.waitsFor(a, itsRepo) {
		t.Fatalf("got %v, and the actor %+v", err, r.actor(a))
	}
	r.run(known, report{Changed: 1, Added: records - 1})
}

func TestRunFindsADIDWithAPortAsItWasTyped(t *testing.T) {
	r := newRig(t)
	a := r.NewWebAccount(r.pds, "a.test")
	endorse(a, "k", "fern.example")
	actors, err := backfill.ParseActors([]string{string(a.DID)})
	if err != nil {
		t.Fatal(err)
	}
	r.run(backfill.Job{Actors: actors}, report{Changed: 1, Added: 1})
}

func TestRunReportsARelayThatIsDownOrOff(t *testing.T) {
	r := newRig(t)
	r.live(endorse(r.author(r.pds, "a", "fern.example"), "k", "moss.example"))
	r.Relay.Intercept(pdsnet.Reply("", 404, ""))
	r.run(discover, report{Changed: 1, Failed: 1, Added: 1})
	r.config.RelayURL = ""
	r.runner.Network = network.New(r.config)
	if _, err := r.runner.Run(t.Context(), discover); err == nil || !strings.Contains(err.Error(), "--relay-url") {
		t.Errorf("got %v", err)
	}
}

func TestRunFetchesEachProfileOnce(t *testing.T) {
	r := newRig(t)
	r.runner.Profiles = true
	a := r.author(r.pds, "a", "fern.example")
	a.Put(bsky.Profile, "self", `{"displayName":"Alice"}`)
	r.run(discover, report{Changed: 1, Added: 1})
	r.run(discover, report{Unchanged: 1})
	if got := r.pds.Requests("getRecord"); got != 1 || !r.storesProfile(a, "Alice") {
		t.Errorf("made %d requests, or lost the profile", got)
	}
}

func TestRecordsThatFitNoLexiconAreNoLastingDifference(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	for i, body := range []string{`{"subject":42,"createdAt":"yesterday"}`, `{}`, `[]`, `null`, `{"subject":"a\u0000b"}`, `{"subject":"\ud800"}`, `{"text":"` + strings.Repeat("x", 2<<20) + `"}`} {
		a.Put(endorsements, syntax.RecordKey(fmt.Sprint(i)), body)
	}
	if got, err := r.runner.Run(t.Context(), discover); err != nil || got.Failed != 0 {
		t.Fatalf("got %+v, %v", got, err)
	}
	r.run(verify, report{Unchanged: 1})
}

func TestVerifyReportsWhatAnAuthorsLimitKeepsOut(t *testing.T) {
	r := newRig(t)
	r.limits.Records = 1
	r.restart()
	endorse(r.backfilledAuthor(), "k", "moss.example")
	r.run(known, report{Unchanged: 1})
	r.run(verify, report{Changed: 1, Added: 1})
}
