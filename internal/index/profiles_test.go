package index_test

import (
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
)

func (w *world) setHandle(did string, handle syntax.Handle) {
	w.frames = append(w.frames, simnet.Identity(w.tick(), did))
	w.flush()
	before, _ := w.Actor(syntax.DID(did))
	w.MustCommit(record.Visit{Before: before, Identity: &record.Identity{Handle: handle, PDS: "https://pds.test"}})
}

func TestTypeahead(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	a := w.put(alder, profile, "self", object{"displayName": "Zoë Alderman", "description": "Plants the forests"})
	b := w.put(birch, profile, "self", object{"displayName": "Birch", "description": "A friend of zoe.grove.test"})
	c := w.put(cedar, profile, "self", object{"displayName": "森林保护"})
	w.setHandle(alder, "zoe.grove.test")
	w.setHandle(birch, "silver-leaf42.grove.test")
	for search, want := range map[string][]*doc{
		"": {a, b, c}, "  ": {a, b, c}, "z": {a, b}, "ZOE ald": {a}, "ald zoë": {a}, "the": {a}, "forests": {a}, "森林": {c}, "保护": {c},
		"lderman": nil, "zoe oak": nil, "?!": nil,
		"zoe.grove.test": {a}, "@Zoe.Grove.Test": {a}, "grove": {a, b}, "silver-le": {b}, "leaf4": {b}, "@silver-leaf42.gr": {b}, "birch silv": {b},
	} {
		w.lists(index.Query{Collection: profile, Search: search}, want...)
	}
	w.setHandle(birch, "white.test")
	w.lists(index.Query{Collection: profile, Search: "silver"})
	w.lists(index.Query{Collection: profile, Search: "whi"}, b)
}

func TestProfiles(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	cid := func(name string) string { return simnet.CID([]byte(name)) }
	blob := func(name string) object {
		return object{"$type": "blob", "ref": object{"$link": cid(name)}, "mimeType": "image/png", "size": 1}
	}
	shows := func(identifier string, want index.Profile) {
		t.Helper()
		got, known := w.ActorProfile(identifier)
		same(t, identifier, got, want)
		same(t, identifier+" is known", known, want.DID != "")
	}
	w.put(alder, profile, "self", object{"displayName": "Certified", "avatar": object{"image": blob("certified")}})
	w.put(alder, profile, "other", object{"displayName": "Not the profile"})
	sky := w.put(alder, bluesky, "self", object{"displayName": "Sky", "description": "Blue", "avatar": blob("avatar"), "banner": blob("banner")})
	w.put(cedar, bluesky, "self", object{"displayName": "A stranger"})
	w.setHandle(alder, "alder.test")

	want := index.Profile{
		DID: alder, Handle: "alder.test", PDS: "https://pds.test",
		DisplayName: "Sky", Description: "Blue", AvatarCID: cid("avatar"), BannerCID: cid("banner"),
	}
	shows(alder, want)
	shows("@Alder.test", want)
	shows(cedar, index.Profile{})
	want.DisplayName, want.AvatarCID = "Certified", cid("certified")
	same(t, "Certified over Bluesky", w.Issuer(alder), want)
	same(t, "a stranger", w.Issuer(cedar), index.Profile{DID: cedar})

	w.remove(sky.uri)
	w.pass(time.Minute)
	want.Description, want.BannerCID = "", ""
	shows(alder, want)

	w.put(birch, follow, "1", object{"subject": alder})
	w.setHandle(birch, "alder.test")
	shows("alder.test", index.Profile{DID: birch, Handle: "alder.test", PDS: "https://pds.test"})

	w.setStatus(alder, "deactivated")
	w.flush()
	shows(alder, index.Profile{})
	same(t, "an inactive issuer", w.Issuer(alder), index.Profile{DID: alder})
}
