package index_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	. "endorsed/internal/testing/world"
)

func TestTheQueueAgreesWithAScan(t *testing.T) {
	x, random := NewDirect(t), rand.New(rand.NewPCG(9, 0))
	actors, found := map[syntax.DID]record.Actor{}, 0
	coin := func() bool { return random.IntN(2) == 0 }
	someWork := func() record.Work {
		return record.Work{Repo: record.RepoState(random.IntN(5)), Identity: coin(), Profile: coin()}
	}
	for range 300 {
		a := record.Actor{
			DID: syntax.DID(simnet.DID(random.IntN(20))), Task: record.Task{Work: someWork(), Tried: coin(), Unavailable: random.IntN(4) == 0},
			Blocked: random.IntN(8) == 0, Status: []record.Status{record.Active, record.Inactive}[random.IntN(2)],
		}
		actors[a.DID] = a
		x.Apply(nil, x.NewBatch([]index.Put{{Row: a}}), index.Step{})
		if random.IntN(10) == 0 {
			delete(actors, a.DID)
			x.Apply([]record.Key{a.Key()}, x.NewBatch(nil), index.Step{})
		}
		can, tried, queued := someWork(), coin(), 0
		var want, got []syntax.DID
		var repos record.Repos
		for _, a := range actors {
			repos.Count(&a, 1)
			if a.Pending().Within(can) == (record.Work{}) {
				continue
			}
			queued++
			if a.Task.Tried == tried && string(a.DID) != Alder {
				want = append(want, a.DID)
			}
		}
		x.Snapshot().Queued(can, tried, func(did syntax.DID) bool { return string(did) == Alder }, func(a record.Actor) { got = append(got, a.DID) })
		slices.Sort(want)
		slices.Sort(got)
		Same(t, "the queue", got, want)
		Same(t, "its length", x.Snapshot().CountQueued(can), queued)
		Same(t, "the counts", x.Snapshot().Repos(), repos)
		found += len(want)
	}
	if found < 500 {
		t.Errorf("a weak test: %d accounts were queued", found)
	}
}

func TestTheQueueGivesTheLatestChangeFirst(t *testing.T) {
	x := NewDirect(t)
	for _, did := range []string{Birch, Alder, Daisy, Cedar, Alder} {
		queued := record.Actor{DID: syntax.DID(did), Task: record.Task{Work: record.FirstWork}, Status: record.Active}
		x.Apply(nil, x.NewBatch([]index.Put{{Row: queued}}), index.Step{})
	}
	var got []string
	x.Snapshot().Queued(record.FirstWork, false, func(syntax.DID) bool { return false }, func(a record.Actor) { got = append(got, string(a.DID)) })
	Same(t, "the queue", got, []string{Alder, Cedar, Daisy, Birch})
}

func TestTypeahead(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	a := w.Put(Alder, Profile, "self", Object{"displayName": "Zoë Alderman", "description": "Plants the forests"})
	b := w.Put(Birch, Profile, "self", Object{"displayName": "Birch", "description": "A friend of zoe.grove.test"})
	c := w.Put(Cedar, Profile, "self", Object{"displayName": "森林保护"})
	w.SetHandle(Alder, "zoe.grove.test")
	w.SetHandle(Birch, "silver-leaf42.grove.test")
	for search, want := range map[string][]*Doc{
		"": {a, b, c}, "  ": {a, b, c}, "z": {a, b}, "ZOE ald": {a}, "ald zoë": {a}, "the": {a}, "forests": {a}, "森林": {c}, "保护": {c},
		"lderman": nil, "zoe oak": nil, "?!": nil,
		"zoe.grove.test": {a}, "@Zoe.Grove.Test": {a}, "grove": {a, b}, "silver-le": {b}, "leaf4": {b}, "@silver-leaf42.gr": {b}, "birch silv": {b},
	} {
		w.Lists(index.Query{Collections: Only(Profile), Search: search}, want...)
	}
	w.SetHandle(Birch, "white.test")
	w.Lists(index.Query{Collections: Only(Profile), Search: "silver"})
	w.Lists(index.Query{Collections: Only(Profile), Search: "whi"}, b)
}

func TestProfiles(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	cid := func(name string) string { return simnet.CID([]byte(name)) }
	blob := func(name string) Object {
		return Object{"$type": "blob", "ref": Object{"$link": cid(name)}, "mimeType": "image/png", "size": 1}
	}
	shows := func(identifier string, want index.Profile) {
		t.Helper()
		got, known := w.Snapshot().ActorProfile(identifier)
		Same(t, identifier, got, want)
		Same(t, identifier+" is known", known, want.DID != "")
	}
	w.Put(Alder, Profile, "self", Object{"displayName": "Certified", "avatar": Object{"image": blob("certified")}})
	w.Put(Alder, Profile, "other", Object{"displayName": "Not the profile"})
	sky := w.Put(Alder, Bluesky, "self", Object{"displayName": "Sky", "description": "Blue", "avatar": blob("avatar"), "banner": blob("banner")})
	w.Put(Cedar, Bluesky, "self", Object{"displayName": "A stranger"})
	w.SetHandle(Alder, "alder.test")

	want := index.Profile{
		DID: Alder, Handle: "alder.test", PDS: "https://pds.test",
		DisplayName: "Sky", Description: "Blue", AvatarCID: cid("avatar"), BannerCID: cid("banner"),
	}
	shows(Alder, want)
	shows("@Alder.test", want)
	shows(Cedar, index.Profile{})
	want.DisplayName, want.AvatarCID = "Certified", cid("certified")
	Same(t, "Certified over Bluesky", w.Snapshot().Issuer(Alder), want)
	Same(t, "a stranger", w.Snapshot().Issuer(Cedar), index.Profile{DID: Cedar})

	w.Remove(sky.URI)
	w.Pass(time.Minute)
	want.Description, want.BannerCID = "", ""
	shows(Alder, want)

	w.Put(Birch, Follow, "1", Object{"subject": Alder})
	w.SetHandle(Birch, "alder.test")
	shows("alder.test", index.Profile{DID: Birch, Handle: "alder.test", PDS: "https://pds.test"})

	w.SetStatus(Alder, "deactivated")
	w.Flush()
	shows(Alder, index.Profile{})
	Same(t, "an inactive issuer", w.Snapshot().Issuer(Alder), index.Profile{DID: Alder})
}
