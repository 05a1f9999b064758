package index_test

import (
	"fmt"
	"testing"

	"endorsed/internal/index"
)

func TestMatchedReceiptsAreOnePayment(t *testing.T) {
	type written struct {
		by      string
		matches int // the receipt that it names, counting from 1
		fields  object
	}
	sender, recipient := index.Attestation{Role: "sender", DID: alder}, index.Attestation{Role: "recipient", DID: birch}
	witness, other := index.Attestation{Role: "third-party", DID: cedar}, index.Attestation{Role: "third-party", DID: daisy}
	type payments = map[int][]index.Attestation // by the receipt that stands for each
	type example struct {
		receipts []written
		want     payments
	}
	examples := map[string]example{
		"alone":               {[]written{{by: alder}}, payments{1: {sender}}},
		"not linked":          {[]written{{by: alder}, {by: birch}}, payments{1: {sender}, 2: {recipient}}},
		"recipient confirms":  {[]written{{by: alder}, {by: birch, matches: 1}}, payments{2: {recipient, sender}}},
		"sender confirms":     {[]written{{by: alder, matches: 2}, {by: birch}}, payments{2: {recipient, sender}}},
		"a cycle":             {[]written{{by: alder, matches: 2}, {by: birch, matches: 1}}, payments{2: {recipient, sender}}},
		"itself, and nothing": {[]written{{by: alder, matches: 1}, {by: birch, matches: 9}}, payments{1: {sender}, 2: {recipient}}},
		"a chain":             {[]written{{by: cedar}, {by: alder, matches: 1}, {by: birch, matches: 2}}, payments{3: {recipient, sender, witness}}},
		"no recipient":        {[]written{{by: cedar}, {by: alder, matches: 1}, {by: cedar, matches: 1}}, payments{2: {sender, witness}}},
		"only witnesses":      {[]written{{by: cedar}, {by: daisy, matches: 1}}, payments{1: {witness, other}}},
		"a party as text":     {[]written{{by: cedar, fields: object{"to": object{"value": cedar}}}}, payments{1: {witness}}},
		"other notes":         {[]written{{by: alder}, {birch, 1, object{"notes": "Thanks"}}}, payments{2: {recipient, sender}}},
		"other to":            {[]written{{by: alder}, {cedar, 1, object{"to": object{"did": daisy}}}}, payments{1: {sender}, 2: {witness}}},
	}
	for field, value := range (object{"amount": "6", "currency": "USD", "transactionId": "7", "from": nil, "for": ref(uriOf(birch, activity, "1"))}) {
		examples["other "+field] = example{[]written{{by: alder}, {birch, 1, object{field: value}}}, payments{1: {sender}, 2: {recipient}}}
	}
	for name, e := range examples {
		x := newDirect()
		for i, r := range e.receipts {
			fields := object{}
			if r.fields != nil {
				fields = r.fields
			}
			if r.matches > 0 {
				fields["matchingReceipt"] = ref(uriOf(e.receipts[min(r.matches, len(e.receipts))-1].by, receipt, fmt.Sprint(r.matches)))
			}
			x.put(r.by, receipt, fmt.Sprint(i+1), fields)
		}
		page, err := x.Query(t.Context(), index.Query{Collection: receipt, First: 10})
		if err != nil || page.Total != len(e.want) {
			t.Fatalf("%s: %d payments, %v", name, page.Total, err)
		}
		for _, entry := range page.Entries {
			attestations, collapsed := x.Payment(entry)
			same(t, name, attestations, e.want[int(entry.Ref().RKey()[0]-'0')])
			same(t, name+", collapsed", collapsed, len(e.want) < len(e.receipts))
		}
	}
}

func TestPaymentsAreFilteredWholeAndComeApart(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	cert := uriOf(birch, activity, "1")
	received := w.put(birch, receipt, "1", object{"for": ref(cert)})
	sent := w.put(alder, receipt, "1", object{"for": ref(cert), "matchingReceipt": ref(received.uri)})
	seen := w.put(cedar, receipt, "1", object{"for": ref(cert), "matchingReceipt": ref(received.uri)})
	lone := w.put(daisy, receipt, "1", nil)
	w.flush()
	by := func(field, value string) index.Query {
		return index.Query{Collection: receipt, Where: where(field, index.Equal, value)}
	}
	w.lists(by("for", cert), received)
	w.lists(by("confirmedBy", cedar), received)
	w.lists(by("confirmedBy", daisy), lone)
	w.lists(by("confirmedBy", alder))
	w.lists(by("did", alder))

	w.setStatus(cedar, "deactivated")
	w.flush()
	w.lists(by("confirmedBy", cedar))

	w.setStatus(cedar, "")
	w.remove(received.uri)
	w.flush()
	w.lists(by("for", cert), sent, seen)
}
