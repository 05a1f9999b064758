package browser_test

import (
	"strings"
	"testing"

	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// refuseTheCDN fails its files inside the browser, before anything is dialled. The channel has their addresses.
func (b *tab) refuseTheCDN() <-chan string {
	paused, asked := chromedp.Events(b.ctx, fetch.RequestPaused), make(chan string, 16)
	_, err := chromedp.Call(b.ctx, fetch.Enable, fetch.EnableParams{Patterns: []*fetch.RequestPattern{{URLPattern: "https://*"}}})
	testkit.Must(b.t, err)
	go func() {
		for event, err := range paused {
			if err != nil {
				return
			}
			asked <- event.Request.URL
			_, _ = chromedp.Call(b.ctx, fetch.FailRequest, fetch.FailRequestParams{RequestID: event.RequestID, ErrorReason: "Aborted"})
		}
	}()
	return asked
}

func TestGraphiQLsPolicyLetsItLoadQueryAndSubscribe(t *testing.T) {
	b := newTab(t)
	d, stream := serveLive(t, endorse(simnet.DID(1), "fern.example"))
	asked := b.refuseTheCDN()
	// These stand in for the CDN's files, and keep the url and subscriptionUrl that the page hands to GraphiQL.
	_, err := chromedp.Call(b.ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: `
		window.GraphiQL = {createFetcher: (addresses) => addresses};
		window.React = {createElement: (_, {fetcher}) => fetcher};
		window.ReactDOM = {createRoot: () => ({render: (addresses) => Object.assign(window, addresses)})};`})
	testkit.Must(t, err)
	b.open(d.URL + "/graphiql")
	if len(asked) < 4 {
		t.Errorf("the policy let the page ask for %d files", len(asked))
	}

	eval[bool](b, `window.heard = "";
		fetch(url + "?query={__typename}").then((r) => r.text()).then((text) => window.answer = text.trim());
		const socket = new WebSocket(subscriptionUrl, "graphql-transport-ws");
		const send = (id, query) => socket.send(JSON.stringify({type: "subscribe", id, payload: {query}}));
		socket.onopen = () => {
			socket.send('{"type":"connection_init"}');
			send("events", "subscription { recordEvents { did } }");
			send("started", "{ __typename }");
		};
		socket.onmessage = ({data}) => heard += data;
		true`)
	b.is("window.answer", `{"data":{"__typename":"Query"}}`)
	b.is(`heard.includes("started")`, "true")
	stream.Append(endorse(simnet.DID(2), "fern.example"))
	b.is(`heard.includes("`+simnet.DID(2)+`")`, "true")
	for _, complaint := range b.console() {
		if strings.Contains(complaint, "Content Security Policy") {
			t.Error(complaint)
		}
	}
}

func TestGraphiQLSaysWhenItsCDNIsAway(t *testing.T) {
	b := newTab(t)
	b.refuseTheCDN()
	b.open(serveExample(t).URL + "/graphiql")
	b.shows("#notice", "could not be loaded")
	b.press("#notice a")
	b.shows("#result", "OK")
}
