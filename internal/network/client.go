// Package network makes the daemon's HTTP requests and resolves identities.
//
// It is a polite client: each host gets a few requests at a time and none while it has asked for
// a pause, and every wait, retry, body and cache has a bound.
//
// It is also a safe one. A service is a host that the operator configured, and is trusted. Any
// other address was chosen by a stranger, in a DID document, a handle or a redirect. It must be
// public and https, so that nobody can use the daemon to reach the network that it runs in.
package network

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/bluesky-social/indigo/util/ssrf"
	"golang.org/x/sync/semaphore"

	"endorsed/internal/base/fair"
	"endorsed/internal/base/lru"
)

// ErrNotFound is the network's definite answer that an identity does not exist.
// Any other error may pass.
var ErrNotFound = errors.New("not found")

// Config names the services to use. An empty URL turns its service off. The
// operator chose these, so they may be private or plain http.
type Config struct {
	SlingshotURL, PLCURL, RelayURL string
	// AllowPrivate lets strangers' addresses be private or plain http too.
	AllowPrivate bool
	UserAgent    string
	// Resolver replaces the system's DNS resolver, and is also asked about .test.
	Resolver *net.Resolver
	// Timeout bounds one attempt at a request. The default is 15 seconds.
	Timeout time.Duration
}

// A Client is safe for concurrent use. Share one, since the limits are its own.
type Client struct {
	config              Config
	services, strangers *http.Client
	hosts               *lru.Cache[string, *host]
	largePages          *semaphore.Weighted

	documents *cache[syntax.DID, *identity.Identity]
	accounts  *cache[syntax.AtIdentifier, Account]
	aliases   *cache[syntax.AtIdentifier, []string]
	follows   *cache[syntax.DID, []syntax.DID]
}

// New makes a client. It dials nothing until asked.
func New(config Config) *Client {
	for _, url := range []*string{&config.SlingshotURL, &config.PLCURL, &config.RelayURL} {
		*url = strings.TrimRight(*url, "/")
	}
	config.UserAgent = cmp.Or(config.UserAgent, "endorsed")
	config.Timeout = cmp.Or(config.Timeout, 15*time.Second)

	c := &Client{config: config, hosts: lru.New[string, *host](trackedHosts), largePages: semaphore.NewWeighted(largePagesBytes)}
	c.services, c.strangers = c.httpClients()
	c.documents = newCache(cachePolicy{bytes: 4 << 20, loads: 256}, c.fetchDocument, documentSize)
	c.accounts = newCache(cachePolicy{bytes: 4 << 20, loads: 1024}, c.resolve, func(a Account) int {
		return len(a.DID) + len(a.Handle) + len(a.Unchecked) + len(a.PDS)
	})
	// A hostname with a broken web server fails for good, so its failure is kept a while.
	c.aliases = newCache(cachePolicy{bytes: 2 << 20, loads: 512, keepFailure: 30 * time.Second}, c.findAliases, textSize[string])
	c.follows = newCache(cachePolicy{bytes: 16 << 20, loads: 32}, c.listFollows, textSize[syntax.DID])
	return c
}

// errForbidden marks an address that strangers may not send us to.
var errForbidden = errors.New("refused without --allow-private-network")

// DialContext dials an address that a stranger chose. It checks the IP address
// that is really dialled, so a name cannot change its answer after the check.
// indigo's PublicOnlyTransport would refuse any port but 80 and 443, and obey proxy variables.
func (c *Client) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	switch zone := c.zoneOf(host); {
	case zone == nowhere:
		return nil, &net.DNSError{Name: host, Err: "a reserved name", IsNotFound: true}
	case zone == private && !c.config.AllowPrivate:
		return nil, fmt.Errorf("the private name %s is %w", host, errForbidden)
	}
	dialer := net.Dialer{Timeout: c.config.Timeout, Resolver: c.config.Resolver}
	if !c.config.AllowPrivate {
		dialer.Control = func(_, address string, _ syscall.RawConn) error { return checkPublic(address) }
	}
	return dialer.DialContext(ctx, network, address)
}

func checkPublic(address string) error {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil || !ssrf.IsPublicIPAddress(parsed.Addr().AsSlice()) {
		return fmt.Errorf("the private address %s is %w", address, errForbidden)
	}
	return nil
}

// A zone is where a name can exist, going by its top-level domain.
type zone int

const (
	public zone = iota
	private
	nowhere
)

func (c *Client) zoneOf(host string) zone {
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	switch host[strings.LastIndexByte(host, '.')+1:] {
	case "localhost", "local", "internal", "arpa":
		return private
	case "example", "invalid", "onion", "alt":
		return nowhere
	case "test":
		if c.config.Resolver == nil {
			return nowhere
		}
	}
	return public
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// httpClients share no connections, so a stranger cannot borrow a trusted one.
// Neither uses a proxy, which would dial on our behalf and unchecked.
func (c *Client) httpClients() (services, strangers *http.Client) {
	direct := newTransport((&net.Dialer{Timeout: c.config.Timeout, Resolver: c.config.Resolver}).DialContext)
	checked := newTransport(c.DialContext)
	guarded := roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.URL.Scheme != "https" && !c.config.AllowPrivate {
			return nil, fmt.Errorf("the scheme %q is %w", r.URL.Scheme, errForbidden)
		}
		return checked.RoundTrip(r)
	})
	trusted := roundTripper(func(r *http.Request) (*http.Response, error) {
		if redirected := r.Response != nil; redirected {
			return guarded(r)
		}
		return direct.RoundTrip(r)
	})
	return &http.Client{Transport: trusted}, &http.Client{Transport: guarded}
}

func newTransport(dial func(context.Context, string, string) (net.Conn, error)) *http.Transport {
	return &http.Transport{
		DialContext:            dial,
		ForceAttemptHTTP2:      true,
		MaxIdleConns:           128,
		MaxIdleConnsPerHost:    serviceWidth,
		IdleConnTimeout:        30 * time.Second,
		TLSHandshakeTimeout:    10 * time.Second,
		MaxResponseHeaderBytes: 64 << 10,
	}
}

const (
	cacheLife    = 5 * time.Minute
	loadTimeout  = 2 * time.Minute
	entryPadding = 512 // an entry's own size, with a usual key or error
)

var errBusy = errors.New("too many look-ups are under way")

type cachePolicy struct {
	bytes       int
	loads       int           // how many may be under way
	keepFailure time.Duration // for errors other than ErrNotFound, which is an answer
}

// A cache loads each key once for all who ask, and keeps the answers for five
// minutes within a budget of bytes. A load outlives callers that stop waiting, so a slow
// answer is there for the next request. A purge also discards a load that is under way.
type cache[K ~string, V any] struct {
	policy cachePolicy
	load   func(context.Context, K) (V, error)
	size   func(V) int

	mu      sync.Mutex
	entries *lru.Cache[K, *entry[V]]
	loads   int
}

type entry[V any] struct {
	loaded  chan struct{}
	value   V
	err     error
	expires time.Time // zero while loading
}

func newCache[K ~string, V any](policy cachePolicy, load func(context.Context, K) (V, error), size func(V) int) *cache[K, V] {
	return &cache[K, V]{policy: policy, load: load, size: size, entries: lru.New[K, *entry[V]](policy.bytes)}
}

// get counts a load against the caller's rate of look-ups. With a ctx that has ended, it gives only what is cached.
func (c *cache[K, V]) get(ctx context.Context, key K) (value V, err error) {
	e, err := c.begin(key, ctx.Err(), false)
	if e == nil && err == nil {
		e, err = c.begin(key, fair.LookUp(ctx), true)
	}
	if err != nil {
		return value, err
	}
	select {
	case <-e.loaded:
	case <-ctx.Done():
	}
	select { // an answer that is there is given even when the time is up
	case <-e.loaded:
		return e.value, e.err
	default:
		return value, ctx.Err()
	}
}

// begin returns the entry of a key. If there is none it returns refusal, or without one starts a load if it may.
func (c *cache[K, V]) begin(key K, refusal error, mayLoad bool) (*entry[V], error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, ok := c.entries.Get(key); ok && (e.expires.IsZero() || time.Now().Before(e.expires)) {
		return e, nil
	}
	if refusal != nil || !mayLoad {
		return nil, refusal
	}
	if c.loads >= c.policy.loads {
		return nil, errBusy
	}
	e := &entry[V]{loaded: make(chan struct{})}
	c.loads++
	c.entries.Add(key, e, 0)
	go func() {
		defer close(e.loaded)
		ctx, cancel := context.WithTimeout(context.Background(), loadTimeout)
		defer cancel()
		e.value, e.err = c.load(ctx, key)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.loads--
		if current, _ := c.entries.Peek(key); current == e { // else it was purged meanwhile
			c.keep(key, e)
		}
	}()
	return e, nil
}

func (c *cache[K, V]) keep(key K, e *entry[V]) {
	life := cacheLife
	if e.err != nil && !errors.Is(e.err, ErrNotFound) {
		life = c.policy.keepFailure
	}
	e.expires = time.Now().Add(life)
	c.entries.Add(key, e, entryPadding+2*len(key)+c.size(e.value))
}

// put replaces whatever is cached or being loaded for key.
func (c *cache[K, V]) put(key K, value V) {
	e := &entry[V]{loaded: make(chan struct{}), value: value}
	close(e.loaded)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keep(key, e)
}

func (c *cache[K, V]) purge(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
}

func textSize[T ~string](texts []T) int {
	const header = 16
	size := header * cap(texts)
	for _, text := range texts {
		size += len(text)
	}
	return size
}
