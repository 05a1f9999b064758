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
	// Bypass exempts the requests that carry it in X-RateLimit-Bypass.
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
	if l.PerMinute == 0 {
		return 0
	}
	offered := request.Header.Get("X-RateLimit-Bypass")
	if l.Bypass != "" && subtle.ConstantTimeCompare([]byte(offered), []byte(l.Bypass)) == 1 {
		return 0
	}
	perSecond := float64(l.PerMinute) / time.Minute.Seconds()
	bucket := l.buckets.Obtain(l.client(request), 1, func() *rate.Limiter { return rate.NewLimiter(rate.Limit(perSecond), l.PerMinute) })
	allowed := bucket.Allow()
	if allowed {
		return 0
	}
	return int(max(1, math.Ceil((1-bucket.Tokens())/perSecond)))
}

func (l limiter) middleware(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		wait := l.charge(c.Request())
		if wait == 0 {
			return next(c)
		}
		c.Response().Header().Set(echo.HeaderRetryAfter, strconv.Itoa(wait))
		return reply.Problem(http.StatusTooManyRequests, "the limit is %d requests a minute", l.PerMinute)
	}
}

// client is an IPv4 address, or the /64 within which one IPv6 user picks addresses freely.
func (r RateLimit) client(request *http.Request) netip.Prefix {
	peer, _ := netip.ParseAddrPort(request.RemoteAddr)
	address := peer.Addr()
	// A proxy appends; whatever is before its entry is the client's own word.
	forwarded := strings.Join(request.Header.Values(r.AddressHeader), ",")
	if last, err := netip.ParseAddr(strings.TrimSpace(forwarded[strings.LastIndexByte(forwarded, ',')+1:])); err == nil {
		address = last
	}
	address = address.Unmap()
	prefix, _ := address.Prefix(min(address.BitLen(), 64))
	return prefix
}
