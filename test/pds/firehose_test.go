//go:build pds

package pds_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/tidwall/gjson"

	"endorsed/collector"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

func (r *rig) firehose() string {
	return strings.Replace(r.pds, "http", "ws", 1) + collector.FirehosePath
}

// follow starts a daemon on the firehose. The relay is named because every test begins with it turned off.
func (r *rig) follow(args ...string) *testkit.Daemon {
	return testkit.Serve(r.t, r.env, append(args, "--jetstream-url", r.firehose(), "--relay-url", r.pds)...).Ready()
}

func (r *rig) awaitSets(want sets) {
	r.t.Helper()
	testkit.Eventually(r.t, func() error {
		got, err := r.redis.Sets()
		if diff := cmp.Diff(want, got, cmpopts.SortSlices(strings.Compare)); diff != "" {
			return fmt.Errorf("public sets (-want +got):\n%s", diff)
		}
		return err
	})
}

func (r *rig) awaitHealth(daemon *testkit.Daemon, holds func(status.Health) bool) (health status.Health) {
	r.t.Helper()
	testkit.Eventually(r.t, func() error {
		health = status.Health{}
		if err := daemon.Get("/health", &health); err != nil || !holds(health) {
			return fmt.Errorf("got %+v, %w", health, err)
		}
		return nil
	})
	return health
}

// exported returns the last row of an export that has a value at a path.
func (r *rig) exported(path, value string) (row gjson.Result) {
	for line := range strings.Lines(r.run(0, "export")) {
		if gjson.Get(line, path).Str == value {
			row = gjson.Parse(line)
		}
	}
	return row
}

func (a account) awaitHandle(want string) {
	a.t.Helper()
	testkit.Eventually(a.t, func() error {
		if got := a.exported("actor.did", a.did).Get("actor.handle").Str; got != want {
			return fmt.Errorf("the handle is %q, want %q", got, want)
		}
		return nil
	})
}

// The automatic backfill is off, so every record here has come through the firehose.
func TestTheFirehoseAloneKeepsTheIndexExact(t *testing.T) {
	r := newRig(t)
	alice, bob := r.newAccount("alice"), r.newAccount("bobby")
	alice.put(endorsements, "early", endorsement("early.example"))
	daemon := r.follow()
	want := sets{"early.example": {alice.did}}
	r.awaitSets(want)

	t.Log("doctor")
	if output := r.run(0, "doctor", "--jetstream-url", r.firehose(), "--relay-url", r.pds); strings.Count(output, " answers\n") != 3 || strings.Contains(output, "warn") {
		t.Errorf("the firehose, PLC and discovery should answer:\n%s", output)
	}
	r.run(1, "doctor", "--jetstream-url", strings.Replace(r.firehose(), collector.FirehosePath, "/subscribe", 1))

	t.Log("a create, an update and a delete")
	bob.put(endorsements, "k", endorsement("fern.example"))
	r.awaitSets(sets{"early.example": {alice.did}, "fern.example": {bob.did}})
	bob.put(endorsements, "k", endorsement("moss.example"))
	r.awaitSets(sets{"early.example": {alice.did}, "moss.example": {bob.did}})
	bob.delete(endorsements, "k")
	r.awaitSets(want)

	t.Log("one commit of many operations")
	alice.put(endorsements, "edited", endorsement("fern.example"))
	write := func(action, collection, rkey, subject string) string {
		return fmt.Sprintf(`{"$type":"com.atproto.repo.applyWrites#%s","collection":%q,"rkey":%q,"value":%s}`, action, collection, rkey, endorsement(subject))
	}
	writes := []string{write("delete", endorsements, "early", ""), write("update", endorsements, "edited", "moss.example"), write("create", "org.example.other", "k", "")}
	want = sets{"moss.example": {alice.did}}
	for i := range 197 {
		subject := fmt.Sprintf("s%d.example", i)
		want[subject], writes = []string{alice.did}, append(writes, write("create", endorsements, subject, subject))
	}
	r.post("repo.applyWrites", alice.bearer, `{"repo":%q,"writes":[%s]}`, alice.did, strings.Join(writes, ","))
	r.awaitSets(want)

	t.Log("a blob, a link and bytes")
	blob := r.xrpc(http.MethodPost, "repo.uploadBlob", bob.bearer, "text/plain", "a leaf").Get("blob")
	put := r.post("repo.putRecord", bob.bearer, `{"repo":%q,"collection":%q,"rkey":"rich","record":{"subject":"rich.example","createdAt":"2026-01-01T00:00:00Z",`+
		`"blob":%s,"link":%s,"bytes":{"$bytes":"YWI"},"list":[null,-7,"<é>",{}]}}`, bob.did, endorsements, blob.Raw, blob.Get("ref").Raw)
	want["rich.example"] = []string{bob.did}
	r.awaitSets(want)
	served := r.xrpc(http.MethodGet, "repo.getRecord?"+url.Values{"repo": {bob.did}, "collection": {endorsements}, "rkey": {"rich"}}.Encode(), "", "", "")
	row := r.exported("record.uri", put.Get("uri").Str).Get("record")
	testkit.Equal(t, "the record", gjson.Parse(row.Get("body").Str).Value(), served.Get("value").Value())
	testkit.Equal(t, "its CID and rev", []string{row.Get("cid").Str, row.Get("rev").Str}, []string{served.Get("cid").Str, put.Get("commit.rev").Str})

	t.Log("a new handle, a deactivation and a return")
	r.post("identity.updateHandle", alice.bearer, `{"handle":"alicia.test"}`)
	alice.awaitHandle("alicia.test")
	r.post("server.deactivateAccount", alice.bearer, `{}`)
	r.awaitSets(sets{"rich.example": {bob.did}})
	r.xrpc(http.MethodPost, "server.activateAccount", alice.bearer, "", "")
	r.awaitSets(want)

	t.Log("writes while the daemon is down")
	history := r.awaitHealth(daemon, func(h status.Health) bool { return h.Ready }).Stream.Events
	daemon.Kill()
	bob.delete(endorsements, "rich")
	bob.put(endorsements, "late", endorsement("late.example"))
	delete(want, "rich.example")
	want["late.example"] = []string{bob.did}
	daemon = r.follow()
	r.awaitSets(want)
	health := r.awaitHealth(daemon, func(h status.Health) bool { return h.Stream.Events >= 3 })
	testkit.Equal(t, "it resumed, and did not start over", health.Stream.Events < history, true)
	testkit.Equal(t, "skips", health.Skipped, nil)
	testkit.Equal(t, "the mark of a gap", r.exported("mark.name", "gap").Raw, "")
	r.job(0, report{Unchanged: 2}, "verify", "--relay-url", r.pds)
}

func TestADevelopersPDSIsIndexedWholeAndMayBeWiped(t *testing.T) {
	r := newRig(t, "REPLAY_MS=1") // so only discovery can find what came before the daemon
	alice := r.newAccount("alice")
	alice.put(endorsements, "k", endorsement("fern.example"))
	daemon := r.follow("--auto-backfill")
	sound := func(h status.Health) bool { return h.Complete && h.Status == "ok" }
	r.awaitSets(sets{"fern.example": {alice.did}})
	alice.awaitHandle("alice.test")

	t.Log("the cursor of a quiet PDS moves")
	quiet := r.awaitHealth(daemon, sound)
	r.awaitHealth(daemon, func(h status.Health) bool { return sound(h) && h.Cursor > quiet.Cursor })
	alice.put(endorsements, "l", endorsement("moss.example"))
	r.awaitSets(sets{"fern.example": {alice.did}, "moss.example": {alice.did}})

	t.Log("the PDS and its directory are wiped, and the handle is taken again")
	r.wipe()
	alice = r.newAccount("alice")
	alice.put(endorsements, "k", endorsement("reed.example"))
	r.awaitSets(sets{"reed.example": {alice.did}})
	alice.awaitHandle("alice.test")
	r.awaitHealth(daemon, sound)
}
