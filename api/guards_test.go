package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/auth"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/api"
	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
)

func TestTheRateLimit(t *testing.T) {
	const line, from = "GET /endorsements/top", "X-Forwarded-For"
	r := newRig(t, api.Config{RateLimit: api.RateLimit{PerMinute: 1, Bypass: "secret"}})
	r.ask(line, "").says(http.StatusOK, "")
	refused := r.ask(line, "", from, "192.0.2.1", "X-RateLimit-Bypass", "guess") // an untrusted header changes nothing
	refused.says(http.StatusTooManyRequests, "a minute")
	if refused.header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	r.ask(line, "", "X-RateLimit-Bypass", "secret").says(http.StatusOK, "")
	r.ask("GET /health", "").says(http.StatusOK, "")

	r = newRig(t, api.Config{RateLimit: api.RateLimit{PerMinute: 1, AddressHeader: from}})
	for _, c := range []struct {
		header string
		status int
	}{{"192.0.2.1", 200}, {"192.0.2.2", 200}, {"192.0.2.3, 192.0.2.1", 429}, {"2001:db8::1", 200}, {"2001:db8::2", 429}} {
		r.ask(line, "", from, c.header, "X-RateLimit-Bypass", "").says(c.status, "")
	}
}

func TestTheAdminRoutes(t *testing.T) {
	newRig(t, api.Config{}).ask("POST /admin/backfill", "", "Authorization", "Bearer ").says(http.StatusNotFound, "--admin-token")

	r := newRig(t, api.Config{AdminToken: "secret"})
	account := r.net.NewAccount(r.net.NewPDS(), "fern.test")
	account.Put(endorsements, "k", `{"subject":"moss.example"}`)
	admin := func(line, body string) answer { return r.ask(line, body, "Authorization", "Bearer secret") }
	count := func(want int) {
		t.Helper()
		r.ask("GET /endorsements?subject=moss.example", "").says(http.StatusOK, fmt.Sprintf(`"count":%d`, want))
	}
	r.ask("POST /admin/backfill", "", "Authorization", "Bearer guess").says(http.StatusUnauthorized, "token")
	admin("POST /admin/backfill", `{"dids":["?"]}`).says(http.StatusBadRequest, "neither")
	admin("POST /admin/backfill", `{"dids":["@fern.test"],"dryRun":true}`).says(http.StatusOK, `"added":1`)
	count(0)
	admin("POST /admin/backfill", `{"dids":["fern.test"]}`).says(http.StatusOK, `"added":1`)
	count(1)
	admin("PUT /admin/blocks/"+string(account.DID), "").says(http.StatusNoContent, "")
	admin("POST /admin/backfill", "").says(http.StatusOK, `"added":0`)
	count(0)
	admin("DELETE /admin/blocks/"+string(account.DID), "").says(http.StatusNoContent, "")
	admin("POST /admin/backfill", "").says(http.StatusOK, `"added":1`)
	count(1)
}

func TestAReplicaRefusesSeenMarks(t *testing.T) {
	config := api.Config{ServiceDID: "did:web:index.example"}
	markSeen := func(r *rig) answer {
		account := r.net.NewAccount(r.net.NewPDS(), "fern.test")
		token, err := auth.SignServiceAuth(account.DID, string(config.ServiceDID), time.Minute, new(syntax.NSID("com.hypergoat.notification.query")), account.Key())
		if err != nil {
			t.Fatal(err)
		}
		return r.ask("POST /notifications/graphql", `{"query":"mutation { updateNotificationsSeen }"}`, "Authorization", "Bearer "+token)
	}
	markSeen(newRig(t, config)).says(http.StatusOK, "true")
	got := markSeen(serveRig(t, nodetest.Start(t, node.Config{}), config, func(c *api.Config) { c.Backfill = nil }))
	if got.status != http.StatusBadRequest || !strings.Contains(got.body, "READ_ONLY") {
		t.Errorf("got %d %s", got.status, got.body)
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
		r.ask("POST "+c.path, numbers(c.limit)).says(http.StatusBadRequest, "wrong type")
		r.ask("POST "+c.path, numbers(c.limit+1)).says(http.StatusBadRequest, fmt.Sprintf("%s has %d items", c.name, c.limit+1))
	}
}

func TestTheServiceDocumentIsForADIDWebOnly(t *testing.T) {
	newRig(t, api.Config{}).ask("GET /.well-known/did.json", "").says(http.StatusNotFound, "--service-did")
	newRig(t, api.Config{ServiceDID: "did:web:index.example"}).ask("GET /.well-known/did.json", "").
		says(http.StatusOK, `"serviceEndpoint":"https://index.example"`)
}
