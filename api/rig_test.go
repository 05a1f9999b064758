package api_test

import (
	"context"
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
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
)

const endorsements = "fund.at.graph.endorse"

func second(n int) int64 { return 1_767_225_600_000_000 + int64(n)*1e6 }

func endorsing(n int, did, subject string) []byte {
	return simnet.Create(second(n), did, endorsements, fmt.Sprint("k", n), fmt.Sprintf(`{"subject":%q}`, subject))
}

// A rig is the API on a real socket, over a real node and a stand-in network.
type rig struct {
	*nodetest.Node
	t   testing.TB
	net *pdsnet.Net
	url string
	// shutDown ends the server, and may be called again.
	shutDown func()
}

func newRig(t testing.TB, config api.Config) *rig {
	return serveRig(t, nodetest.Start(t, node.Config{}), config)
}

// restart returns another rig on the same Redis.
func (r *rig) restart(config api.Config) *rig {
	return serveRig(r.t, nodetest.Join(r.t, r.Redis, node.Config{}), config)
}

func serveRig(t testing.TB, n *nodetest.Node, config api.Config, adjust ...func(*api.Config)) *rig {
	r := &rig{Node: n, t: t, net: pdsnet.New(t)}
	config.Node, config.Apps = r.Node.Node, nodetest.Apps()
	config.Network = network.New(network.Config{PLCURL: r.net.PLC.URL, AllowPrivate: true, Resolver: r.net.Resolver})
	config.Backfill = &backfill.Runner{Node: r.Node, Acquire: func() backfill.Snapshot { return r.Acquire() },
		Network: config.Network, Collections: r.Index.Catalog.Signals(), Choice: r.Index.Catalog.ID}
	if config.Stream == nil {
		config.Stream = func() collector.Status { return collector.Status{State: collector.Done} }
	}
	for _, change := range adjust {
		change(&config)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r.url = "http://" + listener.Addr().String()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- api.Serve(ctx, listener, config) }()
	r.shutDown = sync.OnceFunc(func() {
		cancel()
		if <-ended != nil {
			t.Error("the server ended with an error")
		}
	})
	t.Cleanup(r.shutDown)
	return r
}

type answer struct {
	t      testing.TB
	status int
	header http.Header
	body   string
}

// open sends "METHOD /path", with headers as name and value in turn.
func (r *rig) open(line, body string, headers ...string) *http.Response {
	r.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.url+path, strings.NewReader(body))
	if err != nil {
		r.t.Fatal(err)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	return response
}

func (r *rig) ask(line, body string, headers ...string) answer {
	r.t.Helper()
	response := r.open(line, body, headers...)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		r.t.Fatal(err)
	}
	return answer{r.t, response.StatusCode, response.Header, strings.TrimSpace(string(text))}
}

// is expects a 200 with exactly this JSON.
func (a answer) is(format string, args ...any) {
	a.t.Helper()
	want := jsontext.Value(fmt.Sprintf(format, args...))
	if err := want.Compact(); err != nil || a.status != http.StatusOK || a.body != string(want) {
		a.t.Errorf("got %d %s\nwant    %s (%v)", a.status, a.body, want, err)
	}
}

// says expects a status, and a body that holds some text.
func (a answer) says(status int, text string) {
	a.t.Helper()
	if a.status != status || !strings.Contains(a.body, text) || status >= 400 && !strings.HasPrefix(a.body, `{"error":`) {
		a.t.Errorf("got %d %.300s, want %d with %q", a.status, a.body, status, text)
	}
}
