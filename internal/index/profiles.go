package index

import (
	"cmp"
	"strings"
)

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

// DescribesAccount reports whether a record is of a collection of profiles.
func (e Entry) DescribesAccount() bool { return e.table.rules.Profile > 0 }

// Issuer takes each field from the highest of an account's profiles that has it.
// An unknown or hidden account has only its DID.
func (s *Snapshot) Issuer(did string) Profile {
	h := s.seed.hash(did)
	actor := s.tables[actorTable].findHashed(h, did)
	if !actor.Visible() {
		return Profile{DID: did}
	}
	p := identify(did, actor)
	for _, place := range s.index.Catalog.profiles {
		p.fill(s.tables[firstCollection+place].self(h))
	}
	return p
}

// ActorProfile returns the lowest profile of a DID or handle, whole. It reports
// false for an unknown or hidden account.
func (s *Snapshot) ActorProfile(identifier string) (Profile, bool) {
	actor := cmp.Or(s.actor(identifier), s.withHandle(identifier))
	if !actor.Visible() {
		return Profile{}, false
	}
	p := identify(strings.Clone(actor.doc.Name()), actor)
	var lowest Entry
	for _, place := range s.index.Catalog.profiles {
		lowest = cmp.Or(s.tables[firstCollection+place].Self(p.DID), lowest)
	}
	p.fill(lowest)
	return p, true
}

func identify(did string, actor Entry) Profile {
	standing := actor.standing()
	return Profile{DID: did, Handle: strings.Clone(string(standing.Handle)), PDS: strings.Clone(standing.PDS)}
}

// fill takes the fields that p lacks from a profile record, if any.
func (p *Profile) fill(e Entry) {
	if !e.Exists() {
		return
	}
	take := func(field *string, column string) {
		if *field == "" {
			*field = e.Text(column)
		}
	}
	take(&p.DisplayName, "displayName")
	take(&p.Description, "description")
	take(&p.AvatarCID, AvatarCID)
	take(&p.BannerCID, BannerCID)
}
