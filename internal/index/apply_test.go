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
			puts = append(puts, l.Prepare(row))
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
	say := func(values ...any) { lines = append(lines, fmt.Sprintln(values...)) }
	for nsid, count := range x.Counts() {
		for i, q := range []index.Query{{}, {Labels: []string{"draft"}}, {AuthorLabels: []string{"draft"}}} {
			q.Collection, q.First = nsid, count
			page, err := x.Query(t.Context(), q)
			testkit.Must(t, err)
			for place, e := range page.Entries {
				say(i, place, e.URI(), e.CID(), e.Has("stands"), e.Has("ofEndorsement"), e.Has("ofOtherBadge"), e.Has("ofOrganization"), e.Has("ofPerson"))
			}
		}
	}
	for _, a := range x.Actors() {
		count, sets, _ := x.Snapshot().Memberships(a.DID, "", 10)
		say(a, x.Usage(a.DID), x.SetsOf(a.DID), count, sets, len(x.Held(a.DID)))
		for n := range certified.Notifications(x, string(a.DID), certified.Reasons, nil) {
			say(n.ID, n.Count(nil), n.Latest.URI())
		}
	}
	for key := range x.Expired {
		say("expired", key.ID)
	}
	say(slices.Collect(x.Snapshot().SetsBelow(index.Ranked{})))
	slices.Sort(lines)
	return lines
}

func TestAnIndexIsAFunctionOfItsRows(t *testing.T) {
	t.Parallel()
	l := NewLibrary(t, 10, semble.Prefix)
	pool, now := anyPuts(l, 25), Start
	blank := func() *index.Index { return index.New(l.Catalog, Labelers, func() time.Time { return now }) }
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
			reload(x, sorted())
		} else {
			x.Apply(drops, x.Stage(puts))
		}
		if l.OneIn(4) {
			x.Merge(t.Context(), Pick(l.World, index.Lightly, index.Thoroughly))
		}
		if l.OneIn(10) {
			image, _ := x.Image(x.Snapshot().Version())
			x = blank()
			testkit.Must(t, x.Restore(image))
		}
		if step%4 == 3 {
			fresh := blank()
			fresh.Apply(nil, fresh.Stage(sorted()))
			Same(t, fmt.Sprint("step ", step), answers(t, x), answers(t, fresh))
		}
	}
}

// reload corrects an index in place, as a view does, with a merge after each page.
func reload(x *index.Index, stored []index.Put) {
	x.Doubt()
	for page := range slices.Chunk(stored, 50) {
		page = slices.DeleteFunc(page, func(put index.Put) bool { return len(x.Confirm([]record.Row{put.Row})) == 0 })
		x.Apply(nil, x.Stage(page))
		x.Merge(context.Background(), index.Thoroughly)
	}
	x.DropDoubted()
}

func TestAReloadDropsMoreThanOnePageOfRows(t *testing.T) {
	x, puts := NewDirect(), make([]index.Put, 10_002)
	for n := range puts {
		puts[n].Row = record.Mark{Name: record.MarkName(fmt.Sprint(n)), Value: 1}
	}
	x.Apply(nil, x.Stage(puts))
	reload(x.Index, puts[:1])
	Same(t, "marks", x.MarkNames(""), []record.MarkName{"0"})
}
