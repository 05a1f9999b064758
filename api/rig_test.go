package api_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"endorsed/api"
	"endorsed/internal/network"
	"endorsed/internal/node"
	"endorsed/internal/testing/apitest"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
)

const endorsements = "fund.at.graph.endorse"

var second = apitest.Second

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
	config = apitest.Wire(config, n, r.net, network.Config{})
	for _, change := range adjust {
		change(&config)
	}
	r.url, r.shutDown = apitest.Listen(t, config)
	return r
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

func (r *rig) ask(line, body string, headers ...string) apitest.Answer {
	r.t.Helper()
	response := r.open(line, body, headers...)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		r.t.Fatal(err)
	}
	return apitest.Answer{T: r.t, Status: response.StatusCode, Header: response.Header, Body: strings.TrimSpace(string(text))}
}
