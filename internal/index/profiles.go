package index

import (
	"cmp"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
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

// Issuer takes each field from the highest of an account's profiles that has it.
// An unknown or hidden account has only its DID.
func (x *Index) Issuer(did string) Profile {
	x.mu.RLock()
	defer x.mu.RUnlock()
	a := x.actors[syntax.DID(did)]
	if a == nil || !a.Visible() {
		return Profile{DID: did}
	}
	return a.profile(a.profiles())
}

// ActorProfile returns the lowest profile of a DID or handle, whole. It reports
// false for an unknown or hidden account.
func (x *Index) ActorProfile(identifier string) (Profile, bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	a := cmp.Or(x.actors[syntax.DID(identifier)], x.withHandle(identifier))
	if a == nil || !a.Visible() {
		return Profile{}, false
	}
	profiles := a.profiles()
	return a.profile(profiles[max(len(profiles)-1, 0):]), true
}

// profiles returns an account's profiles, highest first.
func (a *actor) profiles() []*Entry {
	count := 0
	for count < len(a.selves) && a.selves[count].table.rules.Profile > 0 {
		count++
	}
	return a.selves[:count]
}

func (a *actor) addSelf(e *Entry) {
	if e.conforms && e.RKey() == record.Self {
		a.selves = append(a.selves, e)
		slices.SortFunc(a.selves, func(a, b *Entry) int { return b.table.rules.Profile - a.table.rules.Profile })
	}
}

func (a *actor) removeSelf(e *Entry) {
	a.selves = slices.DeleteFunc(a.selves, func(self *Entry) bool { return self == e })
}

func (a *actor) profile(sources []*Entry) Profile {
	field := func(name string) string {
		for _, source := range sources {
			if text := source.Text(name); text != "" {
				return text
			}
		}
		return ""
	}
	return Profile{
		DID: string(a.DID), Handle: string(a.Handle), PDS: a.PDS,
		DisplayName: field("displayName"), Description: field("description"),
		AvatarCID: field(AvatarCID), BannerCID: field(BannerCID),
	}
}
