package status

import (
	"testing"
	"testing/synctest"
	"time"

	"endorsed/collector"
)

func TestTheHistoryIsTheLastHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var history History
		began := time.Now()
		go history.Record(t.Context(), func() Health {
			return Health{Stream: collector.Status{Events: 2 * int64(time.Since(began).Seconds())}}
		})
		after := func(d time.Duration) []Sample {
			time.Sleep(d)
			synctest.Wait()
			return history.Samples()
		}
		if early := after(30 * time.Second); len(early) != 4 || early[3].EventsPerMinute != 60 {
			t.Errorf("after 30 s: %v", early)
		}
		samples := after(3 * time.Hour)
		if len(samples) != 360 || !samples[359].At.Equal(time.Now()) || time.Since(samples[0].At) != time.Hour-sampleEvery {
			t.Fatalf("%d samples, from %v", len(samples), samples[0].At)
		}
		for _, sample := range samples {
			if sample.EventsPerMinute != 120 {
				t.Fatalf("two events a second gave %v", sample)
			}
		}
	})
}
