package table_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"endorsed/internal/index/segment"
	"endorsed/internal/index/table"
	"endorsed/internal/testing/testkit"
)

const (
	starred table.Flag = "starred"
	// Each row is posted under everything and under one of groups, and is in the sorted postings of both.
	everything segment.Key = 1 << 60
	groups                 = 3
)

func groupKey(group int) segment.Key { return segment.Key(2+group) << 60 }

type row struct {
	name    string
	group   int
	at      int64
	starred bool
}

// A version is a table, with the rows that it should have by their names.
type version struct {
	table table.Table
	rows  map[string]row
}

func (v version) current(yield func(uint32, segment.Doc) bool) {
	v.table.Posted(everything, table.Current, yield)
}

// edit deletes and stars some rows, and adds a segment.
func (v version) edit(random *rand.Rand) version {
	next, tx := version{v.table, maps.Clone(v.rows)}, table.Begin()
	for ord, doc := range v.current {
		switch r := v.rows[doc.Name()]; random.IntN(12) {
		case 0:
			tx.Delete(&next.table, ord)
			delete(next.rows, r.name)
		case 1, 2:
			r.starred = !r.starred
			tx.Set(&next.table, ord, starred, r.starred)
			next.rows[r.name] = r
		}
	}
	var b segment.Builder
	for range 1 + random.IntN(80) {
		r := row{name: fmt.Sprintf("%016x", random.Uint64()), group: random.IntN(groups), at: random.Int64N(10)}
		b.Add(r.name, nil, "")
		for _, key := range []segment.Key{everything, groupKey(r.group)} {
			b.Post(key)
			b.PostSorted(key, r.at)
		}
		next.rows[r.name] = r
	}
	added := b.Finish()
	base := tx.Append(&next.table, added)
	for doc := range uint32(added.Len()) {
		tx.Set(&next.table, base+doc, table.Current, true)
	}
	return next
}

// names returns those of some rows, by time and then by name.
func (v version) names(keep func(row) bool) (names []string) {
	for name, r := range v.rows {
		if keep(r) {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(v.rows[a].at, v.rows[b].at), strings.Compare(a, b)) })
	return names
}

func (v version) check(t *testing.T, random *rand.Rand) {
	t.Helper()
	current, group := v.table.Flag(table.Current), random.IntN(groups)
	want := v.names(func(r row) bool { return r.group == group })
	testkit.Equal(t, "a count", v.table.Count(groupKey(group), current), len(want))

	set := v.table.NewSet()
	defer table.ReleaseSet(set)
	v.table.AddBetween(set, groupKey(group), 3, 6)
	set.InPlaceIntersection(current)
	var got []string
	collect := func(_ uint32, doc segment.Doc) bool {
		got = append(got, doc.Name())
		return true
	}
	v.table.Backward(set, collect)
	want = v.names(func(r row) bool { return r.group == group && 3 <= r.at && r.at <= 6 })
	testkit.Equal(t, "a range", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))

	after := table.Position{At: random.Int64N(10), Name: "8"}
	for _, direction := range []table.Direction{table.OldestFirst, table.NewestFirst} {
		reader := table.NewReader(direction, nil)
		reader.Open(&table.Source{Table: &v.table, Among: current, Also: v.table.Flag(starred)}, &after, everything, groupKey(group))
		got = nil
		reader.Read(0, func(hit table.Hit) bool { return collect(hit.Ord, hit.Doc) })
		want = v.names(func(r row) bool {
			return r.starred && int(direction)*cmp.Or(cmp.Compare(r.at, after.At), strings.Compare(r.name, after.Name)) > 0
		})
		if direction == table.NewestFirst {
			slices.Reverse(want)
		}
		testkit.Equal(t, "sorted postings that share rows", got, want)
	}
}

func TestEveryVersionKeepsItsRowsThroughLaterEditsAndMerges(t *testing.T) {
	random, merges := rand.New(rand.NewPCG(1, 0)), 0
	versions := []version{{rows: map[string]row{}}}
	for step := range 60 {
		last := versions[step]
		next := last.edit(random) // while the merge is being written
		if m := last.table.PlanMerge(table.Thoroughly, 1<<20); m != nil && step%4 == 0 {
			merged, err := m.Segments.InMemory(t.Context())
			testkit.Must(t, err)
			table.Begin().Splice(&next.table, m, merged)
			merges++
		}
		versions = append(versions, next)
	}
	testkit.Equal(t, "merges", merges, 14)
	for _, v := range versions {
		v.check(t, random)
	}
}

func TestARestoredTableHasItsRowsAndKnowsItsDeadOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	v, tx := version{rows: map[string]row{}}.edit(random), table.Begin()
	testkit.Equal(t, "a merge of one whole segment", v.table.PlanMerge(table.Lightly, 1<<20) != nil, false)
	for ord, doc := range v.current {
		if ord%4 != 1 {
			tx.Delete(&v.table, ord)
			delete(v.rows, doc.Name())
		}
	}
	flags := map[table.Flag][]uint64{}
	for flag, set := range v.table.Flags() {
		flags[flag] = set.Words()
	}
	v.table = table.Restore(slices.Collect(maps.Values(maps.Collect(v.table.Segments))), flags)
	v.check(t, random)
	testkit.Equal(t, "a merge of one that is mostly dead", v.table.PlanMerge(table.Lightly, 1<<20) != nil, true)
}

func TestMergingIsOverdueOnlyFarBehind(t *testing.T) {
	random, v := rand.New(rand.NewPCG(3, 0)), version{rows: map[string]row{}}
	for segments := 1; segments <= 24; segments++ {
		v = v.edit(random)
		testkit.Equal(t, fmt.Sprint("overdue with ", segments), v.table.Overdue(1<<20), segments == 24)
	}
	testkit.Equal(t, "overdue with no room", v.table.Overdue(1), false)
}
