package network

import (
	"errors"
	"net/http"
	"net/url"
	"testing"
)

func TestCheckPublic(t *testing.T) {
	for address, want := range map[string]bool{
		"93.184.216.34:443": true, "93.184.216.34:8443": true, "[2606:2800::1]:443": true,
		"127.0.0.1:443": false, "10.1.2.3:443": false, "169.254.1.1:443": false, "100.64.0.1:443": false, "0.0.0.0:443": false,
		"[::1]:443": false, "[::ffff:10.0.0.1]:443": false, "[fdaa::3]:443": false, "[fe80::1%eth0]:443": false, "junk": false,
	} {
		if got := checkPublic(address) == nil; got != want {
			t.Errorf("%s: allowed is %v, want %v", address, got, want)
		}
	}
}

func TestStrangersCannotSendUsToAPrivateAddress(t *testing.T) {
	c, n, pds := setup(t, guarded, noSlingshot)
	account := resolved(t, c, n.NewAccount(pds, "a.test")) // the operator's own PLC may be private
	address, _ := url.Parse(pds.URL)
	ctx := t.Context()

	attempts := map[string]error{}
	for _, account.PDS = range []string{pds.URL, "https://" + address.Host, "https://localhost:" + address.Port(), n.PLC.URL} {
		_, attempts[account.PDS] = c.Repo(account).Head(ctx)
	}
	_, attempts["dial"] = c.DialContext(ctx, "tcp", address.Host)
	_, attempts["did:web"] = c.Directory().LookupDID(ctx, n.NewWebAccount(pds, "w.test").DID)
	for _, target := range []string{pds.URL, "https://" + address.Host} {
		n.Relay.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			http.Redirect(w, r, target, http.StatusFound)
			return true
		})
		_, attempts["redirect to "+target] = c.Authors(ctx, notes)
	}
	for name, err := range attempts {
		if !errors.Is(err, errForbidden) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if got := pds.Requests(""); got != 0 {
		t.Errorf("the private host got %d requests", got)
	}
}

func TestReservedNamesAreNotLookedUp(t *testing.T) {
	for host, want := range map[string]zone{"a.test": nowhere, "A.EXAMPLE.": nowhere, "a.invalid": nowhere, "a.local": private, "localhost": private, "example.org": public} {
		if got := New(Config{}).zoneOf(host); got != want {
			t.Errorf("%s is in zone %d, want %d", host, got, want)
		}
	}
	c, n, _ := setup(t, noSlingshot)
	n.BreakDNS(true) // so that asking would give another error
	if _, err := c.Resolve(t.Context(), "a.example"); !errors.Is(err, ErrNotFound) {
		t.Errorf("a handle: %v", err)
	}
	if _, err := c.Resolve(t.Context(), "did:web:a.example"); !errors.Is(err, ErrNotFound) {
		t.Errorf("a did:web: %v", err)
	}
}
