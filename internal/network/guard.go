package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"github.com/bluesky-social/indigo/util/ssrf"
)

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
