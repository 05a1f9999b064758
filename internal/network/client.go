// Package network makes the daemon's HTTP requests and resolves identities.
//
// It promises to be a good client: a few requests at a time to each host, no
// request while a host has asked for a pause, and a bound on every wait, retry,
// body and cache. It also promises to be a safe one: an address that a stranger
// chose, in a DID document, a handle or a redirect, must be public and https.
package network

import (
	"cmp"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/semaphore"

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

// A Client is safe for concurrent use. Share one, since it holds the limits.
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
