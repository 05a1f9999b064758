package network

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

// setup returns a client that can reach nothing but a simulated network.
func setup(t *testing.T, changes ...func(*Config)) (*Client, *pdsnet.Net, *pdsnet.Server) {
	n := pdsnet.New(t)
	config := Config{SlingshotURL: n.Slingshot.URL + "/", PLCURL: n.PLC.URL, RelayURL: n.Relay.URL, Resolver: n.Resolver, AllowPrivate: true, UserAgent: "tester/1"}
	for _, change := range changes {
		change(&config)
	}
	return New(config), n, n.NewPDS()
}

func guarded(c *Config)     { c.AllowPrivate = false }
func noSlingshot(c *Config) { c.SlingshotURL = "" }

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

func TestOnlyPassingFailuresAreRetried(t *testing.T) {
	for status, want := range map[int]int{400: 1, 404: 1, 501: 1, 500: attempts, 503: attempts} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			t.Parallel()
			c, _, pds := setup(t)
			pds.Intercept(pdsnet.Reply("", status, `{"error":"Bad","message":"line\none"}`))
			_, err := c.get(t.Context(), request{url: pds.URL, maxBody: smallBody})
			wantError(t, err, fmt.Sprintf(`HTTP %d "Bad: line\none"`, status))
			if got := pds.Requests(""); got != want {
				t.Errorf("made %d requests, want %d", got, want)
			}
		})
	}
}

func TestRetryAfterIsObeyed(t *testing.T) {
	t.Parallel()
	c, _, pds := setup(t)
	arrivals := make(chan time.Time, attempts)
	pds.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		arrivals <- time.Now()
		if len(arrivals) == 1 {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		fmt.Fprint(w, r.UserAgent())
		return true
	})
	body, err := c.get(t.Context(), request{url: pds.URL, maxBody: smallBody})
	if err != nil || string(body) != "tester/1" {
		t.Fatalf("got %q, %v; want the User-Agent", body, err)
	}
	if first, second := <-arrivals, <-arrivals; second.Sub(first) < time.Second {
		t.Errorf("asked again after %s", second.Sub(first))
	}
}

func TestALongPauseFailsAtOnceAndOnlyThere(t *testing.T) {
	c, n, pds := setup(t)
	pds.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Retry-After", "86400")
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	})
	for range 2 {
		_, err := c.get(t.Context(), request{url: pds.URL, maxBody: smallBody})
		wantError(t, err, "rate limit lasts")
	}
	if got := pds.Requests(""); got != 1 {
		t.Errorf("made %d requests, want 1", got)
	}
	if _, err := c.Repo(resolved(t, c, n.NewAccount(n.NewPDS(), "a.test"))).Head(t.Context()); err != nil {
		t.Errorf("another host: %v", err)
	}
}

func TestPauseAskedBy(t *testing.T) {
	now := time.Unix(1_800_000_000, 0).UTC()
	for _, test := range []struct {
		status  int
		headers []string
		want    time.Duration
	}{
		{200, []string{"Retry-After", "9"}, 0},
		{429, nil, time.Second},
		{429, []string{"Retry-After", "soon"}, time.Second},
		{429, []string{"Retry-After", "-5"}, 0},
		{429, []string{"Retry-After", "9223372036854775807"}, time.Hour},
		{503, []string{"Retry-After", now.Add(time.Minute).Format(http.TimeFormat)}, time.Minute},
		{429, []string{"RateLimit-Reset", "1800000030"}, 30 * time.Second},
		{200, []string{"RateLimit-Remaining", "1", "RateLimit-Reset", "1800000030"}, 0},
		{200, []string{"RateLimit-Remaining", "0", "RateLimit-Reset", "7"}, 7 * time.Second},
		{200, []string{"RateLimit-Remaining", "0", "RateLimit-Reset", "1800000030", "Date", now.Add(20 * time.Second).Format(http.TimeFormat)}, 10 * time.Second},
	} {
		reply := &http.Response{StatusCode: test.status, Header: http.Header{}}
		for i := 0; i < len(test.headers); i += 2 {
			reply.Header.Set(test.headers[i], test.headers[i+1])
		}
		if got := pauseAskedBy(reply, now); got != test.want {
			t.Errorf("%d %q: got %s, want %s", test.status, test.headers, got, test.want)
		}
	}
}

func TestAHostGetsOnlyAFewRequestsAtOnce(t *testing.T) {
	c, _, pds := setup(t)
	var inside, over atomic.Int64
	release := make(chan struct{})
	pds.Intercept(func(http.ResponseWriter, *http.Request) bool {
		if inside.Add(1) > strangerWidth {
			over.Add(1)
		}
		<-release
		inside.Add(-1)
		return true
	})
	var all sync.WaitGroup
	for range 5 * strangerWidth {
		all.Go(func() { _, _ = c.get(t.Context(), request{url: pds.URL, maxBody: smallBody}) })
	}
	testkit.Eventually(t, func() error {
		if inside.Load() < strangerWidth {
			return errors.New("the host is not yet busy")
		}
		return nil
	})
	close(release)
	all.Wait()
	if over.Load() > 0 || pds.Requests("") != 5*strangerWidth {
		t.Errorf("%d of %d requests were over the limit", over.Load(), pds.Requests(""))
	}
}

func TestASilentHostIsGivenUpOn(t *testing.T) {
	c, _, pds := setup(t, func(c *Config) { c.Timeout = 20 * time.Millisecond })
	pds.Intercept(pdsnet.Hang)
	var err error
	for range silenceLimit + 1 {
		_, err = c.get(t.Context(), request{url: pds.URL, hasty: true})
	}
	wantError(t, err, "in a row time out")
}

func TestASilentHostIsTriedAgainLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := New(Config{}).hostOf("pds.test", false)
		for range silenceLimit {
			h.noteTimeout(true)
		}
		wantError(t, h.enter(t.Context(), longestWait), "time out")
		time.Sleep(silenceRest)
		if err := h.enter(t.Context(), longestWait); err != nil {
			t.Error(err)
		}
	})
}

func TestAnEndlessBodyIsCutOff(t *testing.T) {
	c, _, pds := setup(t)
	pds.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		for {
			if _, err := w.Write(make([]byte, 4096)); err != nil {
				return true
			}
		}
	})
	if _, err := c.get(t.Context(), request{url: pds.URL, maxBody: smallBody}); !errors.Is(err, errTooLarge) {
		t.Errorf("got %v", err)
	}
}
