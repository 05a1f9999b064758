package network

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	attempts     = 3
	firstRetry   = 200 * time.Millisecond
	hastyTimeout = 4 * time.Second
	// patience outlasts the five-minute rate window of the reference PDS.
	patience = 6 * time.Minute

	smallBody = 64 << 10
)

var errTooLarge = errors.New("the reply is too large")

// A Refusal is a reply other than 200 OK.
type Refusal struct {
	Status  int    `json:"-"`
	Name    string `json:"error"` // such as RepoNotFound
	Message string `json:"message"`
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
	// final picks the failures that are not tried again, in place of Lasting.
	final func(error) bool
}

func xrpc(base, method string, params url.Values) string {
	return base + "/xrpc/" + method + "?" + params.Encode()
}

func (c *Client) getJSON(ctx context.Context, r request, into any) error {
	body, err := c.get(ctx, r)
	if err != nil {
		return err
	}
	// Records are judged one by one later; an odd one must not spoil its page.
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
	tries, timeout, wait := uint(attempts), c.config.Timeout, patience
	if r.hasty {
		tries, timeout, wait = 1, min(timeout, hastyTimeout), 0
	}
	if r.final == nil {
		r.final = Lasting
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

// Lasting reports whether asking again would get the same failure.
func Lasting(err error) bool {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		status := refusal.Status
		return status == http.StatusNotImplemented ||
			status < http.StatusInternalServerError && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout
	}
	return noSuchName(err) || errors.Is(err, errTooLarge) || errors.Is(err, errForbidden)
}

func noSuchName(err error) bool {
	dns, ok := errors.AsType[*net.DNSError](err)
	return ok && dns.IsNotFound
}
