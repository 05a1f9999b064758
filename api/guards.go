package api

import (
	"crypto/subtle"
	_ "embed"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/labstack/echo/v4"
	"github.com/tidwall/gjson"
	"golang.org/x/time/rate"

	"endorsed/internal/app"
	"endorsed/internal/web/reply"
	"endorsed/internal/web/status"
)

//go:embed openapi.json
var ownOpenAPI []byte

// openAPI describes the server's own routes and those of some apps.
func openAPI(apps []app.App) ([]byte, error) {
	type members = map[string]jsontext.Value
	var whole struct {
		Rest       jsontext.Value     `json:",embed"`
		Paths      members            `json:"paths"`
		Components map[string]members `json:"components"`
	}
	if err := json.Unmarshal(ownOpenAPI, &whole); err != nil {
		return nil, err
	}
	for _, a := range apps {
		if a.OpenAPI == nil {
			continue
		}
		// Decoding into a map keeps the members that it has.
		if err := json.Unmarshal(a.OpenAPI, &whole); err != nil {
			return nil, fmt.Errorf("the OpenAPI document of %s: %w", a.Name, err)
		}
	}
	return json.Marshal(whole, json.Deterministic(true), jsontext.WithIndent("  "))
}

// An operation is a method at a path, which is spelled as the router spells it.
type operation struct{ method, path string }

// parameters has those that an operation reads from its URL, and whether each may be repeated.
type parameters map[string]bool

// checkParameters refuses a URL of which a route would ignore some part, and so answer another
// question than was asked. The OpenAPI document says what each route reads, so the two cannot drift
// apart. Routes whose URLs other people's software adds to have x-ignores-other-parameters there.
func checkParameters(document []byte) echo.MiddlewareFunc {
	checked := documentedParameters(gjson.ParseBytes(document))
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			asked := operation{c.Request().Method, c.Path()}
			if asked.method == http.MethodHead {
				asked.method = http.MethodGet
			}
			if known, strict := checked[asked]; strict {
				if err := known.check(c.QueryString()); err != nil {
					return err
				}
			}
			return next(c)
		}
	}
}

func documentedParameters(document gjson.Result) map[operation]parameters {
	routerPath, byOperation := strings.NewReplacer("{", ":", "}", ""), map[operation]parameters{}
	for path, item := range document.Get("paths").Map() {
		for method, described := range item.Map() {
			if !described.IsObject() || described.Get("x-ignores-other-parameters").Bool() {
				continue
			}
			known := parameters{}
			for _, p := range slices.Concat(item.Get("parameters").Array(), described.Get("parameters").Array()) {
				if name, shared := strings.CutPrefix(p.Get("$ref").Str, "#/components/parameters/"); shared {
					p = document.Get("components.parameters").Map()[name]
				}
				if p.Get("in").Str == "query" {
					known[p.Get("name").Str] = p.Get("schema.type").Str == "array"
				}
			}
			byOperation[operation{strings.ToUpper(method), routerPath.Replace(path)}] = known
		}
	}
	return byOperation
}

func (known parameters) check(query string) error {
	given, err := url.ParseQuery(query)
	if err != nil { // the handlers would go on without the part that is malformed
		return reply.BadRequest("the URL's parameters cannot be read: %v", err)
	}
	delete(given, "_") // jQuery and its like add it to any URL, and it is no misspelling of anything
	for _, name := range slices.Sorted(maps.Keys(given)) {
		switch repeats, isKnown := known[name]; {
		case len(known) == 0:
			return reply.BadRequest("unknown parameter %.100q; this route takes none in its URL", name)
		case !isKnown:
			return reply.BadRequest("unknown parameter %.100q; this route takes %s", name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		case len(given[name]) > 1 && !repeats:
			return reply.BadRequest("parameter %q is given more than once", name)
		}
	}
	return nil
}

// RateLimit caps each client's requests. The zero value is off.
type RateLimit struct {
	// PerMinute is both the steady rate and the burst.
	PerMinute int
	// Bypass exempts the requests that carry it in X-RateLimit-Bypass, from that and from their address's quarter.
	Bypass string
	// AddressHeader names the header in which a trusted proxy puts the client's address.
	AddressHeader string
}

// trackedClients bounds the memory of the rate limit, to about 3 MB.
const trackedClients = 16_384

// admit applies the rate limit to a request, and limits it to its client's share of the server.
func (s *server) admit(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		request := c.Request()
		client, exempt := s.RateLimit.identify(request)
		if wait := s.charge(client, exempt); wait > 0 {
			c.Response().Header().Set(echo.HeaderRetryAfter, strconv.Itoa(wait))
			return reply.Problem(http.StatusTooManyRequests, "the limit is %d requests a minute", s.RateLimit.PerMinute)
		}
		updateConnection(request, func(c *connection) { c.peer = client })
		ctx, leave := s.gate.Enter(request.Context(), client, exempt)
		defer leave()
		c.SetRequest(request.WithContext(ctx))
		return next(c)
	}
}

// charge counts one request of a client's. It returns the seconds to wait if that is refused, or else zero.
func (s *server) charge(client netip.Prefix, exempt bool) (wait int) {
	burst := s.RateLimit.PerMinute
	if burst == 0 || exempt {
		return 0
	}
	perSecond := float64(burst) / time.Minute.Seconds()
	bucket := s.rates.Obtain(client, 1, func() *rate.Limiter { return rate.NewLimiter(rate.Limit(perSecond), burst) })
	if bucket.Allow() {
		return 0
	}
	return int(max(1, math.Ceil((1-bucket.Tokens())/perSecond)))
}

func (r RateLimit) identify(request *http.Request) (client netip.Prefix, exempt bool) {
	// A proxy appends; whatever is before its entry is the client's own word.
	forwarded := strings.Join(request.Header.Values(r.AddressHeader), ",")
	address, err := netip.ParseAddr(strings.TrimSpace(forwarded[strings.LastIndexByte(forwarded, ',')+1:]))
	if err != nil {
		peer, _ := netip.ParseAddrPort(request.RemoteAddr)
		address = peer.Addr()
	}
	exempt = r.Bypass != "" && subtle.ConstantTimeCompare([]byte(request.Header.Get("X-RateLimit-Bypass")), []byte(r.Bypass)) == 1
	return clientOf(address), exempt
}

// clientOf gives an IPv4 address, or the /64 within which one IPv6 user picks addresses freely.
func clientOf(address netip.Addr) netip.Prefix {
	prefix, _ := address.Unmap().Prefix(min(address.Unmap().BitLen(), 64))
	return prefix
}

// needIndex keeps an index that is half loaded, or damaged, from giving answers that may be wrong.
//
// Damage shows only when a route reads it. So each reply is checked as its header is about to be
// written, which is after the reading, and a panic is the one way to stop a handler there.
func (s *server) needIndex(next echo.HandlerFunc) echo.HandlerFunc {
	type unsound struct{}
	return func(c echo.Context) (err error) {
		damaged := s.index.Damaged()
		if !s.Node.Ready() {
			return notLoaded(c)
		}
		handling := true
		c.Response().Before(func() {
			if handling && isClosed(damaged) {
				panic(unsound{})
			}
		})
		defer func() {
			handling = false
			if reason := recover(); reason != nil && reason != (unsound{}) {
				panic(reason)
			}
			if isClosed(damaged) && !c.Response().Committed {
				err = notLoaded(c)
			}
		}()
		return next(c)
	}
}

func notLoaded(c echo.Context) error {
	header := c.Response().Header()
	for _, ofAnswer := range []string{"ETag", echo.HeaderContentType, echo.HeaderContentLength} {
		header.Del(ofAnswer)
	}
	header.Set(echo.HeaderCacheControl, "no-store")
	header.Set(echo.HeaderRetryAfter, "1")
	return reply.Problem(http.StatusServiceUnavailable, "the index is not loaded yet; /health says why")
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// sayComplete decides before the answer is read, since a repair may end meanwhile.
func (s *server) sayComplete(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		c.Response().Header().Set(reply.CompleteHeader, strconv.FormatBool(status.Complete(s.Node.Vitals(), s.Stream().State)))
		return next(c)
	}
}
