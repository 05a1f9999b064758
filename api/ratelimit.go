package api

import (
	"crypto/subtle"
	"math"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/labstack/echo/v4"
	"golang.org/x/time/rate"

	"endorsed/internal/base/lru"
	"endorsed/internal/web/reply"
)

// RateLimit caps each client's requests. The zero value is off.
type RateLimit struct {
	// PerMinute is both the steady rate and the burst.
	PerMinute int
	// Bypass exempts the requests that carry it in X-RateLimit-Bypass, from that and from their address's quarter.
	Bypass string
	// AddressHeader names the header in which a trusted proxy puts the client's address.
	AddressHeader string
}

// trackedClients bounds the limiter's memory, to about 3 MB.
const trackedClients = 16_384

// A limiter holds each client to a RateLimit.
type limiter struct {
	RateLimit
	buckets *lru.Cache[netip.Prefix, *rate.Limiter]
}

func newLimiter(limit RateLimit) limiter {
	return limiter{limit, lru.New[netip.Prefix, *rate.Limiter](trackedClients)}
}

// charge counts one request of a client's. It returns the seconds to wait if that is refused, or else zero.
func (l limiter) charge(request *http.Request) (wait int) {
	if l.PerMinute == 0 || l.bypasses(request) {
		return 0
	}
	perSecond := float64(l.PerMinute) / time.Minute.Seconds()
	bucket := l.buckets.Obtain(l.client(request), 1, func() *rate.Limiter { return rate.NewLimiter(rate.Limit(perSecond), l.PerMinute) })
	if bucket.Allow() {
		return 0
	}
	return int(max(1, math.Ceil((1-bucket.Tokens())/perSecond)))
}

// admit holds a request to the rate limit, and to its client's share of the server.
func (s *server) admit(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		request := c.Request()
		if wait := s.limiter.charge(request); wait > 0 {
			c.Response().Header().Set(echo.HeaderRetryAfter, strconv.Itoa(wait))
			return reply.Problem(http.StatusTooManyRequests, "the limit is %d requests a minute", s.limiter.PerMinute)
		}
		client := s.limiter.client(request)
		updateConnection(request, func(c *connection) { c.peer = client })
		ctx, leave := s.gate.Enter(request.Context(), client, s.limiter.bypasses(request))
		defer leave()
		c.SetRequest(request.WithContext(ctx))
		return next(c)
	}
}

func (r RateLimit) bypasses(request *http.Request) bool {
	return r.Bypass != "" && subtle.ConstantTimeCompare([]byte(request.Header.Get("X-RateLimit-Bypass")), []byte(r.Bypass)) == 1
}

func (r RateLimit) client(request *http.Request) netip.Prefix {
	// A proxy appends; whatever is before its entry is the client's own word.
	forwarded := strings.Join(request.Header.Values(r.AddressHeader), ",")
	if last, err := netip.ParseAddr(strings.TrimSpace(forwarded[strings.LastIndexByte(forwarded, ',')+1:])); err == nil {
		return clientOf(last)
	}
	return clientOf(peerOf(request.RemoteAddr))
}

func peerOf(remote string) netip.Addr {
	peer, _ := netip.ParseAddrPort(remote)
	return peer.Addr()
}

// clientOf gives an IPv4 address, or the /64 within which one IPv6 user picks addresses freely.
func clientOf(address netip.Addr) netip.Prefix {
	prefix, _ := address.Unmap().Prefix(min(address.Unmap().BitLen(), 64))
	return prefix
}
