package backfill

import (
	"testing"
	"time"

	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
)

func TestTriesRecedeAndDoNotDependOnWhenTheQueueIsLookedAt(t *testing.T) {
	first := time.Date(2026, 1, 1, 0, 0, 0, 300e6, time.UTC)
	task, tries := record.Task{FailingSince: first.UnixMicro()}, 0
	for last := first; last.Sub(first) < 7*giveUpAfter; tries++ {
		next := nextTry(task, last)
		if wait := next.Sub(last); wait <= 0 || wait > min(longestRetry, last.Sub(first)+2*time.Second) {
			t.Fatalf("after %s of failures it waits %s", last.Sub(first), wait)
		}
		if later := nextTry(task, last.Add(next.Sub(last)/2)); later.Before(next) {
			t.Fatalf("a look in between brings a try forward from %s to %s", next, later)
		}
		last = next
	}
	if tries > 70 {
		t.Errorf("%d tries in a week", tries)
	}
	other := record.Task{FailingSince: first.Add(time.Hour).UnixMicro(), Unavailable: true}
	testkit.Equal(t, "the tries of two old failures", nextTry(task, first.Add(giveUpAfter)), nextTry(other, first.Add(giveUpAfter)))
}
