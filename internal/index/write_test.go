package index_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/apps/certified"
	"endorsed/internal/apps/semble"
	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	. "endorsed/internal/testing/world"
)

// anyPuts returns versions of rows of every kind. They need not be what a writer would store.
func anyPuts(l *Library, rounds int) (puts []index.Put) {
	for range rounds {
		clear(l.Docs)
		l.Churn(8, Definition, Award, Award, Response, Profile, Organization, Fund, Activity, Contributor)
		l.Put(l.AnyDID(), Receipt, "0", Object{"matchingReceipt": Ref(l.AnyURI(Receipt, 1))})
		for range 8 {
			l.Step()
		}
		uris := slices.Sorted(maps.Keys(l.Docs))
		for _, uri := range uris {
			d := l.Docs[uri]
			row := record.Record{Ref: record.Ref{URI: uri}, Rev: syntax.TID(simnet.TID(l.Tick())), CID: syntax.CID(d.CID), SortAt: d.SortAt.UnixMicro(), Body: d.Raw}
			if l.OneIn(8) {
				row.CID, row.Body = "", d.Get("removedLink.uri").Str
			}
			puts = append(puts, l.Index.Prepare(row))
		}
		for range 2 {
			actor := record.Actor{DID: syntax.DID(l.AnyDID()), Status: Pick(l.World, record.Active, record.Active, record.Active, record.Inactive), Blocked: l.OneIn(10)}
			label := record.Label{Src: Labelers[0], URI: Pick(l.World, l.AnyDID(), Pick(l.World, uris...)), Val: "draft", Neg: l.OneIn(4), Exp: Pick(l.World, 0, minute(l.Random.IntN(9)))}
			puts = append(puts, index.Put{Row: actor}, index.Put{Row: label})
		}
	}
	return puts
}

// answers returns much of what an index can say.
func answers(t *testing.T, x *index.Index) (lines []string) {
	s := x.Acquire()
	defer s.Release()
	say := func(values ...any) { lines = append(lines, fmt.Sprintln(values...)) }
	for nsid, count := range s.Counts() {
		for i, q := range []index.Query{{}, {Labels: []string{"draft"}}, {AuthorLabels: []string{"draft"}}} {
			q.Collections, q.First = Only(nsid), count
			page, err := Ask(t.Context(), s, q)
			testkit.Must(t, err)
			for position, e := range page.Entries {
				say(i, position, e.URI(), e.CID(), e.Has("stands"), e.Has("ofEndorsement"), e.Has("ofOtherBadge"), e.Has("ofOrganization"), e.Has("ofPerson"))
			}
		}
	}
	for _, a := range s.Actors() {
		say(a, x.Usage(a.DID), len(s.Versions(a.DID)))
		for n := range certified.Notifications(s, string(a.DID), certified.Reasons) {
			say(n.ID, n.Count(), n.Latest.URI())
		}
	}
	for key := range s.Expired {
		say("expired", key.ID)
	}
	say(nodetest.KeysOf(x))
	slices.Sort(lines)
	return lines
}

func TestAnIndexIsAFunctionOfItsRows(t *testing.T) {
	t.Parallel()
	l := NewLibrary(t, 10, semble.Prefix)
	pool, now := anyPuts(l, 25), Start
	blank := func() *index.Index {
		return nodetest.NewIndex(t, l.Index.Catalog, Labelers, func() time.Time { return now })
	}
	x, rows := blank(), map[record.Key]index.Put{}
	sorted := func() []index.Put {
		return slices.SortedFunc(maps.Values(rows), func(a, b index.Put) int { return strings.Compare(a.Row.Key().ID, b.Row.Key().ID) })
	}
	change := func() (drops []record.Key, puts []index.Put) {
		drops = Some(l.World, 6, func() record.Key { return Pick(l.World, pool...).Row.Key() })
		puts = Some(l.World, Pick(l.World, 2, 40), func() index.Put { return Pick(l.World, pool...) })
		for _, key := range drops {
			delete(rows, key)
		}
		for _, put := range puts {
			rows[put.Row.Key()] = put
		}
		return drops, puts
	}
	for step := range 120 {
		now = now.Add(4 * time.Second)
		drops, puts := change()
		if l.OneIn(10) {
			reload(x, sorted(), func() {})
		} else {
			x.Apply(drops, x.NewBatch(puts), index.Step{})
		}
		if l.OneIn(4) {
			x.Merge(t.Context(), Pick(l.World, index.Lightly, index.Thoroughly))
		}
		if l.OneIn(10) {
			checkpoint := nodetest.Checkpoint(t, x)
			x = blank()
			testkit.Must(t, x.Restore(checkpoint))
		}
		if step%4 == 3 {
			fresh := blank()
			fresh.Apply(nil, fresh.NewBatch(sorted()), index.Step{})
			Same(t, fmt.Sprint("step ", step), answers(t, x), answers(t, fresh))
		}
	}
}

// reload builds an index anew, as a view does, with a merge after each page. It calls meanwhile before the new one is whole.
func reload(x *index.Index, stored []index.Put, meanwhile func()) {
	x.Restart()
	for page := range slices.Chunk(stored, 50) {
		x.Apply(nil, x.NewBatch(page), index.Step{})
		x.Merge(context.Background(), index.Thoroughly)
	}
	meanwhile()
	x.Apply(nil, x.NewBatch(nil), index.Step{Head: &index.Head{}})
}

func TestAReloadDropsRowsOnlyOnceItIsWhole(t *testing.T) {
	x, puts := NewDirect(t), make([]index.Put, 10_002)
	for n := range puts {
		puts[n].Row = record.Meta{Name: record.MetaKey(fmt.Sprint(n)), Value: 1}
	}
	x.Apply(nil, x.NewBatch(puts), index.Step{})
	reload(x.Index, puts[:1], func() { Same(t, "metadata meanwhile", len(x.MetaKeys()), len(puts)) })
	Same(t, "metadata", x.MetaKeys(), []record.MetaKey{"0"})
}
