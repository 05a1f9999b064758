package record

import (
	"fmt"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"
)

const activityNSID syntax.NSID = "org.hypercerts.claim.activity"

// An activity that lists more contributors than this matches none of them.
const maxContributors = 200

// The derived values of a Receipt.
const (
	SenderDID    = "#sender"
	RecipientDID = "#recipient"
	// PaymentTerms is equal for receipts that may describe one payment.
	PaymentTerms = "#terms"
)

// Hypercerts' claims, their context and their funding.
var hypercertsFamily = map[syntax.NSID]traits{
	activityNSID: {kind: Activity, links: linkContributors},
	"org.hypercerts.claim.contributorInformation": {kind: ContributorInfo, search: []string{"displayName"}, links: func(r *reading) {
		r.linkDID(Contributor, r.get("identifier").Str)
	}},
	"org.hypercerts.collection":          {kind: Project, links: linkItems},
	"org.hypercerts.context.attachment":  {kind: Attachment, links: linkSubjects},
	"org.hypercerts.context.measurement": {kind: Measurement, links: linkSubjects},
	"org.hypercerts.context.evaluation": {kind: Evaluation, links: func(r *reading) {
		r.linkAbout("subject.uri")
	}},
	"org.hyperboards.board": {kind: Board},
	"org.hypercerts.funding.receipt": {
		kind:    Receipt,
		derived: []derived{{SenderDID, at("from.did")}, {RecipientDID, at("to.did")}, {PaymentTerms, paymentTerms}},
		links: func(r *reading) {
			r.linkAll(About, "for.uri")
			r.linkAll(Matches, "matchingReceipt.uri")
		},
	},
}

// Version names one version of a record, as the value of a Wraps link.
func Version(uri string, cid syntax.CID) string { return uri + " " + string(cid) }

func linkSubjects(r *reading) { r.linkAbout("subjects.#.uri") }

func linkContributors(r *reading) {
	count := 0
	r.get("contributors").ForEach(func(_, contributor gjson.Result) bool {
		identity := contributor.Get("contributorIdentity")
		if written := identity.Get("identity"); written.Exists() {
			r.linkDID(Contributor, written.Str)
		} else {
			r.link(ContributorRef, identity.Get("uri").Str)
		}
		count++
		return count <= maxContributors
	})
	if count > maxContributors {
		r.Links = nil
	}
}

func linkItems(r *reading) {
	r.get("items").ForEach(func(_, item gjson.Result) bool {
		ref := Ref{item.Get("itemIdentifier.uri").Str}
		r.link(Item, ref.URI)
		if ref.DID() == r.ref.DID() && ref.Collection() == activityNSID {
			r.link(Wraps, Version(ref.URI, syntax.CID(item.Get("itemIdentifier.cid").Str)))
		}
		return true
	})
}

func paymentTerms(r *reading) string {
	var terms []string
	for _, path := range []string{
		"amount", "currency", "transactionId", "for.uri",
		"from.did", "from.value", "from.uri", "to.did", "to.value", "to.uri",
	} {
		terms = append(terms, r.get(path).Str)
	}
	return fmt.Sprintf("%q", terms)
}
