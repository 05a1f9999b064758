package api_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"endorsed/api"
	"endorsed/internal/testing/testkit"
)

func TestEveryRouteRefusesAnUnknownParameterButThePagesTheBadgeAndTheProbes(t *testing.T) {
	r := newRig(t, api.Config{AdminToken: "secret"})
	ignoring := []string{
		"GET /", "GET /explorer", "GET /explorer/", "GET /graphiql", "GET /assets/{name}",
		"GET /endorsements/badge.svg", "GET /health", "GET /ready", "GET /metrics",
	}
	for _, operation := range r.contract().operations() {
		line := strings.NewReplacer("{did}", didC, "{name}", "style.css").Replace(operation)
		if operation == "GET /graphql/ws" {
			r.ask(line+"?token=1", "").says(http.StatusBadRequest, "takes a WebSocket")
			continue
		}
		if slices.Contains(ignoring, operation) {
			r.ask(line+"?subject=fern.example&utm_source=a;b&v=1&v=2", "").says(http.StatusOK, "")
			continue
		}
		r.ask(line+"?subjcet=fern.example", "", "Authorization", "Bearer secret").says(http.StatusBadRequest, `unknown parameter \"subjcet\"`)
	}
	testkit.Equal(t, "HEAD", r.ask("HEAD /endorsements/top?limt=1", "").status, http.StatusBadRequest)
	r.ask("GET /endorsements/none?limt=1", "").says(http.StatusNotFound, "")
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
		r.ask(line, "", "Authorization", "Bearer secret", "Accept", "text/event-stream").says(http.StatusBadRequest, want)
	}
	refused := r.ask("GET /status?x", "", "Origin", "https://app.example")
	testkit.Equal(t, "who may read a refusal", refused.header.Get("Access-Control-Allow-Origin"), "*")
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
