package index

import (
	"cmp"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// A Profile is how an account is shown. An empty field is unknown.
type Profile struct {
	DID, Handle, PDS         string
	DisplayName, Description string
	AvatarCID, BannerCID     string
}

// Issuer returns the Certified profile, with each missing field from Bluesky.
// An unknown or hidden account has only its DID.
func (x *Index) Issuer(did string) Profile {
	x.mu.RLock()
	defer x.mu.RUnlock()
	a := x.actors[syntax.DID(did)]
	if a == nil || !a.Visible() {
		return Profile{DID: did}
	}
	return a.profile(a.certified, a.bluesky)
}

// ActorProfile returns the Bluesky profile of a DID or handle, or the Certified
// one if there is none. It reports false for an unknown or hidden account.
func (x *Index) ActorProfile(identifier string) (Profile, bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	a := cmp.Or(x.actors[syntax.DID(identifier)], x.withHandle(identifier))
	if a == nil || !a.Visible() {
		return Profile{}, false
	}
	return a.profile(cmp.Or(a.bluesky, a.certified), nil), true
}

// setSelf fills or empties e's place on its author, if it has one.
func (a *actor) setSelf(e, to *Entry) {
	if !e.conforms || e.RKey() != "self" {
		return
	}
	switch e.table.Kind {
	case record.CertifiedProfile:
		a.certified = to
	case record.Companion:
		a.bluesky = to
	case record.Organization:
		a.organization = to
	}
}

func (a *actor) profile(first, fallback *Entry) Profile {
	field := func(name string) string {
		if text := first.text(name); text != "" {
			return text
		}
		return fallback.text(name)
	}
	return Profile{
		DID: string(a.DID), Handle: string(a.Handle), PDS: a.PDS,
		DisplayName: field("displayName"), Description: field("description"),
		AvatarCID: field(record.AvatarCID), BannerCID: field(record.BannerCID),
	}
}
