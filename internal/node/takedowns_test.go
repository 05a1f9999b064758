package node_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/testing/world"
)

func TestASubjectIsHiddenUntilItsLastTakedownByANamedLabelerExpires(t *testing.T) {
	w := world.NewWorld(t, 0)
	endorsement := w.Put(world.Alder, world.Fund, "k", world.Object{"subject": "fern.example"})
	for _, did := range []string{world.Birch, world.Cedar} {
		w.Put(did, world.Fund, "k", world.Object{"subject": "fern.example"})
	}
	hour := func(n time.Duration) int64 { return world.Start.Add(n * time.Hour).UnixMicro() }
	w.MustCommit( // before any labeler is named, as in a store whose daemon enforced none
		record.Label{Src: world.Labelers[0], URI: endorsement.URI, Val: record.Takedown, Exp: hour(1)},
		record.Label{Src: world.Labelers[1], URI: endorsement.URI, Val: record.Takedown, Exp: hour(2)},
		record.Label{Src: world.Labelers[0], URI: world.Birch, Val: record.Takedown, Exp: hour(1)},
		record.Label{Src: world.Labelers[0], URI: world.Cedar, Val: record.Takedown, Exp: hour(-1)},
		record.Label{Src: "did:web:stranger.test", URI: world.Cedar, Val: record.Takedown},
	)
	w.Flush()
	w.MustCommit(record.Raise(record.Led, 1))
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- w.ReviewLabels(ctx) }()
	for _, want := range [][]string{{world.Cedar}, {world.Birch, world.Cedar}, {world.Alder, world.Birch, world.Cedar}} {
		testkit.Eventually(t, func() error {
			sets, err := w.Redis.Sets()
			if !slices.Equal(sets["fern.example"], want) || !slices.Equal(w.Sets()["fern.example"], want) {
				return fmt.Errorf("the public sets are %v, and the index has %v", sets, w.Sets())
			}
			return err
		})
		w.Pass(time.Hour)
	}
	stop()
	testkit.Must(t, <-ended)
}
