package hypercerts_test

import (
	"fmt"
	"testing"

	"endorsed/internal/apps/hypercerts"
	"endorsed/internal/index"
	. "endorsed/internal/testing/world"
)

func TestMatchedReceiptsAreOnePayment(t *testing.T) {
	type written struct {
		by      string
		matches int // the receipt that it names, counting from 1
		fields  Object
	}
	sender, recipient := hypercerts.Attestation{Role: "sender", DID: Alder}, hypercerts.Attestation{Role: "recipient", DID: Birch}
	witness, other := hypercerts.Attestation{Role: "third-party", DID: Cedar}, hypercerts.Attestation{Role: "third-party", DID: Daisy}
	type payments = map[int][]hypercerts.Attestation // by the receipt that stands for each
	type example struct {
		receipts []written
		want     payments
	}
	examples := map[string]example{
		"alone":               {[]written{{by: Alder}}, payments{1: {sender}}},
		"not linked":          {[]written{{by: Alder}, {by: Birch}}, payments{1: {sender}, 2: {recipient}}},
		"recipient confirms":  {[]written{{by: Alder}, {by: Birch, matches: 1}}, payments{2: {recipient, sender}}},
		"sender confirms":     {[]written{{by: Alder, matches: 2}, {by: Birch}}, payments{2: {recipient, sender}}},
		"a cycle":             {[]written{{by: Alder, matches: 2}, {by: Birch, matches: 1}}, payments{2: {recipient, sender}}},
		"itself, and nothing": {[]written{{by: Alder, matches: 1}, {by: Birch, matches: 9}}, payments{1: {sender}, 2: {recipient}}},
		"a chain":             {[]written{{by: Cedar}, {by: Alder, matches: 1}, {by: Birch, matches: 2}}, payments{3: {recipient, sender, witness}}},
		"no recipient":        {[]written{{by: Cedar}, {by: Alder, matches: 1}, {by: Cedar, matches: 1}}, payments{2: {sender, witness}}},
		"only witnesses":      {[]written{{by: Cedar}, {by: Daisy, matches: 1}}, payments{1: {witness, other}}},
		"a party as text":     {[]written{{by: Cedar, fields: Object{"to": Object{"value": Cedar}}}}, payments{1: {witness}}},
		"other notes":         {[]written{{by: Alder}, {Birch, 1, Object{"notes": "Thanks"}}}, payments{2: {recipient, sender}}},
		"other to":            {[]written{{by: Alder}, {Cedar, 1, Object{"to": Object{"did": Daisy}}}}, payments{1: {sender}, 2: {witness}}},
		"other unlisted to": {
			[]written{{Cedar, 0, Object{"to": Object{"$type": "com.example.bank", "iban": "1"}}}, {Daisy, 1, Object{"to": Object{"$type": "com.example.bank", "iban": "2"}}}},
			payments{1: {witness}, 2: {other}},
		},
	}
	for field, value := range (Object{"amount": "6", "currency": "USD", "transactionId": "7", "from": nil, "for": Ref(URIOf(Birch, Activity, "1"))}) {
		examples["other "+field] = example{[]written{{by: Alder}, {Birch, 1, Object{field: value}}}, payments{1: {sender}, 2: {recipient}}}
	}
	for name, e := range examples {
		x := NewDirect(t)
		for i, r := range e.receipts {
			fields := Object{}
			if r.fields != nil {
				fields = r.fields
			}
			if r.matches > 0 {
				fields["matchingReceipt"] = Ref(URIOf(e.receipts[min(r.matches, len(e.receipts))-1].by, Receipt, fmt.Sprint(r.matches)))
			}
			x.Put(r.by, Receipt, fmt.Sprint(i+1), fields)
		}
		page, err := Ask(t.Context(), x.Snapshot(), index.Query{Collections: Only(Receipt), First: 10})
		if err != nil || page.Total != len(e.want) {
			t.Fatalf("%s: %d payments, %v", name, page.Total, err)
		}
		for _, entry := range page.Entries {
			Same(t, name, hypercerts.Attestations(entry), e.want[int(entry.Ref().RKey()[0]-'0')])
		}
	}
}

func TestPaymentsAreFilteredWholeAndComeApart(t *testing.T) {
	t.Parallel()
	w := NewWorld(t, 0)
	cert := URIOf(Birch, Activity, "1")
	received := w.Put(Birch, Receipt, "1", Object{"for": Ref(cert)})
	sent := w.Put(Alder, Receipt, "1", Object{"for": Ref(cert), "matchingReceipt": Ref(received.URI)})
	seen := w.Put(Cedar, Receipt, "1", Object{"for": Ref(cert), "matchingReceipt": Ref(received.URI)})
	lone := w.Put(Daisy, Receipt, "1", nil)
	w.Flush()
	by := func(field, value string) index.Query {
		return index.Query{Collections: Only(Receipt), Where: Where(field, index.Equal, value)}
	}
	w.Lists(by("for", cert), received)
	w.Lists(by("confirmedBy", Cedar), received)
	w.Lists(by("confirmedBy", Daisy), lone)
	w.Lists(by("confirmedBy", Alder))
	w.Lists(by("did", Alder))

	w.SetStatus(Cedar, "deactivated")
	w.Flush()
	w.Lists(by("confirmedBy", Cedar))

	w.SetStatus(Cedar, "")
	w.Remove(received.URI)
	w.Flush()
	w.Lists(by("for", cert), sent, seen)
}

func TestAReceiptThatComesAloneFindsItsPlace(t *testing.T) {
	t.Parallel()
	w, all := NewWorld(t, 0), index.Query{Collections: Only(Receipt)}
	seen := w.Put(Cedar, Receipt, "1", nil)
	disputed := w.Put(Birch, Receipt, "1", Object{"matchingReceipt": Ref(seen.URI), "amount": "6"})
	w.Flush()
	sent := w.Put(Alder, Receipt, "1", Object{"matchingReceipt": Ref(seen.URI)})
	w.Flush()
	w.Lists(all, disputed, sent) // a better receipt with other terms does not stand for it

	w.SetStatus(Alder, "deactivated")
	w.Flush()
	received := w.Put(Birch, Receipt, "2", Object{"matchingReceipt": Ref(seen.URI)})
	w.Flush()
	w.SetStatus(Alder, "")
	w.Flush()
	w.Lists(all, disputed, received) // it was served before it was hidden

	other := w.Put(Daisy, Receipt, "1", Object{"matchingReceipt": Ref(received.URI), "amount": "7"})
	w.Flush()
	w.Lists(all, disputed, received, other)
}
