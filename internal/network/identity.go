package network

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/identity"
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
	refusal := refusalIn(err)
	if did.Method() != "plc" || refusal.Status == 0 {
		return errors.Is(err, ErrNotFound)
	}
	return errors.Is(err, ErrNotFound) && (refusal.Status == http.StatusGone || strings.HasPrefix(refusal.Message, "DID not"))
}

// Tombstoned reports whether a DID is Gone because PLC has ended it. PLC forgets none, so one that it has resolved counts too.
func Tombstoned(did syntax.DID, err error, resolvedBefore bool) bool {
	refusal := refusalIn(err)
	return refusal.Status != 0 && did.Method() == "plc" && Gone(did, err) && (resolvedBefore || !strings.HasPrefix(refusal.Message, "DID not registered"))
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
		unchecked = unchecked || err != nil && !Permanent(err) && c.config.SlingshotURL != ""
	}
	switch {
	case named == doc.DID:
		account.Handle = claimed
	case unchecked:
		account.Unchecked = claimed
	}
	return account, nil
}

func (c *Client) miniDocURL(id syntax.AtIdentifier) string {
	return xrpc(c.config.SlingshotURL, "blue.microcosm.identity.resolveMiniDoc", url.Values{"identifier": {string(id)}})
}

// askSlingshot never gives ErrNotFound, since Slingshot refuses an unknown account and reports an outage alike.
func (c *Client) askSlingshot(ctx context.Context, id syntax.AtIdentifier) (Account, error) {
	if c.config.SlingshotURL == "" {
		return Account{}, errors.New("no Slingshot is configured")
	}
	var doc struct {
		DID    syntax.DID    `json:"did"`
		Handle syntax.Handle `json:"handle"`
		PDS    string        `json:"pds"`
	}
	if err := c.askOnce(ctx, c.miniDocURL(id), &doc); err != nil {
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

// Aliases returns the other name of an endorsement's subject: the DID of a
// hostname or the handle of a DID, where each names the other. A hostname that
// merely points at a DID gets none, or anyone could claim another's endorsers.
// An error means that the answer is not known. The result must not be changed.
func (c *Client) Aliases(ctx context.Context, subject string) ([]string, error) {
	id, err := syntax.ParseAtIdentifier(subject)
	if err != nil || id.IsHandle() && c.zoneOf(subject) != public && c.config.SlingshotURL == "" && !c.isLocal(id.Handle()) { // nobody could be asked
		return nil, nil //nolint:nilerr // it has no other name
	}
	return c.aliases.get(ctx, id.Normalize())
}

func (c *Client) findAliases(ctx context.Context, id syntax.AtIdentifier) ([]string, error) {
	account, err := c.Resolve(ctx, id)
	switch {
	case errors.Is(err, ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	case id.IsHandle():
		return []string{string(account.DID)}, nil
	case account.Unchecked != "":
		return nil, fmt.Errorf("the handle %s could not be checked", account.Unchecked)
	case account.Handle == "":
		return nil, nil
	}
	return []string{string(account.Handle)}, nil
}

// namedBy asks DNS, then the handle's web server, which DID the handle names.
//
// indigo's ResolveHandle reports a 403 or a parked domain's page as it does an outage,
// so a handle that was given up would be kept for good. It also reads a refusal's body
// without a limit, and its requests would pass by the pacing of each host.
func (c *Client) namedBy(ctx context.Context, handle syntax.Handle) (syntax.DID, error) {
	if c.isLocal(handle) {
		return c.namedLocally(ctx, handle)
	}
	if c.zoneOf(string(handle)) != public {
		return "", fmt.Errorf("handle %w: .%s is reserved", ErrNotFound, handle.TLD())
	}
	named, dnsErr := c.namedInDNS(ctx, handle)
	if len(named) > 1 {
		return "", fmt.Errorf("handle %w: DNS names several DIDs", ErrNotFound)
	}
	if len(named) == 1 {
		return named[0], nil
	}

	const longestDID = 2048
	body, webErr := c.get(ctx, request{url: "https://" + string(handle) + "/.well-known/atproto-did", maxBody: longestDID, hasty: true})
	did, err := syntax.ParseDID(strings.TrimSpace(string(body)))
	switch {
	case webErr == nil && err == nil:
		return did, nil
	case dnsErr != nil && !noSuchName(dnsErr):
		return "", fmt.Errorf("%w: %w", identity.ErrHandleResolutionFailed, dnsErr)
	case webErr != nil && !Permanent(webErr):
		return "", fmt.Errorf("%w: %w", identity.ErrHandleResolutionFailed, webErr)
	}
	return "", fmt.Errorf("handle %w: neither DNS nor its web server names a DID", ErrNotFound)
}

// isLocal reports whether a handle is of the kind that a developer's PDS gives out, and nobody else can be asked.
func (c *Client) isLocal(handle syntax.Handle) bool {
	return handle.TLD() == "test" && c.config.Resolver == nil && c.config.SlingshotURL == "" && c.config.AllowPrivate && c.HasRelay()
}

// namedLocally asks the PDS that the operator has put in the relay's place.
func (c *Client) namedLocally(ctx context.Context, handle syntax.Handle) (syntax.DID, error) {
	var reply struct {
		DID syntax.DID `json:"did"`
	}
	target := xrpc(c.config.RelayURL, "com.atproto.identity.resolveHandle", url.Values{"handle": {string(handle)}})
	err := c.askOnce(ctx, target, &reply)
	if Permanent(err) || err == nil && reply.DID == "" {
		return "", fmt.Errorf("handle %w: the server at --relay-url does not know it", ErrNotFound)
	}
	return reply.DID, err
}

// namedInDNS returns each DID in a handle's TXT records. indigo's ResolveHandleDNS reads
// only the first record, so with two the holder would depend on the order of the answer.
func (c *Client) namedInDNS(ctx context.Context, handle syntax.Handle) (named []syntax.DID, err error) {
	ctx, cancel := context.WithTimeout(ctx, min(c.config.Timeout, hastyTimeout))
	defer cancel()
	records, err := c.config.Resolver.LookupTXT(ctx, "_atproto."+string(handle)+".")
	for _, text := range records {
		value, ours := strings.CutPrefix(text, "did=")
		did, invalid := syntax.ParseDID(value)
		if ours && invalid == nil && !slices.Contains(named, did) {
			named = append(named, did)
		}
	}
	return named, err
}
