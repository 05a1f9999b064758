package api_test

import (
	"net/http"
	"strings"
	"testing"

	"endorsed/api"
	"endorsed/internal/testing/simnet"
)

var didA, didB, didC = simnet.DID(1), simnet.DID(2), simnet.DID(3)

func endorsedRig(t *testing.T) *rig {
	r, hidden := newRig(t, api.Config{}), simnet.DID(4)
	r.Feed(
		endorsing(1, didC, "fern.example"), endorsing(2, didA, "FERN.example."), endorsing(3, didB, "https://fern.example/about"),
		endorsing(4, didA, "moss.example"), endorsing(5, didA, "moss.example"),
		endorsing(6, hidden, "fern.example"), endorsing(7, hidden, "reed.example"), simnet.Account(second(8), hidden, "deactivated"),
	)
	return r
}

func TestAnETagHoldsUntilTheAnswerChanges(t *testing.T) {
	r := endorsedRig(t)
	const line = "GET /endorsements?subject=moss.example"
	first := r.ask(line, "", "Origin", "https://app.example")
	if origin := first.Header.Get("Access-Control-Allow-Origin"); origin != "*" {
		t.Errorf("allowed origin %q", origin)
	}
	r.ask(line, "", "If-None-Match", `"other", W/`+first.Header.Get("ETag")).Says(http.StatusNotModified, "")
	r.Feed(endorsing(9, didB, "moss.example"))
	r.ask(line, "", "If-None-Match", first.Header.Get("ETag")).Says(http.StatusOK, `"count":2`)

	preflight := r.ask("OPTIONS /endorsements/counts", "", "Origin", "https://app.example", "Access-Control-Request-Method", "POST")
	if !strings.Contains(preflight.Header.Get("Access-Control-Allow-Methods"), "POST") {
		t.Errorf("preflight gave %d %v", preflight.Status, preflight.Header)
	}
}
