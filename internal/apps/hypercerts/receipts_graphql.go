package hypercerts

import (
	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
)

func addReceiptFields(b *graphql.Builder) {
	o := engine.Define[Attestation](b.Builder, "Attestation", "One account's word that a payment took place.")
	o.Get("role: String!", "sender, recipient or third-party.", func(a Attestation) engine.Value { return engine.String(a.Role) })
	o.Get("did: String!", "The account that gives its word.", func(a Attestation) engine.Value { return engine.String(a.DID) })

	b.Extend(receipt, func(c *graphql.Collection) {
		c.Add("attestations: [Attestation!]!", "One for each author of a receipt for this payment.", func(e index.Entry) engine.Value {
			return engine.List(Attestations(e), engine.Of[Attestation])
		})
	})
}
