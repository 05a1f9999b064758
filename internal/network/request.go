package network

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	attempts     = 3
	firstRetry   = 200 * time.Millisecond
	hastyTimeout = 4 * time.Second
	// longestWait outlasts the five-minute rate window of the reference PDS.
	longestWait = 6 * time.Minute

	smallBody = 64 << 10
)

var errTooLarge = errors.New("the reply is too large")

// A Refusal is a reply other than 200 OK.
type Refusal struct {
	Status  int    `json:"-"`
	Name    string `json:"error"` // such as RepoNotFound
	Message string `json:"message"`
}

// refusalIn returns the Refusal that caused an error, or else one whose Status is 0.
func refusalIn(err error) Refusal {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return *refusal
	}
	return Refusal{}
}

func (r *Refusal) Error() string {
	if r.Name == "" {
		return fmt.Sprintf("HTTP %d", r.Status)
	}
	return fmt.Sprintf("HTTP %d %.200q", r.Status, r.Name+": "+r.Message)
}

type request struct {
	url     string
	maxBody int64
	service bool // the operator chose the host
	hasty   bool // there is another way to find out, so try once and briefly
	// final picks the failures that are not tried again, in place of Permanent.
	final func(error) bool
}

func xrpc(base, method string, params url.Values) string {
	return base + "/xrpc/" + method + "?" + params.Encode()
}

// askOnce asks a service a small question, once and briefly.
func (c *Client) askOnce(ctx context.Context, url string, into any) error {
	return c.getJSON(ctx, request{url: url, maxBody: smallBody, service: true, hasty: true}, into)
}

func (c *Client) getJSON(ctx context.Context, r request, into any) error {
	body, err := c.get(ctx, r)
	if err != nil {
		return err
	}
	// Records are validated one by one later; an odd one must not spoil its page.
	if err := json.Unmarshal(body, into, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)); err != nil {
		return fmt.Errorf("malformed reply: %.200s", err.Error())
	}
	return nil
}

func (c *Client) get(ctx context.Context, r request) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", c.config.UserAgent)
	client, host := c.strangers, c.hostOf(req.URL.Host, r.service)
	if r.service {
		client = c.services
	}
	tries, timeout, wait := uint(attempts), c.config.Timeout, longestWait
	if r.hasty {
		tries, timeout, wait = 1, min(timeout, hastyTimeout), 0
	}
	if r.final == nil {
		r.final = Permanent
	}
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval = firstRetry
	return backoff.Retry(ctx, func() ([]byte, error) {
		if err := host.enter(ctx, wait); err != nil {
			return nil, backoff.Permanent(err)
		}
		defer host.leave()
		attempt, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		body, err := send(client, host, req.WithContext(attempt), r.maxBody)
		if ctx.Err() == nil {
			host.noteTimeout(err != nil && attempt.Err() != nil)
		}
		if err != nil && r.final(err) {
			return nil, backoff.Permanent(err)
		}
		return body, err
	}, backoff.WithBackOff(delays), backoff.WithMaxTries(tries))
}

func send(client *http.Client, host *host, req *http.Request, maxBody int64) ([]byte, error) {
	reply, err := client.Do(req)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL, which a stranger can make long
	}
	defer reply.Body.Close()
	host.obey(reply)
	if reply.StatusCode != http.StatusOK {
		refusal := &Refusal{Status: reply.StatusCode}
		_ = json.UnmarshalRead(io.LimitReader(reply.Body, smallBody), refusal) // the details are optional
		return nil, refusal
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxBody+1))
	if int64(len(body)) > maxBody {
		return nil, fmt.Errorf("%w: over %d bytes", errTooLarge, maxBody)
	}
	return body, err
}

// Permanent reports whether asking again would get the same failure.
func Permanent(err error) bool {
	if status := refusalIn(err).Status; status != 0 {
		return status == http.StatusNotImplemented ||
			status < http.StatusInternalServerError && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout
	}
	return noSuchName(err) || errors.Is(err, errTooLarge) || errors.Is(err, errForbidden)
}

func noSuchName(err error) bool {
	dns, ok := errors.AsType[*net.DNSError](err)
	return ok && dns.IsNotFound
}

const (
	// How many requests a host gets at once.
	strangerWidth = 8
	serviceWidth  = 16

	// A host that times out this often in a row is given up on for a while, so
	// that its repos do not each wait for a timeout of their own.
	silenceLimit = 8
	silenceRest  = 30 * time.Second

	longestPause = time.Hour
	trackedHosts = 2048
)

// hostOf remembers the hosts that were used last.
func (c *Client) hostOf(name string, service bool) *host {
	key, width := strings.ToLower(name), strangerWidth
	if service {
		key, width = "service "+key, serviceWidth
	}
	return c.hosts.Obtain(key, 1, func() *host { return &host{slots: make(chan struct{}, width)} })
}

// A host paces the requests to one server. It limits how many are under way, obeys
// Retry-After and RateLimit-*, and fails at once while the server keeps timing out.
type host struct {
	slots chan struct{}

	mu          sync.Mutex
	pausedUntil time.Time
	silences    int
	lastSilence time.Time
}

// enter waits for a turn, which leave gives back. It fails at once if the host
// has asked for a pause that outlasts the wait or ctx.
func (h *host) enter(ctx context.Context, wait time.Duration) error {
	giveUp := time.Now().Add(wait)
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(giveUp) {
		giveUp = deadline
	}
	for {
		select {
		case h.slots <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		h.mu.Lock()
		until, silent := h.pausedUntil, h.silences >= silenceLimit && time.Since(h.lastSilence) < silenceRest
		h.mu.Unlock()
		pause := time.Until(until)
		if pause <= 0 && !silent {
			return nil
		}
		h.leave()
		switch {
		case silent:
			return fmt.Errorf("the host let %d requests in a row time out", silenceLimit)
		case until.After(giveUp):
			return fmt.Errorf("the host's rate limit lasts another %s", pause.Round(time.Second))
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (h *host) leave() { <-h.slots }

func (h *host) noteTimeout(timedOut bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if timedOut {
		h.silences, h.lastSilence = h.silences+1, time.Now()
	} else {
		h.silences = 0
	}
}

func (h *host) obey(reply *http.Response) {
	now := time.Now()
	until := now.Add(pauseAskedBy(reply, now))
	h.mu.Lock()
	defer h.mu.Unlock()
	if until.After(h.pausedUntil) {
		h.pausedUntil = until
	}
}

// pauseAskedBy reads Retry-After, or else the end of a RateLimit that is used up.
func pauseAskedBy(reply *http.Response, now time.Time) time.Duration {
	// Times are the server's, so they are measured against its clock.
	if date, err := http.ParseTime(reply.Header.Get("Date")); err == nil {
		now = date
	}
	seconds := func(n int64) time.Duration {
		return time.Duration(max(0, min(n, int64(longestPause/time.Second)))) * time.Second
	}
	limited := reply.StatusCode == http.StatusTooManyRequests
	if after := reply.Header.Get("Retry-After"); limited || reply.StatusCode == http.StatusServiceUnavailable {
		if n, err := strconv.ParseInt(after, 10, 64); err == nil {
			return seconds(n)
		}
		if at, err := http.ParseTime(after); err == nil {
			return seconds(at.Unix() - now.Unix())
		}
	}
	reset, err := strconv.ParseInt(reply.Header.Get("RateLimit-Reset"), 10, 64)
	if err == nil && (limited || reply.Header.Get("RateLimit-Remaining") == "0") {
		const epochTimes = 1e9 // the reference PDS sends a time; the IETF draft, a delay
		if reset > epochTimes {
			reset -= now.Unix()
		}
		return seconds(reset)
	}
	if limited {
		return time.Second
	}
	return 0
}
