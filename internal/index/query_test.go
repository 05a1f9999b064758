package index_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/testing/simnet"
)

var (
	textOps = []index.Op{index.Equal, index.NotEqual, index.In, index.IsNull, index.EqualFold, index.InFold, index.Contains, index.StartsWith}
	timeOps = []index.Op{index.Equal, index.NotEqual, index.IsNull, index.Greater, index.AtLeast, index.Less, index.AtMost}
	keyOps  = []index.Op{index.Equal, index.In}
)

// ownFields has what each collection is filtered by, beside uri, did and createdAt.
var ownFields = map[string][]string{
	activity: {"title", "startDate", "contributor", "contributor"}, project: {"type", "itemUri"}, award: {"note", "subject", "badgeType"},
	attachment: {"subjectUri"}, evaluation: {"subjectUri"}, measurement: {"subjectUri"}, follow: {"subject"}, legacy: {"subject"},
	profile: {"isOrganization"}, fund: {"endorsedSubject"},
}

func isTime(field string) bool { return field == "createdAt" || field == "startDate" }

func (w *world) anyCondition(nsid string, depth int) (c index.Condition) {
	if depth > 0 && w.oneIn(2) {
		parts := []index.Condition{w.anyCondition(nsid, depth-1), w.anyCondition(nsid, depth-1)}
		return pick(w, index.Condition{All: parts}, index.Condition{Any: parts}, index.Condition{All: parts[:1], Any: parts[1:]})
	}
	c.Field = pick(w, pick(w, "uri", "did", "createdAt"), pick(w, ownFields[nsid]...), pick(w, ownFields[nsid]...))
	ops, value := textOps, func() string {
		return pick(w, "forest", "FOR", "river", "iver", "CAFÉ", "project", "Endorsement", "endorsement", "award")
	}
	switch c.Field {
	case "uri":
		ops, value = textOps[:3], func() string { return w.anyURI(nsid, 3) }
	case "did", "contributor", "subject":
		ops, value = keyOps, w.anyDID
	case "itemUri", "subjectUri":
		ops, value = keyOps, func() string { return w.anyURI(activity, 2) }
	case "endorsedSubject":
		ops, value = keyOps, func() string { return pick(w, "FERN.example", "https://moss.example") }
	case "createdAt", "startDate":
		ops, value = timeOps, w.anyTime
	case "isOrganization":
		ops, value = keyOps[:1], func() string { return pick(w, "true", "false") }
	}
	switch c.Op = pick(w, ops...); c.Op {
	case index.IsNull:
		c.Values = []string{pick(w, "true", "false")}
	case index.In, index.InFold:
		c.Values = some(w, 6, value)
	default:
		c.Values = []string{value()}
	}
	return c
}

func (w *world) anyQuery() index.Query {
	nsid := pick(w, activity, activity, activity, activity, project, award, award, attachment, evaluation, measurement, follow, legacy, profile, fund)
	q := index.Query{Collection: syntax.NSID(nsid), First: pick(w, 1, 2, 3, 7, 100), Order: index.Order{Ascending: w.oneIn(2)}}
	if w.oneIn(3) {
		q.Order.Field = pick(w, "createdAt", "uri", "did", map[string]string{activity: pick(w, "title", "startDate"), project: "type"}[nsid])
	}
	if !w.oneIn(4) {
		q.Where = w.anyCondition(nsid, 2)
	}
	if w.oneIn(5) {
		q.Authors = some(w, 8, w.anyDID)
	}
	for _, labels := range []*[]string{&q.Labels, &q.ExcludeLabels, &q.AuthorLabels, &q.ExcludeAuthorLabels} {
		if w.oneIn(8) {
			*labels = some(w, 2, func() string { return pick(w, labelValues...) })
		}
	}
	if (nsid == activity || nsid == project) && w.oneIn(2) {
		q.Search = w.anyText(2)
	}
	return q
}

func hostOf(subject string) string {
	if strings.Contains(strings.ToLower(subject), "fern") {
		return "fern.example"
	}
	return "moss.example"
}

// valuesOf gives times in a form that sorts as text.
func (w *world) valuesOf(d *doc, field string) []string {
	switch field {
	case "uri":
		return []string{d.uri}
	case "did":
		return []string{d.did}
	case "subject":
		return []string{subjectOf(d)}
	case "subjectUri":
		return d.texts("subject.uri", "subjects.#.uri")
	case "itemUri":
		return d.texts("items.#.itemIdentifier.uri")
	case "endorsedSubject":
		return []string{hostOf(d.Get("subject").Str)}
	case "isOrganization":
		return []string{fmt.Sprint(w.shown(uriOf(d.did, organization, "self")) != nil)}
	case "badgeType":
		if badge := w.shown(d.Get("badge.uri").Str); badge != nil {
			return badge.texts("badgeType")
		}
		return nil
	case "contributor":
		dids := d.texts("contributors.#.contributorIdentity", "contributors.#.contributorIdentity.identity")
		for _, uri := range d.texts("contributors.#.contributorIdentity.uri") {
			if info := w.shown(uri); info != nil {
				dids = append(dids, info.texts("identifier")...)
			}
		}
		return dids
	case "createdAt", "startDate":
		return inUTC(d.Get(field).Str)
	}
	return d.texts(field)
}

func inUTC(text string) []string {
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return []string{stamp(at.UTC())}
	}
	return nil
}

func (w *world) satisfies(d *doc, c index.Condition) bool {
	holds := func(part index.Condition) bool { return w.satisfies(d, part) }
	if c.Field == "" {
		return !slices.ContainsFunc(c.All, func(part index.Condition) bool { return !holds(part) }) && (c.Any == nil || slices.ContainsFunc(c.Any, holds))
	}
	has := w.valuesOf(d, c.Field)
	switch {
	case has == nil && c.Field == "badgeType":
		return false
	case c.Op == index.IsNull:
		return (has == nil) == (c.Values[0] == "true")
	case has == nil:
		return c.Op == index.NotEqual
	}
	return slices.ContainsFunc(c.Values, func(asked string) bool {
		if isTime(c.Field) {
			asked = inUTC(asked)[0]
		} else if c.Field == "endorsedSubject" {
			asked = hostOf(asked)
		}
		return slices.ContainsFunc(has, func(value string) bool { return compares(value, c.Op, asked) })
	})
}

func compares(value string, op index.Op, asked string) bool {
	switch op {
	case index.NotEqual:
		return value != asked
	case index.EqualFold, index.InFold:
		return strings.EqualFold(value, asked) && strings.Count(value, "É") == strings.Count(asked, "É")
	case index.Contains:
		return strings.Contains(strings.ToLower(value), strings.ToLower(asked))
	case index.StartsWith:
		return strings.HasPrefix(strings.ToLower(value), strings.ToLower(asked))
	case index.Greater:
		return value > asked
	case index.AtLeast:
		return value >= asked
	case index.Less:
		return value < asked
	case index.AtMost:
		return value <= asked
	}
	return value == asked
}

func stemsOf(texts ...string) (found []string) {
	for word := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(texts, " "), ",", " ")) {
		if stems[word] != "" {
			found = append(found, stems[word])
		}
	}
	return found
}

func mentions(d *doc, search string) bool {
	if search == "" {
		return true
	}
	has := stemsOf(d.texts("title", "shortDescription", "description", "description.value", "description.blocks.#.block.plaintext", "workScope", "workScope.scope")...)
	return stemsOf(search) != nil && !slices.ContainsFunc(stemsOf(search), func(stem string) bool { return !slices.Contains(has, stem) })
}

func (w *world) scan(q index.Query) []*doc {
	found := slices.DeleteFunc(w.all(string(q.Collection)), func(d *doc) bool {
		return q.Authors != nil && !slices.Contains(q.Authors, d.did) || !w.satisfies(d, q.Where) || !mentions(d, q.Search) ||
			!w.passes(d.uri, q.Labels, q.ExcludeLabels) || !w.passes(d.did, q.AuthorLabels, q.ExcludeAuthorLabels)
	})
	if q.Order.Field != "" {
		slices.SortFunc(found, func(a, b *doc) int {
			return cmp.Or(slices.Compare(w.valuesOf(a, q.Order.Field), w.valuesOf(b, q.Order.Field)), cmp.Compare(a.uri, b.uri))
		})
	}
	if !q.Order.Ascending {
		slices.Reverse(found)
	}
	return found
}

func TestQueriesAgreeWithAScan(t *testing.T) {
	t.Parallel()
	const rounds, queries = 5, 200
	w := newWorld(t, 1)
	var answered, walked, sorted int
	for round := range rounds {
		w.churn(400, activity, activity, activity, activity, contributor, project, attachment, evaluation, measurement,
			definition, award, award, follow, legacy, profile, organization, fund)
		w.changeStatuses()
		w.flush()
		w.labelAtRandom(150)
		if w.pass(time.Minute); round == rounds-1 {
			w.reboot()
		}
		for range queries {
			q := w.anyQuery()
			want := w.scan(q)
			same(t, fmt.Sprintf("round %d: %+v", round, q), w.list(q), urisOf(want))
			answered += min(len(want), 1)
			if q.Order.Field == "" && len(want) > q.First { // several pages, of a dense result or a sparse one
				if len(want)*len(want) > (q.First+1)*len(w.all(string(q.Collection))) {
					walked++
				} else {
					sorted++
				}
			}
		}
		for _, subject := range []string{"fern.example", "moss.example"} {
			var want []string
			for _, d := range w.scan(index.Query{Collection: fund, Where: where("endorsedSubject", index.Equal, subject)}) {
				want = append(want, d.did)
			}
			want = slices.Compact(slices.Sorted(slices.Values(want)))
			same(t, subject, w.Tally([]string{subject}, nil, "", accounts), index.Tally{Count: len(want), Endorsers: want})
		}
		if f := w.Footprint(); round == rounds-2 && f.Slots > 2*f.Rows {
			t.Errorf("%d slots for %d rows: the tables were not compacted", f.Slots, f.Rows)
		}
	}
	if answered < rounds*queries*6/10 || walked < 50 || sorted < 50 {
		t.Errorf("a weak test: %d queries found something, %d walked and %d sorted", answered, walked, sorted)
	}
}

func TestAnActivityMatchesUpTo200Contributors(t *testing.T) {
	x := newDirect()
	for _, count := range []int{200, 201} {
		x.put(alder, activity, fmt.Sprint(count), object{"contributors": contributors(count)})
	}
	for _, n := range []int{0, 199, 200} {
		page, err := x.Query(t.Context(), index.Query{Collection: activity, Where: where("contributor", index.Equal, simnet.DID(n)), First: 5})
		if err != nil || page.Total != min(200-n, 1) || page.Total == 1 && page.Entries[0].Ref().RKey() != "200" {
			t.Errorf("contributor %d: %+v, %v", n, page, err)
		}
	}
}

func contributors(count int) []object {
	list := make([]object, count)
	for i := range list {
		list[i] = object{"contributorIdentity": object{"identity": simnet.DID(i)}}
	}
	return list
}

func TestBackdatingHasNoLimit(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	var want []string
	for i, createdAt := range []string{"2020-01-01T00:00:00", "1970-01-01T00:00:00Z", "1969-01-01T00:00:00Z"} {
		want = append(want, w.put(alder, activity, fmt.Sprint(i), object{"createdAt": createdAt}).uri)
	}
	w.flush()
	same(t, "newest first", w.list(index.Query{Collection: activity, First: 1}), want)
}

func TestBadQueriesNameTheirFault(t *testing.T) {
	x := newDirect()
	for why, q := range map[string]index.Query{
		"not indexed":          {Collection: "com.example.nothing"},
		"sorted by":            {Collection: receipt, Order: index.Order{Field: "#terms"}},
		"filtered by colour":   {Collection: activity, Where: where("colour", index.Equal, "red")},
		"with neq":             {Collection: activity, Where: where("contributor", index.NotEqual, alder)},
		`contributor "a.test"`: {Collection: activity, Where: where("contributor", index.In, alder, "a.test")},
		`subject "a.test"`:     {Collection: award, Where: index.Condition{Any: []index.Condition{{}, where("subject", index.Equal, "a.test")}}},
		"at least 3":           {Collection: activity, Where: where("title", index.Contains, "éé")},
		"one value":            {Collection: activity, Where: where("title", index.IsNull)},
		"not a value":          {Collection: activity, Where: where("createdAt", index.Less, "noon")},
		"apply to text":        {Collection: activity, Where: where("title", index.Less, "m")},
	} {
		if _, err := x.Query(t.Context(), q); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("got %v, want %q", err, why)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := x.Query(ended, index.Query{Collection: activity}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v from an ended context", err)
	}
}
