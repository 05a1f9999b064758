package changes_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/node/changes"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/testing/world"
)

func TestAReaderAheadOfAReplicaIsServedOnceThatCatchesUp(t *testing.T) {
	w := world.NewWorld(t, 0)
	for n := range 5 {
		w.Put(world.Alder, world.Fund, fmt.Sprint(n), world.Object{"subject": "fern.example"})
		w.Flush()
	}
	all, err := w.Store.Log(t.Context(), record.Position{}, 100)
	testkit.Must(t, err)
	var steps []index.Step // one for each record
	var pending []index.LogEntry
	for _, entry := range all {
		summary, err := entry.Summary()
		testkit.Must(t, err)
		pending = append(pending, index.LogEntry{Before: summary.Previous, At: entry.Position, Time: summary.At, Summary: entry.Payload})
		if len(summary.Events) > 0 {
			steps, pending = append(steps, index.Step{Entries: pending, Head: &index.Head{Position: entry.Position}, LogBytes: w.Store.LogBytes}), nil
		}
	}

	// The replica's clock moves only while all wait, so it cannot be too slow.
	synctest.Test(t, func(t *testing.T) {
		replica := nodetest.NewIndex(t, w.Index.Catalog, nil, w.Time)
		feed := changes.New(replica, w.Store.LogBytes)
		after := func(at record.Position) changes.Reader {
			cursor, err := changes.ParseCursor(at.String())
			testkit.Must(t, err)
			return feed.Reader(t.Context(), cursor, map[syntax.NSID]bool{world.Fund: true}, false)
		}
		replica.Apply(nil, replica.NewBatch(nil), steps[0])
		go func() {
			for _, step := range steps[1:4] {
				time.Sleep(100 * time.Millisecond)
				replica.Apply(nil, replica.NewBatch(nil), step)
			}
		}()
		reader := after(steps[2].Head.Position)
		var page []changes.Change
		for len(page) == 0 {
			var wait <-chan struct{}
			page, wait, err = reader.Next()
			testkit.Must(t, err)
			if wait != nil {
				<-wait
			}
		}
		testkit.Equal(t, "the next record", page[0].URI, world.URIOf(world.Alder, world.Fund, "3"))

		for at, want := range map[record.Position]time.Duration{steps[4].Head.Position: time.Second, {Offset: 99999999999, Nonce: 1}: 0} {
			began, reader := time.Now(), after(at)
			if _, _, err := reader.Next(); !errors.Is(err, changes.ErrTooOld) || time.Since(began) != want {
				t.Errorf("%s, which never comes, gave %v after %v", at, err, time.Since(began))
			}
		}
	})
}
