package backfill_test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"endorsed/internal/record"
	"endorsed/internal/simnet"
	"endorsed/internal/simnet/pdsnet"
	"endorsed/internal/testkit"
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

// frame is a new record's event on the stream.
func frame(c pdsnet.Commit) []byte {
	return simnet.Create(c.Rev.Time().UnixMicro(), string(c.DID), string(c.Collection), string(c.RKey), c.Body)
}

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
				return slices.ContainsFunc(r.index.Actors(), func(a record.Actor) bool { return a.Sync.Rev != "" })
			})
			_ = run.Process.Signal(signal)
			if err := run.Wait(); run.ProcessState.ExitCode() != code {
				t.Errorf("the run ended with %v", err)
			}

			silent.Intercept(nil)
			pages := r.pds.Requests("listRecords")
			r.command(0, "backfill", "--discover")
			if r.wantCounts(counts{"fern.example": 1, "moss.example": 1}); r.pds.Requests("listRecords") != pages {
				t.Error("a finished repo was listed again")
			}
		})
	}
}

func TestTheStreamFlowsPastOwedWorkWhichSurvivesACrash(t *testing.T) {
	r := newRig(t)
	stream := simnet.StartJetstream(t)
	daemon := r.serve(stream)
	r.awaitSweep()

	r.pds.Intercept(pdsnet.Hang)
	a := r.author(r.pds, "a", "unstreamed.example")
	stream.Append(frame(endorse(a, "k1", "fern.example")))
	r.await("the PDS is asked", func() bool { return r.pds.Requests("") > 0 })
	stream.Append(frame(endorse(a, "k2", "moss.example")))
	r.awaitCounts(counts{"fern.example": 1, "moss.example": 1})

	daemon.Kill()
	r.pds.Intercept(nil)
	asked := r.Relay.Requests("")
	r.serve(simnet.StartJetstream(t))
	r.awaitCounts(counts{"fern.example": 1, "moss.example": 1, "unstreamed.example": 1})
	if r.Relay.Requests("") != asked {
		t.Error("the repo was found by a new discovery, not by its debt")
	}
}

func TestADaemonThatWasDownForOverADayClosesTheGap(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	stop := r.heal(repos)
	r.awaitSweep()
	r.awaitPaid(a, record.OweRepo)
	stop()
	r.commit(record.Progress{Mark: record.Mark{Name: record.Cursor, Value: time.Now().Add(-25 * time.Hour).UnixMicro()}})

	a.Delete(endorsements, "fern.example")
	r.author(r.pds, "newcomer", "moss.example")
	r.serve(simnet.StartJetstream(t))
	r.awaitCounts(counts{"moss.example": 1})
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
