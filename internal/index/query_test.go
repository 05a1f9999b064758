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

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	. "endorsed/internal/testing/world"
)

// A world also remembers the labels that it has written.
type world struct {
	*World
	labels []record.Label
}

func newWorld(t *testing.T, seed uint64) *world { return &world{World: NewWorld(t, seed)} }

var (
	textOps = []index.Op{index.Equal, index.NotEqual, index.In, index.IsNull, index.EqualFold, index.InFold, index.Contains, index.StartsWith}
	timeOps = []index.Op{index.Equal, index.NotEqual, index.IsNull, index.Greater, index.AtLeast, index.Less, index.AtMost}
	keyOps  = []index.Op{index.Equal, index.In}
)

// ownFields has what each collection is filtered by, beside uri, did and createdAt.
var ownFields = map[string][]string{
	Activity: {"title", "startDate", "contributor", "contributor"}, Project: {"type", "itemUri"}, Award: {"note", "subject", "badgeType"},
	Attachment: {"subjectUri"}, Evaluation: {"subjectUri"}, Measurement: {"subjectUri"}, Follow: {"subject"}, Legacy: {"subject"},
	Profile: {"isOrganization"}, Fund: {"endorsedSubject"},
}

func isTime(field string) bool { return field == "createdAt" || field == "startDate" }

func (w *world) anyCondition(nsid string, depth int) (c index.Condition) {
	if depth > 0 && w.OneIn(2) {
		parts := []index.Condition{w.anyCondition(nsid, depth-1), w.anyCondition(nsid, depth-1)}
		return Pick(w.World, index.Condition{All: parts}, index.Condition{Any: parts}, index.Condition{All: parts[:1], Any: parts[1:]})
	}
	c.Field = Pick(w.World, Pick(w.World, "uri", "did", "createdAt"), Pick(w.World, ownFields[nsid]...), Pick(w.World, ownFields[nsid]...))
	ops, value := textOps, func() string {
		return Pick(w.World, "forest", "FOR", "river", "iver", "CAFÉ", "project", "Endorsement", "endorsement", "award")
	}
	switch c.Field {
	case "uri":
		ops, value = textOps[:3], func() string { return w.AnyURI(nsid, 3) }
	case "did", "contributor", "subject":
		ops, value = keyOps, w.AnyDID
	case "itemUri", "subjectUri":
		ops, value = keyOps, func() string { return w.AnyURI(Activity, 2) }
	case "endorsedSubject":
		ops, value = keyOps, func() string { return Pick(w.World, "FERN.example", "https://moss.example") }
	case "createdAt", "startDate":
		ops, value = timeOps, w.AnyTime
	case "isOrganization":
		ops, value = keyOps[:1], func() string { return Pick(w.World, "true", "false") }
	}
	c.Op = Pick(w.World, ops...)
	switch c.Op {
	case index.IsNull:
		c.Values = []string{Pick(w.World, "true", "false")}
	case index.In, index.InFold:
		c.Values = Some(w.World, 6, value)
	default:
		c.Values = []string{value()}
	}
	return c
}

func (w *world) anyQuery() index.Query {
	nsid := Pick(w.World, Activity, Activity, Activity, Activity, Project, Award, Award, Attachment, Evaluation, Measurement, Follow, Legacy, Profile, Fund)
	q := index.Query{Collections: Only(nsid), First: Pick(w.World, 1, 2, 3, 7, 100), Order: index.Order{Ascending: w.OneIn(2)}}
	if w.OneIn(3) {
		q.Order.Field = Pick(w.World, "createdAt", "uri", "did", map[string]string{Activity: Pick(w.World, "title", "startDate"), Project: "type"}[nsid])
	}
	if !w.OneIn(4) {
		q.Where = w.anyCondition(nsid, 2)
	}
	if w.OneIn(5) {
		q.Authors = Some(w.World, 8, w.AnyDID)
	}
	for _, labels := range []*[]string{&q.Labels, &q.ExcludeLabels, &q.AuthorLabels, &q.ExcludeAuthorLabels} {
		if w.OneIn(8) {
			*labels = Some(w.World, 2, func() string { return Pick(w.World, labelValues...) })
		}
	}
	if (nsid == Activity || nsid == Project) && w.OneIn(2) {
		q.Search = w.AnyText(2)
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
func (w *world) valuesOf(d *Doc, field string) []string {
	switch field {
	case "uri":
		return []string{d.URI}
	case "did":
		return []string{d.DID}
	case "subject":
		return []string{SubjectOf(d)}
	case "subjectUri":
		return d.Texts("subject.uri", "subjects.#.uri")
	case "itemUri":
		return d.Texts("items.#.itemIdentifier.uri")
	case "endorsedSubject":
		return []string{hostOf(d.Get("subject").Str)}
	case "isOrganization":
		return []string{fmt.Sprint(w.Visible(URIOf(d.DID, Organization, "self")) != nil)}
	case "badgeType":
		if badge := w.Visible(d.Get("badge.uri").Str); badge != nil {
			return badge.Texts("badgeType")
		}
		return nil
	case "contributor":
		dids := d.Texts("contributors.#.contributorIdentity", "contributors.#.contributorIdentity.identity")
		for _, uri := range d.Texts("contributors.#.contributorIdentity.uri") {
			if info := w.Visible(uri); info != nil {
				dids = append(dids, info.Texts("identifier")...)
			}
		}
		return dids
	case "createdAt", "startDate":
		return inUTC(d.Get(field).Str)
	}
	return d.Texts(field)
}

func inUTC(text string) []string {
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return []string{Stamp(at.UTC())}
	}
	return nil
}

func (w *world) satisfies(d *Doc, c index.Condition) bool {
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
		if Stems[word] != "" {
			found = append(found, Stems[word])
		}
	}
	return found
}

func mentions(d *Doc, search string) bool {
	if search == "" {
		return true
	}
	has := stemsOf(d.Texts("title", "shortDescription", "description", "description.value", "description.blocks.#.block.plaintext", "workScope", "workScope.scope")...)
	return stemsOf(search) != nil && !slices.ContainsFunc(stemsOf(search), func(stem string) bool { return !slices.Contains(has, stem) })
}

func (w *world) scan(q index.Query) []*Doc {
	found := slices.DeleteFunc(w.All(string(q.Collections[0])), func(d *Doc) bool {
		return q.Authors != nil && !slices.Contains(q.Authors, d.DID) || !w.satisfies(d, q.Where) || !mentions(d, q.Search) ||
			!w.passes(d.URI, q.Labels, q.ExcludeLabels) || !w.passes(d.DID, q.AuthorLabels, q.ExcludeAuthorLabels)
	})
	if q.Order.Field != "" {
		slices.SortFunc(found, func(a, b *Doc) int {
			return cmp.Or(slices.Compare(w.valuesOf(a, q.Order.Field), w.valuesOf(b, q.Order.Field)), cmp.Compare(a.URI, b.URI))
		})
	}
	if !q.Order.Ascending {
		slices.Reverse(found)
	}
	return found
}

func TestQueriesAgreeWithAScan(t *testing.T) {
	t.Parallel()
	const rounds, queries = Upsets, 170
	w := newWorld(t, 1)
	var answered, walked, sorted int
	for round := range rounds {
		w.Churn(400, Activity, Activity, Activity, Activity, Contributor, Project, Attachment, Evaluation, Measurement,
			Definition, Award, Award, Follow, Legacy, Profile, Organization, Fund)
		w.ChangeStatuses()
		w.labelAtRandom(75)
		w.Upset()
		w.labelAtRandom(75)
		w.Pass(time.Minute)
		for range queries {
			q := w.anyQuery()
			want := w.scan(q)
			Same(t, fmt.Sprintf("round %d: %+v", round, q), w.List(q), URIsOf(want))
			answered += min(len(want), 1)
			if q.Order.Field == "" && len(want) > q.First { // several pages, of a dense result or a sparse one
				if len(want)*len(want) > (q.First+1)*len(w.All(string(q.Collections[0]))) {
					walked++
				} else {
					sorted++
				}
			}
		}
		for _, subject := range []string{"fern.example", "moss.example"} {
			var want []string
			for _, d := range w.scan(index.Query{Collections: Only(Fund), Where: Where("endorsedSubject", index.Equal, subject)}) {
				want = append(want, d.DID)
			}
			want = slices.Compact(slices.Sorted(slices.Values(want)))
			Same(t, subject, w.Sets()[subject], want)
		}
		if f := w.Index.Footprint(); round == rounds-2 && f.Docs > 2*(f.Records+f.OtherRows) {
			t.Errorf("%+v: the replaced rows were not merged away", f)
		}
	}
	if answered < rounds*queries*6/10 || walked < 50 || sorted < 50 {
		t.Errorf("a weak test: %d queries found something, %d walked and %d sorted", answered, walked, sorted)
	}
}

func TestAnActivityMatchesUpTo200Contributors(t *testing.T) {
	x := NewDirect(t)
	for _, count := range []int{200, 201} {
		x.Put(Alder, Activity, fmt.Sprint(count), Object{"contributors": Contributors(count)})
	}
	for _, n := range []int{0, 199, 200} {
		page, err := Ask(t.Context(), x.Snapshot(), index.Query{Collections: Only(Activity), Where: Where("contributor", index.Equal, simnet.DID(n)), First: 5})
		if err != nil || page.Total != min(200-n, 1) || page.Total == 1 && page.Entries[0].Ref().RKey() != "200" {
			t.Errorf("contributor %d: %+v, %v", n, page, err)
		}
	}
}

func TestBackdatingHasNoLimit(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	var want []string
	for i, createdAt := range []string{"2020-01-01T00:00:00", "1970-01-01T00:00:00Z", "1969-01-01T00:00:00Z"} {
		want = append(want, w.Put(Alder, Activity, fmt.Sprint(i), Object{"createdAt": createdAt}).URI)
	}
	w.Flush()
	Same(t, "newest first", w.List(index.Query{Collections: Only(Activity), First: 1}), want)
}

func TestBadQueriesNameTheirFault(t *testing.T) {
	x := NewDirect(t)
	for why, q := range map[string]index.Query{
		"not indexed":          {Collections: Only("com.example.nothing")},
		"sorted by":            {Collections: Only(Receipt), Order: index.Order{Field: "#terms"}},
		"filtered by colour":   {Collections: Only(Activity), Where: Where("colour", index.Equal, "red")},
		"with neq":             {Collections: Only(Activity), Where: Where("contributor", index.NotEqual, Alder)},
		`contributor "a.test"`: {Collections: Only(Activity), Where: Where("contributor", index.In, Alder, "a.test")},
		`subject "a.test"`:     {Collections: Only(Award), Where: index.Condition{Any: []index.Condition{{}, Where("subject", index.Equal, "a.test")}}},
		"one value":            {Collections: Only(Activity), Where: Where("title", index.IsNull)},
		"not a datetime":       {Collections: Only(Activity), Where: Where("createdAt", index.Less, "noon")},
		"apply to text":        {Collections: Only(Activity), Where: Where("title", index.Less, "m")},
	} {
		if _, err := Ask(t.Context(), x.Snapshot(), q); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("got %v, want %q", err, why)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Ask(ended, x.Snapshot(), index.Query{Collections: Only(Activity)}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v from an ended context", err)
	}
}
