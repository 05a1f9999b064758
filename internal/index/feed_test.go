package index_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"endorsed/internal/index"
)

type event struct {
	Kind index.FeedKind
	URI  string
}

var kindOf = map[string]index.FeedKind{
	activity: "cert.create", project: "collection.create", evaluation: "evaluation.create", measurement: "measurement.create",
	board: "hyperboard.create", attachment: "update.create", award: "endorsement.award",
}

const folded = "project.created_with_cert"

// everyEvent returns the whole network's feed.
func (w *world) everyEvent(order index.FeedOrder) []event {
	kinds := map[*doc]index.FeedKind{}
	for nsid, kind := range kindOf {
		for _, d := range w.all(nsid) {
			if nsid != award && (nsid != attachment || d.Get("contentType").Str == "update") {
				kinds[d] = kind
			}
		}
	}
	for _, d := range w.edges() {
		kinds[d] = kindOf[award]
	}
	for _, d := range w.all(project) {
		for _, item := range d.Get("items.#.itemIdentifier").Array() {
			cert := w.shown(item.Get("uri").Str)
			if cert != nil && cert.did == d.did && cert.cid == item.Get("cid").Str && cert.sortAt.Sub(d.sortAt).Abs() < time.Minute {
				kinds[d] = folded
				delete(kinds, cert)
			}
		}
	}
	var events []event
	for _, d := range slices.SortedFunc(maps.Keys(kinds), func(a, b *doc) int {
		if order == index.ByCreatedAt {
			return byTime(b.Get("createdAt").Time(), a.Get("createdAt").Time(), b, a)
		}
		return byTime(b.sortAt, a.sortAt, b, a)
	}) {
		events = append(events, event{kinds[d], d.uri})
	}
	return events
}

func (w *world) feed(q index.FeedQuery) (events []event) {
	w.t.Helper()
	for {
		page, more := w.Index.Feed(q)
		if more && len(page) != q.First || len(page) == 0 && q.After != nil || len(events) > len(w.docs) {
			w.t.Fatalf("%+v: a page of %d after %d says more %v", q, len(page), len(events), more)
		}
		for _, e := range page {
			events, q.After = append(events, event{e.Kind, e.Entry.URI()}), &index.Cursor{Number: q.Order.At(e.Entry), URI: e.Entry.URI()}
		}
		if !more {
			return events
		}
	}
}

func TestTheFeedAgreesWithAScanAtEveryPageSize(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 2)
	allKinds := append(slices.Sorted(maps.Values(kindOf)), folded, "unknown")
	seen := map[index.FeedKind]int{}
	for range 4 {
		w.churn(300, activity, activity, project, project, evaluation, measurement, board, attachment, definition, award, award, response)
		w.shuffle()
		w.changeStatuses()
		w.flush()
		for _, order := range []index.FeedOrder{index.BySortAt, index.ByCreatedAt} {
			events := w.everyEvent(order)
			for first := 1; first <= 50; first++ {
				q := index.FeedQuery{Order: order, First: first, Authors: slices.Compact(slices.Sorted(slices.Values(some(w, 12, w.anyDID))))}
				if w.oneIn(2) {
					q.Kinds = some(w, 4, func() index.FeedKind { return pick(w, allKinds...) })
				}
				want := slices.DeleteFunc(slices.Clone(events), func(e event) bool {
					return !slices.Contains(q.Authors, w.docs[e.URI].did) || len(q.Kinds) > 0 && !slices.Contains(q.Kinds, e.Kind)
				})
				same(t, fmt.Sprintf("%+v", q), w.feed(q), want)
				for _, e := range want {
					seen[e.Kind]++
				}
			}
		}
	}
	if len(seen) != 8 || slices.Min(slices.Collect(maps.Values(seen))) < 100 {
		t.Errorf("a weak test: it saw %v", seen)
	}
}

func TestAPairFoldsInEitherOrderAndUnfoldsOnDelete(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	q := index.FeedQuery{Authors: []string{alder}, First: 1}
	for _, reversed := range []bool{false, true} {
		cert := w.put(alder, activity, "1", nil)
		wrap := func(gap time.Duration) *doc {
			return w.put(alder, project, "1", object{
				"createdAt": stamp(start.Add(gap)), "items": []object{{"itemIdentifier": object{"uri": cert.uri, "cid": cert.cid}}},
			})
		}
		wrapper := wrap(time.Minute - time.Millisecond)
		if reversed {
			slices.Reverse(w.frames)
		}
		w.flush()
		same(t, "a pair", w.feed(q), []event{{folded, wrapper.uri}})

		wrap(time.Minute)
		w.flush()
		same(t, "a minute apart", w.feed(q), []event{{kindOf[project], wrapper.uri}, {kindOf[activity], cert.uri}})

		wrap(-time.Second)
		gone, left := cert, wrapper
		if reversed {
			gone, left = wrapper, cert
		}
		w.remove(gone.uri)
		w.flush()
		same(t, "half a pair", w.feed(q), []event{{kindOf[left.nsid], left.uri}})
	}
}
