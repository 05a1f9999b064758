//go:build pds

package pds_test

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/tidwall/gjson"

	"endorsed/backfill"
	"endorsed/internal/testing/testkit"
)

const endorsements, legacy = "fund.at.graph.endorse", "fund.at.endorse"

type (
	report = backfill.Report
	sets   = map[string][]string
)

func endorsement(subject string) string {
	return fmt.Sprintf(`{"subject":%q,"createdAt":%q}`, subject, syntax.DatetimeNow())
}

// job runs backfill or verify, and compares the counts of its report.
func (r *rig) job(code int, want report, args ...string) {
	r.t.Helper()
	var got report
	if err := json.Unmarshal([]byte(r.run(code, append(args, "--json")...)), &got); err != nil {
		r.t.Fatal(err)
	}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(got, "Repos", "DifferenceCount", "Differences", "Failures")); diff != "" {
		r.t.Fatalf("%q (-want +got):\n%s", args, diff)
	}
}

func (r *rig) wantSets(want sets) {
	r.t.Helper()
	got, err := r.redis.Sets()
	if diff := cmp.Diff(want, got, cmpopts.SortSlices(strings.Compare)); diff != "" || err != nil {
		r.t.Fatalf("public sets (-want +got): %v\n%s", err, diff)
	}
}

// repair has verify find a drift and leave it, and then backfill repair it.
func (r *rig) repair(drift report, before, after sets) {
	r.t.Helper()
	r.job(1, drift, "verify")
	r.wantSets(before)
	r.job(0, drift, "backfill")
	r.wantSets(after)
	r.run(0, "verify")
}

func TestTheIndexFollowsAccountsThroughTheirLives(t *testing.T) {
	r := newRig(t)
	alice, bob := r.newAccount("alice"), r.newAccount("bobby")
	want := sets{"fern.example": {alice.did, bob.did}}
	alice.put(endorsements, "fern", endorsement("fern.example"))
	bob.put(legacy, "fern", `{"uri":"https://Fern.example/page"}`)
	invalid := []string{`{"subject":42,"createdAt":"yesterday"}`, `{}`, `{"subject":"no host\u0000"}`}
	for i, record := range invalid {
		bob.put(endorsements, fmt.Sprint("invalid", i), record)
	}
	const many = 230 // three pages
	var writes []string
	for i := range many {
		subject := fmt.Sprintf("s%d.example", i)
		want[subject] = []string{alice.did}
		writes = append(writes, fmt.Sprintf(`{"$type":"com.atproto.repo.applyWrites#create","collection":%q,"rkey":%q,"value":%s}`,
			endorsements, subject, endorsement(subject)))
	}
	for batch := range slices.Chunk(writes, 200) {
		r.post("repo.applyWrites", alice.bearer, `{"repo":%q,"writes":[%s]}`, alice.did, strings.Join(batch, ","))
	}

	t.Log("a first backfill")
	all := report{Changed: 2, Added: 2 + len(invalid) + many}
	r.run(2, "verify", "--did", alice.did, "--did", bob.did) // there is no store yet
	r.job(0, all, "backfill", "--dry-run", "--did", alice.did, "--did", bob.did)
	if keys := r.redis.Keys(t.Context(), "*").Val(); len(keys) > 0 {
		t.Fatalf("verify or a dry run wrote %q", keys)
	}
	r.job(0, all, "backfill", "--did", alice.did, "--did", bob.did)
	r.wantSets(want)
	r.job(0, report{Unchanged: 2}, "verify")
	r.job(0, report{Unchanged: 2}, "backfill")

	t.Log("records are deleted, edited and added")
	before := maps.Clone(want)
	alice.delete(endorsements, "s0.example")
	alice.put(endorsements, "s1.example", endorsement("moss.example"))
	bob.put(endorsements, "moss", endorsement("moss.example"))
	delete(want, "s0.example")
	delete(want, "s1.example")
	want["moss.example"] = []string{alice.did, bob.did}
	r.repair(report{Changed: 2, Added: 1, Updated: 1, Removed: 1}, before, want)

	t.Log("an account is deactivated, and returns")
	onlyBob := sets{"fern.example": {bob.did}, "moss.example": {bob.did}}
	r.post("server.deactivateAccount", alice.bearer, `{}`)
	r.repair(report{Unchanged: 1, Unavailable: 1}, want, onlyBob)
	r.xrpc(http.MethodPost, "server.activateAccount", alice.bearer, "", "")
	r.repair(report{Changed: 1, Unchanged: 1}, onlyBob, want)

	t.Log("one account is deleted, and the other taken down")
	r.post("admin.deleteAccount", r.admin, `{"did":%q}`, alice.did)
	r.repair(report{Unchanged: 1, Unavailable: 1}, want, onlyBob)
	r.post("admin.updateSubjectStatus", r.admin, `{"subject":{"$type":"com.atproto.admin.defs#repoRef","did":%q},"takedown":{"applied":true}}`, bob.did)
	r.repair(report{Unavailable: 2}, onlyBob, sets{})

	t.Log("a DID that the directory does not know")
	r.job(1, report{Failed: 1}, "backfill", "--did", "did:plc:"+strings.Repeat("a", 24))
}

func TestATombstonedDIDIsHiddenThoughItsPDSServesIt(t *testing.T) {
	r := newRig(t)
	alice := r.newAccount("alice")
	alice.put(endorsements, "fern", endorsement("fern.example"))
	r.job(0, report{Changed: 1, Added: 1}, "backfill", "--did", alice.did)
	alice.tombstone()
	r.repair(report{Unavailable: 1}, sets{"fern.example": {alice.did}}, sets{})
}

func TestFollowsAreFoundAndTheirProfilesFetched(t *testing.T) {
	r := newRig(t)
	viewer, friend, faceless := r.newAccount("alice"), r.newAccount("bobby"), r.newAccount("carol")
	for _, followed := range []account{friend, faceless} {
		followed.put(endorsements, "fern", endorsement("fern.example"))
		r.post("repo.createRecord", viewer.bearer, `{"repo":%q,"collection":"app.bsky.graph.follow","record":%s}`, viewer.did, endorsement(followed.did))
	}
	var picture bytes.Buffer
	if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 1, 1))); err != nil {
		t.Fatal(err)
	}
	avatar := r.xrpc(http.MethodPost, "repo.uploadBlob", friend.bearer, "image/png", picture.String()).Get("blob")
	friend.put("app.bsky.actor.profile", "self", fmt.Sprintf(`{"displayName":"A friend","avatar":%s}`, avatar.Raw))

	daemon := testkit.Serve(t, r.env).Ready()
	r.job(0, report{Changed: 2, Added: 2}, "backfill", "--follows-of", viewer.did, "--bsky-profile-backfill")
	r.wantSets(sets{"fern.example": {friend.did, faceless.did}})
	want := fmt.Sprintf(`{"displayName":"A friend","avatarCid":%q}`, avatar.Get("ref.$link").Str)
	query := fmt.Sprintf(`{ actorProfile(did: %q) { displayName avatarCid } }`, friend.did)
	testkit.Eventually(t, func() error {
		_, reply, err := send(http.MethodPost, daemon.URL+"/graphql", "", "application/json", fmt.Sprintf(`{"query":%q}`, query))
		if err == nil && gjson.Get(reply, "data.actorProfile").Raw != want {
			err = fmt.Errorf("got %s, want %s", reply, want)
		}
		return err
	})
}
