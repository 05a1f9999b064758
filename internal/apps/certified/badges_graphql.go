package certified

import (
	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/lexicon"
)

const issuerDescription = "The Certified profile, with each missing field from Bluesky."

func addAwardFields(b *graphql.Builder) {
	o := engine.Define[index.Entry](b.Builder, "AwardResponse", "The newest answer to an award by its subject.")
	o.Get("state: String", "Usually accepted or rejected.", func(e index.Entry) engine.Value { return engine.Optional(e.Text("response")) })
	o.Get("weight: String", "", func(e index.Entry) engine.Value { return engine.Optional(e.Text("weight")) })
	o.Get("createdAt: DateTime", "", func(e index.Entry) engine.Value { return engine.Optional(e.Text("createdAt")) })

	b.Extend(award, func(c *graphql.Collection) {
		c.Add("issuer: Issuer!", issuerDescription, func(e index.Entry) engine.Value { return b.Issuer(e.DID()) })
		c.Add("response: AwardResponse", "", func(e index.Entry) engine.Value {
			if answer := Response(e); answer.Exists() {
				return engine.Of(answer)
			}
			return engine.Null
		})
		if b.Earlier {
			c.Retype("badge", &lexicon.Type{Kind: lexicon.Unknown})
		}
	})
}
