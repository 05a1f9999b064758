package api_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"endorsed/api"
	"endorsed/internal/testing/apitest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// A probe is an anonymous request, and a part of its answer. An event stream is read up to that part.
type probe struct {
	operation, query, body string
	status                 int
	want                   string
	kind                   probeKind
}

type probeKind int

const (
	readsFiles probeKind = iota // of the index
	constant
	changing // with time, or with the store's state
)

// overSocket stands for the method of a probe whose body is a query to send on a WebSocket.
const overSocket = "SOCKET"

var guarded = api.Config{AdminToken: "secret", ServiceDID: "did:web:index.example"}

// populate writes something for every route, and returns the requests that read it.
func (r *rig) populate() []probe {
	fern := r.net.NewAccount(r.net.NewPDS(), "fern.test")
	card, shelf := cardURI("k"), "at://"+didA+"/"+collections+"/k"
	ref := func(uri string) string { return fmt.Sprintf(`{"uri":%q,"cid":%q}`, uri, simnet.CID(nil)) }
	r.Feed(endorsing(1, didA, "moss.example"))
	resumed := r.Changes().Now().String()
	r.Feed(endorsing(2, didB, "moss.example"), endorsing(3, didB, string(fern.DID)), endorsing(4, string(fern.DID), "moss.example"))
	r.Feed(apitest.StewardFrames(didA)...)
	r.Feed(
		simnet.Create(second(5), didA, cards, "k", titled("Ferns")), simnet.Create(second(6), didA, collections, "k", `{"name":"Shelf","accessType":"OPEN"}`),
		simnet.Create(second(7), didA, links, "k", `{"card":`+ref(card)+`,"collection":`+ref(shelf)+`,"addedBy":"x","addedAt":"2026-01-01T00:00:00Z"}`),
	)
	r.Feed(simnet.Account(second(8), didB, "deactivated"))
	r.Feed(simnet.Account(second(9), didB, ""))
	r.Feed(simnet.Create(second(10), didA, cards, "last", titled("Last")))

	const title = `content { ... on NetworkCosmikCardUrlContent { metadata { title } } }`
	const joined = `{ networkCosmikCollectionLink { edges { node { _author { did } card { record { ... on NetworkCosmikCard { _backlinks { totalCount } ` + title + ` } } } } } } }`
	posted := func(query string) string { return fmt.Sprintf(`{"query":%q}`, query) }
	follows := fmt.Sprintf(`"follows":[%q,%q]`, didA, didB)
	return []probe{
		{"GET /", "", "", 200, "<html", constant},
		{"GET /explorer", "", "", 200, "<html", constant},
		{"GET /explorer/", "", "", 200, "<html", constant},
		{"GET /graphiql", "", "", 200, "<html", constant},
		{"GET /assets/{name}", "", "", 200, "{", constant},
		{"GET /openapi.json", "", "", 200, `"paths"`, constant},
		{"GET /.well-known/did.json", "", "", 200, "index.example", constant},
		{"GET /ready", "", "", 200, "true", constant},
		{"GET /health", "", "", 200, `"store"`, changing},
		{"GET /status", "", "", 200, `"` + cards + `":2`, changing},
		{"GET /status/history", "", "", 200, `"samples"`, changing},
		{"GET /metrics", "", "", 200, cards, changing},

		{"GET /endorsements", "subject=moss.example", "", 200, didB, readsFiles},
		{"GET /endorsements", "subject=fern.test&merge=true&viewer=fern.test", "", 200, didB, readsFiles},
		{"GET /endorsements/by", "did=" + didB, "", 200, "moss.example", readsFiles},
		{"GET /endorsements/top", "", "", 200, "moss.example", readsFiles},
		{"GET /endorsements/badge.svg", "subject=moss.example", "", 200, ">3<", readsFiles},
		{"GET /endorsements/network", "viewer=fern.test", "", 200, "{", constant},
		{"POST /endorsements/network", "", `{` + follows + `}`, 200, "moss.example", readsFiles},
		{"POST /endorsements/counts", "", `{"subjects":["moss.example"],` + follows + `}`, 200, ":3", readsFiles},
		{"GET /funding", "subject=" + didA, "", 200, "https://pay.example/b", readsFiles},
		{"GET /records/resolve", "uri=at://" + didA + "/" + links + "/k", "", 200, card, readsFiles},
		{"POST /records/resolve", "", `{"records":[{"uri":"` + card + `"}]}`, 200, `"deleted":false`, readsFiles},

		{"GET /graphql", "query=" + url.QueryEscape(`{ networkCosmikCard { edges { node { `+title+` } } } }`), "", 200, "Ferns", readsFiles},
		{"POST /graphql", "", posted(joined), 200, "Ferns", readsFiles},
		{"POST /graphql", "", posted(`{ networkCosmikCardByUri(uri: "` + card + `") { _value } }`), 200, `"unlisted":1`, readsFiles},
		{"POST /graphql", "", posted(`{ records(collection: "` + cards + `") { edges { node { value } } } }`), 200, `"unlisted":1`, readsFiles},
		{"POST /graphql", "", posted(`{ networkCosmikCard(search: "ferns", where: {content: {metadata: {title: {isNull: false}}}}) { totalCount } }`), 200, `"totalCount":1`, readsFiles},
		{"GET /graphql/ws", "", "", 400, "WebSocket", constant},
		{overSocket + " /graphql/ws", "", joined, 101, "Ferns", readsFiles},

		{"GET /changes", "", "", 200, "event: place", constant},
		{"GET /changes", "after=0-0", "", 200, `"rkey":"last"`, readsFiles},
		{"GET /changes", "after=" + resumed, "", 200, `"rkey":"last"`, readsFiles},
		{"GET /changes", "records=true&lastEventId=" + resumed, "", 200, `"title":"Last"`, readsFiles},
		{"GET /changes", "after=snapshot&collection=fund.at.*," + cards, "", 200, "event: snapshot-end", readsFiles},
		{"GET /changes", "after=1-1", "", 410, "no longer reaches back", constant},
		{"GET /changes", "after=1-1.2&records=true", "", 410, "no longer reaches back", constant},
		{"GET /changes", "after=1-1~0~", "", 410, "no longer reaches back", constant},
		{"GET /changes", "after=99999999999-1", "", 410, "no longer reaches back", constant},
		{"GET /changes", "after=nonsense", "", 400, "nonsense", constant},

		{"POST /notifications/graphql", "", posted(`{ __typename }`), 401, "", constant},
		{"POST /admin/backfill", "", "", 401, "token", constant},
		{"GET /admin/export", "", "", 401, "token", constant},
		{"GET /admin/blocks", "", "", 401, "token", constant},
		{"PUT /admin/blocks/{did}", "", "", 401, "token", constant},
		{"DELETE /admin/blocks/{did}", "", "", 401, "token", constant},
	}
}

func (p probe) String() string { return fmt.Sprintf("%s?%.80s %.80s", p.operation, p.query, p.body) }

func (r *rig) probe(p probe) apitest.Answer {
	r.t.Helper()
	if strings.HasPrefix(p.operation, overSocket) {
		c := r.connect()
		defer c.Close()
		c.say(subscribing("1", p.body))
		return apitest.Answer{T: r.t, Status: http.StatusSwitchingProtocols, Body: c.next().Raw}
	}
	line := strings.NewReplacer("{did}", didC, "{name}", "style.css").Replace(p.operation) + "?" + p.query
	response := r.open(line, p.body, "Authorization", "Bearer made.up.token")
	defer response.Body.Close()
	endless := response.Header.Get("Content-Type") == "text/event-stream"
	var body strings.Builder
	for lines := bufio.NewReader(response.Body); ; {
		text, err := lines.ReadString('\n')
		body.WriteString(text)
		if err == io.EOF || endless && strings.Contains(text, p.want) {
			return apitest.Answer{T: r.t, Status: response.StatusCode, Header: response.Header, Body: body.String()}
		}
		testkit.Must(r.t, err)
	}
}

// probeAll returns the answers, which must be the expected ones.
func (r *rig) probeAll(probes []probe) (bodies []string) {
	r.t.Helper()
	for _, p := range probes {
		got := r.probe(p)
		if got.Status != p.status || !strings.Contains(got.Body, p.want) {
			r.t.Errorf("%s gave %d %.300s, want %d with %s", p, got.Status, got.Body, p.status, p.want)
		}
		if p.kind == changing {
			got.Body = ""
		}
		bodies = append(bodies, got.Body)
	}
	return bodies
}

// TestTheDocumentHasEveryRouteAndNoOther ties those operations to the router.
func TestEveryOperationHasAProbe(t *testing.T) {
	r := newRig(t, guarded)
	probes := r.populate()
	for _, operation := range r.contract().operations() {
		if !slices.ContainsFunc(probes, func(p probe) bool { return p.operation == operation }) {
			t.Errorf("%s needs a probe in populate", operation)
		}
	}
}
