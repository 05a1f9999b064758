package index_test

import (
	"slices"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

var labelValues = []string{"high-quality", "draft", "!takedown"}

const strangeLabeler syntax.DID = "did:web:stranger.test"

func minute(n int) int64 { return start.Add(time.Duration(n) * time.Minute).UnixMicro() }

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
			Src: pick(w, labelers[0], labelers[1], strangeLabeler), Val: pick(w, labelValues...), Neg: w.oneIn(3),
			URI: pick(w, w.anyDID(), w.anyURI(activity, keys[activity]), w.anyURI(activity, 4), w.anyURI(award, 4), w.anyURI(project, 2)),
			At:  minute(-w.random.IntN(4)), Exp: pick(w, 0, minute(w.random.IntN(7))),
		}
	}
	w.label(labels...)
}

func (w *world) carries(uri, value string) bool {
	return slices.ContainsFunc(w.labels, func(l record.Label) bool {
		return l.URI == uri && l.Val == value && l.Src != strangeLabeler && !l.Neg && (l.Exp == 0 || l.Exp > w.now().UnixMicro()) &&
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
	cert, org := w.put(alder, activity, "1", nil), w.put(alder, organization, "self", nil)
	w.label(
		record.Label{Src: labelers[0], URI: alder, Val: "account", At: minute(0)},
		record.Label{Src: labelers[0], URI: cert.uri, Val: "negated", At: minute(5), Neg: true},
		record.Label{Src: labelers[0], URI: cert.uri, Val: "negated", At: minute(0)},
		record.Label{Src: labelers[0], URI: cert.uri, Val: "expired", At: minute(-2), Exp: minute(-1)},
		record.Label{Src: strangeLabeler, URI: cert.uri, Val: "strange", At: minute(0)},
		record.Label{Src: labelers[0], URI: cert.uri, Val: "brief", At: minute(0), Exp: minute(1)},
		record.Label{Src: labelers[1], URI: cert.uri, Val: "brief", At: minute(0), Neg: true},
		record.Label{Src: labelers[1], URI: cert.uri, Val: "tied", At: minute(0), Exp: minute(1)},
		record.Label{Src: labelers[1], URI: cert.uri, Val: "tied", At: minute(0), Exp: minute(2)},
	)
	w.flush()
	for _, want := range [][]string{{"brief", "tied"}, {"tied"}, {}} {
		var values []string
		for _, label := range w.Labels(w.Get(cert.uri)) {
			values = append(values, label.Val)
		}
		same(t, "the record's labels", values, want)
		for _, value := range []string{"account", "brief", "expired", "negated", "strange", "tied"} {
			found := w.list(index.Query{Collection: activity, Labels: []string{value}})
			same(t, "found by "+value, len(found) == 1, slices.Contains(want, value))
		}
		w.pass(time.Minute)
	}
	account := []string{"account"}
	w.lists(index.Query{Collection: activity, AuthorLabels: account}, cert)
	w.lists(index.Query{Collection: activity, AuthorLabels: account, ExcludeAuthorLabels: account})
	w.lists(index.Query{Collection: organization, Labels: account}, org)
}
