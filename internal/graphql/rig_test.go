package graphql_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"
	"github.com/tidwall/gjson"

	"endorsed/internal/app"
	"endorsed/internal/apps/certified"
	"endorsed/internal/graphql"
	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
)

const (
	activities  = "org.hypercerts.claim.activity"
	projects    = "org.hypercerts.collection"
	receipts    = "org.hypercerts.funding.receipt"
	definitions = "app.certified.badge.definition"
	awards      = "app.certified.badge.award"
	follows     = "app.certified.graph.follow"
	profiles    = "app.certified.actor.profile"
)

var (
	ana, bo, cy, dee, labeler = simnet.DID(1), simnet.DID(2), simnet.DID(3), simnet.DID(4), simnet.DID(9)

	someCID = simnet.CID([]byte("a blob"))
	// spell lets bodies, queries and answers use short names.
	spell = strings.NewReplacer("@ana", ana, "@bo", bo, "@cy", cy, "@dee", dee, "@labeler", labeler, "@cid", someCID).Replace
)

type vars = map[string]any

// A rig serves both endpoints of a real node on loopback.
type rig struct {
	*nodetest.Node
	t    *testing.T
	url  string
	time time.Time // of the last record; each is a second later
}

func start(t *testing.T) *rig {
	t.Helper()
	return serve(t, nodetest.Start(t, node.Config{Labelers: []syntax.DID{syntax.DID(labeler)}}), func(*app.Host) {})
}

func serve(t *testing.T, n *nodetest.Node, adjust func(*app.Host)) *rig {
	t.Helper()
	host := app.Host{Index: n.Index, Sink: n.Node, Authenticate: authenticate}
	adjust(&host)
	routes, err := certified.App().Routes(host)
	if err != nil {
		t.Fatal(err)
	}
	mux := echo.New()
	mux.Any("/graphql", echo.WrapHandler(newServer(t, n)))
	mux.Any(routes[0].Path, routes[0].Handle)
	listener := httptest.NewServer(mux)
	t.Cleanup(listener.Close)
	return &rig{Node: n, t: t, url: listener.URL, time: time.Now().Add(-time.Hour).Truncate(time.Second)}
}

func newServer(t testing.TB, n *nodetest.Node) *graphql.Server {
	t.Helper()
	server, err := graphql.New(n.Index, app.Extensions(nodetest.Apps()))
	if err != nil {
		t.Fatal(err)
	}
	return server
}

func printSchema(catalog *index.Catalog) (string, error) {
	schema, err := graphql.Schema(catalog, app.Extensions(nodetest.Apps()))
	if err != nil {
		return "", err
	}
	return schema.SDL, nil
}

type unavailable struct{ error }

func (unavailable) Unavailable() bool { return true }

// authenticate takes tokens of the form "did lxm".
func authenticate(_ context.Context, bearer string, lxm ...syntax.NSID) (syntax.DID, error) {
	did, method, _ := strings.Cut(bearer, " ")
	switch {
	case bearer == "spent":
		return "", record.ErrOverAllowance
	case bearer == "outage":
		return "", fmt.Errorf("resolving: %w", unavailable{errors.New("no answer")})
	case !slices.Contains(lxm, syntax.NSID(method)):
		return "", errors.New("minted for another method")
	}
	return syntax.DID(did), nil
}

// A ref is a record that was written. It prints as a strongRef.
type ref struct{ uri, cid, createdAt string }

func (r ref) String() string { return fmt.Sprintf(`{"uri":%q,"cid":%q}`, r.uri, r.cid) }

// put writes a record with some properties and, unless they have one, a createdAt.
func (r *rig) put(did, collection, rkey, properties string, args ...any) ref {
	r.t.Helper()
	r.time = r.time.Add(time.Second)
	createdAt := r.time.UTC().Format(time.RFC3339)
	body := spell(strings.TrimSuffix(fmt.Sprintf(`{"createdAt":%q,`, createdAt)+fmt.Sprintf(properties, args...), ",") + "}")
	r.Feed(simnet.Create(r.time.UnixMicro(), did, collection, rkey, body))
	uri := "at://" + did + "/" + collection + "/" + rkey
	s := r.Acquire()
	defer s.Release()
	return ref{uri, string(s.Entry(uri).CID()), createdAt}
}

// create returns the frame of a record with exactly a body.
func (r *rig) create(did, collection, rkey, body string, args ...any) []byte {
	r.time = r.time.Add(time.Millisecond)
	return simnet.Create(r.time.UnixMicro(), did, collection, rkey, spell(fmt.Sprintf(body, args...)))
}

func (r *rig) activity(did, rkey, title string) ref {
	r.t.Helper()
	return r.put(did, activities, rkey, `"title":%q,"shortDescription":"A claim"`, title)
}

func (r *rig) endorse(issuer, rkey, subject string) ref {
	r.t.Helper()
	badge := r.put(issuer, definitions, "d", `"badgeType":"endorsement","title":"Vouched"`)
	return r.put(issuer, awards, rkey, `"badge":%v,"subject":{"$type":"app.certified.defs#did","did":%q}`, badge, subject)
}

func (r *rig) label(uri, val string) {
	r.t.Helper()
	r.MustCommit(record.Label{Src: syntax.DID(labeler), URI: uri, Val: val, CTS: "2026-01-01T00:00:00Z", At: 1})
}

func (r *rig) identify(did, handle string) {
	r.t.Helper()
	before, _ := r.Actor(syntax.DID(did))
	r.MustCommit(record.Resynced{Before: before, Identity: &record.Identity{Handle: syntax.Handle(handle), PDS: "https://pds.example"}})
}

type reply struct {
	gjson.Result
	t      *testing.T
	status int
	header http.Header
}

func (r *rig) send(method, path, token string, body []byte) reply {
	r.t.Helper()
	request, _ := http.NewRequestWithContext(r.t.Context(), method, r.url+path, bytes.NewReader(body))
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || len(answer) > 0 && !json.Valid(answer) {
		r.t.Fatalf("answer %.500q: %v", answer, err)
	}
	return reply{gjson.ParseBytes(answer), r.t, response.StatusCode, response.Header}
}

func payload(query, operation string, variables vars) []byte {
	body, _ := json.Marshal(vars{"query": spell(query), "operationName": operation, "variables": variables})
	return body
}

func (r *rig) ask(query string, variables vars) reply {
	r.t.Helper()
	return r.send(http.MethodPost, "/graphql", "", payload(query, "", variables))
}

func (r reply) succeeds() reply {
	r.t.Helper()
	if r.status != http.StatusOK || r.Get("errors").Exists() {
		r.t.Fatalf("status %d: %.500s", r.status, r.Raw)
	}
	return r
}

// has checks that there is no error, and the JSON at a path within data.
func (r reply) has(path, want string, args ...any) reply {
	r.t.Helper()
	r.succeeds()
	want = gjson.Get(spell(fmt.Sprintf(want, args...)), "@ugly").Raw
	if got := r.Get("data." + path).Raw; got != want {
		r.t.Errorf("%s:\n got %.2000s\nwant %s", path, got, want)
	}
	return r
}

func (r reply) fails(status int, code string) reply {
	r.t.Helper()
	if r.status != status || r.Get("errors.0.extensions.code").Str != code {
		r.t.Errorf("got %d %.500s, want %d %s", r.status, r.Raw, status, code)
	}
	return r
}

func dids(n int) []string {
	list := make([]string, n)
	for i := range list {
		list[i] = simnet.DID(i + 1)
	}
	return list
}
