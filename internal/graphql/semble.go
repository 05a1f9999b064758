package graphql

import (
	"slices"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

// linkSemble lets cards and their collections list each other.
func (b *builder) linkSemble() {
	cards, collections := b.ofKind[record.Card], b.ofKind[record.CardCollection]
	if cards == nil || collections == nil {
		return // an added lexicon replaced one with something that is no record
	}
	collections.object.Field("cards: "+cards.connection+"!", "The cards that are linked into it.", func(c *engine.Call, e *index.Entry) engine.Value {
		return cards.list(c, equal("collectionUri", e.URI()))
	}, cards.arguments...)
	cards.object.Field("collections: "+collections.connection+"!", "The collections that it is linked into.", func(c *engine.Call, e *index.Entry) engine.Value {
		return collections.list(c, equal("cardUri", e.URI()))
	}, collections.arguments...)
	b.query.Field("cardsForUrl: "+cards.connection, "The cards that save or annotate a URL.", func(c *engine.Call, _ root) engine.Value {
		return cards.list(c, equal("cardUrl", c.Args.Text("url")))
	}, slices.Concat([]engine.Input{{Signature: "url: String!"}}, cards.arguments)...)
}

func (b *builder) defineResolution() {
	type resolved = *index.Resolution
	o := engine.Define[resolved](&b.Builder, "RecordResolution", "What stands behind a URI.")
	o.Get("uri: String!", "", func(r resolved) engine.Value { return engine.String(r.URI) })
	o.Get("type: String!", "card, collection or collection_link for Semble's records, and the NSID for others.", func(r resolved) engine.Value {
		return engine.String(r.Type)
	})
	o.Get("cid: String", "That of the version held.", func(r resolved) engine.Value {
		if r.CID == nil {
			return engine.Null
		}
		return engine.String(string(*r.CID))
	})
	o.Get("deleted: Boolean!", "True when no live entity stands behind the URI.", func(r resolved) engine.Value { return engine.Bool(r.Deleted) })
	o.Get("reason: String", "Why it counts as deleted.", func(r resolved) engine.Value { return engine.Optional(string(r.Reason)) })
	o.Get("duplicate: Boolean!", "Whether the CID asked about is the one held.", func(r resolved) engine.Value { return engine.Bool(r.Duplicate) })
	o.Get("collectionUri: String", "Of a link.", func(r resolved) engine.Value { return engine.Optional(r.CollectionURI) })
	o.Get("cardUri: String", "Of a link.", func(r resolved) engine.Value { return engine.Optional(r.CardURI) })

	b.query.Field("resolveRecord: RecordResolution", "Resolves a URI in any indexed collection.", func(c *engine.Call, _ root) engine.Value {
		resolution, err := b.index.Resolve(c.Args.Text("uri"), c.Args.Text("cid"))
		if err != nil {
			return engine.Fail(err)
		}
		return engine.Of(&resolution)
	}, engine.Input{Signature: "uri: String!"}, engine.Input{Signature: "cid: String"})
}
