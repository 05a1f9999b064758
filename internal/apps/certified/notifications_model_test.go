package certified_test

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"endorsed/internal/apps/certified"
	"endorsed/internal/testing/simnet"
	. "endorsed/internal/testing/world"
)

// concerns returns why a record notifies an account, which is "" if it does not, and about what.
func (w *world) concerns(d *Doc, did string) (reason certified.Reason, subject string) {
	owned := func(uri string) bool { return strings.HasPrefix(uri, "at://"+did+"/") }
	about := slices.DeleteFunc(d.Texts("subject", "subject.uri", "subjects.#.uri", "badgeAward.uri"), func(uri string) bool { return !owned(uri) })
	subject = cmp.Or(about...)
	switch d.NSID {
	case Activity:
		return reasonIf(slices.Contains(w.contributorsOf(d), did), certified.Contributed), d.URI
	case Follow:
		return reasonIf(SubjectOf(d) == did, certified.Followed), ""
	case Legacy:
		return reasonIf(SubjectOf(d) == did, certified.Endorsed), d.Get("subject.uri").Str
	case Award:
		if badge := w.Visible(d.Get("badge.uri").Str); badge != nil && badge.Get("badgeType").Str == "endorsement" {
			return reasonIf(SubjectOf(d) == did, certified.Endorsed), subject
		}
		return reasonIf(SubjectOf(d) == did, certified.Awarded), subject
	case Response:
		given := w.Visible(subject)
		return reasonIf(given != nil && SubjectOf(given) == d.DID, certified.Answered), subject
	}
	return reasonIf(subject != "", certified.Replied), subject
}

func reasonIf(holds bool, reason certified.Reason) certified.Reason {
	if holds {
		return reason
	}
	return ""
}

func (w *world) contributorsOf(activity *Doc) []string {
	dids := activity.Texts("contributors.#.contributorIdentity", "contributors.#.contributorIdentity.identity")
	for _, uri := range activity.Texts("contributors.#.contributorIdentity.uri") {
		if info := w.Visible(uri); info != nil {
			dids = append(dids, info.Texts("identifier")...)
		}
	}
	return dids
}

// everyNotification holds while the clock stands at Start.
func (w *world) everyNotification(did string) (rows []row) {
	groups := map[string]row{} // by ID
	for _, nsid := range []string{Activity, Follow, Legacy, Award, Response, Attachment, Evaluation, Measurement} {
		for _, d := range w.All(nsid) {
			reason, subject := w.concerns(d, did)
			if reason == "" || d.DID == did {
				continue
			}
			id := fmt.Sprintf("%.12x", sha256.Sum256([]byte(did+" "+string(reason)+" "+subject)))
			g, age := groups[id], max(Start.Sub(d.Get("createdAt").Time()), 0)
			if g.Count == 0 || age < g.Age || age == g.Age && d.URI > g.Latest {
				g = row{reason, subject, g.Count, d.URI, age}
			}
			g.Count++
			groups[id] = g
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(groups), func(a, b string) int { return cmp.Or(cmp.Compare(groups[a].Age, groups[b].Age), cmp.Compare(b, a)) }) {
		rows = append(rows, groups[id])
	}
	return rows
}

func TestNotificationsAgreeWithAScan(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 4)
	seen, grouped, tied := map[certified.Reason]int{}, 0, 0
	for range Upsets {
		w.Churn(130, Activity, Contributor, Follow, Legacy, Definition, Award, Award, Award, Response, Response, Attachment, Evaluation, Measurement)
		for range 4 {
			subject := Object{"did": Alder, "uri": URIOf(Pick(w.World, Alder, Birch), Activity, "0")}
			w.Put(w.AnyDID(), Legacy, w.AnyKey(Keys[Legacy]), Object{"subject": subject, "createdAt": w.AnyTime()})
		}
		w.Shuffle()
		w.ChangeStatuses()
		w.Upset()
		for n := range Accounts {
			all := w.everyNotification(simnet.DID(n))
			w.notifies(simnet.DID(n), certified.Reasons, all...)
			for range 6 {
				reasons := Some(w.World, 3, func() certified.Reason { return Pick(w.World, certified.Reasons...) })
				w.notifies(simnet.DID(n), reasons, slices.DeleteFunc(slices.Clone(all), func(r row) bool { return !slices.Contains(reasons, r.Reason) })...)
			}
			for i, r := range all {
				seen[r.Reason]++
				grouped += min(r.Count-1, 1)
				if i > 0 && r.Age == all[i-1].Age {
					tied++
				}
			}
		}
	}
	if len(seen) != len(certified.Reasons) || grouped < 30 || tied < 30 {
		t.Errorf("a weak test: it saw %v, with %d groups and %d ties", seen, grouped, tied)
	}
}
