package view_test

import (
	"context"
	"testing"
	"time"

	"endorsed/internal/index"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/view"
	"endorsed/internal/view/cache"
)

func TestACacheKeepsNoRowFromACommitThatTheStoreLost(t *testing.T) {
	r, dir := start(t, nodetest.Catalog(), endorsement(b, fern)), t.TempDir()
	boot := func() {
		r.View = view.New(r.open(), index.New(r.Catalog, nil, time.Now), 1<<20)
		r.UseCache(cache.Open(dir, r.Catalog.Digest))
		r.load()
	}
	boot()
	kept := r.put(endorsement(a, fern))
	testkit.Must(t, r.redis.Save(t.Context()).Err())
	lost := r.put(endorsement(a, moss))

	// The view reads the first entry alone and then the newer row, as any follower of a busy writer does.
	testkit.Must(t, r.redis.XDel(t.Context(), "endorse:db:log", lost.String()).Err())
	expectError(t, r.CatchUp(t.Context()), view.ErrDiverged)
	testkit.Equal(t, "head", r.head(), kept)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	r.Keep(ended)

	r.redis.Kill()
	r.redis.Start()
	boot()
	testkit.Equal(t, "sets", r.Sets(), sets{fern: {a, b}})
}
