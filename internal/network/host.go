package network

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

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

// A host paces the requests to one server.
type host struct {
	slots chan struct{}

	mu          sync.Mutex
	pausedUntil time.Time
	silences    int
	lastSilence time.Time
}

// enter waits for a turn, which leave gives back. It fails at once if the host
// has asked for a pause that outlasts patience or ctx.
func (h *host) enter(ctx context.Context, patience time.Duration) error {
	giveUp := time.Now().Add(patience)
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
