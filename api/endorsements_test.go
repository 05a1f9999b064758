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
		{"GET /endorsements/by?did=!", "", 400, "did"},
		{"GET /endorsements/by?did=fern.example", "", 404, "did fern.example"},
		{"GET /endorsements/top?viewer=!", "", 400, "viewer"},
		{"GET /endorsements/top?cursor=fern.example", "", 400, "cursor"},
		{"GET /endorsements/badge.svg?subject=a&merge=perhaps", "", 400, "merge"},
		{"GET /endorsements/network", "", 400, "viewer"},
		{"GET /endorsements/network?viewer=nobody.test", "", 404, "nobody.test"},
		{"POST /endorsements/network", `{}`, 400, "follows"},
		{"POST /endorsements/network", `{"follows":[]}`, 200, `{"subjects":[],"cursor":null}`},
		{"POST /endorsements/network", `{"follows":[],"limit":0}`, 400, "1 to 1000"},
		{"POST /endorsements/network", `{"follows":[],"limit":1001}`, 400, "1 to 1000"},
		{"POST /endorsements/network", `{"follows":[],"cursor":"e30"}`, 400, "cursor"},
		{"POST /endorsements/network", `{"follows":[],"subjects":[]}`, 400, "/subjects"},
		{"POST /endorsements/network", `{"follows":["did:a:b","!"]}`, 400, "follows[1]"},
		{"POST /endorsements/network", `{"follows":` + list(20_001, `"did:a:b"`) + `}`, 400, "20000"},
		{"GET /funding", "", 400, "subject"},
		{"GET /funding?subject=a&cursor=x", "", 400, "cursor"},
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

func TestEveryRouteTakesTheSameOptions(t *testing.T) {
	r := newRig(t, api.Config{})
	pds := r.net.NewPDS()
	viewer, fern := r.net.NewAccount(pds, "viewer.test"), r.net.NewAccount(pds, "fern.test")
	viewer.Put("app.bsky.graph.follow", "k", fmt.Sprintf(`{"subject":%q}`, didB))
	r.Feed(
		endorsing(1, didA, "fern.test"), endorsing(2, didB, string(fern.DID)),
		endorsing(3, string(viewer.DID), "fern.test"), endorsing(4, string(viewer.DID), string(fern.DID)),
	)
	const options = "&merge=true&viewer=@Viewer.test"
	merged := fmt.Sprintf(`{"subject":%q,"aliases":["fern.test"],"count":3,"networkCount":1}`, fern.DID)

	r.ask("GET /endorsements/badge.svg?subject=fern.test", "").says(http.StatusOK, "fern.test: endorsed by 2<")
	r.ask("GET /endorsements/badge.svg?subject=fern.test&merge=true", "").says(http.StatusOK, "fern.test: endorsed by 3<")
	r.ask("GET /endorsements/badge.svg?subject=fern.test"+options, "").says(http.StatusOK, "endorsed by 3 (1 followed)<")
	r.ask("GET /endorsements/top?viewer=viewer.test", "").
		is(`{"subjects":[{"subject":%q,"count":2,"networkCount":1},{"subject":"fern.test","count":2,"networkCount":0}]}`, fern.DID)
	r.ask("GET /endorsements/top?"+options, "").is(`{"subjects":[%s]}`, merged)
	r.ask("GET /endorsements/by?did=@Viewer.test", "").is(`{"did":%q,"count":2,"subjects":[%q,"fern.test"],"cursor":null}`, viewer.DID, fern.DID)
	r.ask("GET /endorsements/by?did=viewer.test&limit=1&viewer=viewer.test", "").
		is(`{"did":%q,"count":2,"subjects":[%q],"counts":[{"subject":%[2]q,"count":2,"networkCount":1}],"cursor":%[2]q}`, viewer.DID, fern.DID)
	r.ask("GET /endorsements/by?did=viewer.test"+options, "").is(`{"did":%q,"count":1,"subjects":[%q],"counts":[%s],"cursor":null}`, viewer.DID, fern.DID, merged)
	r.ask("POST /endorsements/counts", `{"subjects":["fern.test"],"viewer":"@Viewer.test","merge":true}`).
		is(`{"counts":[{"subject":"fern.test","aliases":[%q],"count":3,"networkCount":1}]}`, fern.DID)

	inNetwork := fmt.Sprintf(`{"subjects":[%s,"endorsers":[%q]}],"cursor":null}`, strings.TrimSuffix(merged, "}"), didB)
	r.ask("GET /endorsements/network?"+options, "").is("%s", inNetwork)
	r.ask("POST /endorsements/network?"+options, "{}").is("%s", inNetwork)
	r.ask("POST /endorsements/network", `{"viewer":"viewer.test","merge":true}`).is("%s", inNetwork)
}

func TestCountsAreReadAfterTheLookUps(t *testing.T) {
	for _, c := range [][3]string{
		{"GET /endorsements?subject=fern.test&merge=true", "", `"count":1`},
		{"GET /endorsements/badge.svg?subject=fern.test&viewer=fern.test", "", "endorsed by 1 "},
		{"POST /endorsements/counts", `{"subjects":["fern.test"],"merge":true}`, `"count":1`},
		{"GET /funding?subject=fern.test", "", `"count":1`},
	} {
		r := newRig(t, api.Config{})
		r.net.NewAccount(r.net.NewPDS(), "fern.test")
		r.net.PLC.Intercept(func(http.ResponseWriter, *http.Request) bool {
			r.Feed(endorsing(1, didA, "fern.test"), simnet.Create(second(2), didA, dependencies, "k", `{"subject":"fern.test"}`))
			return false
		})
		r.ask(c[0], c[1]).says(http.StatusOK, c[2])
	}
}
