package hypercerts

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"endorsed/internal/app/seq"
	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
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

// Several accounts may write a receipt for one payment: its sender, its recipient and third parties.
// A payment is the receipts with equal terms that matchingReceipt connects, in either direction.
// Only one of them is served, so that a list counts each payment once. It has the flag represents.
const represents index.Flag = "represents"

var receiptTraits = record.Traits{
	Relies:  []record.Path{sender, recipient, paidFor, matches},
	Derived: []record.Derived{{Name: terms, Read: readTerms}},
}

var receiptRules = index.Rules{
	Served: represents, Reflag: reflagReceipts,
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

type payment struct {
	receipts       []index.Entry
	representative index.Entry
}

// A tracer finds payments, and remembers them so that none is traced twice.
type tracer struct {
	receipts *index.Table
	traced   map[index.Entry]*payment
}

func newTracer(s *index.Snapshot) tracer { return tracer{s.Table(receipt), map[index.Entry]*payment{}} }

func (t tracer) paymentOf(e index.Entry) *payment {
	if p := t.traced[e]; p != nil {
		return p
	}
	p, agreed := &payment{receipts: []index.Entry{e}}, termsOf(e)
	t.traced[e] = p
	join := func(other index.Entry) {
		if other.Exists() && t.traced[other] == nil && termsOf(other) == agreed {
			t.traced[other], p.receipts = p, append(p.receipts, other)
		}
	}
	for i := 0; i < len(p.receipts); i++ { //nolint:intrange // join lengthens the list
		join(t.receipts.Get(p.receipts[i].Link(matches)))
		for other := range t.receipts.Linking(matches, p.receipts[i].URI()) {
			join(other)
		}
	}
	p.representative = slices.MinFunc(p.receipts, byClaim)
	return p
}

// byClaim puts first the receipt that represents a payment.
func byClaim(a, b index.Entry) int { return cmp.Or(byRole(role(a), role(b)), index.ByAge(a, b)) }

// addsNothing reports whether a receipt joins no payments together, and one of the first few in its own has a better claim.
// So one more confirmation is flagged without tracing all that came before it.
func (t tracer) addsNothing(e index.Entry) bool {
	for range t.receipts.Linking(matches, e.URI()) {
		return false
	}
	matched, agreed, left := t.receipts.Get(e.Link(matches)), termsOf(e), 16
	if !matched.Exists() || termsOf(matched) != agreed {
		return false
	}
	for other := range t.receipts.Linking(matches, matched.URI()) {
		if byClaim(matched, e) < 0 || byClaim(other, e) < 0 && termsOf(other) == agreed {
			return true
		}
		left--
		if left == 0 {
			break
		}
	}
	return false
}

// reflagReceipts goes through the payments that the changed receipts are in, or were next to.
func reflagReceipts(s *index.Snapshot, changed []index.Entry, set index.SetFlag) {
	t := newTracer(s)
	reflag := func(e index.Entry) {
		if !e.Visible() || t.traced[e] != nil {
			return
		}
		p := t.paymentOf(e)
		for _, each := range p.receipts {
			set(each, represents, each == p.representative)
		}
	}
	for _, e := range changed {
		switch {
		case !e.Visible(): // its payment may have come apart
			reflag(t.receipts.Get(e.Link(matches)))
			for other := range t.receipts.Linking(matches, e.URI()) {
				reflag(other)
			}
		case t.traced[e] == nil && t.addsNothing(e):
			set(e, represents, false)
		default:
			reflag(e)
		}
	}
}

func confirmedBy(s *index.Snapshot, dids []string) iter.Seq[index.Entry] {
	t := newTracer(s)
	confirmations := seq.Filter(seq.Each(dids, t.receipts.By), func(e index.Entry) bool { return role(e) == thirdParty })
	return seq.Map(confirmations, func(e index.Entry) index.Entry { return t.paymentOf(e).representative })
}

// Attestations returns those of the payment that a receipt belongs to, one for each author.
func Attestations(e index.Entry) []Attestation {
	distinct := map[Attestation]bool{}
	for _, e := range newTracer(e.Snapshot()).paymentOf(e).receipts {
		distinct[Attestation{role(e), e.DID()}] = true
	}
	return slices.SortedFunc(maps.Keys(distinct), func(a, b Attestation) int { return cmp.Or(byRole(a.Role, b.Role), cmp.Compare(a.DID, b.DID)) })
}

func addReceiptFields(b *graphql.Builder) {
	o := engine.Define[Attestation](b.Builder, "Attestation", "One account's word that a payment took place.")
	o.Get("role: String!", "sender, recipient or third-party.", func(a Attestation) engine.Value { return engine.String(a.Role) })
	o.Get("did: String!", "The account that gives its word.", func(a Attestation) engine.Value { return engine.String(a.DID) })

	b.Extend(receipt, func(c *graphql.Collection) {
		c.Add("attestations: [Attestation!]!", "One for each author of a receipt for this payment. "+
			"Receipts that matchingReceipt links, and whose terms agree, are served as one.",
			func(e index.Entry) engine.Value { return engine.List(Attestations(e), engine.Of[Attestation]) })
	})
}
