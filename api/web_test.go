package api_test

import (
	"encoding/xml"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"endorsed/api"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/pages"
)

func TestTheBadge(t *testing.T) {
	r := endorsedRig(t)
	const line, hostile = "GET /endorsements/badge.svg?subject=", `did:x:</title><script>alert("%s&")</script>`
	r.Feed(endorsing(9, didA, hostile))
	for subject, want := range map[string][]string{
		"https://Fern.example/": {"fern.example: endorsed by 3", "endorsed by", "3"},
		hostile:                 {hostile + ": endorsed by 1", "endorsed by", "1"},
		"did:x:\x00":            {"did:x:\ufffd: endorsed by 0", "endorsed by", "0"},
	} {
		var svg struct {
			Title string   `xml:"title"`
			Texts []string `xml:"g>text"`
		}
		err := xml.Unmarshal([]byte(r.ask(line+url.QueryEscape(subject), "").body), &svg)
		if got := append([]string{svg.Title}, svg.Texts...); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q (%v), want %q", got, err, want)
		}
	}
	r.ask(line, "").says(http.StatusBadRequest, "subject is empty")

	tag := r.ask(line+"moss.example", "").header.Get("ETag")
	held := r.ask(line+"moss.example", "", "If-None-Match", tag)
	held.says(http.StatusNotModified, "")
	if held.header.Get("Cache-Control") != "public, max-age=60" {
		t.Errorf("headers %v", held.header)
	}
	r.Feed(endorsing(10, didB, "moss.example"))
	r.ask(line+"moss.example", "", "If-None-Match", tag).says(http.StatusOK, ">2<")
}

func TestThePagesFilesAreOutsideTheRateLimit(t *testing.T) {
	r := newRig(t, api.Config{RateLimit: api.RateLimit{PerMinute: 1}})
	for _, path := range []string{"/status", "/", "/explorer", "/explorer/", "/graphiql", "/assets/style.css"} {
		r.ask("GET "+path, "").says(http.StatusOK, "")
	}
	r.ask("GET /status", "").says(http.StatusTooManyRequests, "a minute")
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
		if got := r.ask("GET "+path, ""); got.status != http.StatusOK || got.header.Get("Content-Security-Policy") != pages.Policy {
			t.Errorf("%s gave %d %v", path, got.status, got.header)
		}
	}
	for _, name := range []string{"", "absent.js", "../web.go", "..%2Fweb.go"} {
		r.ask("GET /assets/"+name, "").says(http.StatusNotFound, "NotFound")
	}
}
