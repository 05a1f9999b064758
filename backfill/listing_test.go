package backfill_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/backfill"
	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

func naming(a *pdsnet.Account) backfill.Job {
	return backfill.Job{Actors: []syntax.AtIdentifier{a.DID.AtIdentifier()}}
}

func TestACollectionThatFailsForGoodLosesNothingAndStopsNoOther(t *testing.T) {
	for _, status := range []int{400, 500} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			r := newRig(t)
			a := r.author(r.pds, "a", "kept.example", "gone.example")
			a.Put(legacy, "k", `{"uri":"fern.example"}`) // its collection is listed first
			r.run(discover, report{Changed: 1, Added: 3})
			a.Delete(legacy, "k")
			a.Delete(endorsements, "gone.example")
			endorse(a, "new", "new.example")
			r.pds.Intercept(func(w http.ResponseWriter, req *http.Request) bool {
				return req.URL.Query().Get("collection") == string(legacy) && pdsnet.Reply("", status, "")(w, req)
			})
			r.run(known, report{Failed: 1, Added: 1, Removed: 1})
			r.wantCounts(counts{"fern.example": 1, "kept.example": 1, "new.example": 1})
		})
	}
}

func TestAFullReadComparesWhatARecordSays(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a")
	sent := a.Put(endorsements, "k", `{"subject":"fern.example","note":"<é>","amount":9007199254740993}`)
	sent.Body = `{"amount":9007199254740993, "note":"\u003c\u00e9>","subject":"fern.example"}` // as another encoder writes it
	r.live(sent)
	r.run(verify, report{Unchanged: 1})

	ref := record.NewRef(a.DID, endorsements, "k")
	row := "endorse:db:row:r:" + ref.URI
	testkit.Must(t, r.redis.Set(t.Context(), row, strings.Replace(r.redis.Get(t.Context(), row).Val(), "740993", "740992", 1), 0).Err())
	r.restart()
	testkit.Equal(t, "the difference", r.run(verify, report{Changed: 1, Updated: 1}).Differences[0].Kind, backfill.Stale)
	head, _ := r.node.Head()
	r.run(naming(a), report{Changed: 1, Updated: 1})
	testkit.Equal(t, "repaired", strings.Contains(r.redis.Get(t.Context(), row).Val(), "740993"), true)
	entries, _ := r.node.Store.Log(t.Context(), head.Next(), 1)
	summary, _ := entries[0].Summary()
	testkit.Equal(t, "what readers are told", summary.Events[0].Op, record.Update)
	r.run(verify, report{Unchanged: 1})
}

func TestAnEditThatALimitRefusedIsStale(t *testing.T) {
	r := newRig(t)
	r.limits.Bytes = 1500
	r.restart()
	a := r.author(r.pds, "a")
	long := func(subject string) string {
		return fmt.Sprintf(`{"subject":%q,"note":%q}`, subject, strings.Repeat("x", 1000))
	}
	r.live(endorse(a, "k", "fern.example"))
	r.live(a.Put(endorsements, "filler", long("moss.example")))
	r.live(a.Put(endorsements, "k", long("fern.example")))
	r.wantCounts(counts{"moss.example": 1})
	r.run(known, report{Unchanged: 1}) // it is refused still
	r.run(verify, report{Changed: 1, Updated: 1})

	r.limits.Bytes = 0
	r.restart()
	r.run(known, report{Changed: 1, Updated: 1})
	r.wantCounts(counts{"fern.example": 1, "moss.example": 1})
	r.run(verify, report{Unchanged: 1})
}

func TestVerifyDoesNotMissARecordThatArrivesDuringItsListing(t *testing.T) {
	r := newRig(t)
	a := r.backfilledAuthor()
	write := sync.OnceFunc(func() { r.live(endorse(a, "k", "moss.example")) })
	r.pds.Intercept(func(_ http.ResponseWriter, req *http.Request) bool {
		if pdsnet.Method(req) == "listRecords" {
			write()
		}
		return false
	})
	r.run(verify, report{Unchanged: 1})
}

func (r *rig) plantRecord(c pdsnet.Commit, rev syntax.TID) {
	row := fmt.Sprintf("%s %s 1 %d l\n%s", rev, c.CID, time.Now().UnixMicro(), c.Body)
	testkit.Must(r.t, r.redis.Set(r.t.Context(), "endorse:db:row:r:"+record.NewRef(c.DID, c.Collection, c.RKey).URI, row, 0).Err())
}

func TestTheNextBackfillRepairsAStoredRevThatIsTooHigh(t *testing.T) {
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

func TestACascadedLinkReturnsWithTheCollectionThatItsCardIsIn(t *testing.T) {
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
