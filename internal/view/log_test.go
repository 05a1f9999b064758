package view_test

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

func TestTheLogsTailIsTheStoresHoweverAViewComesByIt(t *testing.T) {
	r, dir, random := start(t, nodetest.Catalog()), t.TempDir(), rand.New(rand.NewPCG(1, 0))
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
			testkit.Equal(t, "whether the lost commit is held", found, false)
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
