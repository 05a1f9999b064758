package world

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"endorsed/internal/testing/simnet"
)

// Stems says which spellings are one search term. Stop words have none.
var Stems = map[string]string{
	"forest": "forest", "Forests": "forest", "planting": "plant", "PLANTED": "plant", "river": "river", "riverside": "riverside",
	"café": "cafe", "CAFE": "cafe", "soil": "soil", "the": "", "of": "",
}

var vocabulary = slices.Sorted(maps.Keys(Stems))

func (w *World) AnyText(most int) string {
	return strings.Join(Some(w, most, func() string { return Pick(w, vocabulary...) }), Pick(w, " ", ", "))
}

// AnyTime is coarse, for ties and for gaps of exactly a minute. A few are far in the future.
func (w *World) AnyTime() string {
	at := Start.Add(time.Duration(w.Random.IntN(12)-8) * 20 * time.Second)
	if w.OneIn(10) {
		at = at.Add(24 * time.Hour)
	}
	return Stamp(at.In(Pick(w, time.UTC, time.FixedZone("", -5*3600))))
}

// Keys has the number of record keys that each account uses in a collection.
var Keys = map[string]int{
	Activity: 16, Contributor: 2, Project: 4, Attachment: 3, Evaluation: 2, Measurement: 2, Board: 1,
	Definition: 1, Award: 8, Response: 6, Follow: 3, Legacy: 2, Fund: 3,
}

func (w *World) anyRef(nsid string) Object { return Ref(w.AnyURI(nsid, min(Keys[nsid], 2))) }

// Null is a field's value that is written as null, where nil would leave the field out.
var Null = json.RawMessage("null")

// anyIssuers is absent, a list of entries in both forms with junk among them, or no list.
func (w *World) anyIssuers() any {
	entry := func() any {
		did := w.AnyDID()
		return Pick[any](w, did, did, Object{"did": did}, Object{"did": did}, Pick[any](w, nil, 7, "", []string{did}, Object{"id": did}))
	}
	list := Some(w, 8, entry)
	return Pick[any](w, nil, nil, nil, list, list, list, Pick[any](w, Null, []any{}, w.AnyDID(), Object{"did": w.AnyDID()}, false))
}

// Issuers returns the DIDs that a definition lists.
func Issuers(d *Doc) (dids []string) {
	if !d.Get("allowedIssuers").IsArray() {
		return nil
	}
	for _, entry := range d.Get("allowedIssuers").Array() {
		if did := cmp.Or(entry.Str, entry.Get("did").Str); strings.HasPrefix(did, "did:") {
			dids = append(dids, did)
		}
	}
	return dids
}

func (w *World) anyFields(did, nsid string) Object {
	anyActivity := func() Object { return w.anyRef(Activity) }
	switch nsid {
	case Activity:
		return Object{
			"title": w.AnyText(2), "shortDescription": w.AnyText(3), "startDate": Pick[any](w, nil, "soon", w.AnyTime(), w.AnyTime()),
			"workScope": Pick[any](w, nil, w.AnyText(1), Object{"scope": w.AnyText(1)}),
			"description": Pick[any](w, nil, w.AnyText(2), Object{"value": w.AnyText(2)},
				Object{"blocks": []Object{{"block": Object{"$type": "pub.leaflet.blocks.text", "plaintext": w.AnyText(2)}}}}),
			"contributors": Some(w, 3, func() Object {
				return Object{"contributorIdentity": Pick[any](w, w.AnyDID(), Object{"identity": w.AnyDID()}, w.anyRef(Contributor), "alder.test")}
			}),
		}
	case Contributor:
		return Object{"identifier": Pick[any](w, w.AnyDID(), w.AnyDID(), "alder.test", nil)}
	case Project:
		return Object{"title": w.AnyText(3), "type": Pick[any](w, nil, "", "project", "Project", "list"), "items": Some(w, 4, func() Object {
			if cert := w.Docs[URIOf(Pick(w, did, did, w.AnyDID()), Activity, w.AnyKey(Keys[Activity]))]; cert != nil && !w.OneIn(4) {
				return Object{"itemIdentifier": Object{"uri": cert.URI, "cid": cert.CID}}
			}
			return Object{"itemIdentifier": anyActivity()}
		})}
	case Attachment:
		return Object{"subjects": Some(w, 3, anyActivity), "contentType": Pick[any](w, "update", "update", "report", nil)}
	case Measurement:
		return Object{"subjects": Some(w, 3, anyActivity)}
	case Evaluation:
		return Object{"subject": anyActivity()}
	case Definition:
		return Object{
			"badgeType":      Pick(w, "endorsement", "endorsement", "endorsement", "award"),
			"allowedIssuers": w.anyIssuers(),
		}
	case Award:
		return Object{
			"badge": w.anyRef(Definition), "note": Pick[any](w, nil, w.AnyText(2)),
			"subject": Pick[any](w, Object{"did": w.AnyDID()}, Object{"did": w.AnyDID()}, w.AnyDID(), anyActivity(), w.AnyURI(Activity, 2)),
		}
	case Response:
		answered := w.AnyURI(Award, Keys[Award])
		if mine := slices.DeleteFunc(w.All(Award), func(d *Doc) bool { return SubjectOf(d) != did }); len(mine) > 0 && !w.OneIn(4) {
			answered = Pick(w, mine...).URI
		}
		return Object{"badgeAward": Ref(answered), "response": Pick(w, "accepted", "rejected")}
	case Follow:
		return Object{"subject": w.AnyDID()}
	case Legacy:
		return Object{"subject": Object{"did": w.AnyDID()}}
	case Fund:
		return Object{"subject": Pick(w, "fern.example", "https://Fern.example/a", "MOSS.example.")}
	}
	return Object{}
}

// Churn writes, rewrites and deletes records of some collections, a few of them unsound.
func (w *World) Churn(steps int, nsids ...string) {
	for range steps {
		did, nsid, rkey := w.AnyDID(), Pick(w, nsids...), "self"
		if Keys[nsid] > 0 {
			rkey = w.AnyKey(Keys[nsid])
		}
		fields := w.anyFields(did, nsid)
		fields["createdAt"] = w.AnyTime()
		switch {
		case w.OneIn(6):
			w.Remove(URIOf(did, nsid, rkey))
		case w.OneIn(15) && nsid != Fund:
			fields["createdAt"] = Pick[any](w, nil, "yesterday", 7)
			w.Put(did, nsid, rkey, fields).Broken = true
		default:
			w.Put(did, nsid, rkey, fields)
		}
	}
}

// ChangeStatuses brings everything back, and then takes away one account and a few records.
func (w *World) ChangeStatuses() {
	w.ShowAll()
	did, status := w.AnyDID(), Pick(w, "deactivated", "takendown", "deleted")
	if status == "takendown" && w.pace.IntN(2) == 0 {
		w.SetTakedown(did, true)
	} else {
		w.SetStatus(did, status)
	}
	uris := slices.Sorted(maps.Keys(w.Docs))
	for range min(len(uris), 2) {
		w.SetTakedown(uris[w.pace.IntN(len(uris))], true)
	}
}

// ShowAll lifts every takedown, and makes every account active.
func (w *World) ShowAll() {
	for _, subject := range slices.Sorted(maps.Keys(w.TakenDown)) {
		w.SetTakedown(subject, false)
	}
	for _, did := range slices.Sorted(maps.Keys(w.Hidden)) {
		w.SetStatus(did, "")
	}
}

// SubjectOf returns the account that an award, a follow or a legacy endorsement is about.
func SubjectOf(d *Doc) string {
	did, _, _ := strings.Cut(strings.TrimPrefix(d.Texts("subject", "subject.did", "subject.uri")[0], "at://"), "/")
	return did
}

// Contributors names the first accounts as an activity's contributors.
func Contributors(count int) []Object {
	list := make([]Object, count)
	for i := range list {
		list[i] = Object{"contributorIdentity": Object{"identity": simnet.DID(i)}}
	}
	return list
}
