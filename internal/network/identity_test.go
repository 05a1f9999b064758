package network

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/net/dns/dnsmessage"

	"endorsed/internal/record"
	"endorsed/internal/testing/simnet/pdsnet"
)

func resolved(t *testing.T, c *Client, a *pdsnet.Account) Account {
	t.Helper()
	account, err := c.Resolve(t.Context(), a.DID.AtIdentifier())
	if err != nil {
		t.Fatal(err)
	}
	return account
}

func accountAt(a *pdsnet.Account, handle syntax.Handle, pds *pdsnet.Server) Account {
	return Account{DID: a.DID, Identity: record.Identity{Handle: handle, PDS: pds.URL}}
}

func TestResolveFallsBackOnAnyFailureOfSlingshot(t *testing.T) {
	for name, hook := range map[string]pdsnet.Hook{
		"working":      nil,
		"400":          pdsnet.Reply("", 400, `{"error":"InvalidRequest"}`),
		"429":          pdsnet.Reply("", 429, ``),
		"502":          pdsnet.Reply("", 502, `<html>`),
		"junk":         pdsnet.Reply("", 200, `<html>`),
		"empty":        pdsnet.Reply("", 200, `{}`),
		"someone else": pdsnet.Reply("", 200, `{"did":"did:plc:other","handle":"other.test","pds":"https://pds.test"}`),
	} {
		t.Run(name, func(t *testing.T) {
			c, n, pds := setup(t)
			n.Slingshot.Intercept(hook)
			for handle, a := range map[syntax.Handle]*pdsnet.Account{"A.test": n.NewAccount(pds, "a.test"), "w.test": n.NewWebAccount(pds, "w.test")} {
				for _, id := range []syntax.AtIdentifier{a.DID.AtIdentifier(), handle.AtIdentifier()} {
					if got, err := c.Resolve(t.Context(), id); err != nil || got != accountAt(a, handle.Normalize(), pds) {
						t.Errorf("%s: got %+v, %v", id, got, err)
					}
				}
			}
			if asked := n.PLC.Requests("") > 0; asked != (hook != nil) {
				t.Errorf("PLC got %d requests", n.PLC.Requests(""))
			}
		})
	}
}

func TestAHandleMustHoldBothWays(t *testing.T) {
	for name, config := range map[string]func(*Config){"Slingshot": func(*Config) {}, "direct": noSlingshot} {
		t.Run(name, func(t *testing.T) {
			c, n, pds := setup(t, config)
			alice, thief, lost := n.NewAccount(pds, "alice.test"), n.NewAccount(pds, "thief.test"), n.NewAccount(pds, "lost.test")
			thief.ClaimHandle("alice.test")
			lost.ClaimHandle("nowhere.test")
			for _, a := range []*pdsnet.Account{thief, lost} {
				if got := resolved(t, c, a); got != accountAt(a, "", pds) {
					t.Errorf("got %+v, want no handle", got)
				}
			}
			for subject, want := range map[string][]string{
				"alice.test": {string(alice.DID)}, string(alice.DID): {"alice.test"},
				"thief.test": nil, string(thief.DID): nil, "nowhere.test": nil, "did:plc:unknown": nil, "did:key:z6": nil, "not a name": nil,
			} {
				if got, err := c.Aliases(t.Context(), subject); err != nil || !slices.Equal(got, want) {
					t.Errorf("aliases of %s: got %q, %v; want %q", subject, got, err, want)
				}
				asked := n.PLC.Requests("") + n.Slingshot.Requests("")
				_, _ = c.Aliases(t.Context(), subject)
				if n.PLC.Requests("")+n.Slingshot.Requests("") != asked {
					t.Errorf("aliases of %s were not cached", subject)
				}
			}
		})
	}
}

func TestAHandleCanBeProvedByItsWebServer(t *testing.T) {
	c, n, pds := setup(t, noSlingshot)
	a := n.NewAccount(pds, "a.test")
	a.ClaimHandle("web.test")
	// No test may own port 443, so the handle's requests are turned to a stand-in.
	web, transport := n.NewPDS(), c.strangers.Transport
	c.strangers.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.URL.String() == "https://web.test/.well-known/atproto-did" {
			r, _ = http.NewRequestWithContext(r.Context(), http.MethodGet, web.URL, nil)
		}
		return transport.RoundTrip(r)
	})
	for _, test := range []struct {
		hook              pdsnet.Hook
		handle, unchecked syntax.Handle
	}{
		{pdsnet.Reply("", 200, string(a.DID)+"\n"), "web.test", ""},
		{pdsnet.Reply("", 200, "did:plc:other"), "", ""},
		{pdsnet.Reply("", 200, "<html>"), "", ""},
		{pdsnet.Reply("", 404, ""), "", ""},
		{pdsnet.Reply("", 502, ""), "", "web.test"},
	} {
		web.Intercept(test.hook)
		if got, err := c.ResolveFresh(t.Context(), a.DID); err != nil || got.Handle != test.handle || got.Unchecked != test.unchecked {
			t.Errorf("got %+v, %v; want handle %q, unchecked %q", got, err, test.handle, test.unchecked)
		}
	}
}

func TestAFailureToCheckKeepsOnlyAHandleThatIsStillClaimed(t *testing.T) {
	c, n, pds := setup(t, noSlingshot)
	a := n.NewAccount(pds, "a.test")
	n.BreakDNS(true)
	account := resolved(t, c, a)
	for stored, want := range map[syntax.Handle]syntax.Handle{"a.test": "a.test", "old.test": "", "": ""} {
		if got := account.Over(record.Identity{Handle: stored}); got != (record.Identity{Handle: want, PDS: pds.URL}) {
			t.Errorf("over %q: got %+v", stored, got)
		}
	}
	for _, subject := range []string{"a.test", string(a.DID)} {
		if _, err := c.Aliases(t.Context(), subject); err == nil {
			t.Errorf("aliases of %s: an outage passed for an answer", subject)
		}
	}
}

func TestResolveFreshSeesPastSlingshotAndTheCache(t *testing.T) {
	c, n, old := setup(t)
	a, home := n.NewAccount(old, "a.test"), n.NewPDS()
	n.FreezeSlingshot()
	a.MoveTo(home)
	a.SetHandle("b.test")
	if got := resolved(t, c, a); got != accountAt(a, "a.test", old) {
		t.Fatalf("Slingshot is not stale: %+v", got)
	}
	want := accountAt(a, "b.test", home)
	if got, err := c.ResolveFresh(t.Context(), a.DID); err != nil || got != want || resolved(t, c, a) != want {
		t.Errorf("got %+v, %v, and then %+v", got, err, resolved(t, c, a))
	}
}

func TestWithoutPLCOnlySlingshotResolves(t *testing.T) {
	c, n, pds := setup(t, func(c *Config) { c.PLCURL = "" })
	a := n.NewAccount(pds, "a.test")
	resolved(t, c, a)
	a.SetHandle("b.test")
	if got, err := c.ResolveFresh(t.Context(), a.DID); err != nil || got.Handle != "b.test" {
		t.Errorf("got %+v, %v", got, err)
	}
	_, err := c.Directory().LookupDID(t.Context(), a.DID)
	wantError(t, err, "no PLC directory")
}

func TestDirectoryServesKeysFromTheSource(t *testing.T) {
	c, n, pds := setup(t)
	a, dir, ctx := n.NewAccount(pds, "a.test"), c.Directory(), t.Context()
	current := func() bool {
		doc, err := dir.Lookup(ctx, a.DID.AtIdentifier())
		if err != nil {
			t.Fatal(err)
		}
		got, _ := doc.PublicKey()
		want, _ := a.Key().PublicKey()
		return want.Equal(got)
	}
	if !current() {
		t.Error("got the wrong key")
	}
	a.RotateKey()
	if current() {
		t.Error("the document was not cached")
	}
	_ = dir.Purge(ctx, a.DID.AtIdentifier())
	if !current() {
		t.Error("the document was not purged")
	}
	if doc, err := dir.Lookup(ctx, "A.test"); err != nil || doc.DID != a.DID || doc.Handle != "a.test" {
		t.Errorf("by handle: got %+v, %v", doc, err)
	}
	for _, did := range []syntax.DID{"did:plc:unknown", "did:web:a.test:path", "did:web:a.test%2Fpath", "did:web:localhost%3A1%2Fpath"} {
		if _, err := dir.LookupDID(ctx, did); !errors.Is(err, identity.ErrDIDNotFound) {
			t.Errorf("%s: got %v", did, err)
		}
	}
	n.PLC.Intercept(pdsnet.Reply("", 200, `{"id":"did:plc:other"}`))
	_, err := dir.LookupDID(ctx, "did:plc:asked")
	wantError(t, err, `that of "did:plc:other"`)
	if got := n.Slingshot.Requests(""); got != 0 {
		t.Errorf("Slingshot got %d requests", got)
	}
}

func TestOrigin(t *testing.T) {
	for endpoint, want := range map[string]string{
		"https://PDS.test/": "https://pds.test", "https://user:pw@pds.test:8443/admin?x=#": "https://pds.test:8443",
		"file:///etc/hosts": "", "pds.test": "", "https://:443": "", "": "",
	} {
		if got := origin(endpoint); got != want {
			t.Errorf("%q: got %q, want %q", endpoint, got, want)
		}
	}
}

// txtResolver answers every question with the same TXT records, through a pipe.
func txtResolver(records []string) *net.Resolver {
	serve := func(conn net.Conn) {
		defer conn.Close()
		packet := make([]byte, 1500)
		size, _ := conn.Read(packet)
		var message dnsmessage.Message
		if size < 2 || message.Unpack(packet[2:size]) != nil {
			return
		}
		message.Response, message.Authoritative = true, true
		for _, text := range records {
			header := dnsmessage.ResourceHeader{Name: message.Questions[0].Name, Class: dnsmessage.ClassINET}
			message.Answers = append(message.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.TXTResource{TXT: []string{text}}})
		}
		reply, _ := message.Pack()
		_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
	}
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		go serve(theirs)
		return ours, nil
	}}
}

func TestAHandleNamesOneDIDOrDefinitelyNone(t *testing.T) {
	for records, want := range map[string]syntax.DID{
		"did=did:plc:a":                       "did:plc:a",
		"did=did:plc:a did=did:plc:a":         "did:plc:a",
		"did=junk did:plc:b did=did:plc:a x=": "did:plc:a",
		"did=did:plc:a did=did:plc:b":         "",
		"did=junk":                            "",
	} {
		c := New(Config{Resolver: txtResolver(strings.Fields(records))})
		c.strangers.Transport = roundTripper(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusForbidden, Body: io.NopCloser(strings.NewReader("parked"))}, nil
		})
		got, err := c.namedBy(t.Context(), "a.test")
		if got != want || errors.Is(err, ErrNotFound) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", records, got, err, want)
		}
	}
}
