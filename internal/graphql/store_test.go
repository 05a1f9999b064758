package graphql_test

import (
	"net/http"
	"strings"
	"testing"

	"endorsed/internal/app"
	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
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
	n := node.Open(s, node.Config{Catalog: r.Catalog})
	if err := n.Load(r.t.Context(), func() error { return nil }); err != nil {
		r.t.Fatal(err)
	}
	return serve(r.t, &nodetest.Node{Node: n, Redis: r.Redis}, func(*app.Host) {})
}

func TestARequestCostsAtMostOneCommand(t *testing.T) {
	r := start(t)
	r.fill(50, "")
	r.endorse(ana, "e", bo)
	r = r.idle()
	const several = `{
		a: orgHypercertsClaimActivity { ` + scopes + ` } b: orgHypercertsClaimActivity(sortDirection: ASC) { ` + scopes + ` }
		c: appCertifiedBadgeAward { edges { node { badge { uri } issuer { did } response { state } } } } }`
	for _, step := range []struct {
		name, query string
		commands    int
	}{{"flat", flat, 0}, {"cold", several, 1}, {"warm", several, 0}} {
		before := r.Redis.Billed()
		r.ask(step.query, nil).has("*.edges.#", `20`)
		if got := r.Redis.Billed() - before; got != step.commands {
			t.Errorf("%s: %d commands, want %d", step.name, got, step.commands)
		}
	}
}

func TestAStaleIndexIsCorrectedWithinTheRequest(t *testing.T) {
	r := start(t)
	r.fill(1, "")
	old := r.Entry("at://" + ana + "/" + activities + "/000").Header()
	old.Body = `{"title":"Old","shortDescription":"s","workScope":"old","createdAt":"2026-01-01T00:00:00Z"}`
	r.Feed(simnet.Update(r.time.UnixMicro()+1, ana, activities, "000", `{"title":"New","shortDescription":"s","workScope":"new","createdAt":"2026-01-01T00:00:00Z"}`))
	r = r.idle()
	r.Apply(nil, r.Stage([]index.Put{r.Prepare(old)})) // as a replica that lags
	r.ask(flat, nil).has("*.edges.0.node.title", `"Old"`)
	r.ask(`{ orgHypercertsClaimActivity { edges { node { title } } `+scopes+` } }`, nil).has("*.edges.#.node", `[{"title":"New","workScope":{"scope":"new"}}]`)
}

func TestAStoreOutageLeaksNoAddress(t *testing.T) {
	r := start(t)
	r.fill(1, "")
	r = r.idle()
	r.Redis.Kill()
	if answer := r.ask(nested, nil).fails(http.StatusOK, "STORE_UNAVAILABLE"); strings.Contains(answer.Raw, "127.0.0.1") {
		t.Errorf("leaked: %s", answer.Raw)
	}
	r.ask(flat, nil).has("*.totalCount", `1`)
}
