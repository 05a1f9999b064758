package certified

import (
	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/lexicon"
)

const issuerDescription = "Its author's profile: Certified's fields where they are set, and Bluesky's for the rest."

func addAwardFields(b *graphql.Builder) {
	o := engine.Define[index.Entry](b.Builder, "AwardResponse", "The newest answer to an award by its subject.")
	o.Get("state: String", "Usually accepted or rejected.", func(e index.Entry) engine.Value { return engine.Optional(e.Text("response")) })
	o.Get("weight: String", "How much the award counts for with its subject.", func(e index.Entry) engine.Value {
		return engine.Optional(e.Text("weight"))
	})
	o.Get("createdAt: DateTime", "When the answer was made, by its author's clock.", func(e index.Entry) engine.Value {
		return engine.Optional(e.Text("createdAt"))
	})

	b.Extend(award, func(c *graphql.Collection) {
		c.Add("issuer: Issuer!", issuerDescription, graphql.Author)
		c.Add("response: AwardResponse", "The newest answer by the award's subject, if there is one.", func(e index.Entry) engine.Value {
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
