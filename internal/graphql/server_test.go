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
	. "endorsed/internal/testing/querytest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

func TestADocumentReadsOneSnapshotWhileWritesGoOn(t *testing.T) {
	r := startForum(t)
	save := func(index.Checkpoint) error { return nil }
	root := r.Put(Ana, posts, "root", `"text":"Old","tags":["old"]`)
	r.Put(Bo, likes, "1", `"subject":%v`, root)
	r.Endorse(Ana, "1", Bo)
	testkit.Must(t, r.Index.Checkpoint(save))
	frames := [][]byte{
		r.Create(Ana, posts, "root", `{"text":"New","tags":["new"]}`), r.Create(Cy, likes, "1", `{"subject":%v,"createdAt":%q}`, root, root.CreatedAt),
		simnet.Delete(r.Time.UnixMicro(), Ana, Awards, "1"),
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
	r.URL = listener.URL

	fields := func(prefix string) string {
		return prefix + `0: comExamplePost { edges { node { text tags _value _backlinks { totalCount } } } }
		` + prefix + `1: comExampleLike { totalCount edges { node { subject { record { ... on ComExamplePost { tags } } } } } }
		` + prefix + `2: comExamplePostByUri(uri: "` + root.URI + `") { text }
		` + prefix + `3: _backlinks(target: "` + root.URI + `") { totalCount }
		` + prefix + `4: recordTimeline(where: {collection: {in: ["` + likes + `"]}}) { totalCount }
		` + prefix + `5: endorsementClosure(viewer: "@ana", degree: 1) { accounts { did } } `
	}
	during := r.Ask(`{`+fields("before")+`write `+fields("after")+`}`, nil).Has("write", `3`).Get("data")
	next := r.Ask(`{`+fields("next")+`}`, nil).Succeeds().Get("data")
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
func idle(r *Rig) *Rig {
	r.T.Helper()
	r.Stop()
	s, err := store.OpenRedis(r.Redis.URL, store.DefaultPrefix)
	if err != nil {
		r.T.Fatal(err)
	}
	r.T.Cleanup(func() { _ = s.Close() })
	n, err := node.Open(s, node.Config{Catalog: r.Index.Catalog, CacheDir: r.T.TempDir()})
	testkit.Must(r.T, err)
	if _, err := n.Load(r.T.Context()); err != nil {
		r.T.Fatal(err)
	}
	return Serve(r.T, &nodetest.Node{Node: n, Redis: r.Redis})
}

func TestARequestCostsNoCommand(t *testing.T) {
	r := Start(t)
	r.Fill(50, "")
	r.Endorse(Ana, "e", Bo)
	r = idle(r)
	const several = `{
		a: orgHypercertsClaimActivity { ` + scopes + ` } b: orgHypercertsClaimActivity(sortDirection: ASC) { ` + scopes + ` }
		c: appCertifiedBadgeAward { edges { node { badge { uri } issuer { did } response { state } } } } }`
	before := r.Redis.Billed()
	r.Ask(flat, nil).Has("*.edges.#", `20`)
	r.Ask(several, nil).Has("[a,b,c].#.edges.#", `[20,20,1]`)
	testkit.Equal(t, "commands", r.Redis.Billed()-before, 0)
}

func TestAnIndexThatLagsMixesNoVersions(t *testing.T) {
	r := Start(t)
	r.Fill(1, "")
	old := r.Snapshot().Entry("at://" + Ana + "/" + Activities + "/000").Header()
	old.Body = `{"title":"Old","shortDescription":"s","workScope":"old","createdAt":"2026-01-01T00:00:00Z"}`
	r.Feed(simnet.Update(r.Time.UnixMicro()+1, Ana, Activities, "000", `{"title":"New","shortDescription":"s","workScope":"new","createdAt":"2026-01-01T00:00:00Z"}`))
	r = idle(r)
	r.Index.Apply(nil, r.Index.NewBatch([]index.Put{r.Index.Prepare(old)}), index.Step{}) // as a replica that lags
	r.Ask(flat, nil).Has("*.edges.0.node.title", `"Old"`)
	r.Ask(`{ orgHypercertsClaimActivity { edges { node { title } } `+scopes+` } }`, nil).Has("*.edges.#.node", `[{"title":"Old","workScope":{"scope":"old"}}]`)
}

func TestAStoreOutageSpoilsNoAnswer(t *testing.T) {
	r := Start(t)
	r.Fill(1, "")
	r = idle(r)
	r.Redis.Kill()
	r.Ask(nested, nil).Has("*.edges.#.node.workScope.scope", `["w0"]`)
	r.Ask(flat, nil).Has("*.totalCount", `1`)
}
