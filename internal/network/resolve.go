package network

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// An Account is a resolved identity. Its PDS is empty if it names no usable one.
type Account struct {
	DID syntax.DID
	record.Identity
	// Unchecked is the handle that the DID claims, when a passing failure kept
	// it from being either verified or refuted.
	Unchecked syntax.Handle
}

// Over returns the identity to store in place of stored. A handle that was
// verified before and is still claimed survives a failure to check it.
func (a Account) Over(stored record.Identity) record.Identity {
	if a.Unchecked != "" && a.Unchecked == stored.Handle {
		return record.Identity{Handle: stored.Handle, PDS: a.PDS}
	}
	return a.Identity
}

// Resolve finds the account of a DID or handle, from Slingshot if it can and
// else from the source. The answer may be stale, as Slingshot's can be by hours.
func (c *Client) Resolve(ctx context.Context, id syntax.AtIdentifier) (Account, error) {
	return c.accounts.get(ctx, id.Normalize())
}

// ResolveFresh goes past every cache to the source, and renews the caches.
// Slingshot stands in for the source only where PLC is off.
func (c *Client) ResolveFresh(ctx context.Context, did syntax.DID) (Account, error) {
	id := did.AtIdentifier()
	c.documents.purge(did)
	c.accounts.purge(id)
	c.aliases.purge(id)
	account, err := c.fromSource(ctx, id)
	if errors.Is(err, errPLCOff) && c.config.SlingshotURL != "" {
		account, err = c.askSlingshot(ctx, id)
	}
	if err == nil {
		c.accounts.put(id, account)
		c.ForgetHandle(account.Handle)
	}
	return account, err
}

// Gone reports whether an error from ResolveFresh means that a DID does not exist. A did:web is
// ended by removing its document. A did:plc takes PLC's own word, and never a proxy's 404.
func Gone(did syntax.DID, err error) bool {
	refusal, refused := errors.AsType[*Refusal](err)
	if did.Method() != "plc" || !refused {
		return errors.Is(err, ErrNotFound)
	}
	return errors.Is(err, ErrNotFound) && (refusal.Status == http.StatusGone || strings.HasPrefix(refusal.Message, "DID not"))
}

// Tombstoned reports whether a DID is Gone because PLC has ended it. PLC forgets none, so one that it has resolved counts too.
func Tombstoned(did syntax.DID, err error, resolvedBefore bool) bool {
	refusal, refused := errors.AsType[*Refusal](err)
	return refused && did.Method() == "plc" && Gone(did, err) && (resolvedBefore || !strings.HasPrefix(refusal.Message, "DID not registered"))
}

// ForgetHandle drops what is cached about a handle that has changed hands.
func (c *Client) ForgetHandle(handle syntax.Handle) {
	c.accounts.purge(handle.AtIdentifier())
	c.aliases.purge(handle.AtIdentifier())
}

func (c *Client) resolve(ctx context.Context, id syntax.AtIdentifier) (Account, error) {
	account, slingshotErr := c.askSlingshot(ctx, id)
	if slingshotErr == nil {
		return account, nil
	}
	account, err := c.fromSource(ctx, id)
	if errors.Is(err, errPLCOff) {
		err = fmt.Errorf("%w, and %w", err, slingshotErr)
	}
	return account, err
}

// fromSource gives an account a handle only if each names the other.
func (c *Client) fromSource(ctx context.Context, id syntax.AtIdentifier) (Account, error) {
	doc, err := c.Directory().Lookup(ctx, id)
	if err != nil {
		return Account{}, err
	}
	account := Account{DID: doc.DID, Identity: record.Identity{PDS: origin(doc.PDSEndpoint())}}
	if id.IsHandle() {
		account.Handle = doc.Handle
		return account, nil
	}
	claimed, _ := doc.DeclaredHandle()
	if claimed == "" || claimed.IsInvalidHandle() {
		return account, nil
	}
	named, err := c.namedBy(ctx, claimed)
	unchecked := err != nil && !errors.Is(err, ErrNotFound)
	if unchecked || named == "" && c.zoneOf(string(claimed)) != public {
		// Slingshot may reach a name that we cannot.
		second, err := c.askSlingshot(ctx, claimed.AtIdentifier())
		named = second.DID
		unchecked = unchecked || err != nil && !Lasting(err) && c.config.SlingshotURL != ""
	}
	switch {
	case named == doc.DID:
		account.Handle = claimed
	case unchecked:
		account.Unchecked = claimed
	}
	return account, nil
}

func (c *Client) askSlingshot(ctx context.Context, id syntax.AtIdentifier) (Account, error) {
	if c.config.SlingshotURL == "" {
		return Account{}, errors.New("no Slingshot is configured")
	}
	var doc struct {
		DID    syntax.DID    `json:"did"`
		Handle syntax.Handle `json:"handle"`
		PDS    string        `json:"pds"`
	}
	target := xrpc(c.config.SlingshotURL, "blue.microcosm.identity.resolveMiniDoc", url.Values{"identifier": {string(id)}})
	if err := c.getJSON(ctx, request{url: target, maxBody: smallBody, service: true, hasty: true}, &doc); err != nil {
		return Account{}, fmt.Errorf("asking Slingshot: %w", err)
	}
	account := Account{DID: doc.DID, Identity: record.Identity{PDS: origin(doc.PDS)}}
	if !doc.Handle.IsInvalidHandle() {
		account.Handle = doc.Handle.Normalize()
	}
	if doc.DID == "" || account.PDS == "" || string(id) != string(account.DID) && string(id) != string(account.Handle) {
		return Account{}, fmt.Errorf("asking Slingshot: its answer does not confirm %s", id)
	}
	return account, nil
}

// origin keeps only an endpoint's scheme, host and port, which is all that the
// protocol allows, so that a stranger cannot choose the path of our requests.
func origin(endpoint string) string {
	const longestHost = 260
	parsed, err := url.Parse(endpoint)
	if err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" || parsed.Hostname() == "" || len(parsed.Host) > longestHost {
		return ""
	}
	return parsed.Scheme + "://" + strings.ToLower(parsed.Host)
}
