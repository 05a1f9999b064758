package certified_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"endorsed/internal/apps/certified"
	"endorsed/internal/index"
	. "endorsed/internal/testing/world"
)

type event struct {
	Kind certified.FeedKind
	URI  string
}

var kindOf = map[string]certified.FeedKind{
	Activity: "cert.create", Project: "collection.create", Evaluation: "evaluation.create", Measurement: "measurement.create",
	Board: "hyperboard.create", Attachment: "update.create", Award: "endorsement.award",
}

const folded = "project.created_with_cert"

// everyEvent returns the whole network's feed.
func (w *world) everyEvent(order *certified.FeedOrder) []event {
	kinds := map[*Doc]certified.FeedKind{}
	for nsid, kind := range kindOf {
		for _, d := range w.All(nsid) {
			if nsid != Award && (nsid != Attachment || d.Get("contentType").Str == "update") {
				kinds[d] = kind
			}
		}
	}
	for _, d := range w.edges() {
		kinds[d] = kindOf[Award]
	}
	for _, d := range w.All(Project) {
		for _, item := range d.Get("items.#.itemIdentifier").Array() {
			cert := w.Visible(item.Get("uri").Str)
			if cert != nil && cert.DID == d.DID && cert.CID == item.Get("cid").Str && cert.SortAt.Sub(d.SortAt).Abs() < time.Minute {
				kinds[d] = folded
				delete(kinds, cert)
			}
		}
	}
	var events []event
	for _, d := range slices.SortedFunc(maps.Keys(kinds), func(a, b *Doc) int {
		if order == certified.ByCreatedAt {
			return ByTime(b.Get("createdAt").Time(), a.Get("createdAt").Time(), b, a)
		}
		return ByTime(b.SortAt, a.SortAt, b, a)
	}) {
		events = append(events, event{kinds[d], d.URI})
	}
	return events
}

func (w *world) feed(q certified.FeedQuery) (events []event) {
	w.T.Helper()
	for {
		page, more := certified.Feed(w.Snapshot(), q)
		if more && len(page) != q.First || len(page) == 0 && q.After != nil || len(events) > len(w.Docs) {
			w.T.Fatalf("%+v: a page of %d after %d says more %v", q, len(page), len(events), more)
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
	seen := map[certified.FeedKind]int{}
	for range 4 {
		w.Churn(300, Activity, Activity, Project, Project, Evaluation, Measurement, Board, Attachment, Definition, Award, Award, Response)
		w.Shuffle()
		w.ChangeStatuses()
		w.Upset()
		for _, order := range []*certified.FeedOrder{certified.BySortAt, certified.ByCreatedAt} {
			events := w.everyEvent(order)
			for first := 1; first <= 50; first++ {
				q := certified.FeedQuery{Order: order, First: first, Authors: slices.Compact(slices.Sorted(slices.Values(Some(w.World, 12, w.AnyDID))))}
				if w.OneIn(2) {
					q.Kinds = Some(w.World, 4, func() certified.FeedKind { return Pick(w.World, allKinds...) })
				}
				want := slices.DeleteFunc(slices.Clone(events), func(e event) bool {
					return !slices.Contains(q.Authors, w.Docs[e.URI].DID) || len(q.Kinds) > 0 && !slices.Contains(q.Kinds, e.Kind)
				})
				Same(t, fmt.Sprintf("%+v", q), w.feed(q), want)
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
	q := certified.FeedQuery{Order: certified.BySortAt, Authors: []string{Alder}, First: 1}
	for _, reversed := range []bool{false, true} {
		cert := w.Put(Alder, Activity, "1", nil)
		wrap := func(gap time.Duration) *Doc {
			return w.Put(Alder, Project, "1", Object{
				"createdAt": Stamp(Start.Add(gap)), "items": []Object{{"itemIdentifier": Object{"uri": cert.URI, "cid": cert.CID}}},
			})
		}
		wrapper := wrap(time.Minute - time.Millisecond)
		if reversed {
			slices.Reverse(w.Frames)
		}
		w.Flush()
		Same(t, "a pair", w.feed(q), []event{{folded, wrapper.URI}})

		wrap(time.Minute)
		w.Flush()
		Same(t, "a minute apart", w.feed(q), []event{{kindOf[Project], wrapper.URI}, {kindOf[Activity], cert.URI}})

		wrap(-time.Second)
		gone, left := cert, wrapper
		if reversed {
			gone, left = wrapper, cert
		}
		w.Remove(gone.URI)
		w.Flush()
		Same(t, "half a pair", w.feed(q), []event{{kindOf[left.NSID], left.URI}})
	}
}
