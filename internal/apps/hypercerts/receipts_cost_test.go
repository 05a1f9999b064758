package hypercerts_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	. "endorsed/internal/testing/world"
)

// confirmation is a receipt for what Alder paid Birch, written some seconds after the start.
func confirmation(did, rkey, matched string, seconds int) record.Record {
	at := Start.Add(time.Duration(seconds) * time.Second)
	body := fmt.Sprintf(`{"amount":"5","currency":"EUR","from":{"did":%q},"to":{"did":%q},"matchingReceipt":{"uri":%q,"cid":%q},"createdAt":%q}`,
		Alder, Birch, matched, simnet.CID(nil), Stamp(at))
	return record.Record{
		Ref: record.Ref{URI: URIOf(did, Receipt, rkey)}, Rev: syntax.TID(simnet.TID(1)), CID: syntax.CID(simnet.CID([]byte(body))),
		SortAt: at.UnixMicro(), IndexedAt: at.UnixMicro(), Body: body,
	}
}

// costOf makes one change, and expects a number of payments after it.
func costOf(t *testing.T, x Direct, payments int, drops []record.Key, rows ...record.Record) (cost index.Costs) {
	t.Helper()
	var puts []index.Put
	for _, row := range rows {
		puts = append(puts, x.Prepare(row))
	}
	x.ApplyIf(drops, x.NewBatch(puts), func(c *index.Delta) (index.Step, bool) {
		cost = c.Costs
		return index.Step{}, true
	})
	page, err := Ask(t.Context(), x.Snapshot(), index.Query{Collections: Only(Receipt)})
	if err != nil || page.Total != payments {
		t.Fatalf("%d payments, want %d (%v)", page.Total, payments, err)
	}
	return cost
}

func TestOnlyWhatChangesALargePaymentIsChargedForIt(t *testing.T) {
	const size = 2000
	// The hub represents the payment, or else the first of those that match it does.
	for _, c := range []struct{ hub, others string }{{Alder, Cedar}, {Cedar, Alder}} {
		x, hub := NewDirect(t), URIOf(c.hub, Receipt, "hub")
		rows := []record.Record{confirmation(c.hub, "hub", URIOf(c.hub, Receipt, "none"), 0)}
		for i := range size {
			rows = append(rows, confirmation(c.others, fmt.Sprint(i), hub, 1+i))
		}
		Same(t, "the whole payment at once", costOf(t, x, 1, nil, rows...), nil)
		Same(t, "one more", costOf(t, x, 1, nil, confirmation(c.others, "more", hub, 2*size)), nil)
		Same(t, "one that matches that", costOf(t, x, 1, nil, confirmation(Daisy, "leaf", URIOf(c.others, Receipt, "more"), 3*size)), nil)

		blames := func(what string, cost index.Costs, did string) {
			t.Helper()
			if len(cost) != 1 || cost[syntax.DID(did)] < size {
				t.Errorf("%s: a cost of %v, want %d rows or more for %s", what, cost, size, did)
			}
		}
		blames("a new representative", costOf(t, x, 1, nil, confirmation(Birch, "best", hub, 4*size)), Birch)
		blames("removing the hub", costOf(t, x, size+2, []record.Key{rows[0].Key()}), c.hub)
	}
}
