// Package querytest writes records to a real node and queries it in GraphQL, for the tests of the
// schema and of what each app adds to it. No product code imports it.
package querytest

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
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
)

const (
	Activities  = "org.hypercerts.claim.activity"
	Projects    = "org.hypercerts.collection"
	Receipts    = "org.hypercerts.funding.receipt"
	Definitions = "app.certified.badge.definition"
	Awards      = "app.certified.badge.award"
	Follows     = "app.certified.graph.follow"
	Profiles    = "app.certified.actor.profile"
)

var (
	Ana, Bo, Cy, Dee, Labeler = simnet.DID(1), simnet.DID(2), simnet.DID(3), simnet.DID(4), simnet.DID(9)

	SomeCID = simnet.CID([]byte("a blob"))
	// Spell lets bodies, queries and answers use short names.
	Spell = strings.NewReplacer("@ana", Ana, "@bo", Bo, "@cy", Cy, "@dee", Dee, "@labeler", Labeler, "@cid", SomeCID).Replace
)

// QueryMethod is the method that a token must name to read notifications.
const QueryMethod syntax.NSID = "com.hypergoat.notification.query"

// SomeBlob is a picture whose size takes more than 32 bits.
const SomeBlob = `{"$type":"blob","ref":{"$link":"@cid"},"mimeType":"image/png","size":5000000000}`

type Vars = map[string]any

// A Rig serves both endpoints of a real node on loopback.
type Rig struct {
	*nodetest.Node
	T    *testing.T
	URL  string
	Time time.Time // of the last record; each is a second later
}

func Start(t *testing.T) *Rig {
	t.Helper()
	return Serve(t, nodetest.Start(t, node.Config{Labelers: []syntax.DID{syntax.DID(Labeler)}}))
}

func Serve(t *testing.T, n *nodetest.Node, adjust ...func(*app.Host)) *Rig {
	t.Helper()
	host := app.Host{Index: n.Index, Sink: n.Node, Authenticate: authenticate}
	for _, change := range adjust {
		change(&host)
	}
	routes, err := certified.App().Routes(host)
	if err != nil {
		t.Fatal(err)
	}
	mux := echo.New()
	mux.Any("/graphql", echo.WrapHandler(NewServer(t, n)))
	mux.Any(routes[0].Path, routes[0].Handle)
	listener := httptest.NewServer(mux)
	t.Cleanup(listener.Close)
	return &Rig{Node: n, T: t, URL: listener.URL, Time: time.Now().Add(-time.Hour).Truncate(time.Second)}
}

func NewServer(t testing.TB, n *nodetest.Node) *graphql.Server {
	t.Helper()
	server, err := graphql.New(n.Index, app.Extensions(nodetest.Apps()))
	if err != nil {
		t.Fatal(err)
	}
	return server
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

// A Ref is a record that was written. It prints as a strongRef.
type Ref struct{ URI, CID, CreatedAt string }

func (r Ref) String() string { return fmt.Sprintf(`{"uri":%q,"cid":%q}`, r.URI, r.CID) }

// Put writes a record with some properties and, unless they have one, a createdAt.
func (r *Rig) Put(did, collection, rkey, properties string, args ...any) Ref {
	r.T.Helper()
	r.Time = r.Time.Add(time.Second)
	createdAt := r.Time.UTC().Format(time.RFC3339)
	body := Spell(strings.TrimSuffix(fmt.Sprintf(`{"createdAt":%q,`, createdAt)+fmt.Sprintf(properties, args...), ",") + "}")
	r.Feed(simnet.Create(r.Time.UnixMicro(), did, collection, rkey, body))
	uri := "at://" + did + "/" + collection + "/" + rkey
	s := r.Acquire()
	defer s.Release()
	return Ref{uri, string(s.Entry(uri).CID()), createdAt}
}

// Create returns the frame of a record with exactly a body.
func (r *Rig) Create(did, collection, rkey, body string, args ...any) []byte {
	r.Time = r.Time.Add(time.Millisecond)
	return simnet.Create(r.Time.UnixMicro(), did, collection, rkey, Spell(fmt.Sprintf(body, args...)))
}

func (r *Rig) Activity(did, rkey, title string) Ref {
	r.T.Helper()
	return r.Put(did, Activities, rkey, `"title":%q,"shortDescription":"A claim"`, title)
}

// Fill writes activities that share one time, with titles that sort against their keys.
func (r *Rig) Fill(count int, extra string) {
	frames := make([][]byte, count)
	for i := range frames {
		body := fmt.Sprintf(`{"title":"%03d\n","shortDescription":"s","workScope":"w%d","createdAt":"2026-01-01T00:00:00Z"%s}`, count-i, i, extra)
		frames[i] = simnet.Create(r.Time.UnixMicro(), Ana, Activities, fmt.Sprintf("%03d", i), body)
	}
	r.Feed(frames...)
}

func (r *Rig) Endorse(issuer, rkey, subject string) Ref {
	r.T.Helper()
	badge := r.Put(issuer, Definitions, "d", `"badgeType":"endorsement","title":"Vouched"`)
	return r.Put(issuer, Awards, rkey, `"badge":%v,"subject":{"$type":"app.certified.defs#did","did":%q}`, badge, subject)
}

func (r *Rig) Label(uri, val string) {
	r.T.Helper()
	r.MustCommit(record.Label{Src: syntax.DID(Labeler), URI: uri, Val: val, CTS: "2026-01-01T00:00:00Z", At: 1})
}

func (r *Rig) Identify(did, handle string) {
	r.T.Helper()
	before, _ := r.Actor(syntax.DID(did))
	r.MustCommit(record.Resynced{Before: before, Identity: &record.Identity{Handle: syntax.Handle(handle), PDS: "https://pds.example"}})
}

type Reply struct {
	gjson.Result
	t      *testing.T
	Status int
	Header http.Header
}

func (r *Rig) Send(method, path, token string, body []byte) Reply {
	r.T.Helper()
	request, _ := http.NewRequestWithContext(r.T.Context(), method, r.URL+path, bytes.NewReader(body))
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		r.T.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || len(answer) > 0 && !json.Valid(answer) {
		r.T.Fatalf("answer %.500q: %v", answer, err)
	}
	return Reply{gjson.ParseBytes(answer), r.T, response.StatusCode, response.Header}
}

func Payload(query, operation string, variables Vars) []byte {
	body, _ := json.Marshal(Vars{"query": Spell(query), "operationName": operation, "variables": variables})
	return body
}

func (r *Rig) Ask(query string, variables Vars) Reply {
	r.T.Helper()
	return r.Send(http.MethodPost, "/graphql", "", Payload(query, "", variables))
}

func (r Reply) Succeeds() Reply {
	r.t.Helper()
	if r.Status != http.StatusOK || r.Get("errors").Exists() {
		r.t.Fatalf("status %d: %.500s", r.Status, r.Raw)
	}
	return r
}

// Has checks that there is no error, and the JSON at a path within data.
func (r Reply) Has(path, want string, args ...any) Reply {
	r.t.Helper()
	r.Succeeds()
	want = gjson.Get(Spell(fmt.Sprintf(want, args...)), "@ugly").Raw
	if got := r.Get("data." + path).Raw; got != want {
		r.t.Errorf("%s:\n got %.2000s\nwant %s", path, got, want)
	}
	return r
}

func (r Reply) Fails(status int, code string) Reply {
	r.t.Helper()
	if r.Status != status || r.Get("errors.0.extensions.code").Str != code {
		r.t.Errorf("got %d %.500s, want %d %s", r.Status, r.Raw, status, code)
	}
	return r
}

func DIDs(n int) []string {
	list := make([]string, n)
	for i := range list {
		list[i] = simnet.DID(i + 1)
	}
	return list
}
