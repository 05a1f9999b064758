package graphql_test

import (
	"net/http/httptest"
	"testing"

	"endorsed/internal/app"
	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

func TestADocumentReadsOneSnapshotWhileWritesGoOn(t *testing.T) {
	r := startForum(t)
	save := func(index.Checkpoint) error { return nil }
	root := r.put(ana, posts, "root", `"text":"Old","tags":["old"]`)
	r.put(bo, likes, "1", `"subject":%v`, root)
	r.endorse(ana, "1", bo)
	testkit.Must(t, r.Index.Checkpoint(save))
	frames := [][]byte{
		r.create(ana, posts, "root", `{"text":"New","tags":["new"]}`), r.create(cy, likes, "1", `{"subject":%v,"createdAt":%q}`, root, root.createdAt),
		simnet.Delete(r.time.UnixMicro(), ana, awards, "1"),
	}
	// This field writes in the middle of its document, and has the files that were read replaced.
	writer := graphql.Extension{Fields: func(b *graphql.Builder) {
		b.Root("write: Int!", "Writes.", func(call *engine.Call) engine.Value {
			if err := r.TryFeed(call.Context, frames...); err != nil {
				return engine.Fail(err)
			}
			r.Index.Merge(call.Context, index.Thoroughly)
			return engine.Int(len(frames))
		})
	}}
	server, err := graphql.New(r.Index, append(app.Extensions(nodetest.Apps()), writer))
	testkit.Must(t, err)
	listener := httptest.NewServer(server)
	defer listener.Close()
	r.url = listener.URL

	fields := func(prefix string) string {
		return prefix + `0: comExamplePost { edges { node { text tags _value _backlinks { totalCount } } } }
		` + prefix + `1: comExampleLike { totalCount edges { node { subject { record { ... on ComExamplePost { tags } } } } } }
		` + prefix + `2: comExamplePostByUri(uri: "` + root.uri + `") { text }
		` + prefix + `3: _backlinks(target: "` + root.uri + `") { totalCount }
		` + prefix + `4: recordTimeline(where: {collection: {in: ["` + likes + `"]}}) { totalCount }
		` + prefix + `5: endorsementClosure(viewer: "@ana", degree: 1) { accounts { did } } `
	}
	during := r.ask(`{`+fields("before")+`write `+fields("after")+`}`, nil).has("write", `3`).Get("data")
	next := r.ask(`{`+fields("next")+`}`, nil).succeeds().Get("data")
	for _, n := range "012345" {
		before := during.Get("before" + string(n)).Raw
		testkit.Equal(t, "a field after the write", during.Get("after"+string(n)).Raw, before)
		if next.Get("next"+string(n)).Raw == before {
			t.Errorf("the next document still has %s", before)
		}
	}
}

const (
	scopes = `edges { node { workScope { ... on OrgHypercertsClaimActivityWorkScopeString { scope } } } }`
	nested = `{ orgHypercertsClaimActivity { ` + scopes + ` } }`
	flat   = `{ orgHypercertsClaimActivity { totalCount edges { node { uri title createdAt labels pds } } } }`
)

// idle replaces r's node with one that has loaded and runs no loop, so that
// every command from then on is a request's.
func (r *rig) idle() *rig {
	r.t.Helper()
	r.Stop()
	s, err := store.OpenRedis(r.Redis.URL, store.DefaultPrefix)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = s.Close() })
	n, err := node.Open(s, node.Config{Catalog: r.Index.Catalog, CacheDir: r.t.TempDir()})
	testkit.Must(r.t, err)
	if _, err := n.Load(r.t.Context()); err != nil {
		r.t.Fatal(err)
	}
	return serve(r.t, &nodetest.Node{Node: n, Redis: r.Redis}, func(*app.Host) {})
}

func TestARequestCostsNoCommand(t *testing.T) {
	r := start(t)
	r.fill(50, "")
	r.endorse(ana, "e", bo)
	r = r.idle()
	const several = `{
		a: orgHypercertsClaimActivity { ` + scopes + ` } b: orgHypercertsClaimActivity(sortDirection: ASC) { ` + scopes + ` }
		c: appCertifiedBadgeAward { edges { node { badge { uri } issuer { did } response { state } } } } }`
	before := r.Redis.Billed()
	r.ask(flat, nil).has("*.edges.#", `20`)
	r.ask(several, nil).has("[a,b,c].#.edges.#", `[20,20,1]`)
	testkit.Equal(t, "commands", r.Redis.Billed()-before, 0)
}

func TestAnIndexThatLagsMixesNoVersions(t *testing.T) {
	r := start(t)
	r.fill(1, "")
	old := r.Snapshot().Entry("at://" + ana + "/" + activities + "/000").Header()
	old.Body = `{"title":"Old","shortDescription":"s","workScope":"old","createdAt":"2026-01-01T00:00:00Z"}`
	r.Feed(simnet.Update(r.time.UnixMicro()+1, ana, activities, "000", `{"title":"New","shortDescription":"s","workScope":"new","createdAt":"2026-01-01T00:00:00Z"}`))
	r = r.idle()
	r.Index.Apply(nil, r.Index.NewBatch([]index.Put{r.Index.Prepare(old)}), index.Step{}) // as a replica that lags
	r.ask(flat, nil).has("*.edges.0.node.title", `"Old"`)
	r.ask(`{ orgHypercertsClaimActivity { edges { node { title } } `+scopes+` } }`, nil).has("*.edges.#.node", `[{"title":"Old","workScope":{"scope":"old"}}]`)
}

func TestAStoreOutageSpoilsNoAnswer(t *testing.T) {
	r := start(t)
	r.fill(1, "")
	r = r.idle()
	r.Redis.Kill()
	r.ask(nested, nil).has("*.edges.#.node.workScope.scope", `["w0"]`)
	r.ask(flat, nil).has("*.totalCount", `1`)
}
