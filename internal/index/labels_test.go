package index_test

import (
	"slices"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
	. "endorsed/internal/testing/world"
)

var labelValues = []string{"high-quality", "draft", "!warn"}

const strangeLabeler syntax.DID = "did:web:stranger.test"

func minute(n int) int64 { return Start.Add(time.Duration(n) * time.Minute).UnixMicro() }

func (w *world) label(labels ...record.Label) {
	var changes []record.Change
	for _, label := range labels {
		w.labels, changes = append(w.labels, label), append(changes, label)
	}
	w.MustCommit(changes...)
}

// labelAtRandom has labels that come before their records, tie, and expire in the next minutes.
func (w *world) labelAtRandom(count int) {
	labels := make([]record.Label, count)
	for i := range labels {
		labels[i] = record.Label{
			Src: Pick(w.World, Labelers[0], Labelers[1], strangeLabeler), Val: Pick(w.World, labelValues...), Neg: w.OneIn(3),
			URI: Pick(w.World, w.AnyDID(), w.AnyURI(Activity, Keys[Activity]), w.AnyURI(Activity, 4), w.AnyURI(Award, 4), w.AnyURI(Project, 2)),
			At:  minute(-w.Random.IntN(4)), Exp: Pick(w.World, 0, minute(w.Random.IntN(7))),
		}
	}
	w.label(labels...)
}

func (w *world) carries(uri, value string) bool {
	return slices.ContainsFunc(w.labels, func(l record.Label) bool {
		return l.URI == uri && l.Val == value && l.Src != strangeLabeler && !l.Neg && (l.Exp == 0 || l.Exp > w.Time().UnixMicro()) &&
			!slices.ContainsFunc(w.labels, func(other record.Label) bool {
				return other.URI == uri && other.Val == value && other.Src == l.Src && (other.At > l.At || other.At == l.At && other.Neg)
			})
	})
}

func (w *world) passes(uri string, include, exclude []string) bool {
	carried := func(value string) bool { return w.carries(uri, value) }
	return (len(include) == 0 || slices.ContainsFunc(include, carried)) && !slices.ContainsFunc(exclude, carried)
}

func TestOnlyLabelsInForceCount(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	cert, org := w.Put(Alder, Activity, "1", nil), w.Put(Alder, Organization, "self", nil)
	w.label(
		record.Label{Src: Labelers[0], URI: Alder, Val: "account", At: minute(0)},
		record.Label{Src: Labelers[0], URI: cert.URI, Val: "negated", At: minute(5), Neg: true},
		record.Label{Src: Labelers[0], URI: cert.URI, Val: "negated", At: minute(0)},
		record.Label{Src: Labelers[0], URI: cert.URI, Val: "expired", At: minute(-2), Exp: minute(-1)},
		record.Label{Src: strangeLabeler, URI: cert.URI, Val: "strange", At: minute(0)},
		record.Label{Src: Labelers[0], URI: cert.URI, Val: "brief", At: minute(0), Exp: minute(1)},
		record.Label{Src: Labelers[1], URI: cert.URI, Val: "brief", At: minute(0), Neg: true},
		record.Label{Src: Labelers[1], URI: cert.URI, Val: "tied", At: minute(0), Exp: minute(1)},
		record.Label{Src: Labelers[1], URI: cert.URI, Val: "tied", At: minute(0), Exp: minute(2)},
	)
	w.Flush()
	for _, want := range [][]string{{"brief", "tied"}, {"tied"}, {}} {
		var values []string
		for _, label := range w.Snapshot().Labels(w.Snapshot().Served(cert.URI), false) {
			values = append(values, label.Val)
		}
		Same(t, "the record's labels", values, want)
		for _, value := range []string{"account", "brief", "expired", "negated", "strange", "tied"} {
			found := w.List(index.Query{Collections: Only(Activity), Labels: []string{value}})
			Same(t, "found by "+value, len(found) == 1, slices.Contains(want, value))
		}
		w.Pass(time.Minute)
	}
	account := []string{"account"}
	w.Lists(index.Query{Collections: Only(Activity), AuthorLabels: account}, cert)
	w.Lists(index.Query{Collections: Only(Activity), AuthorLabels: account, ExcludeAuthorLabels: account})
	w.Lists(index.Query{Collections: Only(Organization), Labels: account}, org)
}

func TestCachedLabelsExpireAndFollowTheLabelersOfTheDay(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	first, second, third := w.Put(Alder, Activity, "1", nil), w.Put(Birch, Activity, "2", nil), w.Put(Cedar, Activity, "3", nil)
	w.label(
		record.Label{Src: Labelers[0], URI: first.URI, Val: "draft"},
		record.Label{Src: strangeLabeler, URI: second.URI, Val: "draft", Exp: minute(1)},
		record.Label{Src: strangeLabeler, URI: third.URI, Val: "draft", Exp: minute(2)},
		record.Label{Src: strangeLabeler, URI: Alder, Val: "draft", Exp: minute(2)},
	)
	w.Flush()
	drafts, byAccount := index.Query{Collections: Only(Activity), Labels: []string{"draft"}}, index.Query{Collections: Only(Activity), AuthorLabels: []string{"draft"}}
	w.Lists(drafts, first)

	w.Pass(time.Minute)
	w.Config.Labelers = []syntax.DID{strangeLabeler}
	w.Resume()
	w.Lists(drafts, third)
	w.Lists(byAccount, first)

	w.Resume()
	w.Pass(time.Minute)
	w.Lists(drafts)
	w.Lists(byAccount)
}

func TestALabelOnOneVersionEndsWithItUnlessItIsAnOrder(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	first := w.Put(Alder, Activity, "1", Object{"title": "First"})
	expect := func(want ...string) {
		t.Helper()
		w.Upset()
		values := func(labels []record.Label) (values []string) {
			for _, label := range labels {
				values = append(values, label.Val)
			}
			return values
		}
		Same(t, "the record's labels", values(w.Snapshot().Labels(w.Snapshot().Served(first.URI), false)), want)
		Same(t, "those that have ended too", len(w.Snapshot().Labels(w.Snapshot().Served(first.URI), true)), 3)
		for _, value := range []string{"!warn", "any-version", "high-quality"} {
			found := w.List(index.Query{Collections: Only(Activity), Labels: []string{value}})
			Same(t, "found by "+value, len(found) == 1, slices.Contains(want, value))
		}
	}
	w.label(
		record.Label{Src: Labelers[0], URI: first.URI, CID: first.CID, Val: "high-quality"},
		record.Label{Src: Labelers[0], URI: first.URI, CID: first.CID, Val: "!warn"},
		record.Label{Src: Labelers[0], URI: first.URI, Val: "any-version"},
	)
	expect("!warn", "any-version", "high-quality")
	second := w.Put(Alder, Activity, "1", Object{"title": "Second"})
	expect("!warn", "any-version")
	w.label(record.Label{Src: Labelers[0], URI: first.URI, CID: second.CID, Val: "high-quality", At: minute(1)})
	expect("!warn", "any-version", "high-quality")
	w.label(record.Label{Src: Labelers[0], URI: first.URI, CID: first.CID, Val: "high-quality", At: minute(2)})
	expect("!warn", "any-version")
}

func TestASelfLabelCanOnlyLeaveItsRecordOut(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	labelled := w.Put(Alder, Activity, "1", Object{"labels": Object{
		"$type": "com.atproto.label.defs#selfLabels", "values": []any{Object{"val": "graphic-media"}, 7, Object{"val": "high-quality"}},
	}})
	plain := w.Put(Alder, Activity, "2", Object{"title": "labels", "labels": "graphic-media"})
	w.Flush()
	w.Lists(index.Query{Collections: Only(Activity), ExcludeLabels: []string{"graphic-media"}}, plain)
	w.Lists(index.Query{Collections: Only(Activity), ExcludeLabels: []string{"draft"}}, labelled, plain)
	w.Lists(index.Query{Collections: Only(Activity), Labels: []string{"high-quality"}})
	Same(t, "its labels", len(w.Snapshot().Labels(w.Snapshot().Served(labelled.URI), true)), 0)
}
