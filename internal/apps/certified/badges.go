package certified

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
)

// The flags of an award. Whether it is an endorsement depends on its badge's definition, its
// subject's response and that account's status, which may all be in other repos and come in
// any order. A change to any of them recomputes the flags, so that no reader has to join.
const (
	ofEndorsement index.Flag = "ofEndorsement" // its badge is one
	ofOtherBadge  index.Flag = "ofOtherBadge"  // or is anything else, or missing
	// isEdge marks an endorsement of another account, by an allowed issuer, not rejected.
	// The endorsement graph has it while that account is not hidden, which inFeed says too.
	isEdge index.Flag = "stands"
	inFeed index.Flag = "inFeed"
)

// endorsementType is the badgeType of an endorsement.
const endorsementType = "endorsement"

// subjectOf returns the account that an award is about, or whose record it is about.
func subjectOf(e index.Entry) string { return cmp.Or(e.Link(subjectDID), e.Link(record.Owner)) }

func definitionOf(given index.Entry) index.Entry {
	return given.Snapshot().Table(definition).Get(given.Link(badge))
}

func badgeType(given index.Entry) (string, bool) {
	defined := definitionOf(given)
	return defined.Text("badgeType"), defined.Exists()
}

// answers has each account's responses to each award, so that nobody else's are read.
var answers = &index.Timeline{Name: "answers", Of: []syntax.NSID{response}, Post: func(e index.Entry, on func(string, int64)) {
	for uri := range e.Links(answered) {
		on(uri+" "+e.DID(), e.SortAt())
	}
}}

var allResponses = map[syntax.NSID]index.Flag{response: ""}

// responseTo returns the newest response to an award by the award's subject, if any.
func responseTo(given index.Entry) index.Entry {
	q := index.TimelineQuery{Timeline: answers, Owners: []string{given.URI() + " " + subjectOf(given)}, Sources: allResponses}
	for _, newest := range given.Snapshot().Timeline(q) {
		return newest
	}
	return index.Entry{}
}

// restricted is the column of a definition that has allowedIssuers, even an empty list, which leaves no link.
const restricted = "#restricted"

func readRestricted(r *record.Reading) string {
	if r.Get("allowedIssuers").Exists() {
		return "true"
	}
	return ""
}

func allows(defined index.Entry, issuer string) bool {
	return defined.Text(restricted) == "" || defined.LinksTo(allowedIssuer, issuer) || defined.LinksTo(bareIssuer, issuer)
}

func reflagAward(given, defined index.Entry, set index.SetFlag) {
	issuer, subject := given.DID(), given.Link(subjectDID)
	isEndorsement := defined.Text("badgeType") == endorsementType
	edge := isEndorsement && subject != "" && subject != issuer && allows(defined, issuer) && responseTo(given).Text("response") != "rejected"
	set(given, ofEndorsement, isEndorsement)
	set(given, ofOtherBadge, !isEndorsement)
	set(given, isEdge, edge)
	set(given, inFeed, edge && !given.Snapshot().Hidden(subject))
}

func reflagAwards(_ *index.Snapshot, changed []index.Entry, set index.SetFlag) {
	for _, given := range changed {
		if given.Visible() {
			reflagAward(given, definitionOf(given), set)
		}
	}
}

func reflagByDefinitions(s *index.Snapshot, changed []index.Entry, set index.SetFlag) {
	for _, uri := range index.Distinct(changed, index.Entry.URI) {
		defined := s.Table(definition).Get(uri)
		for given := range s.Table(award).Linking(badge, uri) {
			reflagAward(given, defined, set)
		}
	}
}

func reflagByResponses(s *index.Snapshot, changed []index.Entry, set index.SetFlag) {
	for _, uri := range index.Distinct(changed, func(answer index.Entry) string { return answer.Link(answered) }) {
		if given := s.Table(award).Get(uri); given.Exists() {
			reflagAward(given, definitionOf(given), set)
		}
	}
}

const issuerDescription = "Its author's profile: Certified's fields where they are set, and Bluesky's for the rest."

func addAwardFields(b *graphql.Builder) {
	o := engine.Define[index.Entry](b.Builder, "AwardResponse", "The newest answer to an award by its subject.")
	property := func(name string) func(index.Entry) engine.Value {
		return func(e index.Entry) engine.Value { return engine.Optional(e.Text(name)) }
	}
	o.Get("state: String", "Usually accepted or rejected.", property("response"))
	o.Get("weight: String", "How much the award counts for with its subject.", property("weight"))
	o.Get("createdAt: DateTime", "When the answer was made, by its author's clock.", property("createdAt"))

	b.Extend(award, func(c *graphql.Collection) {
		c.Add("issuer: Issuer!", issuerDescription, graphql.Author)
		c.Add("response: AwardResponse", "The newest answer by the award's subject, if there is one.", func(e index.Entry) engine.Value {
			if answer := responseTo(e); answer.Exists() {
				return engine.Of(answer)
			}
			return engine.Null
		})
		if b.BriefDialect {
			c.Retype("badge", &lexicon.Type{Kind: lexicon.Unknown})
		}
	})
}

// The limits of a closure.
const (
	maxDegree  = 3
	maxFanOut  = 100_000 // the awards that are followed out of one ring, which is the accounts of one degree
	maxReached = 3000
	maxVia     = 64
)

// A Reached is an account in a closure.
type Reached struct {
	DID    string
	Degree int
	// Via has its endorsers in the ring before, sorted; none at degree 1.
	Via []string
}

// Closure returns the accounts within degree endorsements of viewer, by degree
// and then DID, and whether a limit cut it short.
func Closure(s *index.Snapshot, viewer string, degree int) (accounts []Reached, truncated bool) {
	return closureWithin(s, viewer, degree, maxFanOut)
}

func closureWithin(s *index.Snapshot, viewer string, degree, fanOut int) (accounts []Reached, truncated bool) {
	seen := make(map[string]*Reached, maxReached)
	seen[viewer] = &Reached{}
	ring := []Reached{{DID: viewer}}
	for d := 1; d <= min(degree, maxDegree) && !truncated && len(ring) > 0; d++ {
		var next []*Reached
		next, truncated = beyond(s.Table(award), ring, seen, fanOut)
		start := len(accounts)
		for _, account := range next {
			if s.Hidden(account.DID) {
				continue
			}
			if len(accounts) == maxReached {
				return accounts, true
			}
			accounts = append(accounts, *account)
		}
		ring = accounts[start:]
	}
	return accounts, truncated
}

// beyond returns the unseen accounts that a ring endorses, by DID. The ring is
// sorted too, so the limit always falls at the same account.
func beyond(awards *index.Table, ring []Reached, seen map[string]*Reached, fanOut int) (found []*Reached, truncated bool) {
	degree, read := ring[0].Degree+1, 0
	for _, issuer := range ring {
		truncated = read >= fanOut
		if truncated {
			break
		}
		for e := range awards.By(issuer.DID) {
			read++
			if !e.Has(isEdge) {
				continue
			}
			subject := e.Link(subjectDID)
			account := seen[subject]
			if account == nil {
				account = &Reached{DID: subject, Degree: degree}
				seen[subject], found = account, append(found, account)
			}
			count := len(account.Via)
			if degree > 1 && account.Degree == degree && (count == 0 || count < maxVia && account.Via[count-1] != issuer.DID) {
				account.Via = append(account.Via, issuer.DID)
			}
		}
	}
	slices.SortFunc(found, func(a, b *Reached) int { return strings.Compare(a.DID, b.DID) })
	return found, truncated
}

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
	if b.BriefDialect {
		result = "[EndorsedAccount!]"
		account.Get("via: String!", "One of its endorsers one degree nearer.", func(r *Reached) engine.Value { return engine.String(r.Via[0]) })
	} else {
		account.Get("via: [String!]!", "Up to 64 of its endorsers from the degree before. Empty at degree 1.", func(r *Reached) engine.Value {
			return engine.List(r.Via, engine.String)
		})
		whole := engine.Define[closure](b.Builder, result, "The accounts that chains of endorsements lead to from one viewer.")
		whole.Get("accounts: [EndorsedAccount!]!", "By degree, then DID.", closure.list)
		whole.Get("truncated: Boolean!", "Whether the list was cut, at 3,000 accounts or at 100,000 awards of one degree.",
			func(c closure) engine.Value { return engine.Bool(c.truncated) })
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
	case degree < 1 || degree > maxDegree:
		return engine.Fail(engine.Errorf(invalidDegree, "degree must be from 1 to %d", maxDegree))
	}
	if !c.Spend(closureCost) {
		return engine.Null
	}
	var found closure
	found.accounts, found.truncated = Closure(graphql.Snapshot(c), viewer, degree)
	if !b.BriefDialect {
		return engine.Of(found)
	}
	for i, account := range found.accounts {
		if account.Degree == 1 {
			found.accounts[i].Via = []string{viewer}
		}
	}
	return found.list()
}
