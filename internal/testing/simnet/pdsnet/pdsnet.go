// Package pdsnet stands in for the request side of the network: a PLC directory,
// Slingshot, a relay, DNS and any number of PDSes, all on loopback sockets.
//
// They keep the quirks of the real ones, and each can be slowed, broken and
// counted. The package imports no product code. All of it is safe for concurrent use.
package pdsnet

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// A Net is one simulated network. It ends with the test.
type Net struct {
	PLC, Slingshot, Relay *Server
	// Resolver knows the accounts' handles and no other name.
	Resolver *net.Resolver

	t     testing.TB
	clock *syntax.TIDClock

	mu       sync.Mutex
	accounts map[string]*Account // by DID
	handles  map[string]string   // the DID that each names
	frozen   map[string]miniDoc  // what Slingshot remembers, by DID and by handle
	dnsDown  bool
}

// New starts a network without any PDS.
func New(t testing.TB) *Net {
	n := &Net{t: t, clock: syntax.NewTIDClock(0), accounts: map[string]*Account{}, handles: map[string]string{}}
	n.PLC, n.Slingshot, n.Relay = n.serve(n.plc), n.serve(n.slingshot), n.serve(n.relay)
	n.Resolver = n.serveDNS()
	return n
}

// Flags returns the daemon's flags for this network. The daemon cannot be given
// Resolver, so give its accounts handles under .test, which it never looks up.
func (n *Net) Flags() []string {
	return []string{"--plc-url=" + n.PLC.URL, "--slingshot-url=" + n.Slingshot.URL, "--relay-url=" + n.Relay.URL, "--allow-private-network"}
}

// A Server is one host.
type Server struct {
	URL string

	mu       sync.Mutex
	latency  time.Duration
	hook     Hook
	requests map[string]int
}

// A Hook sees a request before the server does, and reports whether it has
// answered it. It may block, and may change the network.
type Hook func(w http.ResponseWriter, r *http.Request) (answered bool)

// Intercept replaces the server's hook. Nil removes it.
func (s *Server) Intercept(hook Hook) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

// Reply is a hook that gives one answer to a Method, or to all for "".
func Reply(method string, status int, body string) Hook {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if method != "" && Method(r) != method {
			return false
		}
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
		return true
	}
}

// Hang is a hook that never answers.
func Hang(_ http.ResponseWriter, r *http.Request) bool {
	<-r.Context().Done()
	return true
}

// SetLatency delays every reply.
func (s *Server) SetLatency(latency time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latency = latency
}

// Requests counts the requests so far for a Method, or for all with "".
func (s *Server) Requests(method string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[method]
}

// Method is the last part of a request's XRPC method, such as "listRecords".
func Method(r *http.Request) string {
	return r.URL.Path[strings.LastIndexByte(r.URL.Path, '.')+1:]
}

type object = map[string]any

// A handler runs with the network locked.
type handler func(*http.Request) (status int, body any)

func refuse(name, message string) (int, any) {
	return http.StatusBadRequest, object{"error": name, "message": message}
}

func notImplemented() (int, any) {
	return http.StatusNotImplemented, object{"error": "MethodNotImplemented", "message": "Method Not Implemented"}
}

func (n *Net) serve(handle handler) *Server {
	s := &Server{requests: map[string]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests[""]++
		s.requests[Method(r)]++
		latency, hook := s.latency, s.hook
		s.mu.Unlock()
		time.Sleep(latency)
		w.Header().Set("Content-Type", "application/json")
		if hook != nil && hook(w, r) {
			return
		}
		n.mu.Lock()
		status, body := handle(r)
		n.mu.Unlock()
		w.WriteHeader(status)
		encoder := json.NewEncoder(w)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(body) // the client may have left
	}))
	n.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}
