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
	return a.profile(x.self(record.CertifiedProfile, a), x.self(record.Companion, a))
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
	return a.profile(cmp.Or(x.self(record.Companion, a), x.self(record.CertifiedProfile, a)), nil), true
}

// self returns an account's one record of a kind, or nil.
func (x *Index) self(kind record.Kind, a *actor) *Entry {
	t := x.ofKind[kind]
	return t.get(record.NewRef(a.DID, t.NSID, "self").URI)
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
