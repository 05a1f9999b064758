package view_test

import (
	"context"
	"testing"
	"time"

	"endorsed/internal/index"
	"endorsed/internal/node/cache"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/view"
	"endorsed/store"
)

// boot replaces the view with a new one on a cache folder, which is yet to load.
func (r *rig) boot(dir string) { r.bootWith(r.Catalog, dir) }

func (r *rig) bootWith(catalog *index.Catalog, dir string) {
	folder, err := cache.Open(dir, catalog.Digest)
	testkit.Must(r.t, err)
	r.t.Cleanup(folder.Close)
	r.View = view.New(r.open(), index.New(catalog, folder, nil, time.Now), folder)
}

// shutDown saves the cache and gives its folder up.
func (r *rig) shutDown() {
	ended, cancel := context.WithCancel(r.t.Context())
	cancel()
	r.Keep(ended)
}

func TestACacheKeepsNoRowFromACommitThatTheStoreLost(t *testing.T) {
	r, dir := start(t, nodetest.Catalog(), endorsement(b, fern)), t.TempDir()
	r.boot(dir)
	r.load()
	kept := r.put(endorsement(a, fern))
	testkit.Must(t, r.redis.Save(t.Context()).Err())
	lost := r.put(endorsement(a, moss))

	// The view reads the first entry alone and then the newer row, as any follower of a busy writer does.
	testkit.Must(t, r.redis.XDel(t.Context(), "endorse:db:log", lost.String()).Err())
	expectError(t, r.CatchUp(t.Context()), store.ErrDiverged)
	testkit.Equal(t, "head", r.head(), kept)
	r.shutDown()

	r.redis.Kill()
	r.redis.Start()
	r.boot(dir)
	r.load()
	testkit.Equal(t, "sets", r.Sets(), sets{fern: {a, b}})
}

func TestAStartThatFailsInTheLogGoesOnFromTheCache(t *testing.T) {
	r, dir := start(t, nodetest.Catalog(), endorsement(b, fern)), t.TempDir()
	r.boot(dir)
	r.load()
	r.shutDown()
	r.put(endorsement(a, fern))

	r.boot(dir)
	testkit.Must(t, r.redis.ACLSetUser(t.Context(), "default", "resetkeys", "~endorse:cursor", "~endorse:db:[^r]*").Err())
	r.Persist = func(_ context.Context, try func() error) error {
		if err := try(); err == nil {
			t.Fatal("the view loaded without the rows that the log names")
		}
		// Reading every row needs SCAN.
		testkit.Must(t, r.redis.ACLSetUser(t.Context(), "default", "allkeys", "-scan").Err())
		return try()
	}
	r.load()
	testkit.Equal(t, "sets", r.Sets(), sets{fern: {a, b}})
}

func TestReadersKeepTheOldIndexThroughAReload(t *testing.T) {
	r := start(t, nodetest.Catalog(), endorsement(b, fern))
	old := r.head()
	r.put(endorsement(a, fern))
	var seen []sets
	r.Persist = func(_ context.Context, try func() error) error {
		if r.head() == old && r.Ready() {
			seen = append(seen, r.Sets())
		}
		return try()
	}
	r.load()
	testkit.Equal(t, "sets after the log and after the rows", seen, []sets{{fern: {b}}, {fern: {b}}})
	testkit.Equal(t, "sets at the end", r.Sets(), sets{fern: {a, b}})
}
