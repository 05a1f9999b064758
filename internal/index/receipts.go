package index

import (
	"cmp"
	"slices"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/record"
)

// An Attestation is one account's word that a payment took place.
type Attestation struct {
	Role string // sender, recipient or third-party
	DID  string
}

// roles is in order of who represents a payment.
var roles = []string{"recipient", "sender", thirdParty}

const thirdParty = "third-party"

func role(receipt *Entry) string {
	switch receipt.DID() {
	case receipt.text(record.RecipientDID):
		return roles[0]
	case receipt.text(record.SenderDID):
		return roles[1]
	}
	return thirdParty
}

func byRole(a, b string) int { return cmp.Compare(slices.Index(roles, a), slices.Index(roles, b)) }

// A payment is the receipts with equal terms that matchingReceipt connects, in either direction.
type payment struct {
	receipts       []*Entry
	representative *Entry
}

// unmatched spares most receipts the tracing of a payment.
func unmatched(receipt *Entry) bool {
	return receipt.Link(record.Matches) == "" && receipt.table.links[record.Matches][receipt.URI()] == nil
}

// payments remembers the payments that one query has traced.
type payments map[*Entry]*payment

func (known payments) of(receipt *Entry) *payment {
	if p := known[receipt]; p != nil {
		return p
	}
	t, terms := receipt.table, receipt.text(record.PaymentTerms)
	p := &payment{receipts: []*Entry{receipt}}
	known[receipt] = p
	join := func(other *Entry) {
		if other != nil && known[other] == nil && other.text(record.PaymentTerms) == terms {
			known[other], p.receipts = p, append(p.receipts, other)
		}
	}
	for i := 0; i < len(p.receipts); i++ { //nolint:intrange // join lengthens the list
		join(t.get(p.receipts[i].Link(record.Matches)))
		for other := range t.showing(record.Matches, p.receipts[i].URI()) {
			join(other)
		}
	}
	p.representative = slices.MinFunc(p.receipts, func(a, b *Entry) int { return cmp.Or(byRole(role(a), role(b)), byAge(a, b)) })
	return p
}

// Payment returns the attestations of the payment that a receipt belongs to, one
// for each author, and whether the receipt stands for other receipts too.
func (x *Index) Payment(receipt *Entry) (attestations []Attestation, collapsed bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	p := payments{}.of(receipt)
	for _, e := range p.receipts {
		attestations = append(attestations, Attestation{role(e), e.DID()})
	}
	slices.SortFunc(attestations, func(a, b Attestation) int { return cmp.Or(byRole(a.Role, b.Role), cmp.Compare(a.DID, b.DID)) })
	return slices.Compact(attestations), len(p.receipts) > 1 && p.representative == receipt
}

func (x *Index) confirmedBy(receipts *table, dids []string) *bitset.BitSet {
	bits, known := receipts.none(), payments{}
	for _, did := range dids {
		for e := range receipts.showing(record.Author, did) {
			if role(e) == thirdParty {
				bits.Set(uint(known.of(e).representative.slot))
			}
		}
	}
	return bits
}
