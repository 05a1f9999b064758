package backfill_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

func (r *rig) env() []string { return []string{"REDIS_URL=" + r.redis.URL} }

// command runs a verb of the real binary, and checks its exit code.
func (r *rig) command(code int, args ...string) testkit.Result {
	r.t.Helper()
	got := testkit.Run(r.t, r.env(), slices.Concat(args[:1], r.Flags(), args[1:])...)
	if got.Code != code {
		r.t.Fatalf("%q exited %d, want %d:\n%s%s", args, got.Code, code, got.Stdout, got.Stderr)
	}
	return got
}

func (r *rig) serve(stream *simnet.Jetstream) *testkit.Daemon {
	return testkit.Serve(r.t, r.env(), append(r.Flags(), "--auto-backfill", "--jetstream-url", stream.URL)...).Ready()
}

// frame is a commit's event on a stream that is not behind.
func frame(c pdsnet.Commit) []byte { return c.Frame(c.Rev.Time().UnixMicro()) }

func TestTwoRunsBesideTheDaemonAgree(t *testing.T) {
	r := newRig(t)
	const authors = 50
	for i := range authors {
		r.author(r.pds, fmt.Sprint("a", i), "fern.example", "moss.example")
	}
	daemon := testkit.Serve(t, r.env()).Ready()
	// Neither run lists a repo until both have loaded the empty store.
	r.pds.Intercept(func(http.ResponseWriter, *http.Request) bool {
		r.await("both runs discover", func() bool { return r.Relay.Requests("") >= 2*len(r.runner.Collections) })
		return false
	})
	var runs sync.WaitGroup
	for range 2 {
		run := testkit.Command(t.Context(), t, r.env(), append([]string{"backfill", "--discover"}, r.Flags()...)...)
		runs.Go(func() {
			if output, err := run.CombinedOutput(); err != nil {
				t.Errorf("%v:\n%s", err, output)
			}
		})
	}
	runs.Wait()
	r.wantCounts(counts{"fern.example": authors, "moss.example": authors})
	r.await("the daemon shows the result", func() bool {
		var reply struct{ Count int }
		return daemon.Get("/endorsements?subject=fern.example", &reply) == nil && reply.Count == authors
	})
	r.command(0, "verify")
}

func TestASignalledRunResumes(t *testing.T) {
	for signal, code := range map[os.Signal]int{os.Interrupt: 3, os.Kill: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			r := newRig(t)
			silent := r.NewPDS()
			silent.Intercept(pdsnet.Hang)
			r.author(r.pds, "a", "fern.example")
			r.author(silent, "b", "moss.example")
			run := testkit.Command(t.Context(), t, r.env(), append([]string{"backfill", "--discover"}, r.Flags()...)...)
			if err := run.Start(); err != nil {
				t.Fatal(err)
			}
			r.await("the first repo is stored", func() bool {
				return slices.ContainsFunc(r.node.Actors(), func(a record.Actor) bool { return a.Sync.Rev != "" })
			})
			_ = run.Process.Signal(signal)
			if err := run.Wait(); run.ProcessState.ExitCode() != code {
				t.Errorf("the run ended with %v", err)
			}

			silent.Intercept(nil)
			pages := r.pds.Requests("listRecords")
			r.command(0, "backfill", "--discover")
			r.wantCounts(counts{"fern.example": 1, "moss.example": 1})
			if r.pds.Requests("listRecords") != pages {
				t.Error("a finished repo was listed again")
			}
		})
	}
}

func TestTheStreamFlowsPastQueuedWorkWhichSurvivesACrash(t *testing.T) {
	r := newRig(t)
	stream := simnet.StartJetstream(t)
	daemon := r.serve(stream)
	r.awaitComplete()

	r.pds.Intercept(pdsnet.Hang)
	a := r.author(r.pds, "a", "unstreamed.example")
	stream.Append(frame(endorse(a, "k1", "fern.example")))
	r.await("the PDS is asked", func() bool { return r.pds.Requests("") > 0 })
	stream.Append(frame(endorse(a, "k2", "moss.example")))
	r.awaitCounts(counts{"fern.example": 1, "moss.example": 1})

	daemon.Kill()
	r.pds.Intercept(nil)
	asked := r.Relay.Requests("listReposByCollection")
	r.serve(simnet.StartJetstream(t))
	r.awaitCounts(counts{"fern.example": 1, "moss.example": 1, "unstreamed.example": 1})
	if r.Relay.Requests("listReposByCollection") != asked {
		t.Error("the repo was found by a new discovery, not by its task")
	}
}

func TestADaemonThatWasDownForOverADayClosesTheGap(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	stop := r.serveQueue(repos)
	r.awaitDiscovery()
	r.awaitDone(a, itsRepo)
	stop()
	r.commit(record.Progress{Meta: record.Meta{Name: record.Cursor, Value: time.Now().Add(-25 * time.Hour).UnixMicro()}})

	a.Delete(endorsements, "fern.example")
	r.author(r.pds, "newcomer", "moss.example")
	r.serve(simnet.StartJetstream(t))
	r.awaitCounts(counts{"moss.example": 1})
}

func TestTheAdminRouteBackfillsTheEmbeddedStore(t *testing.T) {
	r := newRig(t)
	r.author(r.pds, "a", "fern.example")
	daemon := testkit.Serve(t, nil, append(r.Flags(), "--admin-token", "secret")...).Ready()
	request, _ := http.NewRequest(http.MethodPost, daemon.URL+"/admin/backfill", strings.NewReader(`{"discover": true}`))
	request.Header.Set("Authorization", "Bearer secret")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	var got report
	if err := json.UnmarshalRead(response.Body, &got); err != nil || got.Added != 1 {
		t.Fatalf("got %s %+v, %v", response.Status, got, err)
	}
	var reply struct{ Count int }
	if err := daemon.Get("/endorsements?subject=fern.example", &reply); err != nil || reply.Count != 1 {
		t.Errorf("counted %d, %v", reply.Count, err)
	}
}

func TestAPrivatePDSIsNotAskedUnlessAllowed(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	var got report
	output := r.command(1, "backfill", "--did", string(a.DID), "--json", "--allow-private-network=false").Stdout
	if err := json.Unmarshal([]byte(output), &got); err != nil || got.Failed != 1 || r.pds.Requests("") != 0 ||
		!strings.Contains(got.Failures[0].Cause, "--allow-private-network") {
		t.Errorf("made %d requests, and printed %s", r.pds.Requests(""), output)
	}
}

func TestThePlainReportSaysWhatWasFound(t *testing.T) {
	r := newRig(t)
	prints := func(code int, want string, args ...string) {
		t.Helper()
		if diff := cmp.Diff(want, r.command(code, args...).Stdout); diff != "" {
			t.Errorf("%q (-want +got):\n%s", args, diff)
		}
	}
	const none, changed = "repos: 0 changed, 0 unchanged, 0 unavailable, 0 failed\n", "repos: 1 changed, 0 unchanged, 0 unavailable, 0 failed\n"
	prints(0, none+"no author is known yet; --discover finds them all\n", "backfill")
	if log := r.command(0, "backfill", "--dids-file", os.DevNull).Stderr; !strings.Contains(log, "names no account") {
		t.Errorf("an empty list passed in silence: %s", log)
	}

	a := r.NewAccountWithDID(r.pds, "a.test", "did:plc:a")
	endorse(a, "k", "fern.example")
	list := filepath.Join(t.TempDir(), "members.csv")
	if err := os.WriteFile(list, []byte("Name;Handle\r\nAl;@a.test\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	prints(0, "missing  at://did:plc:a/fund.at.graph.endorse/k\n"+changed+"records: 1 to add, 0 to update, 0 to remove\n", "backfill", "--dids-file", list, "--dry-run")
	prints(0, changed+"records: 1 added, 0 updated, 0 removed\n", "backfill", "--dids-file", list)

	a.SetHandle("b.test")
	r.redis.SAdd(t.Context(), "endorse:dids:fern.example", "did:plc:intruder")
	prints(1, "handle   did:plc:a (stored: a.test; found: b.test)\nset      fern.example (extra: did:plc:intruder; lacks: none)\n"+changed+
		"records: 0 to add, 0 to update, 0 to remove\nchanges of status, handle or PDS: 1\npublic keys: 1 to repair\n", "verify")
	r.command(0, "backfill")
	prints(1, "failed   did:plc:typo: DID not found: HTTP 404\nrepos: 0 changed, 0 unchanged, 0 unavailable, 1 failed\nno differences in what could be read\n",
		"verify", "--did", "did:plc:typo")
}
