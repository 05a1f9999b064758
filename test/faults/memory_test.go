package faults

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

const activities = "org.hypercerts.claim.activity"

// padded is an activity whose bulk is in no list of the index.
func padded(size int) string {
	const contributors = `[{"contributorIdentity":{"$type":"org.hypercerts.claim.activity#contributorIdentity","identity":"i"}}]`
	return fmt.Sprintf(`{"title":"t","shortDescription":"s","createdAt":"2026-01-01T00:00:00Z","contributors":%s,"extra":%q}`,
		contributors, strings.Repeat("x", size))
}

// wordy is one whose words all are.
func wordy(n int) string {
	var text strings.Builder
	for word := range 4000 {
		fmt.Fprintf(&text, "w%dx%d ", n, word)
	}
	const body = `{"title":"t","shortDescription":"s","createdAt":"2026-01-01T00:00:00Z",` +
		`"description":{"$type":"org.hypercerts.defs#descriptionString","value":%q}}`
	return fmt.Sprintf(body, text.String())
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

func TestALimitOnMemoryKeepsNothingOut(t *testing.T) {
	r := newRig(t)
	r.set("GOMEMLIMIT", "8MiB") // less than an empty daemon needs
	daemon := r.midStream()
	for n := range 50 {
		r.emit(simnet.Create(r.last+1, simnet.DID(n), activities, "wordy", wordy(n)))
	}
	r.agree(daemon)
	var health map[string]any
	r.must(daemon.Get("/health", &health))
	if health["status"] != "ok" || health["ceiling"] != nil {
		t.Errorf("/health has %v", health)
	}
}

func TestAccountsThatFormat1NotesAsPassedOverAreBackfilled(t *testing.T) {
	const passedRecord, passedProfile = 16, 32
	r, people := newEndorsers(t)
	daemon := r.healer(people)
	r.completes(12, daemon)
	daemon.Stop()

	// The third has no note, so nothing leads to its repo.
	for _, account := range people.accounts[:3] {
		account.Put("fund.at.endorse", "later", endorsing("moss.example"))
		account.Put("app.bsky.actor.profile", "self", `{"displayName":"Later"}`)
	}
	row := func(n int) string { return "endorse:db:row:a:" + string(people.accounts[n].DID) }
	actor := func(n int) (fields map[string]jsontext.Value) {
		r.must(json.Unmarshal([]byte(r.redis.Get(t.Context(), row(n)).Val()), &fields))
		return fields
	}
	owed := func(n int) int64 { return gjson.GetBytes(actor(n)["owed"], "@this").Int() }
	for n, bit := range []int64{passedRecord, passedProfile} {
		fields := actor(n)
		fields["owed"] = fmt.Append(nil, owed(n)|bit)
		noted, err := json.Marshal(fields)
		r.must(err)
		r.must(r.redis.Set(t.Context(), row(n), noted, 0).Err())
	}

	r.healer(people)
	r.until("the record and the profile, and no more notes", func() bool {
		profile := "endorse:db:row:r:at://" + string(people.accounts[1].DID) + "/app.bsky.actor.profile/self"
		return r.redis.Exists(t.Context(), profile, "endorse:dids:moss.example").Val() == 2 && (owed(0)|owed(1))&(passedRecord|passedProfile) == 0
	})
	testkit.Equal(t, "endorsers", r.redis.SMembers(t.Context(), "endorse:dids:moss.example").Val(), []string{string(people.accounts[0].DID)})
}
