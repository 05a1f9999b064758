package node_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/testing/world"
)

func TestAnExpiryJustAfterAnotherStillShowsWithinAMinute(t *testing.T) {
	w := world.NewWorld(t, 0)
	after := func(d time.Duration) int64 { return world.Start.Add(d).UnixMicro() }
	w.MustCommit(record.Raise(record.Led, 1), record.Raise(record.Named(world.Labelers[0]), 1))
	for did, expiry := range map[string]int64{world.Alder: after(time.Second), world.Birch: after(time.Second + time.Microsecond), world.Cedar: after(time.Hour)} {
		w.MustCommit(record.Label{Src: world.Labelers[0], URI: did, Val: "standard", Exp: expiry})
	}
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	w.Pass(time.Second)
	go func() { ended <- w.ReviewLabels(ctx) }()
	for _, want := range []int64{2, 1} {
		testkit.Eventually(t, func() error {
			if size := w.Redis.SCard(t.Context(), "endorse:label:standard").Val(); size != want {
				return fmt.Errorf("the set has %d members at %s, want %d", size, w.Time(), want)
			}
			return nil
		})
		w.Pass(59 * time.Second)
	}
	stop()
	testkit.Must(t, <-ended)
}
