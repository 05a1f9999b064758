package network

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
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

func TestCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var loads atomic.Int64
		c := newCache(cachePolicy{bytes: 10 * entryPadding, loads: 2}, func(_ context.Context, key string) (int64, error) {
			n := loads.Add(1)
			time.Sleep(time.Second)
			return n, map[string]error{"none": ErrNotFound, "down": errors.New("down")}[key]
		}, func(int64) int { return 0 })
		get := func(key string) int64 {
			value, _ := c.get(t.Context(), key)
			return value
		}
		impatient := func(key string) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			_, err := c.get(ctx, key)
			return err
		}

		wantError(t, impatient("a"), "deadline")
		first := get("a")
		if first != 1 || get("a") != 1 {
			t.Error("a load was not shared, or ended with its first caller")
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		for range 20 {
			if _, err := c.get(ended, "a"); err != nil {
				t.Errorf("a cached answer, once the time is up: %v", err)
			}
		}
		time.Sleep(cacheLife)
		if get("a") == first {
			t.Error("an answer outlived five minutes")
		}
		if none, down := get("none"), get("down"); get("none") != none || get("down") == down {
			t.Error("want a definite no kept and a failure forgotten")
		}

		_ = impatient("b")
		stale := loads.Load()
		c.purge("b")
		time.Sleep(time.Minute)
		if get("b") == stale {
			t.Error("a load from before the purge was kept")
		}

		_, _ = impatient("c"), impatient("d")
		if err := impatient("e"); !errors.Is(err, errBusy) {
			t.Errorf("a third load: %v", err)
		}
		time.Sleep(time.Minute)
		for i := range 100 {
			get(fmt.Sprint(i))
		}
		if got := c.entries.Len(); got != 9 {
			t.Errorf("%d entries are kept, and 9 fit", got)
		}
	})
}
