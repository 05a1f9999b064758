package backfill_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/backfill"
	"endorsed/internal/record"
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
	testkit.Equal(t, "mended", strings.Contains(r.redis.Get(t.Context(), row).Val(), "740993"), true)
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
	a := r.listedAuthor()
	write := sync.OnceFunc(func() { r.live(endorse(a, "k", "moss.example")) })
	r.pds.Intercept(func(_ http.ResponseWriter, req *http.Request) bool {
		if pdsnet.Method(req) == "listRecords" {
			write()
		}
		return false
	})
	r.run(verify, report{Unchanged: 1})
}
