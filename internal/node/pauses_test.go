package node

import (
	"testing"
	"time"

	"endorsed/internal/testing/testkit"
)

func TestReloadsAreSpacedOutWhileTheirCauseKeepsComingBack(t *testing.T) {
	var pauses reloadPauses
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	// after returns the pauses, in seconds, of a node that fails each time that it has run for so long.
	after := func(run time.Duration, times int) (seconds []float64) {
		for range times {
			now = now.Add(run)
			pause := pauses.next(now)
			now, seconds = now.Add(pause), append(seconds, pause.Seconds())
		}
		return seconds
	}
	testkit.Equal(t, "failing at once", after(0, 13), []float64{0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 900, 900})
	testkit.Equal(t, "failing within the hour, of which a pause is no part", after(time.Hour, 2), []float64{900, 900})
	testkit.Equal(t, "failing seldom", after(time.Hour+time.Second, 2), []float64{0, 0})
	testkit.Equal(t, "failing often again", after(time.Minute, 2), []float64{1, 2})
}
