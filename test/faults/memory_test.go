package faults

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

const (
	activities = "org.hypercerts.claim.activity"
	advice     = "give the daemon more memory"
)

// padded is an activity whose bulk the index does not keep.
func padded(size int) string {
	const contributors = `[{"contributorIdentity":{"$type":"org.hypercerts.claim.activity#contributorIdentity","identity":"i"}}]`
	return fmt.Sprintf(`{"title":"t","shortDescription":"s","createdAt":"2026-01-01T00:00:00Z","contributors":%s,"extra":%q}`,
		contributors, strings.Repeat("x", size))
}

// wordy is one whose words it does keep.
func wordy(n int) string {
	var text strings.Builder
	for word := range 4000 {
		fmt.Fprintf(&text, "w%dx%d ", n, word)
	}
	const body = `{"title":"t","shortDescription":"s","createdAt":"2026-01-01T00:00:00Z",` +
		`"description":{"$type":"org.hypercerts.defs#descriptionString","value":%q}}`
	return fmt.Sprintf(body, text.String())
}

func (r *rig) countActivities(d *testkit.Daemon) int {
	var report status.Report
	r.must(d.Get("/status", &report))
	return report.Records[activities]
}

func TestLargeRecordsLoadAgainInLittleMemory(t *testing.T) {
	r := newRig(t)
	r.set("GOMEMLIMIT", "40MiB")
	daemon := r.midStream()
	for n := range 70 {
		r.emit(simnet.Create(r.last+1, simnet.DID(n), activities, "large", padded(900_000)))
	}
	r.caughtUp(daemon)
	daemon.Kill()
	r.agree(r.writer())
}

func TestAtItsCeilingItPassesOverAndLaterRepairs(t *testing.T) {
	r, people := newRig(t), newCrowd(t)
	r.set("GOMEMLIMIT", "48MiB")
	flags := append(people.Flags(), "--auto-backfill", "--admin-token", "secret", "--author-max-bytes", "0")
	daemon := r.writer(flags...)
	r.await(daemon, "a first backfill", func(h status.Health) bool { return h.Complete })
	spammer, written := people.accounts[0], 0
	flood := func(author *pdsnet.Account, count int) {
		for range count {
			put := author.Put(activities, syntax.RecordKey(fmt.Sprint("k", written)), wordy(written))
			r.emit(simnet.Create(put.Rev.Time().UnixMicro(), string(author.DID), activities, string(put.RKey), put.Body))
			written++
		}
		r.caughtUp(daemon)
	}
	for r.health(daemon).Ceiling.PassedOver == 0 {
		if written > 5000 {
			t.Fatal("it all fitted")
		}
		flood(spammer, 10)
	}
	flood(people.accounts[1], 3)
	r.emit(people.act(200)...)
	full := r.caughtUp(daemon)
	if full.Status != "degraded" || !strings.Contains(full.Ceiling.Reason, advice) || full.Ceiling.PassedOver < 2 || !full.Complete {
		t.Fatalf("at the ceiling /health has %+v", full)
	}
	r.must(same("Redis", r.redis.Sets, r.endorsements()))

	// What one process stored, the next can load. A run with no more room must not say that it is done.
	daemon.Kill()
	run := testkit.Run(t, r.env, append([]string{"backfill", "--author-max-bytes", "0", "--did", string(spammer.DID)}, people.Flags()...)...)
	if run.Code == 0 && r.countActivities(r.replica()) != written || run.Code != 0 && !strings.Contains(run.Stderr, advice) {
		t.Fatalf("a backfill at the ceiling exited %d:\n%s", run.Code, run.Stderr)
	}
	daemon = r.writer(flags...)

	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, daemon.URL+"/admin/blocks/"+string(spammer.DID), nil)
	r.must(err)
	request.Header.Set("Authorization", "Bearer secret")
	response, err := http.DefaultClient.Do(request)
	r.must(err)
	r.must(response.Body.Close())
	testkit.Equal(t, "the block's status", response.StatusCode, http.StatusNoContent)
	r.await(daemon, "room", func(h status.Health) bool { return h.Status == "ok" })
	r.until("the other author's records", func() bool { return r.countActivities(daemon) == 3 })
}

func TestADaemonThatCannotLoadItsIndexWaits(t *testing.T) {
	r := newRig(t)
	r.unsent = history(20_000)
	first := r.writer()
	r.send(len(r.unsent))
	r.caughtUp(first)
	first.Kill()
	r.set("GOMEMLIMIT", "8MiB")
	daemon := testkit.Serve(t, r.env, "--jetstream-url", r.stream.URL)
	if r.waiting(daemon, advice).Ready || daemon.Stop() != 0 {
		t.Error("it should wait, not answer or crash")
	}
	r.set("GOMEMLIMIT", "off")
	r.agree(r.writer())
}
