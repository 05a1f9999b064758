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

// stewardFrames has a record in each of the seven collections.
func stewardFrames(did string) (frames [][]byte) {
	for n, record := range [][3]string{
		{"actor.declaration", "self", `{"entityType":"group","role":"owner"}`},
		{"funding.contribute", "self", `{"url":"https://pay.example/new","label":"Tip"}`},
		{"contribute", "self", `{"url":"https://pay.example/old"}`},
		{"funding.channel", "a", `{"channelType":"bank"}`},
		{"funding.channel", "b", `{"channelType":"other","uri":"https://pay.example/b","description":""}`},
		{"funding.plan", "p", `{"name":"Friend","status":"active","description":"Thanks","amount":0,"currency":"EUR","frequency":"yearly",` +
			`"channels":["at://did:web:z.example/fund.at.funding.channel/z","at://did:web:a.example/fund.at.funding.channel/a"]}`},
		{"graph.dependency", "d", `{"subject":" https://Moss.example/x ","label":" Moss "}`},
		{"dependency", "d", `{"uri":"reed.example"}`},
	} {
		frames = append(frames, simnet.Create(second(100+n), did, "fund.at."+record[0], record[1], record[2]))
	}
	return frames
}

func TestAnETagHoldsUntilTheAnswerChanges(t *testing.T) {
	r := endorsedRig(t)
	const line = "GET /endorsements?subject=moss.example"
	first := r.ask(line, "", "Origin", "https://app.example")
	if origin := first.header.Get("Access-Control-Allow-Origin"); origin != "*" {
		t.Errorf("allowed origin %q", origin)
	}
	r.ask(line, "", "If-None-Match", `"other", W/`+first.header.Get("ETag")).says(http.StatusNotModified, "")
	r.Feed(endorsing(9, didB, "moss.example"))
	r.ask(line, "", "If-None-Match", first.header.Get("ETag")).says(http.StatusOK, `"count":2`)

	preflight := r.ask("OPTIONS /endorsements/counts", "", "Origin", "https://app.example", "Access-Control-Request-Method", "POST")
	if !strings.Contains(preflight.header.Get("Access-Control-Allow-Methods"), "POST") {
		t.Errorf("preflight gave %d %v", preflight.status, preflight.header)
	}
}
