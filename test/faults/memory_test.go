package faults

import (
	"fmt"
	"strings"
	"testing"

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
	testkit.Equal(t, "the store", r.health(daemon).Store.State, "ok")
}
