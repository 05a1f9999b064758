package browser_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"endorsed/internal/testing/simnet"
)

const hostile = `</title><img src=x onerror=alert(1)><script>alert(2)</script>'&amp;`

// hasNoInjection looks for the elements that hostile would make.
func (b *tab) hasNoInjection() {
	b.t.Helper()
	b.isSound()
	if eval[bool](b, `!!document.querySelector("[onerror], script:not([src])")`) {
		b.t.Error("users' text became markup")
	}
}

func TestUsersTextStaysText(t *testing.T) {
	b := newTab(t)
	viewer, friend, subject := simnet.DID(1), simnet.DID(2), "did:x:"+hostile+strings.Repeat("w", 300)
	name := hostile[:36] + strings.Repeat("W", 28)
	d := serveFrames(t, named(viewer, name), named(friend, "2"+name[:60]), badge(viewer), award(viewer, friend),
		[]byte(hostile), write(viewer, endorsements, "k", `"subject":%q`, subject))

	b.device(375, "light")
	b.open(d.URL + "/?subject=" + url.QueryEscape(subject))
	b.shows("#top", subject)
	b.shows("#endorsers", subject, name)
	b.shows("#closure", name+" reaches", "2"+name[:60])
	b.shows("#skipped", "malformed_frame1")
	b.hasNoInjection()
	b.enter("[name=viewer]", hostile+"\n")
	b.shows("#closure", hostile)
	b.hasNoInjection()

	b.open(d.URL + "/explorer")
	b.pick("examples", endorsements)
	b.shows("#result", subject)
	b.hasNoInjection()
	b.open(d.URL + "/explorer#query=" + url.QueryEscape(`{ a(b: 1 "`+hostile+`") }`))
	b.shows("#result", "1 error")
	b.hasNoInjection()
	b.open(d.URL + "/endorsements/badge.svg?subject=" + url.QueryEscape(subject))
	b.shows("title", subject+": endorsed by 1")
	if eval[bool](b, `!!document.querySelector("img, script")`) {
		t.Error("the subject became markup in the badge")
	}
}

// The daemon lets no markup into a handle or a skip's cause, so a proxy puts it there, and in the errors.
func TestThePageTrustsNoReply(t *testing.T) {
	b := newTab(t)
	proxy := proxyTo(t, serveExample(t))
	proxy.ModifyResponse = func(response *http.Response) error {
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		text := strings.NewReplacer(
			`"handle":null`, `"handle":"handle`+hostile+`"`, `"skipped":{}`, `"skipped":{"cause`+hostile+`":1}`,
			`"state":"done"`, `"state":"connecting","lastError":"stream`+hostile+`"`, `"owed":`, `"lastError":"backfill`+hostile+`","owed":`,
			`"head":`, `"since":"2026-01-01T00:00:00Z","reason":"store`+hostile+`","head":`,
			`"readOnly":`, `"labelers":{"did":{"state":"connected","events":1,"note":"labeler`+hostile+`"}},"readOnly":`,
		).Replace(string(body))
		response.Body = io.NopCloser(strings.NewReader(text))
		response.Header.Del("Content-Length")
		return err
	}
	server := httptest.NewServer(proxy)
	defer server.Close()

	b.device(375, "dark")
	b.open(server.URL)
	b.shows("#endorsers", "handle"+hostile)
	b.shows("#skipped", "cause"+hostile)
	b.shows("#sources", "stream"+hostile, "backfill"+hostile, "labeler"+hostile)
	b.shows("#alert", "store"+hostile)
	b.hasNoInjection()

	// The policy is the second line of defence. This also shows that the console is heard.
	if eval[bool](b, `try { document.body.innerHTML = "<b>"; true } catch { false }`) || b.console() == nil {
		t.Error("the policy let a script write markup")
	}
}
