package graphql

import (
	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
)

// defineJoins defines the types of what other rows add to a record.
func (b *builder) defineJoins() {
	label := engine.Define[record.Label](&b.Builder, "ExternalLabel", "A label in force, from a labeler that this server follows.")
	label.Get("src: String!", "", func(l record.Label) engine.Value { return engine.String(string(l.Src)) })
	label.Get("uri: String!", "", func(l record.Label) engine.Value { return engine.String(l.URI) })
	label.Get("cid: String", "", func(l record.Label) engine.Value { return engine.Optional(l.CID) })
	label.Get("val: String!", "", func(l record.Label) engine.Value { return engine.String(l.Val) })
	label.Get("cts: String!", "", func(l record.Label) engine.Value { return engine.String(l.CTS) })

	response := engine.Define[*index.Entry](&b.Builder, "AwardResponse", "The newest answer to an award by its subject.")
	response.Get("state: String", "Usually accepted or rejected.", func(e *index.Entry) engine.Value { return engine.Optional(text(e, "response")) })
	response.Get("weight: String", "", func(e *index.Entry) engine.Value { return engine.Optional(text(e, "weight")) })
	response.Get("createdAt: DateTime", "", func(e *index.Entry) engine.Value { return engine.Optional(text(e, "createdAt")) })

	attestation := engine.Define[index.Attestation](&b.Builder, "Attestation", "One account's word that a payment took place.")
	attestation.Get("role: String!", "sender, recipient or third-party.", func(a index.Attestation) engine.Value { return engine.String(a.Role) })
	attestation.Get("did: String!", "", func(a index.Attestation) engine.Value { return engine.String(a.DID) })

	b.defineProfiles()
}

func text(e *index.Entry, property string) string {
	value, _ := e.Value(e.Collection().Column(property))
	return value
}

func (b *builder) defineProfiles() {
	profile := engine.Define[*index.Profile](&b.Builder, "Issuer", "How an account is shown.")
	profile.Get("did: String!", "", func(p *index.Profile) engine.Value { return engine.String(p.DID) })
	profile.Get("handle: String", "", func(p *index.Profile) engine.Value { return engine.Optional(p.Handle) })
	profile.Get("displayName: String", "", func(p *index.Profile) engine.Value { return engine.Optional(p.DisplayName) })
	profile.Get("description: String", "", func(p *index.Profile) engine.Value { return engine.Optional(p.Description) })
	profile.Get("avatarCid: String", "", func(p *index.Profile) engine.Value { return engine.Optional(p.AvatarCID) })
	profile.Get("bannerCid: String", "", func(p *index.Profile) engine.Value { return engine.Optional(p.BannerCID) })
	profile.Get("pds: String", "", func(p *index.Profile) engine.Value { return engine.Optional(p.PDS) })

	lookUp := func(field, argument string) {
		b.query.Field(field+": Issuer", "The Bluesky profile, or else the Certified one. Null for an unknown or inactive account.",
			func(c *engine.Call, _ root) engine.Value {
				if found, ok := b.index.ActorProfile(c.Args.Text(argument)); ok {
					return engine.Of(&found)
				}
				return engine.Null
			}, engine.Input{Signature: argument + ": String!"})
	}
	lookUp("actorProfile", "did")
	lookUp("actorProfileByHandle", "handle")
}

const issuerDescription = "The Certified profile, with each missing field from Bluesky."

func issuer(x *index.Index, did string) engine.Value { return engine.Of(new(x.Issuer(did))) }

// addJoins adds the fields that only some kinds of record have.
func (c *collection) addJoins() {
	switch c.Kind {
	case record.Endorsement:
		c.add("endorsedSubject: String!", "The endorsed DID or hostname, normalised.", func(e *index.Entry) engine.Value {
			return engine.String(e.Link(record.Endorses))
		})
		if c.Column("subject") < 0 {
			c.add("subject: String", "The record's own uri property, as written.", column(c.Collection, "uri", lexicon.String))
		}
	case record.Award:
		c.add("issuer: Issuer!", issuerDescription, func(e *index.Entry) engine.Value { return issuer(c.index, e.DID()) })
		c.add("response: AwardResponse", "", func(e *index.Entry) engine.Value {
			if response := c.index.Response(e); response != nil {
				return engine.Of(response)
			}
			return engine.Null
		})
	case record.Receipt:
		c.add("attestations: [Attestation!]!", "One for each author of a receipt for this payment.", func(e *index.Entry) engine.Value {
			attestations, _ := c.index.Payment(e)
			return engine.List(attestations, engine.Of[index.Attestation])
		})
	case record.Card:
		c.own["collections"] = true
	case record.CardCollection:
		c.own["cards"] = true
	}
}

// collapsed reports whether a receipt stands for others too.
func collapsed(x *index.Index, receipt *index.Entry) bool {
	_, collapsed := x.Payment(receipt)
	return collapsed
}
