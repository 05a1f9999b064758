package certified

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// The flags of an award.
const (
	ofEndorsement index.Flag = "ofEndorsement" // its badge is one
	ofOtherBadge  index.Flag = "ofOtherBadge"  // or is anything else, or missing
	// stands marks an endorsement of another account, by an allowed issuer, not rejected.
	// It is an edge of the endorsement graph while that account is active.
	stands index.Flag = "stands"
	// inFeed marks one that stands, while that account is not hidden.
	inFeed index.Flag = "inFeed"
)

// endorsementType is the badgeType of an endorsement.
const endorsementType = "endorsement"

// subjectOf returns the account that an award is about, or whose record it is about.
func subjectOf(e index.Entry) string {
	if did := e.Link(subjectDID); did != "" {
		return did
	}
	return e.Link(record.Owner)
}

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

// Response returns the newest response to an award by the award's subject, if any.
func Response(given index.Entry) index.Entry {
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

func judgeAward(given, defined index.Entry, set index.SetFlag) {
	isEndorsement := defined.Text("badgeType") == endorsementType
	set(given, ofEndorsement, isEndorsement)
	set(given, ofOtherBadge, !isEndorsement)
	standing := isEndorsement && isStanding(given, defined)
	set(given, stands, standing)
	set(given, inFeed, standing && !given.Snapshot().Hidden(given.Link(subjectDID)))
}

func isStanding(given, defined index.Entry) bool {
	issuer, subject := given.DID(), given.Link(subjectDID)
	return subject != "" && subject != issuer && allows(defined, issuer) && Response(given).Text("response") != "rejected"
}

func judgeAwards(_ *index.Snapshot, changed []index.Entry, set index.SetFlag) {
	for _, given := range changed {
		if given.Visible() {
			judgeAward(given, definitionOf(given), set)
		}
	}
}

func judgeByDefinitions(s *index.Snapshot, changed []index.Entry, set index.SetFlag) {
	for _, uri := range index.Distinct(changed, index.Entry.URI) {
		defined := s.Table(definition).Get(uri)
		for given := range s.Table(award).Linking(badge, uri) {
			judgeAward(given, defined, set)
		}
	}
}

func judgeByResponses(s *index.Snapshot, changed []index.Entry, set index.SetFlag) {
	for _, uri := range index.Distinct(changed, func(answer index.Entry) string { return answer.Link(answered) }) {
		if given := s.Table(award).Get(uri); given.Exists() {
			judgeAward(given, definitionOf(given), set)
		}
	}
}
