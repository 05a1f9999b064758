//go:build bridge

package recipes_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

type (
	endorsers = map[string][]string
	settings  = map[string]any
)

// An atFund is atfund.ts, whose requests reach the daemon through a proxy that notes them.
type atFund struct {
	*program
	mu       sync.Mutex
	statuses []int
	before   func(request int) // counted from 1
}

func (s *site) atFund(env ...string) *atFund {
	daemon, err := url.Parse(s.daemon.URL)
	testkit.Must(s.t, err)
	a := &atFund{before: func(int) {}}
	forward := httputil.NewSingleHostReverseProxy(daemon)
	forward.ModifyResponse = func(response *http.Response) error {
		a.statuses = append(a.statuses, response.StatusCode)
		return nil
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.before(len(a.statuses) + 1)
		// The server closes its own body once the answer begins, which can make the proxy cut a long answer short.
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		forward.ServeHTTP(w, r)
	}))
	s.t.Cleanup(proxy.Close)
	a.program = startProgram(s.t, "1.37", "atfund", append(env, "ENDORSED_URL="+proxy.URL+"/")...)
	a.set(settings{"timeoutMs": 60_000})
	return a
}

func (a *atFund) set(changes settings) { call[any](a.program, "set", changes) }

func (a *atFund) beforeRequest(number int, do func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.before = func(request int) {
		if request == number {
			do()
		}
	}
}

// got checks the statuses of the daemon's answers since it was last called.
func (a *atFund) got(statuses ...int) {
	a.t.Helper()
	a.mu.Lock()
	defer a.mu.Unlock()
	testkit.Equal(a.t, "the daemon's statuses", a.statuses, statuses)
	a.statuses = nil
}

func (a *atFund) finds(follows []string, want endorsers) {
	a.t.Helper()
	testkit.Equal(a.t, "the endorsements", call[endorsers](a.program, "endorsements", follows), want)
}

func (a *atFund) scans(follows []string) {
	a.t.Helper()
	a.finds(follows, endorsers{"scanned": follows})
}

// fallsBack checks both functions, and that their further arguments reach at.fund's own.
func (a *atFund) fallsBack(follows []string) {
	a.t.Helper()
	reports := call[int](a.program, "reports")
	a.scans(follows)
	testkit.Equal(a.t, "reports of progress", call[int](a.program, "reports"), reports+1)
	testkit.Equal(a.t, "the funding", call[map[string]string](a.program, "funding", follows[0], "its PDS"),
		map[string]string{"contributeUrl": "read " + follows[0] + " from its PDS"})
}

func TestTheFollowsEndorsementsAreCountedByDID(t *testing.T) {
	s := newSite(t)
	fern := string(s.account("fern.test").DID)
	one, two := s.account("one.test", "fern.test", "nobody.test"), s.account("two.test", fern, "fern.test", simnet.DID(5000))
	s.account("stranger.test", fern, simnet.DID(5001))
	s.serve("--apps=atfund")
	s.awaitComplete()
	a := s.atFund()
	a.finds(dids(one, two), endorsers{fern: dids(one, two), simnet.DID(5000): dids(two)})
	a.finds(nil, nil)
	a.got(200, 200)
}

// longList is an account that endorses more DIDs than a page holds.
func (s *site) longList() (*pdsnet.Account, endorsers) {
	account, want := s.account("busy.test"), endorsers{}
	for n := range 1010 {
		endorsing(account, simnet.DID(5000+n))
		want[simnet.DID(5000+n)] = dids(account)
	}
	return account, want
}

func TestALongListIsReadToItsEndAndBegunAgainIfItIsRegrouped(t *testing.T) {
	s := newSite(t)
	busy, want := s.longList()
	fern := s.account("fern.test")
	s.serve("--apps=atfund")
	s.awaitComplete()
	a := s.atFund()
	a.finds(dids(busy), want)
	a.got(200, 200)

	a.beforeRequest(2, func() { s.publish(endorsing(busy, "fern.test")) })
	want[string(fern.DID)] = dids(busy)
	a.finds(dids(busy), want)
	a.got(200, 409, 200, 200)
}

func TestAListIsNotEndedEarlyByAPageThatFails(t *testing.T) {
	s := newSite(t)
	busy, _ := s.longList()
	s.serve("--apps=atfund")
	s.awaitComplete()
	a := s.atFund()
	a.beforeRequest(2, s.daemon.Kill)
	a.scans(dids(busy))
	a.got(200)
}

func TestMoreHostnamesThanTheDaemonMergesLeadToTheScan(t *testing.T) {
	s := newSite(t)
	busy := s.account("busy.test")
	for n := range 1010 {
		handle := fmt.Sprintf("site%d.test", n)
		s.account(handle)
		endorsing(busy, handle)
	}
	s.serve("--apps=atfund")
	s.awaitComplete()
	a := s.atFund()
	a.scans(dids(busy))
	a.got(200, 200, 200)
}

func TestAMergeOnAColdCacheIsAskedForAgain(t *testing.T) {
	s := newSite(t)
	fern, one := s.account("fern.test"), s.account("one.test", "fern.test")
	release := s.hold(s.Slingshot, func(r *http.Request) bool { return r.URL.Query().Get("identifier") == "fern.test" })
	s.serve("--apps=atfund")
	s.awaitComplete()
	a := s.atFund()
	a.beforeRequest(2, release)
	a.finds(dids(one), endorsers{string(fern.DID): dids(one)})
	a.got(200, 200)
}

func TestAnIncompleteIndexLeadsToTheScanWhoseCacheHidesNothingLater(t *testing.T) {
	s := newSite(t)
	one := s.account("one.test", simnet.DID(5000))
	release := s.hold(s.pds, func(*http.Request) bool { return true })
	const cached = "endorse:networkmap:1" // at.fund's cache shares the daemon's prefix
	testkit.Must(t, s.redis.Set(t.Context(), cached, "{}", 0).Err())
	s.serve("--apps=atfund")
	a := s.atFund()
	a.fallsBack(dids(one))
	a.got(200, 200)

	release()
	s.awaitComplete()
	a.finds(dids(one), endorsers{simnet.DID(5000): dids(one)})
	s.publish(endorsing(one, simnet.DID(5001)))
	a.finds(dids(one), endorsers{simnet.DID(5000): dids(one), simnet.DID(5001): dids(one)})
	testkit.Equal(t, "at.fund's own key", s.redis.Get(t.Context(), cached).Val(), "{}")
}

func TestADaemonThatIsDownIsLeftAloneForAWhile(t *testing.T) {
	s := newSite(t)
	one := s.account("one.test", simnet.DID(5000))
	listen := "--listen=127.0.0.1:" + testkit.FreePort(t)
	s.serve("--apps=atfund", listen)
	s.awaitComplete()
	a := s.atFund()
	a.set(settings{"url": s.daemon.URL, "restMs": 3_600_000})
	s.daemon.Stop()
	a.fallsBack(dids(one))

	s.serve("--apps=atfund", listen)
	s.awaitComplete()
	a.fallsBack(dids(one))
	a.set(settings{"restMs": 0})
	a.finds(dids(one), endorsers{simnet.DID(5000): dids(one)})
}

func TestWhatIsNoAnswerLeadsToTheScan(t *testing.T) {
	hang := func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // or the server would not notice the client leave
		<-r.Context().Done()
	}
	for name, handler := range map[string]http.HandlerFunc{
		"silence": hang,
		"half a body": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Index-Complete", "true")
			_, _ = io.WriteString(w, `{"subjects":[`)
			w.(http.Flusher).Flush()
			hang(w, r)
		},
		"a gateway's error": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) },
		"409 for good":      func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusConflict) },
		"another server":    func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"subjects":[]}`) },
		"no URL":            nil,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := &atFund{program: startProgram(t, "1.37", "atfund")}
			if handler != nil {
				server := httptest.NewServer(handler)
				t.Cleanup(server.Close)
				a.set(settings{"url": server.URL, "timeoutMs": 300, "restMs": 0})
			}
			a.fallsBack([]string{simnet.DID(0)})
		})
	}
}

func TestTheSecretLiftsTheRateLimit(t *testing.T) {
	s := newSite(t)
	one := s.account("one.test", simnet.DID(5000))
	s.serve("--apps=atfund", "--rate-limit=1", "--rate-limit-bypass=a-secret-for-the-tests")
	s.awaitComplete()
	with, without := s.atFund("ENDORSED_RATE_LIMIT_BYPASS=a-secret-for-the-tests"), s.atFund()
	s.await("the limit", func() bool { return call[endorsers](without.program, "endorsements", dids(one))["scanned"] != nil })
	with.finds(dids(one), endorsers{simnet.DID(5000): dids(one)})
}

func TestFundingDetailsHaveTheShapeOfAtFunds(t *testing.T) {
	s := newSite(t)
	current, legacy, none := s.account("current.test"), s.account("legacy.test"), s.account("none.test", "fern.test")
	current.Put("fund.at.funding.contribute", "self", `{"url":"https://fern.example/give"}`)
	current.Put("fund.at.graph.dependency", "a", `{"subject":" Moss.example ","label":"Moss"}`)
	current.Put("fund.at.funding.channel", "bank", `{"channelType":"bank","uri":"https://bank.example"}`)
	current.Put("fund.at.funding.plan", "a", `{"name":"Friend","amount":500}`)
	current.Put("fund.at.funding.plan", "b", `{"name":"unwanted"}`)
	legacy.Put("fund.at.dependency", "a", `{"uri":"moss.example"}`)
	s.serve("--apps=atfund")
	s.awaitComplete()
	a := s.atFund()
	for account, want := range map[*pdsnet.Account]string{
		current: `{"contributeUrl":"https://fern.example/give","dependencies":[{"uri":"Moss.example","label":"Moss"}],
			"channels":[{"key":"bank","address":"https://bank.example"}],"plans":[{"key":"a","cents":500}]}`,
		legacy: `{"dependencies":[{"uri":"moss.example"}],"needsMigration":true}`,
		none:   `null`,
	} {
		testkit.Equal(t, "the funding", call[any](a.program, "funding", account.DID), parse(t, want))
	}
}
