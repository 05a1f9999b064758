package hypercerts_test

import (
	"cmp"
	"slices"
	"testing"

	"endorsed/internal/index"
	. "endorsed/internal/testing/world"
)

// paymentOf returns the receipts that are connected to one, the one that stands for them first.
func paymentOf(receipt *Doc, all []*Doc) []*Doc {
	payment := []*Doc{receipt}
	for range all {
		for _, d := range all {
			if !slices.Contains(payment, d) && slices.ContainsFunc(payment, func(other *Doc) bool { return matches(d, other) || matches(other, d) }) {
				payment = append(payment, d)
			}
		}
	}
	rank := map[string]int{Birch: -2, Alder: -1} // the recipient and the sender
	slices.SortFunc(payment, func(a, b *Doc) int { return cmp.Or(rank[a.DID]-rank[b.DID], ByTime(a.SortAt, b.SortAt, a, b)) })
	return payment
}

func matches(a, b *Doc) bool {
	return a.Get("matchingReceipt.uri").Str == b.URI && a.Get("amount").Str == b.Get("amount").Str
}

func TestPaymentsAgreeWithASearch(t *testing.T) {
	t.Parallel()
	w, large := NewWorld(t, 1), 0
	for round := range 5 * Upsets {
		for range 6 {
			fields := Object{"matchingReceipt": Ref(w.AnyURI(Receipt, 2)), "amount": Pick(w, "5", "5", "5", "5", "6"), "createdAt": w.AnyTime()}
			d := w.Put(w.AnyDID(), Receipt, w.AnyKey(2), fields)
			if w.OneIn(6) {
				w.Remove(d.URI)
			}
		}
		w.Shuffle()
		if w.OneIn(3) {
			w.ChangeStatuses()
		}
		if round%5 == 0 {
			w.Upset()
		}
		w.Flush()
		var served, confirmed []*Doc
		for _, d := range w.All(Receipt) {
			if payment := paymentOf(d, w.All(Receipt)); payment[0] == d {
				served, large = append(served, d), large+min(len(payment)/3, 1)
				if slices.ContainsFunc(payment, func(each *Doc) bool { return each.DID == Cedar }) {
					confirmed = append(confirmed, d)
				}
			}
		}
		w.Lists(index.Query{Collections: Only(Receipt), First: 2}, served...)
		w.Lists(index.Query{Collections: Only(Receipt), Where: Where("confirmedBy", index.Equal, Cedar)}, confirmed...)
	}
	if large < 10 {
		t.Errorf("a weak test: %d payments of three receipts or more", large)
	}
}
