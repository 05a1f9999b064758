package index_test

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// stems says which spellings are one search term. Stop words have none.
var stems = map[string]string{
	"forest": "forest", "Forests": "forest", "planting": "plant", "PLANTED": "plant", "river": "river", "riverside": "riverside",
	"café": "cafe", "CAFE": "cafe", "soil": "soil", "the": "", "of": "",
}

var vocabulary = slices.Sorted(maps.Keys(stems))

func (w *world) anyText(most int) string {
	return strings.Join(some(w, most, func() string { return pick(w, vocabulary...) }), pick(w, " ", ", "))
}

// anyTime is coarse, for ties and for gaps of exactly a minute. A few are far in the future.
func (w *world) anyTime() string {
	at := start.Add(time.Duration(w.random.IntN(12)-8) * 20 * time.Second)
	if w.oneIn(10) {
		at = at.Add(24 * time.Hour)
	}
	return stamp(at.In(pick(w, time.UTC, time.FixedZone("", -5*3600))))
}

// The number of record keys that each account uses in a collection.
var keys = map[string]int{
	activity: 16, contributor: 2, project: 4, attachment: 3, evaluation: 2, measurement: 2, board: 1,
	definition: 1, award: 8, response: 6, follow: 3, legacy: 2, fund: 3,
}

func (w *world) anyRef(nsid string) object { return ref(w.anyURI(nsid, min(keys[nsid], 2))) }

func (w *world) anyFields(did, nsid string) object {
	anyActivity := func() object { return w.anyRef(activity) }
	switch nsid {
	case activity:
		return object{
			"title": w.anyText(2), "shortDescription": w.anyText(3), "startDate": pick[any](w, nil, "soon", w.anyTime(), w.anyTime()),
			"workScope": pick[any](w, nil, w.anyText(1), object{"scope": w.anyText(1)}),
			"description": pick[any](w, nil, w.anyText(2), object{"value": w.anyText(2)},
				object{"blocks": []object{{"block": object{"$type": "pub.leaflet.blocks.text", "plaintext": w.anyText(2)}}}}),
			"contributors": some(w, 3, func() object {
				return object{"contributorIdentity": pick[any](w, w.anyDID(), object{"identity": w.anyDID()}, w.anyRef(contributor), "alder.test")}
			}),
		}
	case contributor:
		return object{"identifier": pick[any](w, w.anyDID(), w.anyDID(), "alder.test", nil)}
	case project:
		return object{"title": w.anyText(3), "type": pick[any](w, nil, "", "project", "Project", "list"), "items": some(w, 4, func() object {
			if cert := w.docs[uriOf(pick(w, did, did, w.anyDID()), activity, w.anyKey(keys[activity]))]; cert != nil && !w.oneIn(4) {
				return object{"itemIdentifier": object{"uri": cert.uri, "cid": cert.cid}}
			}
			return object{"itemIdentifier": anyActivity()}
		})}
	case attachment:
		return object{"subjects": some(w, 3, anyActivity), "contentType": pick[any](w, "update", "update", "report", nil)}
	case measurement:
		return object{"subjects": some(w, 3, anyActivity)}
	case evaluation:
		return object{"subject": anyActivity()}
	case definition:
		return object{
			"badgeType":      pick(w, "endorsement", "endorsement", "endorsement", "award"),
			"allowedIssuers": pick[any](w, nil, nil, []object{{"did": w.anyDID()}, {"did": w.anyDID()}, {"did": w.anyDID()}}),
		}
	case award:
		return object{
			"badge": w.anyRef(definition), "note": pick[any](w, nil, w.anyText(2)),
			"subject": pick[any](w, object{"did": w.anyDID()}, object{"did": w.anyDID()}, w.anyDID(), anyActivity(), w.anyURI(activity, 2)),
		}
	case response:
		answered := w.anyURI(award, keys[award])
		if mine := slices.DeleteFunc(w.all(award), func(d *doc) bool { return subjectOf(d) != did }); len(mine) > 0 && !w.oneIn(4) {
			answered = pick(w, mine...).uri
		}
		return object{"badgeAward": ref(answered), "response": pick(w, "accepted", "rejected")}
	case follow:
		return object{"subject": w.anyDID()}
	case legacy:
		return object{"subject": object{"did": w.anyDID()}}
	case fund:
		return object{"subject": pick(w, "fern.example", "https://Fern.example/a", "MOSS.example.")}
	}
	return object{}
}

// churn writes, rewrites and deletes records of some collections, a few of them unsound.
func (w *world) churn(steps int, nsids ...string) {
	for range steps {
		did, nsid, rkey := w.anyDID(), pick(w, nsids...), "self"
		if keys[nsid] > 0 {
			rkey = w.anyKey(keys[nsid])
		}
		fields := w.anyFields(did, nsid)
		switch fields["createdAt"] = w.anyTime(); {
		case w.oneIn(6):
			w.remove(uriOf(did, nsid, rkey))
		case w.oneIn(15) && nsid != fund:
			fields["createdAt"] = pick[any](w, nil, "yesterday", 7)
			w.put(did, nsid, rkey, fields).broken = true
		default:
			w.put(did, nsid, rkey, fields)
		}
	}
}

// changeStatuses brings everyone back, and then takes one account away.
func (w *world) changeStatuses() {
	for _, did := range slices.Sorted(maps.Keys(w.hidden)) {
		w.setStatus(did, "")
	}
	w.setStatus(w.anyDID(), pick(w, "deactivated", "takendown", "deleted"))
}

// subjectOf returns the account that an award, a follow or a legacy endorsement is about.
func subjectOf(d *doc) string {
	did, _, _ := strings.Cut(strings.TrimPrefix(d.texts("subject", "subject.did", "subject.uri")[0], "at://"), "/")
	return did
}

func (w *world) responseTo(a *doc, responses []*doc) (newest *doc) {
	for _, r := range responses {
		if r.did == subjectOf(a) && r.Get("badgeAward.uri").Str == a.uri {
			newest = r
		}
	}
	return newest
}

// edges returns the awards that make up the endorsement graph.
func (w *world) edges() []*doc {
	responses := w.all(response)
	return slices.DeleteFunc(w.all(award), func(a *doc) bool {
		badge, subject, answer := w.shown(a.Get("badge.uri").Str), subjectOf(a), w.responseTo(a, responses)
		return badge == nil || badge.Get("badgeType").Str != "endorsement" ||
			badge.Get("allowedIssuers").Exists() && !slices.Contains(badge.texts("allowedIssuers.#.did"), a.did) ||
			strings.Contains(a.Get("subject").Raw, "at://") || subject == a.did || w.hidden[subject] ||
			answer != nil && answer.Get("response").Str == "rejected"
	})
}
