package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"endorsed/api"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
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

func TestEndorsementsAreAnsweredFromMemory(t *testing.T) {
	r := endorsedRig(t)
	r.Redis.Kill()
	r.ask("GET /endorsements?limit=2&subject=+https%3A%2F%2FFern.Example%3A8443%2Fx", "").
		is(`{"subject":"fern.example","count":3,"endorsers":[%q,%q],"cursor":%[2]q}`, didA, didB)
	r.ask("GET /endorsements?limit=1&subject=fern.example&cursor="+didB, "").
		is(`{"subject":"fern.example","count":3,"endorsers":[%q],"cursor":null}`, didC)
	r.ask("GET /endorsements?subject=reed.example", "").is(`{"subject":"reed.example","count":0,"endorsers":[],"cursor":null}`)

	r.ask("GET /endorsements/by?limit=1&did="+didA, "").is(`{"did":%q,"count":2,"subjects":["fern.example"],"cursor":"fern.example"}`, didA)
	r.ask("GET /endorsements/by?cursor=fern.example&did="+didA, "").is(`{"did":%q,"count":2,"subjects":["moss.example"],"cursor":null}`, didA)
	r.ask("GET /endorsements/by?did="+simnet.DID(4), "").is(`{"did":%q,"count":0,"subjects":[],"cursor":null}`, simnet.DID(4))
	r.ask("GET /endorsements/top", "").is(`{"subjects":[{"subject":"fern.example","count":3},{"subject":"moss.example","count":1}]}`)

	counts := r.ask("POST /endorsements/counts", fmt.Sprintf(`{"subjects":["Fern.example","moss.example","a b"],"follows":[%q,%q,%[1]q,%[3]q]}`, didB, didC, simnet.DID(4)))
	counts.says(http.StatusOK, `{"counts":[{"subject":"fern.example","count":3,"networkCount":2},{"subject":"moss.example","count":1,"networkCount":0},`+
		`{"subject":"a b","count":0,"networkCount":0,"error":"`)
	r.ask("GET /health", "").says(http.StatusOK, fmt.Sprintf(`"cursor":%d`, second(8)))
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	r := endorsedRig(t)
	list := func(n int, item string) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	for _, c := range []struct {
		line, body string
		status     int
		says       string
	}{
		{"GET /endorsements", "", 400, "subject"},
		{"GET /endorsements?subject=a/b", "", 400, `a/b`},
		{"GET /endorsements?subject=%ff/", "", 400, "subject"},
		{"GET /endorsements?subject=a&limit=1001", "", 400, "1 to 1000"},
		{"GET /endorsements?subject=a&cursor=x", "", 400, "cursor"},
		{"GET /endorsements?subject=a&merge=perhaps", "", 400, "merge"},
		{"GET /endorsements?subject=a&viewer=!", "", 400, "viewer"},
		{"GET /endorsements/by?did=fern.example", "", 400, "did"},
		{"POST /endorsements/counts", "", 400, "JSON"},
		{"POST /endorsements/counts", `{}`, 400, "subjects"},
		{"POST /endorsements/counts", `{"subjects":[1]}`, 400, "/subjects/0"},
		{"POST /endorsements/counts", `{"subjects":[],"follow":[]}`, 400, "/follow"},
		{"POST /endorsements/counts", `{"subjects":[],"follows":["fern.example"]}`, 400, "follows[0]"},
		{"POST /endorsements/counts", `{"subjects":` + list(1001, `"a"`) + `}`, 400, "1000"},
		{"POST /endorsements/counts", `{"subjects":[],"follows":` + list(20_001, `"did:a:b"`) + `}`, 400, "20000"},
		{"POST /endorsements/counts", `{"subjects":` + list(1000, `"a"`) + `,"follows":` + list(20_000, `"`+didA+`"`) + `}`, 200, "counts"},
		{"POST /endorsements/counts", `{"subjects":["` + strings.Repeat("a", 2<<20) + `"]}`, 413, "bytes"},
		{"DELETE /endorsements", "", 405, "MethodNotAllowed"},
		{"GET /nowhere", "", 404, "NotFound"},
	} {
		r.ask(c.line, c.body).says(c.status, c.says)
	}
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

func TestAViewerAndAMergeAskTheNetwork(t *testing.T) {
	r := newRig(t, api.Config{})
	pds := r.net.NewPDS()
	viewer, fern, liar := r.net.NewAccount(pds, "viewer.test"), r.net.NewAccount(pds, "fern.test"), r.net.NewAccount(pds, "liar.test")
	liar.ClaimHandle("fern.test")
	viewer.Put("app.bsky.graph.follow", "k", fmt.Sprintf(`{"subject":%q}`, didB))
	r.Feed(endorsing(1, didA, "fern.test"), endorsing(2, didA, string(fern.DID)), endorsing(3, didB, string(fern.DID)))

	r.ask("GET /endorsements?subject=fern.test&viewer=viewer.test", "").
		is(`{"subject":"fern.test","count":1,"networkCount":0,"endorsers":[%q],"cursor":null}`, didA)
	r.ask("GET /endorsements?subject=fern.test&merge=true&viewer="+string(viewer.DID), "").
		is(`{"subject":"fern.test","aliases":[%q],"count":2,"networkCount":1,"endorsers":[%q,%q],"cursor":null}`, fern.DID, didA, didB)

	pds.Intercept(pdsnet.Reply("", http.StatusBadRequest, `{"error":"InvalidRequest"}`)) // the follows are cached by now
	r.ask("POST /endorsements/counts", fmt.Sprintf(`{"subjects":[%q,%q],"viewer":"viewer.test","merge":true}`, fern.DID, liar.DID)).
		is(`{"counts":[{"subject":%q,"aliases":["fern.test"],"count":2,"networkCount":1},{"subject":%q,"count":0,"networkCount":0}]}`, fern.DID, liar.DID)
	r.ask("GET /endorsements?subject=fern.test&viewer=fern.test", "").says(http.StatusBadGateway, "follows of fern.test")
	r.ask("GET /endorsements?subject=fern.test&viewer=nobody.test", "").says(http.StatusNotFound, "nobody.test")
}
