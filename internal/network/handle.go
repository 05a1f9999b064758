package network

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
)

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
	case webErr != nil && !Lasting(webErr):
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
	err := c.getJSON(ctx, request{url: target, maxBody: smallBody, service: true, hasty: true}, &reply)
	if Lasting(err) || err == nil && reply.DID == "" {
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
