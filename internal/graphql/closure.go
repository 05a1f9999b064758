package graphql

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
)

type closure struct {
	accounts  []index.Reached
	truncated bool
}

func (b *builder) defineClosure() {
	account := engine.Define[*index.Reached](&b.Builder, "EndorsedAccount", "")
	account.Get("did: String!", "", func(r *index.Reached) engine.Value { return engine.String(r.DID) })
	account.Get("degree: Int!", "The fewest endorsements that lead to it.", func(r *index.Reached) engine.Value { return engine.Int(r.Degree) })
	account.Get("issuer: Issuer!", "The account's own profile.", func(r *index.Reached) engine.Value { return issuer(b.index, r.DID) })

	result := "EndorsementClosure"
	if b.dialect == earlier {
		result = "[EndorsedAccount!]"
		account.Get("via: String!", "", func(r *index.Reached) engine.Value { return engine.String(r.Via[0]) })
	} else {
		account.Get("via: [String!]!", "Its endorsers one degree nearer; none at degree 1.", func(r *index.Reached) engine.Value {
			return engine.List(r.Via, engine.String)
		})
		whole := engine.Define[closure](&b.Builder, result, "")
		whole.Get("accounts: [EndorsedAccount!]!", "By degree, then DID.", closure.list)
		whole.Get("truncated: Boolean!", "Whether a limit cut the list short.", func(c closure) engine.Value { return engine.Bool(c.truncated) })
	}
	b.query.Field("endorsementClosure: "+result, "The accounts within 1 to 3 endorsements of the viewer.", b.closure,
		engine.Input{Signature: "viewer: String!"}, engine.Input{Signature: "degree: Int!"})
}

func (c closure) list() engine.Value { return engine.Each(c.accounts) }

func (b *builder) closure(c *engine.Call, _ root) engine.Value {
	viewer, degree := c.Args.Text("viewer"), c.Args.Int("degree")
	switch _, err := syntax.ParseDID(viewer); {
	case err != nil:
		return engine.Fail(engine.Errorf(invalidViewer, "viewer %.100q is not a DID", viewer))
	case degree < 1 || degree > index.MaxDegree:
		return engine.Fail(engine.Errorf(invalidDegree, "degree must be from 1 to %d", index.MaxDegree))
	case !c.Spend(closureCost):
		return engine.Null
	}
	var found closure
	found.accounts, found.truncated = b.index.Closure(viewer, degree)
	if b.dialect == current {
		return engine.Of(found)
	}
	for i, account := range found.accounts {
		if account.Degree == 1 {
			found.accounts[i].Via = []string{viewer}
		}
	}
	return found.list()
}
