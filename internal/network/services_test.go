package network

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

// answering serves a reply to each request whose URI ends in its key, and refuses the others.
func answering(replies map[string]string) pdsnet.Hook {
	return func(w http.ResponseWriter, r *http.Request) bool {
		for end, reply := range replies {
			if strings.HasSuffix(r.RequestURI, end) {
				return pdsnet.Reply("", http.StatusOK, reply)(w, r)
			}
		}
		return pdsnet.Reply("", http.StatusBadRequest, `{"error":"InvalidRequest"}`)(w, r)
	}
}

func TestOnlyAPDSInTheRelaysPlaceIsAskedForAllItsAccounts(t *testing.T) {
	c, n, _ := setup(t)
	replies := map[string]string{
		"listRepos?limit=1000":          `{"repos":[{"did":"did:web:a.example"}],"cursor":"a"}`,
		"listRepos?cursor=a&limit=1000": `{"repos":[{"did":"did:web:b.example"}]}`,
	}
	n.Relay.Intercept(answering(replies))
	_, err := c.Authors(t.Context(), notes)
	wantError(t, err, "InvalidRequest")

	replies["describeServer?"] = `{"availableUserDomains":[]}`
	n.Relay.Intercept(answering(replies))
	authors, err := c.Authors(t.Context(), notes)
	testkit.Must(t, err)
	testkit.Equal(t, "authors", authors, []syntax.DID{"did:web:a.example", "did:web:b.example"})
}

func TestALocalHandleIsCheckedWithThePDSInTheRelaysPlace(t *testing.T) {
	c, n, pds := setup(t, noSlingshot, func(c *Config) { c.Resolver = nil })
	alice, claimant := n.NewAccount(pds, "alice.test"), n.NewAccount(pds, "other.test")
	claimant.ClaimHandle("alice.test")
	n.Relay.Intercept(answering(map[string]string{"resolveHandle?handle=alice.test": `{"did":"` + string(alice.DID) + `"}`}))
	for did, want := range map[syntax.DID]syntax.Handle{alice.DID: "alice.test", claimant.DID: ""} {
		account, err := c.ResolveFresh(t.Context(), did)
		testkit.Must(t, err)
		testkit.Equal(t, "handle", account.Handle, want)
	}
	_, err := c.Resolve(t.Context(), "nobody.test")
	testkit.Equal(t, "an unknown handle is not found", errors.Is(err, ErrNotFound), true)

	c.config.AllowPrivate = false
	_, err = c.namedBy(t.Context(), "alice.test")
	testkit.Equal(t, "nor is any on a public network", errors.Is(err, ErrNotFound), true)
}
