package cli

import (
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
	"endorsed/normalize"
)

var everyApp = []string{"fundAtGraphEndorse", "networkCosmikCard", "orgHypercertsClaimActivity", "appBskyActorProfile"}

var atFund = words(`fund.at.actor.declaration fund.at.contribute fund.at.dependency fund.at.endorse fund.at.funding.channel
	fund.at.funding.contribute fund.at.funding.plan fund.at.graph.dependency fund.at.graph.endorse`)

func TestAtFundAloneFollowsAMixedStream(t *testing.T) {
	s, frames := newSite(t), simnet.Generate(1, 3000, 100)
	var model simnet.Model
	model.Apply(frames...)
	d := s.serve("--apps", "atfund")
	s.stream.Append(frames...)
	s.settle(d)
	sets, err := s.redis.Sets()
	testkit.Must(t, err)
	if diff := cmp.Diff(model.Endorsements(normalize.Subject), sets); diff != "" || len(sets) == 0 {
		t.Errorf("the public sets (-want +got):\n%s", diff)
	}
	if got := s.stream.Dials()[0]["wantedCollections"]; !slices.Equal(got, atFund) {
		t.Errorf("the stream was asked for %v", got)
	}
	for _, key := range s.redis.Keys(t.Context(), "endorse:db:row:r:*").Val() {
		if !strings.Contains(key, "/fund.at.") {
			t.Fatalf("it stored %s", key)
		}
	}
}

func TestAnAppThatIsOffCostsNothingEvenIfItsRecordsAreSent(t *testing.T) {
	s := newSite(t)
	known := simnet.DID(1)
	s.stream.Unfiltered = true
	d := s.serve("--apps", "atfund")
	s.stream.Append(simnet.Create(s.tick(), known, endorsements, "k", endorsementBody))
	s.settle(d)
	// Housekeeping makes one commit after a start, which may come after the record's.
	testkit.Eventually(t, func() error { return s.redis.Get(t.Context(), "endorse:db:row:m:owned").Err() })
	head := s.redis.Get(t.Context(), "endorse:db:head").Val()
	for _, did := range []string{known, simnet.DID(2)} {
		s.stream.Append(
			simnet.Create(s.tick(), did, cards, "k", cardBody), simnet.Delete(s.tick(), did, activities, "k"),
			simnet.Create(s.tick(), did, profiles, "self", `{}`),
		)
	}
	s.settle(d)
	s.await(d, func(r status.Report) bool {
		return r.Skipped["collection_not_indexed"] == 6 && len(r.Records) == len(atFund)
	})
	if now := s.redis.Get(t.Context(), "endorse:db:head").Val(); now != head {
		t.Errorf("the head went from %s to %s", head, now)
	}
}

func TestAnAppThatIsOffIsNotAskedOfAPDSOrTheRelay(t *testing.T) {
	s := newSite(t)
	a := s.author("alder")
	var mu sync.Mutex
	asked := map[string]bool{}
	note := func(_ http.ResponseWriter, r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		asked[r.URL.Query().Get("collection")] = true
		return false
	}
	s.pds.Intercept(note)
	s.Relay.Intercept(note)
	s.job(words("backfill --discover --bsky-profile-backfill --apps atfund"), 0, "1 added")
	mu.Lock()
	defer mu.Unlock()
	if diff := cmp.Diff(slices.Concat([]string{""}, atFund), slices.Sorted(maps.Keys(asked))); diff != "" || s.rows(a.DID) != 1 {
		t.Errorf("%d rows; the collections asked for (-want +got):\n%s", s.rows(a.DID), diff)
	}
}

func TestAnAppThatIsOffHasNoRoutesOrFields(t *testing.T) {
	t.Parallel()
	signs := map[string][]string{
		"atfund":    {"/endorsements/top", "fundAtEndorse", "endorsedSubject"},
		"bsky":      {"appBskyActorProfile", "actorProfileByHandle"},
		"certified": {"/notifications/graphql", "appCertified", "orgHypercerts", "followerEvents", "endorsementClosure", "Attestation"},
		"semble":    {"networkCosmikCard", "cardsForUrl", "collectionUri: String", "Semble"},
	}
	for typed, on := range map[string]string{"atfund": "atfund", "semble,bsky": "bsky semble", "certified": "bsky certified", "none": ""} {
		d := testkit.Serve(t, nil, "--apps", typed).Ready()
		var document struct{ Paths jsontext.Value }
		testkit.Must(t, d.Get("/openapi.json", &document))
		described := string(document.Paths) + expect(t, []string{"ENDORSED_APPS=" + typed}, words("schema"), 0).Stdout
		for name, texts := range signs {
			for _, text := range texts {
				want := strings.Contains(on, name)
				absent := text[0] == '/' && strings.HasPrefix(fmt.Sprint(d.Get(text, &struct{}{})), "404")
				if strings.Contains(described, text) != want || text[0] == '/' && absent == want {
					t.Errorf("with --apps %s, %s should be there: %v", typed, text, want)
				}
			}
		}
		var report status.Report
		testkit.Must(t, d.Get("/status", &report))
		if got := strings.Join(report.Apps, " "); got != on {
			t.Errorf("with --apps %s, /status lists %q", typed, got)
		}
		if typed != "atfund" {
			expect(t, nil, words("count fern.example --url "+d.URL), 2, "runs without the atfund app")
		}
	}
	expect(t, []string{"REDIS_URL=" + testkit.StartRedis(t).URL}, words("count fern.example --apps semble"), 2, "atfund among --apps")
}

func TestWithNothingToIndexTheStreamIsNotDialled(t *testing.T) {
	s := newSite(t)
	d := s.serve("--apps", "none")
	s.await(d, func(r status.Report) bool { return r.Status == "ok" && r.Stream.State == status.Off })
	d.Stop()
	if len(s.stream.Dials()) > 0 || !strings.Contains(d.Log(), "nothing is indexed") {
		t.Errorf("dialled %v, and logged:\n%s", s.stream.Dials(), d.Log())
	}
}

func TestAnAppThatWasOffLosesNothingAndCatchesUp(t *testing.T) {
	for name, catchUp := range map[string]func(*site, []string) *testkit.Daemon{
		"unaided": func(s *site, flags []string) *testkit.Daemon { return s.serve(append(flags, "--auto-backfill")...) },
		"by cron": func(s *site, flags []string) *testkit.Daemon {
			d := s.serve(flags...)
			s.settle(d)
			s.job(words("backfill --discover"), 0)
			return d
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			labeler := declaredLabeler(t, s.Net)
			labelled := []string{"--labeler", labeler.DID}
			stays, leaves := s.author("stays"), s.author("leaves")
			d := s.serve(append(labelled, "--auto-backfill")...)
			expectTotals(t, d, 2, everyApp...)
			s.await(d, func(r status.Report) bool { return r.Backfill.Done >= 2 && r.Backfill.Pending == 0 })
			d.Stop()

			// This daemon does not backfill, so only its own note can tell the next of the gap.
			d = s.serve(append(labelled, "--apps", "semble")...)
			s.publish(leaves.Delete(endorsements, "k"), leaves.Delete(activities, "k"), leaves.Delete(profiles, "self"))
			s.publish(stays.Put(profiles, "self", `{"displayName":"renamed"}`))
			joins := s.author("joins")
			seq := labeler.Emit(simnet.Label{URI: "at://" + string(stays.DID) + "/" + activities + "/k", Val: "standard"})
			s.settle(d)
			s.await(d, func(r status.Report) bool { return r.Labelers[syntax.DID(labeler.DID)].Cursor == seq })
			d.Stop()
			s.job(words("verify --apps semble"), 0)
			s.expectEndorsers(stays, leaves)
			expect(t, s.env, words("export"), 0, string(leaves.DID)+"/"+endorsements, string(leaves.DID)+"/"+profiles)

			d = catchUp(s, labelled)
			s.expectEndorsers(stays, joins)
			expectTotals(t, d, 2, "fundAtGraphEndorse", "orgHypercertsClaimActivity")
			expectTotals(t, d, 1, `orgHypercertsClaimActivity(labels: ["standard"])`)
			expectData(t, d, `{ appBskyActorProfile(sortBy: displayName) { edges { node { displayName } } } }`,
				`{"appBskyActorProfile":{"edges":[{"node":{"displayName":"renamed"}},{"node":{"displayName":"joins"}}]}}`)
			if !strings.Contains(d.Log(), "backfill --discover") {
				t.Errorf("the log does not tell of the gap:\n%s", d.Log())
			}
		})
	}
}

func TestWhatBefellAnAccountWhileAnAppWasOffHolds(t *testing.T) {
	s := newSite(t)
	stays, deleted, returned := s.author("stays"), s.author("deleted"), s.author("returned")
	blocked, unblocked, paused := s.author("blocked"), s.author("unblocked"), s.author("paused")
	d := s.serve()
	expectTotals(t, d, 6, everyApp...)
	s.job(words("backfill --discover"), 0)
	d.Stop()

	d = s.serve("--apps", "semble")
	s.stream.Append(
		simnet.Account(s.tick(), string(deleted.DID), "deleted"), simnet.Account(s.tick(), string(paused.DID), "deactivated"),
		simnet.Account(s.tick(), string(returned.DID), "deleted"), simnet.Account(s.tick(), string(returned.DID), ""),
	)
	s.settle(d)
	expect(t, s.env, words("block --apps semble "+string(blocked.DID)+" "+string(unblocked.DID)), 0)
	expect(t, s.env, words("unblock --apps semble "+string(unblocked.DID)), 0)
	d.Stop()
	s.expectEndorsers(stays, deleted, returned, blocked, unblocked, paused)
	rows := []int{s.rows(stays.DID), s.rows(paused.DID), s.rows(deleted.DID), s.rows(returned.DID), s.rows(blocked.DID), s.rows(unblocked.DID)}
	if !slices.Equal(rows, []int{4, 4, 0, 0, 0, 0}) {
		t.Errorf("the accounts have %v rows", rows)
	}

	d = s.serve()
	expectTotals(t, d, 1, everyApp...)
	s.expectEndorsers(stays)
}

func TestAnImportWithAnAppOffKeepsItsRowsAndWhatIsNewer(t *testing.T) {
	s := newSite(t)
	a, backup := s.author("alder"), filepath.Join(t.TempDir(), "backup.jsonl")
	d := s.serve()
	s.settle(d)
	expect(t, s.env, []string{"export", backup}, 0)
	s.publish(a.Delete(cards, "k"))
	s.settle(d)
	d.Stop()
	d = s.serve("--apps", "atfund")
	s.settle(d)
	d.Stop()
	expect(t, s.env, []string{"import", backup}, 0)
	expectTotals(t, s.serve(), 0, "networkCosmikCard")

	empty := []string{"ENDORSED_DATA_DIR=" + t.TempDir()}
	expect(t, empty, []string{"import", backup, "--apps", "atfund"}, 0)
	expectTotals(t, testkit.Serve(t, empty).Ready(), 1, everyApp...)
}

func TestCommandsTakeTheCatalogFromTheStore(t *testing.T) {
	s := newSite(t)
	a := s.author("alder")
	s.settle(s.serve("--apps", "atfund"))
	s.job(words("backfill --discover --bsky-profile-backfill"), 0, "no differences")
	s.job(words("verify --apps ATFund"), 0)
	expect(t, s.env, words("count fern.example"), 0, "1")
	testkit.Equal(t, "rows", s.rows(a.DID), 1)

	backup := filepath.Join(t.TempDir(), "backup.jsonl")
	expect(t, s.env, []string{"export", backup}, 0)
	for _, command := range []string{"backfill", "verify", "block " + string(a.DID), "unblock " + string(a.DID), "import " + backup, "count fern.example", "status"} {
		for _, flags := range []string{" --apps semble", " --apps atfund,semble", " --known-only fund.at.endorse"} {
			expect(t, s.env, words(command+flags+" --log-level error"), 2, "this store indexes --apps atfund.")
		}
	}
	s.expectEndorsers(a)

	restored := []string{"ENDORSED_DATA_DIR=" + t.TempDir()}
	expect(t, restored, []string{"import", backup}, 0)
	expect(t, restored, append(words("backfill --discover"), s.Flags()...), 0, "no differences")
}

func TestACommandNeedsTheStoresLexiconsAndTakesTheRestFromIt(t *testing.T) {
	s := newSite(t)
	folder := lexiconFolder(t, "lexicons", "com.example.note", "com.example.like", "com.example.other")
	a := s.NewAccount(s.pds, "alder.test")
	for _, nsid := range []syntax.NSID{"com.example.note", "com.example.like", "com.example.other", "network.cosmik.dev.card", cards} {
		a.Put(nsid, "k", cardBody)
	}
	d := s.serve(words("--apps semble --semble-prefix network.cosmik.dev --collections com.example.note,com.example.like --known-only com.example.like --lexicons " + folder)...)
	s.settle(d)
	s.job(words("backfill --discover"), 2, "com.example.like, com.example.note, which need their --lexicons")
	s.job(words("backfill --discover --lexicons "+folder), 0, "3 added")
}

func TestTheOlderDaemonOfADeployThatChangesTheAppsOnlyAnswers(t *testing.T) {
	s := newSite(t)
	alder := s.author("alder")
	older := s.serve("--apps", "semble", "--admin-token", "secret")
	s.settle(older)
	newer := s.serve("--apps", "atfund,semble", "--auto-backfill")
	s.await(older, func(r status.Report) bool {
		return r.Status == "degraded" && r.Store.State == "superseded" && r.Stream.State == "stopped"
	})
	birch := s.author("birch")
	s.expectEndorsers(alder, birch)
	expectTotals(t, older, 2, "networkCosmikCard")
	expect(t, nil, words("block --admin-token secret --url "+older.URL+" "+string(birch.DID)), 3, "no longer writes")
	s.expectEndorsers(alder, birch)
	testkit.Equal(t, "its exit code", older.Stop(), 0)
	s.await(newer, func(r status.Report) bool { return r.Store.State == "ok" && r.Complete })
}

func TestCountRefusesAnEmbeddedStoreWhoseDaemonLeftAtfundOut(t *testing.T) {
	s := newSite(t)
	s.env = []string{"ENDORSED_DATA_DIR=" + t.TempDir()}
	s.author("alder")
	d := s.serve()
	s.settle(d)
	d.Stop()
	expect(t, s.env, words("count fern.example --json"), 0, `"count": 1`)
	d = s.serve("--apps", "semble")
	s.settle(d)
	d.Stop()
	expect(t, s.env, words("count fern.example"), 2, "among those of the store's daemon")
}

func TestNoProcessIsCompleteForWhatTheWriterLeavesOut(t *testing.T) {
	s := newSite(t)
	s.author("alder")
	d := s.serve()
	s.settle(d)
	d.Stop()
	s.settle(s.serve("--apps", "semble,bsky"))
	expect(t, s.env, words("count fern.example"), 2, "among those of the store's daemon")
	s.await(s.serve("--read-only", "--apps", "atfund,semble"), func(r status.Report) bool {
		return r.Status == "degraded" && fmt.Sprint(r.Unfollowed) == fmt.Sprint(atFund)
	})
	s.await(s.serve("--read-only", "--apps", "semble"), func(r status.Report) bool { return r.Status == "ok" && r.Unfollowed == nil })
}

func TestAuthorsHaveNamesUnlessThatIsTurnedOff(t *testing.T) {
	for _, command := range []string{"serve", "backfill"} {
		t.Run(command, func(t *testing.T) {
			s := newSite(t)
			s.env = append(s.env, "BSKY_PROFILE_BACKFILL_ENABLED=") // as good as unset
			a := s.NewAccount(s.pds, "alder.test")
			a.Put(profiles, "self", `{"displayName":"Alder"}`)
			a.Put(endorsements, "k", endorsementBody)
			s.job(words("backfill --discover --bsky-profile-backfill=false"), 0, "1 added")
			s.job(words("verify"), 0)
			testkit.Equal(t, "rows", s.rows(a.DID), 1)

			var flags []string
			if command == "backfill" {
				s.job(words(command), 0)
				flags = words("--read-only")
			}
			expectData(t, s.serve(flags...), `{ actorProfile(did: "`+string(a.DID)+`") { displayName } }`, `{"actorProfile":{"displayName":"Alder"}}`)
			s.job(words("verify"), 0)
		})
	}
}
