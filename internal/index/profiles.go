package index

import "cmp"

// The derived columns of a collection with Rules.Profile: bare CIDs.
const (
	AvatarCID = "#avatar"
	BannerCID = "#banner"
)

// A Profile is how an account is shown. An empty field is unknown.
type Profile struct {
	DID, Handle, PDS         string
	DisplayName, Description string
	AvatarCID, BannerCID     string
}

// Issuer takes each field from the highest of an account's profiles that has it.
// An unknown or hidden account has only its DID.
func (x *Index) Issuer(did string) Profile {
	s := x.Snapshot()
	h := s.seed.hash(did)
	actor := s.tables[actorTable].findHashed(h, did)
	if !actor.Shown() {
		return Profile{DID: did}
	}
	p := identify(did, actor)
	for _, place := range s.catalog.profiles {
		p.fill(s.tables[firstCollection+place].self(h))
	}
	return p
}

// ActorProfile returns the lowest profile of a DID or handle, whole. It reports
// false for an unknown or hidden account.
func (x *Index) ActorProfile(identifier string) (Profile, bool) {
	s := x.Snapshot()
	actor := cmp.Or(s.actor(identifier), s.withHandle(identifier))
	if !actor.Shown() {
		return Profile{}, false
	}
	p := identify(actor.own(actor.doc.Name()), actor)
	var lowest Entry
	for _, place := range s.catalog.profiles {
		lowest = cmp.Or(s.tables[firstCollection+place].Self(p.DID), lowest)
	}
	p.fill(lowest)
	return p, true
}

func identify(did string, actor Entry) Profile {
	standing := actor.standing()
	return Profile{DID: did, Handle: actor.own(string(standing.Handle)), PDS: actor.own(standing.PDS)}
}

// fill takes the fields that p lacks from a profile record, if any.
func (p *Profile) fill(e Entry) {
	if !e.Exists() {
		return
	}
	values := e.row().values()
	take := func(field *string, column string) {
		if *field == "" {
			text, _ := values.Get(e.table.collection.Column(column))
			*field = e.own(text)
		}
	}
	take(&p.DisplayName, "displayName")
	take(&p.Description, "description")
	take(&p.AvatarCID, AvatarCID)
	take(&p.BannerCID, BannerCID)
}
