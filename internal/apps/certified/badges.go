package certified

import (
	"endorsed/internal/index"
	"endorsed/internal/record"
)

// subjectOf returns the account that an award is about, or whose record it is about.
func subjectOf(e *index.Entry) string {
	if did := e.Link(subjectDID); did != "" {
		return did
	}
	return e.Link(record.Owner)
}

// awardLane has a lane for each badge, so that a feed need not read past the awards that endorse nothing.
func awardLane(e *index.Entry) (string, bool) { return e.Link(badge), e.Link(subjectURI) == "" }

func badgeType(s index.Snapshot, e *index.Entry) (string, bool) {
	defined := s.Table(definition).Get(e.Link(badge))
	return defined.Text("badgeType"), defined != nil
}

// badges is the awards, their definitions and the responses to them, in one snapshot.
type badges struct {
	index.Snapshot
	definitions, awards, responses *index.Table
}

func badgesAt(s index.Snapshot) badges {
	return badges{s, s.Table(definition), s.Table(award), s.Table(response)}
}

// endorsement returns the definition of an award's badge if it is an endorsement, or else nil.
func (b badges) endorsement(e *index.Entry) *index.Entry {
	if defined := b.definitions.Get(e.Link(badge)); defined.Text("badgeType") == "endorsement" {
		return defined
	}
	return nil
}

// Response returns the newest response to an award by the award's subject, or nil.
func Response(x *index.Index, e *index.Entry) *index.Entry {
	s := x.Snapshot()
	defer s.Release()
	return badgesAt(s).response(e)
}

func (b badges) response(e *index.Entry) (newest *index.Entry) {
	for answer := range b.responses.Linking(answered, e.URI()) {
		if answer.DID() == subjectOf(e) && (newest == nil || index.ByAge(answer, newest) > 0) {
			newest = answer
		}
	}
	return newest
}

// endorses reports whether an award is an edge of the endorsement graph: an
// endorsement of another active account, by an allowed issuer, not rejected.
func (b badges) endorses(e *index.Entry) bool {
	defined, subject := b.endorsement(e), e.Link(subjectDID)
	return defined != nil && subject != "" && subject != e.DID() && !b.Hidden(subject) && b.stands(e, defined)
}

// stands is what is left of endorses, given an endorsement badge and another active account.
func (b badges) stands(e, defined *index.Entry) bool {
	allowed := defined.Link(allowedIssuer) == "" || b.definitions.Links(defined, allowedIssuer, e.DID())
	return allowed && b.response(e).Text("response") != "rejected"
}
