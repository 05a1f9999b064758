package network

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
)

// Aliases returns the other name of an endorsement's subject: the DID of a
// hostname or the handle of a DID, where each names the other. A hostname that
// merely points at a DID gets none, or anyone could claim another's endorsers.
// An error means that the answer is not known. The result must not be changed.
func (c *Client) Aliases(ctx context.Context, subject string) ([]string, error) {
	if id, err := syntax.ParseAtIdentifier(subject); err == nil {
		return c.aliases.get(ctx, id.Normalize())
	}
	return nil, nil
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

// documentOfHandle returns the document that handle names, if it names handle too.
func (c *Client) documentOfHandle(ctx context.Context, handle syntax.Handle) (*identity.Identity, error) {
	did, err := c.namedBy(ctx, handle)
	if err != nil {
		return nil, err
	}
	doc, err := c.documents.get(ctx, did)
	if err != nil {
		return nil, err
	}
	if declared, _ := doc.DeclaredHandle(); declared != handle {
		return nil, fmt.Errorf("handle %w: it names %s, which does not claim it", ErrNotFound, did)
	}
	return doc, nil
}

// namedBy asks DNS, then the handle's web server, which DID the handle names.
func (c *Client) namedBy(ctx context.Context, handle syntax.Handle) (syntax.DID, error) {
	if c.zoneOf(string(handle)) != public {
		return "", fmt.Errorf("handle %w: .%s is reserved", ErrNotFound, handle.TLD())
	}
	lookup, cancel := context.WithTimeout(ctx, min(c.config.Timeout, hastyTimeout))
	defer cancel()
	texts, dnsErr := c.config.Resolver.LookupTXT(lookup, "_atproto."+string(handle)+".")
	var named syntax.DID
	for _, text := range texts {
		if value, ok := strings.CutPrefix(text, "did="); ok {
			if did, err := syntax.ParseDID(value); err == nil && named != "" && did != named {
				return "", fmt.Errorf("handle %w: DNS names several DIDs", ErrNotFound)
			} else if err == nil {
				named = did
			}
		}
	}
	if named != "" {
		return named, nil
	}

	const longestDID = 2048
	body, webErr := c.get(ctx, request{url: "https://" + string(handle) + "/.well-known/atproto-did", maxBody: longestDID, hasty: true})
	switch did, err := syntax.ParseDID(strings.TrimSpace(string(body))); {
	case webErr == nil && err == nil:
		return did, nil
	case dnsErr != nil && !noSuchName(dnsErr):
		return "", fmt.Errorf("%w: %w", identity.ErrHandleResolutionFailed, dnsErr)
	case webErr != nil && !lasting(webErr):
		return "", fmt.Errorf("%w: %w", identity.ErrHandleResolutionFailed, webErr)
	}
	return "", fmt.Errorf("handle %w: neither DNS nor its web server names a DID", ErrNotFound)
}
