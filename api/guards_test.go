package api_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/auth"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/api"
	"endorsed/internal/node"
	"endorsed/internal/testing/apitest"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
)

func TestTheRateLimit(t *testing.T) {
	const line, from = "GET /endorsements/top", "X-Forwarded-For"
	r := newRig(t, api.Config{RateLimit: api.RateLimit{PerMinute: 1, Bypass: "secret"}})
	r.ask(line, "").Says(http.StatusOK, "")
	refused := r.ask(line, "", from, "192.0.2.1", "X-RateLimit-Bypass", "guess") // an untrusted header changes nothing
	refused.Says(http.StatusTooManyRequests, "a minute")
	if refused.Header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	r.ask(line, "", "X-RateLimit-Bypass", "secret").Says(http.StatusOK, "")
	r.ask("GET /health", "").Says(http.StatusOK, "")

	r = newRig(t, api.Config{RateLimit: api.RateLimit{PerMinute: 1, AddressHeader: from}})
	for _, c := range []struct {
		header string
		status int
	}{{"192.0.2.1", 200}, {"192.0.2.2", 200}, {"192.0.2.3, 192.0.2.1", 429}, {"2001:db8::1", 200}, {"2001:db8::2", 429}} {
		r.ask(line, "", from, c.header, "X-RateLimit-Bypass", "").Says(c.status, "")
	}
}

func TestTheAdminRoutes(t *testing.T) {
	newRig(t, api.Config{}).ask("POST /admin/backfill", "", "Authorization", "Bearer ").Says(http.StatusNotFound, "--admin-token")

	r := newRig(t, api.Config{AdminToken: "secret"})
	account := r.net.NewAccount(r.net.NewPDS(), "fern.test")
	account.Put(endorsements, "k", `{"subject":"moss.example"}`)
	admin := func(line, body string) apitest.Answer { return r.ask(line, body, "Authorization", "Bearer secret") }
	count := func(want int) {
		t.Helper()
		r.ask("GET /endorsements?subject=moss.example", "").Says(http.StatusOK, fmt.Sprintf(`"count":%d`, want))
	}
	r.ask("POST /admin/backfill", "", "Authorization", "Bearer guess").Says(http.StatusUnauthorized, "token")
	admin("POST /admin/backfill", `{"dids":["?"]}`).Says(http.StatusBadRequest, "neither")
	admin("POST /admin/backfill", `{"dids":["@fern.test"],"dryRun":true}`).Says(http.StatusOK, `"added":1`)
	count(0)
	admin("POST /admin/backfill", `{"dids":["fern.test"]}`).Says(http.StatusOK, `"added":1`)
	count(1)
	admin("PUT /admin/blocks/"+string(account.DID), "").Says(http.StatusNoContent, "")
	admin("POST /admin/backfill", "").Says(http.StatusOK, `"added":0`)
	count(0)
	admin("DELETE /admin/blocks/"+string(account.DID), "").Says(http.StatusNoContent, "")
	admin("POST /admin/backfill", "").Says(http.StatusOK, `"added":1`)
	count(1)
}

func TestAReplicaRefusesToMarkNotificationsAsRead(t *testing.T) {
	config := api.Config{ServiceDID: "did:web:index.example"}
	markSeen := func(r *rig) apitest.Answer {
		account := r.net.NewAccount(r.net.NewPDS(), "fern.test")
		token, err := auth.SignServiceAuth(account.DID, string(config.ServiceDID), time.Minute, new(syntax.NSID("com.hypergoat.notification.query")), account.Key())
		if err != nil {
			t.Fatal(err)
		}
		return r.ask("POST /notifications/graphql", `{"query":"mutation { updateNotificationsSeen }"}`, "Authorization", "Bearer "+token)
	}
	markSeen(newRig(t, config)).Says(http.StatusOK, "true")
	got := markSeen(serveRig(t, nodetest.Start(t, node.Config{}), config, func(c *api.Config) { c.Backfill = nil }))
	if got.Status != http.StatusBadRequest || !strings.Contains(got.Body, "READ_ONLY") {
		t.Errorf("got %d %s", got.Status, got.Body)
	}
}

func TestLongListsAreRefusedBeforeTheyAreDecoded(t *testing.T) {
	r := newRig(t, api.Config{})
	for _, c := range []struct {
		path, name string
		limit      int
	}{
		{"/records/resolve", "records", 1000}, {"/endorsements/counts", "subjects", 1000}, {"/endorsements/counts", "follows", 20_000},
	} {
		// No list takes numbers, so the message shows whether decoding began.
		numbers := func(n int) string { return fmt.Sprintf(`{%q:[%s0]}`, c.name, strings.Repeat("0,", n-1)) }
		r.ask("POST "+c.path, numbers(c.limit)).Says(http.StatusBadRequest, "wrong type")
		r.ask("POST "+c.path, numbers(c.limit+1)).Says(http.StatusBadRequest, fmt.Sprintf("%s has %d items", c.name, c.limit+1))
	}
}

func TestTheServiceDocumentIsForADIDWebOnly(t *testing.T) {
	newRig(t, api.Config{}).ask("GET /.well-known/did.json", "").Says(http.StatusNotFound, "--service-did")
	newRig(t, api.Config{ServiceDID: "did:web:index.example"}).ask("GET /.well-known/did.json", "").
		Says(http.StatusOK, `"serviceEndpoint":"https://index.example"`)
}

func TestEveryRouteRefusesAnUnknownParameterButThePagesTheBadgeAndTheProbes(t *testing.T) {
	r := newRig(t, api.Config{AdminToken: "secret"})
	ignoring := []string{
		"GET /", "GET /explorer", "GET /explorer/", "GET /graphiql", "GET /assets/{name}",
		"GET /endorsements/badge.svg", "GET /health", "GET /ready", "GET /metrics",
	}
	for _, operation := range r.contract().operations() {
		line := strings.NewReplacer("{did}", didC, "{name}", "style.css").Replace(operation)
		if operation == "GET /graphql/ws" {
			r.ask(line+"?token=1", "").Says(http.StatusBadRequest, "takes a WebSocket")
			continue
		}
		if slices.Contains(ignoring, operation) {
			r.ask(line+"?subject=fern.example&utm_source=a;b&v=1&v=2", "").Says(http.StatusOK, "")
			continue
		}
		r.ask(line+"?subjcet=fern.example", "", "Authorization", "Bearer secret").Says(http.StatusBadRequest, `unknown parameter \"subjcet\"`)
	}
	testkit.Equal(t, "HEAD", r.ask("HEAD /endorsements/top?limt=1", "").Status, http.StatusBadRequest)
	r.ask("GET /endorsements/none?limt=1", "").Says(http.StatusNotFound, "")
}

func TestNoPartOfAURLIsPassedOver(t *testing.T) {
	r := newRig(t, api.Config{AdminToken: "secret"})
	for line, want := range map[string]string{
		"GET /changes?collections=" + endorsements:               `\"collections\"; this route takes after, collection, lastEventId, records`,
		"GET /changes?collections=":                              `\"collections\"`,
		"GET /changes?collection=" + endorsements + ";after=0-0": "semicolon",
		"GET /endorsements/top?viewer=%zz":                       "%zz",
		"GET /endorsements?subject=a.example&subject=b.example":  `\"subject\" is given more than once`,
		"GET /endorsements/top?subject=fern.example":             `\"subject\"`,
		"POST /graphql?variables={}":                             `\"variables\"`,
		"POST /admin/backfill?dryRun=true":                       `\"dryRun\"; this route takes none`,
	} {
		// An EventSource gets the refusal too, and not a stream that it would open again for ever.
		r.ask(line, "", "Authorization", "Bearer secret", "Accept", "text/event-stream").Says(http.StatusBadRequest, want)
	}
	refused := r.ask("GET /status?x", "", "Origin", "https://app.example")
	testkit.Equal(t, "who may read a refusal", refused.Header.Get("Access-Control-Allow-Origin"), "*")
}

func TestWhatClientLibrariesAddToAURLIsTaken(t *testing.T) {
	r := newRig(t, api.Config{})
	for line, body := range map[string]string{
		"GET /endorsements/top?_=1767225600000":                            "",
		"GET /graphql?query={__typename}&extensions={}":                    "",
		"POST /graphql?operationName=Name":                                 `{"query":"query Name {__typename}"}`,
		"POST /graphql?op=Name":                                            `{"query":"query Name {__typename}"}`,
		"GET /changes?collection=" + endorsements + "&collection=" + cards: "",
	} {
		response := r.open(line, body)
		testkit.Equal(t, line, response.StatusCode, http.StatusOK)
		_ = response.Body.Close()
	}
}

func TestAPolyfillOfEventSourceResumesByItsURL(t *testing.T) {
	r := newRig(t, api.Config{})
	r.Feed(endorsing(1, didA, "fern.example"))
	r.Feed(endorsing(2, didB, "fern.example"))
	next := r.follow("after=0-0", "")
	first, _ := next()
	want, _ := next()
	got, _ := r.follow("after=0-0&lastEventId="+first, "")()
	testkit.Equal(t, "the event after a reconnection", got, want)
}
