// Package apitest serves a real node on a real socket, for the tests of an app's routes.
// Accounts and handles are looked up in a simulated network. No product code imports it.
package apitest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"endorsed/api"
	"endorsed/backfill"
	"endorsed/collector"
	"endorsed/internal/network"
	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

// The settings that turn on the admin routes and the notifications.
const (
	AdminToken = "secret"
	ServiceDID = "did:web:index.example"
)

// A Server is the API of every built-in app. It stops with its test.
type Server struct {
	Node *nodetest.Node
	Net  *pdsnet.Net
	t    testing.TB
	url  string
}

// Start serves a node that has a Redis and a network of its own.
func Start(t testing.TB, config node.Config) *Server {
	return serve(t, nodetest.Start(t, config), pdsnet.New(t), network.Config{})
}

// Sibling serves another node on the same Redis and network, which has looked nothing up yet.
// A resolver in config must lead to that network.
func (s *Server) Sibling(config network.Config) *Server {
	return serve(s.t, nodetest.Join(s.t, s.Node.Redis, node.Config{}), s.Net, config)
}

func serve(t testing.TB, n *nodetest.Node, simulated *pdsnet.Net, lookups network.Config) *Server {
	url, _ := Listen(t, Wire(api.Config{AdminToken: AdminToken, ServiceDID: ServiceDID}, n, simulated, lookups))
	return &Server{Node: n, Net: simulated, t: t, url: url}
}

// Wire gives a config a node, every built-in app and a simulated network. Unless it has a stream, it gets a finished replay.
func Wire(config api.Config, n *nodetest.Node, simulated *pdsnet.Net, lookups network.Config) api.Config {
	lookups.PLCURL, lookups.AllowPrivate = simulated.PLC.URL, true
	if lookups.Resolver == nil {
		lookups.Resolver = simulated.Resolver
	}
	config.Node, config.Apps, config.Network = n.Node, nodetest.Apps(), network.New(lookups)
	config.Backfill = &backfill.Runner{
		Node: n, Acquire: func() backfill.Snapshot { return n.Acquire() },
		Network: config.Network, Collections: n.Index.Catalog.Signals(), Choice: n.Index.Catalog.ID,
	}
	if config.Stream == nil {
		config.Stream = func() collector.Status { return collector.Status{State: collector.Done} }
	}
	return config
}

// A watchedListener tells when a server waits for connections, which a request would do at the cost of a token and a count.
type watchedListener struct {
	net.Listener
	accepting func()
}

func (l watchedListener) Accept() (net.Conn, error) {
	l.accepting()
	return l.Listener.Accept()
}

// Listen serves a config on loopback until the test ends, or until shutDown, which may be called again.
// It returns once the server has started, so that building the schema is no part of what a test measures.
func Listen(t testing.TB, config api.Config) (url string, shutDown func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	started, ended := make(chan struct{}), make(chan error)
	go func() {
		ended <- api.Serve(ctx, watchedListener{listener, sync.OnceFunc(func() { close(started) })}, config)
	}()
	select {
	case <-started:
	case err := <-ended:
		cancel()
		t.Fatalf("the server did not start: %v", err)
	}
	shutDown = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Errorf("the server ended with: %v", err)
		}
	})
	t.Cleanup(shutDown)
	return "http://" + listener.Addr().String(), shutDown
}

// Feed hands Jetstream frames to the node, and returns once they are stored.
func (s *Server) Feed(frames ...[]byte) {
	s.t.Helper()
	s.Node.Feed(frames...)
}

// An Answer is a whole response. If none came, its Status is zero and its Body is the error.
type Answer struct {
	Status int
	Header http.Header
	Body   string
	T      testing.TB
}

// Ask sends "METHOD /path", with headers as name and value in turn. Any goroutine may call it.
func (s *Server) Ask(line, body string, headers ...string) Answer {
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	if err != nil {
		return Answer{Body: err.Error(), T: s.t}
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return Answer{Body: err.Error(), T: s.t}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return Answer{Body: err.Error(), T: s.t}
	}
	return Answer{response.StatusCode, response.Header, strings.TrimSpace(string(text)), s.t}
}

// Is expects a 200 with exactly this JSON.
func (a Answer) Is(format string, args ...any) {
	a.T.Helper()
	want := jsontext.Value(fmt.Sprintf(format, args...))
	if err := want.Compact(); err != nil || a.Status != http.StatusOK || a.Body != string(want) {
		a.T.Errorf("got %d %s\nwant    %s (%v)", a.Status, a.Body, want, err)
	}
}

// Says expects a status, and a body that has some text. A refusal must have the usual shape.
func (a Answer) Says(status int, text string) {
	a.T.Helper()
	if a.Status != status || !strings.Contains(a.Body, text) || status >= 400 && !strings.HasPrefix(a.Body, `{"error":`) {
		a.T.Errorf("got %d %.300s, want %d with %q", a.Status, a.Body, status, text)
	}
}

// Decoded expects a 200, and returns its JSON.
func Decoded[T any](a Answer) (value T) {
	a.T.Helper()
	if err := json.Unmarshal([]byte(a.Body), &value); err != nil || a.Status != http.StatusOK {
		a.T.Fatalf("got %d %.300s (%v)", a.Status, a.Body, err)
	}
	return value
}
