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

func (r RateLimit) middleware() echo.MiddlewareFunc {
	if r.PerMinute == 0 {
		return func(next echo.HandlerFunc) echo.HandlerFunc { return next }
	}
	perSecond := float64(r.PerMinute) / time.Minute.Seconds()
	buckets := lru.New[netip.Prefix, *rate.Limiter](trackedClients)
	newBucket := func() *rate.Limiter { return rate.NewLimiter(rate.Limit(perSecond), r.PerMinute) }
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			offered := c.Request().Header.Get("X-RateLimit-Bypass")
			if r.Bypass != "" && subtle.ConstantTimeCompare([]byte(offered), []byte(r.Bypass)) == 1 {
				return next(c)
			}
			bucket := buckets.Obtain(r.client(c.Request()), 1, newBucket)
			allowed := bucket.Allow()
			if allowed {
				return next(c)
			}
			seconds := max(1, math.Ceil((1-bucket.Tokens())/perSecond))
			c.Response().Header().Set(echo.HeaderRetryAfter, strconv.Itoa(int(seconds)))
			return reply.Problem(http.StatusTooManyRequests, "the limit is %d requests a minute", r.PerMinute)
		}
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
