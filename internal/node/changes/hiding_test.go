package changes_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/node/changes"
	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/testing/world"
	"endorsed/store"
)

// A plainCopy keeps the CID of each endorsement that the plain feed gives it, and only an ID besides.
type plainCopy struct {
	*world.World
	id      string
	records map[string]string
}

func newPlainCopy(w *world.World) *plainCopy { return &plainCopy{w, "0-0", map[string]string{}} }

// read connects, takes up to some changes and hangs up.
func (c *plainCopy) read(most int) {
	cursor, err := changes.ParseCursor(c.id)
	testkit.Must(c.T, err)
	reader := c.Changes().Reader(context.Background(), cursor, map[syntax.NSID]bool{world.Fund: true}, false)
	for {
		page, wait, err := reader.Next()
		testkit.Must(c.T, err)
		for _, change := range page {
			if most == 0 {
				return
			}
			most--
			c.take(change)
		}
		c.id = reader.Cursor.String()
		if wait != nil {
			return
		}
	}
}

func (c *plainCopy) take(change changes.Change) {
	c.id, c.records[change.URI] = change.Cursor.String(), string(change.CID)
	if change.Op == record.Delete {
		delete(c.records, change.URI)
	}
	hidden := c.Hidden[string(change.DID())] || c.TakenDown[change.URI]
	if hidden && (change.Op != record.Delete || change.Subject != "" || change.Removed != "") {
		c.T.Fatalf("%+v tells of what is hidden", change.Event)
	}
	if (change.Op == record.Delete) != (change.Cause != "") || (change.Cause == record.Hidden) != (change.Status != "") {
		c.T.Fatalf("%+v has the wrong shape", change.Event)
	}
}

func TestAPlainCopyAndThePublicSetsHaveJustWhatIsVisible(t *testing.T) {
	changes.SetPerScan(t, 2)
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := world.NewWorld(t, seed)
			w.NeedsFeed = true
			prompt, slow := newPlainCopy(w), newPlainCopy(w)
			for range 2 * world.Upsets {
				w.Churn(12, world.Fund)
				w.Flush()
				w.ChangeStatuses()
				w.Churn(8, world.Fund)
				w.Upset()
				slow.read(w.Random.IntN(25))
				want, members := map[string]string{}, map[string]bool{}
				for _, d := range w.All(world.Fund) {
					want[d.URI], members[d.DID] = d.CID, true
				}
				for _, c := range []*plainCopy{prompt, newPlainCopy(w)} {
					c.read(-1)
					testkit.Equal(t, "the copy", c.records, want)
				}
				sets, err := w.Redis.Sets()
				testkit.Must(t, err)
				testkit.Equal(t, "the public sets", sets, w.Sets())
				listed := slices.Compact(slices.Sorted(slices.Values(slices.Concat(sets["fern.example"], sets["moss.example"]))))
				testkit.Equal(t, "their members", listed, slices.Sorted(maps.Keys(members)))
			}
			slow.read(-1)
			testkit.Equal(t, "the slow copy", slow.records, prompt.records)
		})
	}
}

func TestHidingALargeAccountLogsLittleAndIsReadInPages(t *testing.T) {
	const records = 2000
	w := world.NewWorld(t, 0)
	for i := range records {
		w.Put(world.Alder, world.Fund, fmt.Sprint(i), world.Object{"subject": "fern.example"})
	}
	w.Flush()
	c := newPlainCopy(w)
	c.read(-1)
	before, _ := w.Head()
	for i, status := range []string{"deactivated", ""} {
		w.SetStatus(world.Alder, status)
		w.Flush()
		c.read(records / 3)
		c.read(-1)
		testkit.Equal(t, "records", len(c.records), i*records)
	}
	if after, _ := w.Head(); after.Offset-before.Offset > 1000 {
		t.Errorf("the log grew by %d bytes", after.Offset-before.Offset)
	}
}

func TestALoggedDeleteWithAWholeBodyAndNoCauseIsToldAsAnyOther(t *testing.T) {
	w := world.NewWorld(t, 0)
	d := w.Put(world.Alder, world.Follow, "k", world.Object{"subject": world.Birch, "note": "private"})
	w.Flush()
	from := w.Changes().Now()
	head, _ := w.Head()
	_, err := w.Store.Commit(t.Context(), store.Commit{After: head, Events: []record.Event{
		{Op: record.Delete, Ref: record.Ref{URI: d.URI}, Rev: "3mbdzln7ds222", CID: syntax.CID(d.CID), Removed: d.Raw},
	}})
	testkit.Must(t, err)
	testkit.Must(t, w.CatchUp(t.Context()))
	reader := w.Changes().Reader(context.Background(), from, map[syntax.NSID]bool{world.Follow: true}, false)
	page, _, err := reader.Next()
	testkit.Must(t, err)
	testkit.Equal(t, "the cause", page[0].Cause, record.AuthorDeleted)
	want := fmt.Sprintf(`{"$type":%q,"createdAt":%q,"subject":%q}`, world.Follow, world.Stamp(world.Start), world.Birch)
	testkit.Equal(t, "removed", page[0].Removed, want)
}
