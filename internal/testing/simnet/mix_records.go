package simnet

import (
	"maps"
	"strconv"
)

const receiptNSID = "org.hypercerts.funding.receipt"

// receipt is the sender's word of a payment. One in three is then matched, by its recipient or a third party.
func receipt(g *generator, e *entry) object {
	if g.unmatched != nil && g.rng.IntN(3) == 0 {
		body, live := g.unmatched, g.live[receiptNSID]
		g.unmatched = nil
		body["matchingReceipt"] = live[len(live)-1].ref(receiptNSID)
		e.did = pick(g, []string{e.did, body["to"].(object)["did"].(string)})
		return body
	}
	paidFor, _ := g.strongRef(activityNSID)
	g.unmatched = object{
		"from":          account(e.did),
		"to":            account(g.subject()),
		"for":           paidFor,
		"amount":        strconv.Itoa(1 + g.rng.IntN(5000)),
		"currency":      pick(g, []string{"USD", "EUR", "ETH"}),
		"transactionId": strconv.FormatUint(g.rng.Uint64(), 16),
	}
	return maps.Clone(g.unmatched)
}

func graphEndorse(g *generator, e *entry) object { return object{"subject": endorse(g, e)["uri"]} }

func organization(*generator, *entry) object { return object{} }

func tempEndorsement(g *generator, _ *entry) object { return object{"subject": account(g.subject())} }

func board(g *generator, _ *entry) object {
	subject, _ := g.strongRef(activityNSID)
	return object{"subject": subject}
}

func contributor(g *generator, _ *entry) object {
	return object{"identifier": g.author(), "displayName": g.text(12)}
}

func attachment(g *generator, _ *entry) object {
	subject, _ := g.strongRef(activityNSID)
	return object{"subjects": []object{subject}, "title": g.text(40)}
}

func evaluation(g *generator, e *entry) object {
	subject, _ := g.strongRef(activityNSID)
	return object{"subject": subject, "evaluators": []object{account(e.did)}, "summary": g.text(150)}
}

func measurement(g *generator, _ *entry) object {
	subject, _ := g.strongRef(activityNSID)
	return object{"subjects": []object{subject}, "metric": g.text(15), "unit": "kg", "value": strconv.Itoa(g.rng.IntN(1000))}
}
