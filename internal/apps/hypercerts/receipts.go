package hypercerts

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

const (
	sender    record.Path = "from.did"
	recipient record.Path = "to.did"
	paidFor   record.Path = "for.uri"
	matches   record.Path = "matchingReceipt.uri"

	// terms is the column that is equal for receipts that may describe one payment.
	terms = "#terms"
)

// represents is the flag of the one receipt that is listed for its payment.
const represents index.Flag = "represents"

var receiptTraits = record.Traits{
	Relies:  []record.Path{sender, recipient, paidFor, matches},
	Derived: []record.Derived{{Name: terms, Read: readTerms}},
}

var receiptRules = index.Rules{
	Served: represents, Reflag: judgeReceipts,
	Filters: []index.Filter{
		{Name: "for", Description: "The record that the payment is for.", Type: index.ByKey, Paths: []record.Path{paidFor}},
		{Name: "confirmedBy", Description: "A third party who attests the payment.", Type: index.ByDID, Argument: true, Find: confirmedBy},
	},
}

func readTerms(r *record.Reading) string {
	var values []string
	for _, path := range []string{"amount", "currency", "transactionId", "for.uri"} {
		values = append(values, r.Get(path).Str)
	}
	for _, party := range []string{"from", "to"} {
		named := []string{r.Get(party + ".did").Str, r.Get(party + ".value").Str, r.Get(party + ".uri").Str}
		if strings.Join(named, "") == "" { // of an unlisted type, which cleaning empties
			named = append(named, gjson.Get(r.Raw, party).Raw)
		}
		values = append(values, named...)
	}
	return fmt.Sprintf("%q", values)
}

// termsOf returns a view.
func termsOf(e index.Entry) string {
	text, _ := e.Value(e.Collection().Column(terms))
	return text
}

// An Attestation is one account's word that a payment took place.
type Attestation struct {
	Role string // sender, recipient or third-party
	DID  string
}

// roles is in order of who represents a payment.
var roles = []string{"recipient", "sender", thirdParty}

const thirdParty = "third-party"

func role(e index.Entry) string {
	switch e.DID() {
	case e.Link(recipient):
		return roles[0]
	case e.Link(sender):
		return roles[1]
	}
	return thirdParty
}

func byRole(a, b string) int { return cmp.Compare(slices.Index(roles, a), slices.Index(roles, b)) }

// A payment is the receipts with equal terms that matchingReceipt connects, in either direction.
type payment struct {
	receipts []index.Entry
	best     index.Entry
}

// representative returns the receipt that is listed for the payment.
func (p *payment) representative() index.Entry {
	if !p.best.Exists() {
		p.best = slices.MinFunc(p.receipts, byClaim)
	}
	return p.best
}

// A ledger remembers the payments that it has traced.
type ledger struct {
	receipts *index.Table
	traced   map[index.Entry]*payment
}

func newLedger(s *index.Snapshot) ledger { return ledger{s.Table(receipt), map[index.Entry]*payment{}} }

func (l ledger) paymentOf(e index.Entry) *payment {
	if p := l.traced[e]; p != nil {
		return p
	}
	p, agreed := &payment{receipts: []index.Entry{e}}, termsOf(e)
	l.traced[e] = p
	join := func(other index.Entry) {
		if other.Exists() && l.traced[other] == nil && termsOf(other) == agreed {
			l.traced[other], p.receipts = p, append(p.receipts, other)
		}
	}
	for i := 0; i < len(p.receipts); i++ { //nolint:intrange // join lengthens the list
		join(l.receipts.Get(p.receipts[i].Link(matches)))
		for other := range l.receipts.Linking(matches, p.receipts[i].URI()) {
			join(other)
		}
	}
	return p
}

// byClaim puts first the receipt that represents a payment.
func byClaim(a, b index.Entry) int { return cmp.Or(byRole(role(a), role(b)), index.ByAge(a, b)) }

// addsNothing reports whether a receipt joins no payments together, and a glance finds a better one in its own.
// So one more confirmation is judged without tracing all that came before it.
func (l ledger) addsNothing(e index.Entry) bool {
	for range l.receipts.Linking(matches, e.URI()) {
		return false
	}
	matched, agreed, glance := l.receipts.Get(e.Link(matches)), termsOf(e), 16
	if !matched.Exists() || termsOf(matched) != agreed {
		return false
	}
	for other := range l.receipts.Linking(matches, matched.URI()) {
		if byClaim(matched, e) < 0 || byClaim(other, e) < 0 && termsOf(other) == agreed {
			return true
		}
		glance--
		if glance == 0 {
			break
		}
	}
	return false
}

// judgeReceipts goes through the payments that the changed receipts are in, or were next to.
func judgeReceipts(s *index.Snapshot, changed []index.Entry, set index.SetFlag) {
	l := newLedger(s)
	judge := func(e index.Entry) {
		if !e.Visible() || l.traced[e] != nil {
			return
		}
		p := l.paymentOf(e)
		for _, each := range p.receipts {
			set(each, represents, each == p.representative())
		}
	}
	for _, e := range changed {
		switch {
		case !e.Visible(): // its payment may have come apart
			judge(l.receipts.Get(e.Link(matches)))
			for other := range l.receipts.Linking(matches, e.URI()) {
				judge(other)
			}
		case l.traced[e] == nil && l.addsNothing(e):
			set(e, represents, false)
		default:
			judge(e)
		}
	}
}

func confirmedBy(s *index.Snapshot, dids []string) iter.Seq[index.Entry] {
	return func(yield func(index.Entry) bool) {
		l := newLedger(s)
		for _, did := range dids {
			for e := range l.receipts.By(did) {
				if role(e) == thirdParty && !yield(l.paymentOf(e).representative()) {
					return
				}
			}
		}
	}
}

// Attestations returns those of the payment that a receipt belongs to, one for each author.
func Attestations(e index.Entry) []Attestation {
	distinct := map[Attestation]bool{}
	for _, e := range newLedger(e.Snapshot()).paymentOf(e).receipts {
		distinct[Attestation{role(e), e.DID()}] = true
	}
	return slices.SortedFunc(maps.Keys(distinct), func(a, b Attestation) int { return cmp.Or(byRole(a.Role, b.Role), cmp.Compare(a.DID, b.DID)) })
}
