package api_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"endorsed/api"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/pages"
)

func TestThePagesFilesAreOutsideTheRateLimit(t *testing.T) {
	r := newRig(t, api.Config{RateLimit: api.RateLimit{PerMinute: 1}})
	for _, path := range []string{"/status", "/", "/explorer", "/explorer/", "/graphiql", "/assets/style.css"} {
		r.ask("GET "+path, "").Says(http.StatusOK, "")
	}
	r.ask("GET /status", "").Says(http.StatusTooManyRequests, "a minute")
}

func TestGraphiQLMaySubscribeWhereItQueries(t *testing.T) {
	r := newRig(t, api.Config{})
	dialer := websocket.Dialer{Subprotocols: []string{"graphql-transport-ws"}}
	conn, _, err := dialer.Dial("ws"+strings.TrimPrefix(r.url, "http")+"/graphql", nil) //nolint:bodyclose // it has none to close
	testkit.Must(t, err)
	defer conn.Close()
	c := &client{conn, t}
	c.say(initMessage)
	c.hears(`{"type":"connection_ack"}`)
}

func TestThePagesAreServedUnderAPolicy(t *testing.T) {
	r := newRig(t, api.Config{})
	for _, path := range []string{"/", "/explorer", "/explorer/", "/assets/status.js", "/endorsements/badge.svg?subject=a"} {
		if got := r.ask("GET "+path, ""); got.Status != http.StatusOK || got.Header.Get("Content-Security-Policy") != pages.Policy {
			t.Errorf("%s gave %d %v", path, got.Status, got.Header)
		}
	}
	for _, name := range []string{"", "absent.js", "../web.go", "..%2Fweb.go"} {
		r.ask("GET /assets/"+name, "").Says(http.StatusNotFound, "NotFound")
	}
}
