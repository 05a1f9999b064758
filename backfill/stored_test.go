package backfill_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

func (r *rig) plantRecord(c pdsnet.Commit, rev syntax.TID) {
	row := fmt.Sprintf("%s %s 1 %d l\n%s", rev, c.CID, time.Now().UnixMicro(), c.Body)
	testkit.Must(r.t, r.redis.Set(r.t.Context(), "endorse:db:row:r:"+record.NewRef(c.DID, c.Collection, c.RKey).URI, row, 0).Err())
}

func TestTheNextBackfillMendsAStoredRevThatIsTooHigh(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "same.example")
	r.run(discover, report{Changed: 1, Added: 1})
	sync, future := r.actor(a).Sync, syntax.NewTIDFromTime(nextYear, 0)
	same := r.author(r.pds, "b")
	same.DID = a.DID
	r.plantRecord(endorse(same, "same.example", "same.example"), future)
	r.restart()
	r.run(known, report{Unchanged: 1})
	testkit.Equal(t, "rev", r.node.Snapshot().Entry(record.NewRef(a.DID, endorsements, "same.example").URI).Rev(), sync.Rev)

	r.plantRecord(endorse(same, "gone.example", "gone.example"), future)
	r.restart()
	r.run(known, report{Changed: 1, Removed: 1})
	r.wantCounts(counts{"same.example": 1})
}

func TestAShedLinkReturnsWithTheCollectionThatItsCardIsIn(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a")
	const bookmarks, shelves, links = "at.margin.bookmark", "network.cosmik.collection", "network.cosmik.collectionLink"
	ref := func(collection syntax.NSID) string {
		return fmt.Sprintf(`{"uri":%q}`, record.NewRef(a.DID, collection, "k").URI)
	}
	a.Put(bookmarks, "k", `{"source":"https://fern.example"}`)
	r.live(a.Put(shelves, "k", `{"name":"Ferns","accessType":"OPEN"}`))
	r.live(a.Put(links, "k", fmt.Sprintf(`{"card":%s,"collection":%s,"addedBy":"a","addedAt":"2026-01-01T00:00:00Z"}`, ref(bookmarks), ref(shelves))))
	reason := func() index.Absence {
		resolved, err := r.node.Snapshot().Resolve(record.NewRef(a.DID, links, "k").URI, "")
		testkit.Must(t, err)
		return resolved.Reason
	}
	r.node.Stop()
	r.node = nodetest.Join(t, r.redis, node.Config{Now: func() time.Time { return time.Now().Add(record.Retention + time.Hour) }})
	testkit.Must(t, r.node.Sweep(t.Context()))
	r.restart()
	testkit.Equal(t, "the reason after the sweep", reason(), index.Cascade)

	r.run(discover, report{Changed: 1, Added: 2})
	testkit.Equal(t, "the reason after one backfill", reason(), "")
}
