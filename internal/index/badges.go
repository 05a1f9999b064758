package index

import "endorsed/internal/record"

const endorsementBadge = "endorsement"

func (x *Index) definition(award *Entry) *Entry {
	return x.ofKind[record.Definition].get(award.Link(record.Badge))
}

func (x *Index) badgeType(award *Entry) (string, bool) {
	definition := x.definition(award)
	return definition.text("badgeType"), definition != nil
}

func (x *Index) isEndorsement(badge string) bool {
	return x.ofKind[record.Definition].get(badge).text("badgeType") == endorsementBadge
}

// Response returns the newest response to an award by the award's subject, or nil.
func (x *Index) Response(award *Entry) *Entry {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.response(award)
}

func (x *Index) response(award *Entry) (newest *Entry) {
	subject := award.Link(record.Subject)
	for e := range x.ofKind[record.Response].showing(record.About, award.URI()) {
		if e.DID() == subject && (newest == nil || byAge(e, newest) > 0) {
			newest = e
		}
	}
	return newest
}

// endorses reports whether an award is an edge of the endorsement graph: an
// endorsement of another active account, by an allowed issuer, not rejected.
func (x *Index) endorses(award *Entry) bool {
	definition := x.definition(award)
	return definition.text("badgeType") == endorsementBadge && !x.hidden(award.Link(record.Subject)) && x.stands(award, definition)
}

// stands is what is left of endorses, given an endorsement badge and an active subject.
func (x *Index) stands(award, definition *Entry) bool {
	subject := award.Link(record.Subject)
	allowed := len(definition.links) == 0 || definition.permits(award.DID())
	return allowed && subject != "" && subject != award.DID() && award.Link(record.About) == "" &&
		x.response(award).text("response") != "rejected"
}
