package graphql_test

import (
	"testing"

	"endorsed/internal/app"
	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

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
