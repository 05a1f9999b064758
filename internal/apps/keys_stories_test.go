package apps_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
	"endorsed/internal/testing/promised"
	"endorsed/internal/testing/simnet"
	. "endorsed/internal/testing/world"
)

// A story is a few related writes with random parts. It calls step after each, which in a large batch does nothing.
type story func(w *keyWorld, step func(name string))

var stories = []story{
	(*keyWorld).noise, (*keyWorld).backlog, (*keyWorld).fold, (*keyWorld).award, (*keyWorld).endorsement, (*keyWorld).profiles,
	(*keyWorld).handles, (*keyWorld).account, (*keyWorld).takedowns, (*keyWorld).labels, (*keyWorld).pin, (*keyWorld).growth,
}

const folded = "project.created_with_cert"

// Alder and Birch have more events than a key holds, and are never erased.
func (w *keyWorld) anyProlific() string { return Pick(w.World, Alder, Birch) }

func (w *keyWorld) anyOther() string { return simnet.DID(2 + w.Random.IntN(Accounts-2)) }

func (w *keyWorld) isOfBacklog(uri string) bool { return strings.Contains(uri, "/old") }

// putOld uses few times, so that the hundredth event nearly always ties with the next.
func (w *keyWorld) putOld(did string, n int) {
	at := Start.Add(-time.Hour + time.Duration(w.Random.IntN(3))*time.Microsecond)
	w.Put(did, []string{Activity, Measurement}[n%2], fmt.Sprint("old", n), Object{"createdAt": Stamp(at)})
}

func (w *keyWorld) populate() {
	for n := range 110 {
		w.putOld(Alder, n)
		w.putOld(Birch, n)
	}
	w.churn(300)
}

func (w *keyWorld) churn(steps int) {
	w.Churn(steps, append(slices.Sorted(maps.Keys(Keys)), Profile, Bluesky, Award, Project)...)
}

func (w *keyWorld) noise(step func(string)) {
	for range 4 {
		w.churn(1 + w.Random.IntN(3))
		step("a small batch")
	}
}

func (w *keyWorld) backlog(step func(string)) {
	did := w.anyProlific()
	newest := w.Put(did, Activity, "new", nil)
	step("a new event")
	w.Remove(newest.URI)
	step("a deleted event")
	w.putOld(did, w.Random.IntN(110))
	step("an old event")
}

// growth takes an account that has nothing but events across the length of a feed, and back.
func (w *keyWorld) growth(step func(string)) {
	did, length := simnet.DID(Accounts), promised.FeedLength
	w.subjects = append(w.subjects, did)
	for n := range length - 1 {
		w.putOld(did, n)
	}
	step("a feed that is nearly full")
	var added []*Doc
	for n := range 3 {
		added = append(added, w.Put(did, Activity, fmt.Sprint(n), nil))
		step("a feed that fills")
	}
	for _, d := range added {
		w.Remove(d.URI)
		step("a feed that shrinks")
	}
	w.SetStatus(did, "deleted")
	w.SetStatus(did, "")
	step("an erased feed")
}

func (w *keyWorld) fold(step func(string)) {
	did := w.AnyDID()
	cert := w.Put(did, Activity, "pair", Object{"title": w.AnyText(3)})
	listing := Object{"items": []Object{{"itemIdentifier": Object{"uri": cert.URI, "cid": cert.CID}}}}
	w.Remove(cert.URI)
	project := w.Put(did, Project, "pair", listing)
	step("a project")
	w.Put(did, Activity, "pair", Object{"title": cert.Get("title").Str})
	step("its activity")
	Pick(w.World,
		func() { w.Put(did, Activity, "pair", Object{"title": "Edited"}) },
		func() { w.Remove(Pick(w.World, cert, project).URI) },
		func() { w.takeDown(Pick(w.World, cert, project).URI, true) },
	)()
	step("the end of a fold")
	w.takeDown(cert.URI, false)
	w.takeDown(project.URI, false)
	step("the rest")
}

// award has the definition, the award and the response in different repos, so that no write is by the feed's author.
func (w *keyWorld) award(step func(string)) {
	issuer, subject, definer := w.AnyDID(), w.anyOther(), w.anyOther()
	definition := w.Put(definer, Definition, "own", nil)
	given := w.Put(issuer, Award, "own", Object{"badge": Ref(definition.URI), "subject": Object{"did": subject}})
	step("an award")
	answer := w.Put(subject, Response, "own", Object{"badgeAward": Ref(given.URI), "response": "rejected"})
	step("a rejection")
	w.Remove(answer.URI)
	step("a rejection's end")
	w.Put(definer, Definition, "own", Pick(w.World, Object{"badgeType": "award"}, Object{"allowedIssuers": []Object{{"did": subject}}}))
	step("an edited definition")
	w.Put(definer, Definition, "own", nil)
	step("an edited definition")
	switch w.Random.IntN(3) {
	case 0:
		w.SetStatus(subject, "deactivated")
		step("a hidden subject")
	case 1:
		w.SetStatus(subject, "deleted")
		step("a deleted subject")
	default:
		w.takeDown(subject, true)
		step("a subject taken down")
		w.takeDown(subject, false)
	}
	w.SetStatus(subject, "")
	step("a subject's return")
}

func (w *keyWorld) endorsement(step func(string)) {
	did, subject := w.AnyDID(), "site"+w.AnyKey(4)+".example"
	current := w.Put(did, Fund, "own", Object{"subject": subject})
	step("an endorsement")
	legacy := w.Put(did, "fund.at.endorse", "own", Object{"uri": "https://" + subject})
	step("the same again")
	w.Remove(Pick(w.World, current, legacy).URI)
	step("an endorsement's end")
	w.Put(did, Fund, "own", Object{"subject": w.AnyDID()})
	w.Remove(legacy.URI)
	step("an endorsement's end")
}

func (w *keyWorld) anyProfile() Object {
	image := func() any {
		blob := Object{"$type": "blob", "ref": Object{"$link": simnet.CID([]byte(w.AnyKey(3)))}, "mimeType": "image/png", "size": 1}
		return Pick[any](w.World, nil, blob, Object{"$type": "org.hypercerts.defs#smallImage", "image": blob})
	}
	return Object{"displayName": w.AnyText(2), "description": Pick[any](w.World, nil, w.AnyText(3)), "avatar": image(), "banner": image()}
}

func (w *keyWorld) profiles(step func(string)) {
	did := w.AnyDID()
	w.Put(did, Profile, "self", w.anyProfile())
	step("a Certified profile")
	w.Put(did, Bluesky, "self", w.anyProfile())
	step("a Bluesky profile")
	w.Remove(URIOf(did, Pick(w.World, Bluesky, Profile), "self"))
	step("a deleted profile")
}

func (w *keyWorld) identify(did string, handle syntax.Handle) {
	before, _ := w.Actor(syntax.DID(did))
	w.queued = append(w.queued, record.Resynced{Before: before, Identity: &record.Identity{Handle: handle, PDS: "https://pds" + w.AnyKey(2) + ".test"}})
}

func (w *keyWorld) handles(step func(string)) {
	handle, next := syntax.Handle("name"+w.AnyKey(4)+".test"), w.anyOther()
	w.identify(w.anyProlific(), handle)
	step("a handle")
	w.identify(next, handle)
	step("a handle that moves")
	if w.OneIn(2) {
		w.identify(next, "")
		step("a lost handle")
	}
}

// furnish gives an account a key of each kind.
func (w *keyWorld) furnish(did string) []*Doc {
	return []*Doc{
		w.Put(did, Fund, "kept", Object{"subject": "kept.example"}), w.Put(did, Activity, "kept", nil),
		w.Put(did, Bluesky, "self", Object{"displayName": "Name " + w.AnyKey(9)}),
	}
}

func (w *keyWorld) account(step func(string)) {
	did := w.AnyDID()
	w.SetStatus(did, Pick(w.World, "deactivated", "suspended"))
	step("a hidden account")
	w.furnish(did)
	step("writes while hidden")
	w.SetStatus(did, "")
	step("a return")
	blocked := syntax.DID(w.anyOther())
	w.queued = append(w.queued, record.Block{DID: blocked, Blocked: true})
	step("a blocked account")
	w.queued = append(w.queued, record.Block{DID: blocked})
	step("a lifted block")
	w.furnish(string(blocked))
	step("a return")
}

func (w *keyWorld) label(l record.Label) {
	l.Src, l.At = cmp.Or(l.Src, Labelers[0]), w.Tick()
	w.queued, w.subjects = append(w.queued, l), append(w.subjects, l.URI)
}

func (w *keyWorld) takeDown(subject string, down bool) {
	w.label(record.Label{URI: subject, Val: record.Takedown, Neg: !down})
}

func (w *keyWorld) anyExpiry() int64 {
	return w.Time().Add(time.Duration(1+w.Random.IntN(4)) * 30 * time.Second).UnixMicro()
}

func (w *keyWorld) takedowns(step func(string)) {
	did := w.AnyDID()
	uri := Pick(w.World, w.furnish(did)...).URI
	step("a small batch")
	w.takeDown(uri, true)
	step("a record's takedown")
	w.takeDown(did, true)
	step("an account's takedown")
	w.takeDown(did, false)
	w.label(record.Label{URI: uri, Val: record.Takedown, Neg: w.OneIn(2), Exp: w.anyExpiry()})
	step("a takedown's end")
}

func (w *keyWorld) labels(step func(string)) {
	l := record.Label{URI: Pick(w.World, w.AnyDID(), w.AnyURI(Activity, 3)), Val: Pick(w.World, "standard", "draft")}
	say := func(src syntax.DID, neg bool, exp int64) {
		l.Src, l.Neg, l.Exp = src, neg, exp
		w.label(l)
	}
	say(Labelers[0], false, 0)
	say(Labelers[1], false, 0)
	step("a label")
	say(Labelers[0], true, 0)
	step("the first negation")
	if _, stays := w.keys["label:"+l.Val][l.URI]; stays && w.queued == nil {
		w.saw["a label that another labeler upholds"] = true
	}
	say(Labelers[1], true, 0)
	step("the last negation")
	say("did:web:unnamed.test", false, 0)
	say(Labelers[0], false, w.Time().UnixMicro()-1)
	step("labels that do not count")
	say(Labelers[0], false, w.anyExpiry())
	say(Labelers[1], w.OneIn(2), w.anyExpiry())
	step("a label")
}

// pin ends with a tombstone or a later version under the label, for a sweep to find.
func (w *keyWorld) pin(step func(string)) {
	did, rkey := w.anyProlific(), "pinned"+w.AnyKey(20)
	write := func(title string) *Doc { return w.Put(did, Activity, rkey, Object{"title": title}) }
	first := write("First")
	w.label(record.Label{Src: Pick(w.World, Labelers...), URI: first.URI, CID: first.CID, Val: Pick(w.World, "checked", "!warn", "checked")})
	step("a label")
	write("Second")
	step("an edit past a pin")
	write("First")
	step("an edit back to a pin")
	w.Remove(first.URI)
	step("a delete under a pin")
	if w.OneIn(3) {
		write("Third")
		step("an edit past a pin")
	}
}
