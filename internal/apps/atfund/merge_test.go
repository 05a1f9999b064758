package atfund_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/auth"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"

	"endorsed/internal/apps/atfund"
	"endorsed/internal/network"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/apitest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// coldSibling is a sibling that counts its questions to DNS, and has the time to wait for any answer.
func coldSibling(r *apitest.Server) (_ *apitest.Server, questions *atomic.Int64) {
	questions = new(atomic.Int64)
	resolver := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, kind, address string) (net.Conn, error) {
		questions.Add(1)
		return r.Net.Resolver.Dial(ctx, kind, address)
	}}
	return r.Sibling(network.Config{Resolver: resolver, Timeout: time.Hour}), questions
}

// stewards makes accounts whose DIDs A endorses. B endorses the hostnames of the first few.
func stewards(r *apitest.Server, count, hostnames int) (dids []string) {
	var frames [][]byte
	pds := r.Net.NewPDS()
	for n := range count {
		dids = append(dids, string(r.Net.NewAccount(pds, stewardHandle(n)).DID))
		frames = append(frames, endorsing(n, didA, dids[n]))
		if n < hostnames {
			frames = append(frames, endorsing(n, didB, stewardHandle(n)))
		}
	}
	r.Feed(frames...)
	return dids
}

const countsLine = "POST /endorsements/counts"

func stewardHandle(n int) string { return fmt.Sprintf("steward%d.test", n) }

// mergedRequests has each way to ask for the merged counts of all that A endorses, with the path to its rows.
func mergedRequests(dids []string) []struct{ line, body, rows string } {
	return []struct{ line, body, rows string }{
		{"GET /endorsements/top?merge=true&limit=1000", "", "subjects"},
		{"GET /endorsements/by?merge=true&limit=1000&did=" + didA, "", "counts"},
		{"POST /endorsements/network", fmt.Sprintf(`{"follows":[%q],"merge":true,"limit":1000}`, didA), "subjects"},
		{countsLine, fmt.Sprintf(`{"subjects":%s,"merge":true}`, asJSON(dids)), "counts"},
	}
}

// mergesWith expects each of those to count right from a cold start, with a number of look-ups.
func mergesWith(t *testing.T, r *apitest.Server, lookUps int, dids []string, hostnames int) {
	t.Helper()
	want := map[string]int64{}
	for n, did := range dids {
		want[did] = 1
		if n < hostnames {
			want[did] = 2
		}
	}
	for _, request := range mergedRequests(dids) {
		cold, questions := coldSibling(r)
		before := r.Net.PLC.Requests("")
		got, counts := cold.Ask(request.line, request.body), map[string]int64{}
		for _, row := range gjson.Get(got.Body, request.rows).Array() {
			counts[row.Get("subject").Str] = row.Get("count").Int()
		}
		if strings.Contains(got.Body, `"error"`) || strings.Contains(got.Body, `"unmerged"`) {
			t.Errorf("%s gave %.300s", request.line, got.Body)
		}
		testkit.Equal(t, request.line, counts, want)
		testkit.Equal(t, "questions to PLC and DNS for "+request.line, []int{r.Net.PLC.Requests("") - before, int(questions.Load())}, []int{lookUps, lookUps})
	}
}

func TestAMergeLooksUpNothingWhenNoHostnameIsEndorsed(t *testing.T) {
	r := apitest.Start(t, node.Config{})
	mergesWith(t, r, 0, stewards(r, 50, 0), 0)
}

func TestAMergeLooksUpAFewHostnamesInThePlaceOfManyDIDs(t *testing.T) {
	r := apitest.Start(t, node.Config{})
	mergesWith(t, r, 3, stewards(r, 50, 3), 3)
}

func TestAMergeUsesStoredHandles(t *testing.T) {
	r := apitest.Start(t, node.Config{})
	dids := stewards(r, 10, 5)
	for n, did := range dids[:5] {
		r.Feed(simnet.Create(second(n), did, "network.cosmik.card", "k", `{"type":"URL","content":{"url":"https://fern.example"}}`))
		before, _ := r.Node.Actor(syntax.DID(did))
		r.Node.MustCommit(record.Resynced{Before: before, Identity: &record.Identity{Handle: syntax.Handle(stewardHandle(n)), PDS: "https://pds.example"}})
	}
	mergesWith(t, r, 0, dids, 5)

	cold, questions := coldSibling(r)
	for _, subject := range []string{dids[0], stewardHandle(1)} {
		cold.Ask("GET /endorsements?merge=true&subject="+subject, "").Says(http.StatusOK, `"count":2,`)
	}
	cold.Ask("GET /endorsements/by?did="+stewardHandle(2), "").Says(http.StatusOK, dids[2])
	testkit.Equal(t, "look-ups", r.Net.PLC.Requests("")+int(questions.Load()), 0)
}

func TestThousandsOfUnknownNamesMakeABoundedNumberOfLookUps(t *testing.T) {
	atfund.LimitLookups(t)
	r := apitest.Start(t, node.Config{})
	stewards(r, 1000, 1000)
	pds, strangers := r.Net.NewPDS(), make([]string, 1000)
	for n := range strangers {
		strangers[n] = fmt.Sprintf("stranger%d.test", n)
		r.Net.NewAccount(pds, strangers[n])
	}
	cold, questions := coldSibling(r)
	// unmerged counts the rows that say why they are not merged. All others must be.
	unmerged := func(rows gjson.Result) (count int) {
		testkit.Equal(t, "rows", len(rows.Array()), 1000)
		for _, row := range rows.Array() {
			if strings.HasPrefix(row.Get("error").Str, "could not merge") {
				count++
			} else if row.Get("aliases.#").Int() != 1 {
				t.Fatalf("a row is unmerged, and does not say so: %s", row.Raw)
			}
		}
		return count
	}
	ofCounts := unmerged(gjson.Get(cold.Ask(countsLine, fmt.Sprintf(`{"subjects":%s,"merge":true}`, asJSON(strangers))).Body, "counts"))
	list := gjson.Parse(cold.Ask("GET /endorsements/top?merge=true&limit=1000", "").Body)
	ofList := unmerged(list.Get("subjects"))
	if questions.Load() > 1600 || ofCounts+ofList < 400 { // an address may have 1,000 at once, and 25 more each second
		t.Errorf("%d look-ups left %d and %d rows unmerged", questions.Load(), ofCounts, ofList)
	}
	if ofList > 0 && !list.Get("unmerged").Bool() {
		t.Error("the list does not say that it is unmerged")
	}
}

func TestAHangingResolverLeavesNoRequestHanging(t *testing.T) {
	atfund.LimitLookups(t)
	r := apitest.Start(t, node.Config{})
	dids := stewards(r, 3, 1)
	signer := r.Net.NewAccount(r.Net.NewPDS(), "signer.test")
	token, err := auth.SignServiceAuth(signer.DID, apitest.ServiceDID, time.Minute, new(syntax.NSID("com.hypergoat.notification.query")), signer.Key())
	testkit.Must(t, err)
	var abandoned atomic.Int64
	r.Net.PLC.Intercept(func(_ http.ResponseWriter, request *http.Request) bool {
		select {
		case <-request.Context().Done():
			abandoned.Add(1)
		case <-t.Context().Done():
		}
		return true
	})

	cold, _ := coldSibling(r)
	requests := mergedRequests(dids)
	cases := []struct {
		line, body, status, says string
	}{
		{requests[0].line, "", "200", `"unmerged":true`},
		{requests[3].line, requests[3].body, "200", `"error":"could not merge ` + dids[0]},
		{"GET /endorsements?merge=true&subject=" + stewardHandle(0), "", "502", "could not merge"},
		{"GET /endorsements/network?viewer=" + dids[1], "", "502", "could not resolve viewer"},
		{"GET /endorsements/network?viewer=" + stewardHandle(2), "", "502", "could not resolve viewer"},
		{"POST /notifications/graphql", `{"query":"{__typename}"}`, "503", "AUTH_UNAVAILABLE"},
	}
	answers := make([]chan apitest.Answer, len(cases))
	for i, c := range cases {
		answers[i] = make(chan apitest.Answer, 1)
		go func() { answers[i] <- cold.Ask(c.line, c.body, "Authorization", "Bearer "+token) }()
	}
	cold.Ask("GET /endorsements?subject="+dids[0], "").Says(http.StatusOK, `"count":1,`)
	for i, c := range cases {
		if got := <-answers[i]; fmt.Sprint(got.Status) != c.status || !strings.Contains(got.Body, c.says) {
			t.Errorf("%s gave %d %.300s", c.line, got.Status, got.Body)
		}
	}
	testkit.Equal(t, "look-ups that ended before the answers came", abandoned.Load(), 0)
}
