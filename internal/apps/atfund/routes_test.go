package atfund_test

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"endorsed/internal/node"
	"endorsed/internal/testing/apitest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
)

var didA, didB, didC = simnet.DID(1), simnet.DID(2), simnet.DID(3)

const endorsements = "fund.at.graph.endorse"

var second = apitest.Second

func endorsing(n int, did, subject string) []byte {
	return simnet.Create(second(n), did, endorsements, fmt.Sprint("k", n), fmt.Sprintf(`{"subject":%q}`, subject))
}

func cursorOf(a apitest.Answer) string { return apitest.Decoded[struct{ Cursor string }](a).Cursor }

func endorsedServer(t *testing.T) *apitest.Server {
	r, hidden := apitest.Start(t, node.Config{}), simnet.DID(4)
	r.Feed(
		endorsing(1, didC, "fern.example"), endorsing(2, didA, "FERN.example."), endorsing(3, didB, "https://fern.example/about"),
		endorsing(4, didA, "moss.example"), endorsing(5, didA, "moss.example"),
		endorsing(6, hidden, "fern.example"), endorsing(7, hidden, "reed.example"), simnet.Account(second(8), hidden, "deactivated"),
	)
	return r
}

func TestEndorsementsAreAnsweredFromMemory(t *testing.T) {
	r := endorsedServer(t)
	r.Node.Redis.Kill()
	r.Ask("GET /endorsements?limit=2&subject=+https%3A%2F%2FFern.Example%3A8443%2Fx", "").
		Is(`{"subject":"fern.example","count":3,"endorsers":[%q,%q],"cursor":%[2]q}`, didA, didB)
	r.Ask("GET /endorsements?limit=1&subject=fern.example&cursor="+didB, "").
		Is(`{"subject":"fern.example","count":3,"endorsers":[%q],"cursor":null}`, didC)
	r.Ask("GET /endorsements?subject=reed.example", "").Is(`{"subject":"reed.example","count":0,"endorsers":[],"cursor":null}`)

	first := r.Ask("GET /endorsements/by?limit=1&did="+didA, "")
	first.Is(`{"did":%q,"count":2,"subjects":["fern.example"],"cursor":%q}`, didA, cursorOf(first))
	r.Ask("GET /endorsements/by?cursor="+cursorOf(first)+"&did="+didA, "").Is(`{"did":%q,"count":2,"subjects":["moss.example"],"cursor":null}`, didA)
	r.Ask("GET /endorsements/by?did="+simnet.DID(4), "").Is(`{"did":%q,"count":0,"subjects":[],"cursor":null}`, simnet.DID(4))
	r.Ask("GET /endorsements/top", "").Is(`{"subjects":[{"subject":"fern.example","count":3},{"subject":"moss.example","count":1}]}`)

	counts := r.Ask("POST /endorsements/counts", fmt.Sprintf(`{"subjects":["Fern.example","moss.example","a b"],"follows":[%q,%q,%[1]q,%[3]q]}`, didB, didC, simnet.DID(4)))
	counts.Says(http.StatusOK, `{"counts":[{"subject":"fern.example","count":3,"networkCount":2},{"subject":"moss.example","count":1,"networkCount":0},`+
		`{"subject":"a b","count":0,"networkCount":0,"error":"`)
	r.Ask("GET /health", "").Says(http.StatusOK, fmt.Sprintf(`"cursor":%d`, second(8)))
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	r := endorsedServer(t)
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
		{"GET /endorsements/by?cursor=fern.example&did=" + didA, "", 400, "did not come from this route"},
		{"GET /endorsements/badge.svg?subject=a&limit=x&cursor=x", "", 200, "<svg"},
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
		r.Ask(c.line, c.body).Says(c.status, c.says)
	}
}

func TestAViewerAndAMergeAskTheNetwork(t *testing.T) {
	r := apitest.Start(t, node.Config{})
	pds := r.Net.NewPDS()
	viewer, fern, liar := r.Net.NewAccount(pds, "viewer.test"), r.Net.NewAccount(pds, "fern.test"), r.Net.NewAccount(pds, "liar.test")
	liar.ClaimHandle("fern.test")
	viewer.Put("app.bsky.graph.follow", "k", fmt.Sprintf(`{"subject":%q}`, didB))
	r.Feed(endorsing(1, didA, "fern.test"), endorsing(2, didA, string(fern.DID)), endorsing(3, didB, string(fern.DID)))

	r.Ask("GET /endorsements?subject=fern.test&viewer=viewer.test", "").
		Is(`{"subject":"fern.test","count":1,"networkCount":0,"endorsers":[%q],"cursor":null}`, didA)
	r.Ask("GET /endorsements?subject=fern.test&merge=true&viewer="+string(viewer.DID), "").
		Is(`{"subject":"fern.test","aliases":[%q],"count":2,"networkCount":1,"endorsers":[%q,%q],"cursor":null}`, fern.DID, didA, didB)

	pds.Intercept(pdsnet.Reply("", http.StatusBadRequest, `{"error":"InvalidRequest"}`)) // the follows are cached by now
	r.Ask("POST /endorsements/counts", fmt.Sprintf(`{"subjects":[%q,%q],"viewer":"viewer.test","merge":true}`, fern.DID, liar.DID)).
		Is(`{"counts":[{"subject":%q,"aliases":["fern.test"],"count":2,"networkCount":1},{"subject":%q,"count":0,"networkCount":0}]}`, fern.DID, liar.DID)
	r.Ask("GET /endorsements?subject=fern.test&viewer=fern.test", "").Says(http.StatusBadGateway, "follows of fern.test")
	r.Ask("GET /endorsements?subject=fern.test&viewer=nobody.test", "").Says(http.StatusNotFound, "nobody.test")
}

func TestEveryRouteTakesTheSameOptions(t *testing.T) {
	r := apitest.Start(t, node.Config{})
	pds := r.Net.NewPDS()
	viewer, fern := r.Net.NewAccount(pds, "viewer.test"), r.Net.NewAccount(pds, "fern.test")
	viewer.Put("app.bsky.graph.follow", "k", fmt.Sprintf(`{"subject":%q}`, didB))
	r.Feed(
		endorsing(1, didA, "fern.test"), endorsing(2, didB, string(fern.DID)),
		endorsing(3, string(viewer.DID), "fern.test"), endorsing(4, string(viewer.DID), string(fern.DID)),
	)
	const options = "&merge=true&viewer=@Viewer.test"
	merged := fmt.Sprintf(`{"subject":%q,"aliases":["fern.test"],"count":3,"networkCount":1}`, fern.DID)

	r.Ask("GET /endorsements/badge.svg?subject=fern.test", "").Says(http.StatusOK, "fern.test: endorsed by 2<")
	r.Ask("GET /endorsements/badge.svg?subject=fern.test&merge=true", "").Says(http.StatusOK, "fern.test: endorsed by 3<")
	r.Ask("GET /endorsements/badge.svg?subject=fern.test"+options, "").Says(http.StatusOK, "endorsed by 3 (1 followed)<")
	r.Ask("GET /endorsements/top?viewer=viewer.test", "").
		Is(`{"subjects":[{"subject":%q,"count":2,"networkCount":1},{"subject":"fern.test","count":2,"networkCount":0}]}`, fern.DID)
	r.Ask("GET /endorsements/top?"+options, "").Is(`{"subjects":[%s]}`, merged)
	r.Ask("GET /endorsements/by?did=@Viewer.test", "").Is(`{"did":%q,"count":2,"subjects":[%q,"fern.test"],"cursor":null}`, viewer.DID, fern.DID)
	first := r.Ask("GET /endorsements/by?did=viewer.test&limit=1&viewer=viewer.test", "")
	first.Is(`{"did":%q,"count":2,"subjects":[%q],"counts":[{"subject":%[2]q,"count":2,"networkCount":1}],"cursor":%q}`, viewer.DID, fern.DID, cursorOf(first))
	r.Ask("GET /endorsements/by?did=viewer.test"+options, "").Is(`{"did":%q,"count":1,"subjects":[%q],"counts":[%s],"cursor":null}`, viewer.DID, fern.DID, merged)
	r.Ask("POST /endorsements/counts", `{"subjects":["fern.test"],"viewer":"@Viewer.test","merge":true}`).
		Is(`{"counts":[{"subject":"fern.test","aliases":[%q],"count":3,"networkCount":1}]}`, fern.DID)

	inNetwork := fmt.Sprintf(`{"subjects":[%s,"endorsers":[%q]}],"cursor":null}`, strings.TrimSuffix(merged, "}"), didB)
	r.Ask("GET /endorsements/network?"+options, "").Is("%s", inNetwork)
	r.Ask("POST /endorsements/network?"+options, "{}").Is("%s", inNetwork)
	r.Ask("POST /endorsements/network", `{"viewer":"viewer.test","merge":true}`).Is("%s", inNetwork)
}

func TestCountsAreReadAfterTheLookUps(t *testing.T) {
	for _, c := range [][3]string{
		{"GET /endorsements?subject=fern.test&merge=true", "", `"count":1`},
		{"GET /endorsements/badge.svg?subject=fern.test&viewer=fern.test", "", "endorsed by 1 "},
		{"POST /endorsements/counts", `{"subjects":["fern.test"],"merge":true}`, `"count":1`},
		{"GET /funding?subject=fern.test", "", `"count":1`},
	} {
		r := apitest.Start(t, node.Config{})
		r.Net.NewAccount(r.Net.NewPDS(), "fern.test")
		r.Net.PLC.Intercept(func(http.ResponseWriter, *http.Request) bool {
			r.Feed(endorsing(1, didA, "fern.test"), simnet.Create(second(2), didA, dependencies, "k", `{"subject":"fern.test"}`))
			return false
		})
		r.Ask(c[0], c[1]).Says(http.StatusOK, c[2])
	}
}

func TestTheBadge(t *testing.T) {
	r := endorsedServer(t)
	const line, hostile = "GET /endorsements/badge.svg?subject=", `did:x:</title><script>alert("%s&")</script>`
	r.Feed(endorsing(9, didA, hostile))
	for subject, want := range map[string][]string{
		"https://Fern.example/": {"fern.example: endorsed by 3", "endorsed by", "3"},
		hostile:                 {hostile + ": endorsed by 1", "endorsed by", "1"},
		"did:x:\x00":            {"did:x:\ufffd: endorsed by 0", "endorsed by", "0"},
	} {
		var svg struct {
			Title string   `xml:"title"`
			Texts []string `xml:"g>text"`
		}
		err := xml.Unmarshal([]byte(r.Ask(line+url.QueryEscape(subject), "").Body), &svg)
		if got := append([]string{svg.Title}, svg.Texts...); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q (%v), want %q", got, err, want)
		}
	}
	r.Ask(line, "").Says(http.StatusBadRequest, "subject is empty")

	tag := r.Ask(line+"moss.example", "").Header.Get("ETag")
	unchanged := r.Ask(line+"moss.example", "", "If-None-Match", tag)
	unchanged.Says(http.StatusNotModified, "")
	if unchanged.Header.Get("Cache-Control") != "public, max-age=60" {
		t.Errorf("headers %v", unchanged.Header)
	}
	r.Feed(endorsing(10, didB, "moss.example"))
	r.Ask(line+"moss.example", "", "If-None-Match", tag).Says(http.StatusOK, ">2<")
}
