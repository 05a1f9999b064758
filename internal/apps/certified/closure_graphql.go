package certified

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
)

const (
	invalidViewer engine.Code = "INVALID_VIEWER_DID"
	invalidDegree engine.Code = "INVALID_DEGREE"

	closureCost = 50
)

type closure struct {
	accounts  []Reached
	truncated bool
}

func defineClosure(b *graphql.Builder) {
	account := engine.Define[*Reached](b.Builder, "EndorsedAccount", "An account that a chain of endorsements leads to.")
	account.Get("did: String!", "The account's DID.", func(r *Reached) engine.Value { return engine.String(r.DID) })
	account.Get("degree: Int!", "The fewest endorsements that lead to it.", func(r *Reached) engine.Value { return engine.Int(r.Degree) })
	account.Field("issuer: Issuer!", "The account's own profile.", func(c *engine.Call, r *Reached) engine.Value {
		return graphql.Issuer(graphql.Snapshot(c), r.DID)
	})

	result := "EndorsementClosure"
	if b.Earlier {
		result = "[EndorsedAccount!]"
		account.Get("via: String!", "One of its endorsers one degree nearer.", func(r *Reached) engine.Value { return engine.String(r.Via[0]) })
	} else {
		account.Get("via: [String!]!", "Its endorsers one degree nearer; none at degree 1.", func(r *Reached) engine.Value {
			return engine.List(r.Via, engine.String)
		})
		whole := engine.Define[closure](b.Builder, result, "The accounts that chains of endorsements lead to from one viewer.")
		whole.Get("accounts: [EndorsedAccount!]!", "By degree, then DID.", closure.list)
		whole.Get("truncated: Boolean!", "Whether a limit cut the list short.", func(c closure) engine.Value { return engine.Bool(c.truncated) })
	}
	resolve := func(c *engine.Call) engine.Value { return resolveClosure(b, c) }
	b.Root("endorsementClosure: "+result, "The accounts within 1 to 3 endorsements of the viewer.", resolve,
		engine.Declare("viewer: String!", "The DID at which the chains begin."),
		engine.Declare("degree: Int!", "The longest chain to follow, from 1 to 3."))
}

func (c closure) list() engine.Value {
	return engine.List(c.accounts, func(r Reached) engine.Value { return engine.Of(&r) })
}

func resolveClosure(b *graphql.Builder, c *engine.Call) engine.Value {
	viewer, degree := c.Args.Text("viewer"), c.Args.Int("degree")
	switch _, err := syntax.ParseDID(viewer); {
	case err != nil:
		return engine.Fail(engine.Errorf(invalidViewer, "viewer %.100q is not a DID", viewer))
	case degree < 1 || degree > MaxDegree:
		return engine.Fail(engine.Errorf(invalidDegree, "degree must be from 1 to %d", MaxDegree))
	}
	if !c.Spend(closureCost) {
		return engine.Null
	}
	var found closure
	found.accounts, found.truncated = Closure(graphql.Snapshot(c), viewer, degree)
	if !b.Earlier {
		return engine.Of(found)
	}
	for i, account := range found.accounts {
		if account.Degree == 1 {
			found.accounts[i].Via = []string{viewer}
		}
	}
	return found.list()
}
