package node_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"endorsed/internal/index"
	"endorsed/internal/ingest"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

func TestANodeFollowsAnotherWriter(t *testing.T) {
	r := newRig(t, nodetest.Catalog(), endorsement(a, fern))
	r.put(endorsement(b, fern))
	ended := r.follow()
	testkit.Equal(t, "sets once in step", r.Sets(), sets{fern: {a, b}})

	_, moved := nodetest.Head(r.Index)
	r.await(r.commit(store.Commit{Puts: []record.Row{endorsement(a, moss)}, Drops: []record.Key{endorsement(b, fern).Key()}, Cursor: 7}))
	testkit.Equal(t, "sets", r.Sets(), sets{moss: {a}})
	testkit.Equal(t, "cursor", r.Meta(record.Cursor), 7)
	select {
	case <-moved:
	case err := <-ended:
		t.Errorf("the old head's channel never closed: %v", err)
	}
}

func TestANodeDivergesWhenTheLogNoLongerLeadsFromIt(t *testing.T) {
	for name, mishap := range map[string]func(*rig){
		"the store goes back": func(r *rig) { r.redis.FlushAll(r.t.Context()) },
		"another history overtakes it": func(r *rig) {
			r.redis.FlushAll(r.t.Context())
			r.put(endorsement(b, moss), endorsement(c, moss))
		},
		"the log is trimmed": func(r *rig) {
			missed := r.put(endorsement(b, moss))
			r.commit(store.Commit{TrimLog: missed.Offset})
		},
		"the log is lost": func(r *rig) {
			r.put(endorsement(b, moss))
			r.redis.Del(r.t.Context(), "endorse:db:log")
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nodetest.Catalog(), endorsement(a, fern))
			mishap(r)
			expectError(t, r.CatchUp(t.Context()), store.ErrDiverged)
			testkit.Equal(t, "sets until a load", r.Sets(), sets{fern: {a}})
			r.load()
			testkit.Must(t, r.CatchUp(t.Context()))
		})
	}
}

func TestAWaitingNodeWakesToAStoreThatWentBack(t *testing.T) {
	r := newRig(t, nodetest.Catalog(), endorsement(a, fern))
	ended := r.follow()
	testkit.Must(t, r.redis.FlushAll(t.Context()).Err())
	r.commit(store.Commit{Beyond: r.head().Offset})
	expectError(t, <-ended, store.ErrDiverged)
}

func TestAdvancePlansAgainAfterAnotherWriter(t *testing.T) {
	r := newRig(t, nodetest.Catalog())
	r.put(endorsement(a, fern))
	ours := endorsement(b, fern)
	var seen []sets
	testkit.Must(t, r.Advance(t.Context(), func(*index.Snapshot) (*ingest.Plan, error) {
		seen = append(seen, r.Sets())
		return &ingest.Plan{Commit: &store.Commit{Cursor: 7}, Puts: []index.Put{r.Index.Prepare(ours)}}, nil
	}))
	testkit.Equal(t, "what each plan saw", seen, []sets{{}, {fern: {a}}})
	testkit.Equal(t, "sets", r.Sets(), sets{fern: {a, b}})
	testkit.Equal(t, "cursor", r.Meta(record.Cursor), 7)
	testkit.Equal(t, "head", r.head(), r.storeHead())
	var stored []record.Row
	testkit.Must(t, r.other.GetEach(t.Context(), r.head(), []record.Key{ours.Key()}, func(_ []record.Key, rows []record.Row) error {
		stored = rows
		return nil
	}))
	testkit.Equal(t, "stored rows", stored, []record.Row{ours})
}

func TestBodiesCostNoCommand(t *testing.T) {
	rows := []record.Record{endorsement(a, fern), endorsement(b, moss)}
	r := newRig(t, nodetest.Catalog(), rows[0], rows[1])
	commands := r.cost(func() {
		for _, row := range rows {
			e := r.Snapshot().Entry(row.URI)
			testkit.Equal(t, "body", e.Body(), row.Body)
			testkit.Equal(t, "JSON", e.AsWritten(), strings.ReplaceAll(row.Body, " ", ""))
		}
	})
	testkit.Equal(t, "commands", commands, 0)
}

func TestANodeThatLagsHasTheBodiesOfItsOwnVersions(t *testing.T) {
	old, updated, dropped := endorsement(a, fern), endorsement(a, moss), endorsement(b, fern)
	r := newRig(t, nodetest.Catalog(), old, dropped)
	r.commit(store.Commit{Puts: []record.Row{updated}, Drops: []record.Key{dropped.Key()}})
	s := r.Snapshot()
	testkit.Equal(t, "bodies", []string{s.Entry(old.URI).Body(), s.Entry(dropped.URI).Body()}, []string{old.Body, dropped.Body})
	testkit.Must(t, r.CatchUp(t.Context()))
	testkit.Equal(t, "body once in step", r.Snapshot().Entry(old.URI).Body(), updated.Body)
	testkit.Equal(t, "sets", r.Sets(), sets{moss: {a}})
}

// checkLog compares the index's log with the store's at each of some commits, and returns how many they keep.
func (r *rig) checkLog(what string, commits []record.Position) (kept int) {
	r.t.Helper()
	want, err := r.other.Log(r.t.Context(), record.Position{}, 1000)
	testkit.Must(r.t, err)
	var got []store.Entry
	s := r.Snapshot()
	for i, position := range commits[1:] {
		at, foundAt := s.LogAt(position)
		after, found := s.LogAfter(commits[i])
		if at != after || foundAt != found {
			r.t.Fatalf("%s: the commit at %s is %+v, and the one after %s is %+v", what, position, at, commits[i], after)
		}
		if found {
			got = append(got, store.Entry{Position: at.At, Payload: s.Summary(at)})
		}
	}
	testkit.Equal(r.t, what, got, want)
	return len(got)
}

func TestTheLogsTailIsTheStoresHoweverANodeComesByIt(t *testing.T) {
	r, dir, random := newRig(t, nodetest.Catalog()), t.TempDir(), rand.New(rand.NewPCG(1, 0))
	r.logBytes = 4000
	r.other = r.open()
	r.boot(dir)
	r.load()
	commits := []record.Position{{}, r.head()}
	next := func() store.Commit {
		name := record.MetaKey(strings.Repeat("m", 1+random.IntN(600)))
		return store.Commit{At: time.Now().UnixMicro(), Drops: []record.Key{record.Meta{Name: name}.Key()}}
	}
	restart := func(wantScan bool) {
		scans := r.redis.Calls("scan")
		r.boot(dir)
		r.load()
		testkit.Equal(t, "whether the start read every row", r.redis.Calls("scan") > scans+1, wantScan)
	}
	other := func() { commits = append(commits, r.commit(next())) }
	ways := []struct {
		name string
		do   func()
	}{
		{"its own commit", func() {
			testkit.Must(t, r.Advance(t.Context(), func(*index.Snapshot) (*ingest.Plan, error) { return &ingest.Plan{Commit: new(next())}, nil }))
			commits = append(commits, r.head())
		}},
		{"following", func() { other(); other(); testkit.Must(t, r.CatchUp(t.Context())) }},
		{"a start from the cache", func() { r.shutDown(); restart(false) }},
		{"a start from a cache that is behind", func() { r.shutDown(); other(); restart(false) }},
		{"a reload", func() { other(); r.load() }},
		{"a cold start", func() { r.shutDown(); other(); dir = t.TempDir(); restart(true) }},
		{"a reload after the store went back", func() {
			testkit.Must(t, r.redis.Save(t.Context()).Err())
			lost := r.commit(next())
			testkit.Must(t, r.CatchUp(t.Context()))
			r.redis.Kill()
			r.redis.Start()
			r.load()
			_, found := r.Snapshot().LogAt(lost)
			testkit.Equal(t, "whether the lost commit is kept", found, false)
		}},
	}
	kept := 0
	for round := range 5 {
		for _, way := range ways {
			way.do()
			kept = r.checkLog(fmt.Sprintf("the log in round %d, after %s", round, way.name), commits)
		}
	}
	if kept < 5 || kept > len(commits)/2 {
		t.Errorf("a weak test: the log keeps %d of %d commits", kept, len(commits))
	}
}
