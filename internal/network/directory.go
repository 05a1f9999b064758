package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
)

// Directory serves DID documents for their keys and services. They come from
// PLC or the did:web host, never from Slingshot, and must not be changed. They
// have only the keys and services of a repo and of a labeler.
// A look-up by DID leaves the handle unverified, as handle.invalid.
func (c *Client) Directory() identity.Directory { return directory{c} }

// A directory is not indigo's CacheDirectory, which counts entries where strangers
// choose their size, and keeps an outage for as long as it keeps a missing DID.
type directory struct{ client *Client }

func (d directory) LookupDID(ctx context.Context, did syntax.DID) (*identity.Identity, error) {
	return d.client.documents.get(ctx, did)
}

// LookupHandle returns the document that handle names, if it names handle too.
func (d directory) LookupHandle(ctx context.Context, handle syntax.Handle) (*identity.Identity, error) {
	handle = handle.Normalize()
	did, err := d.client.namedBy(ctx, handle)
	if err != nil {
		return nil, err
	}
	doc, err := d.LookupDID(ctx, did)
	if err != nil {
		return nil, err
	}
	if declared, _ := doc.DeclaredHandle(); declared != handle {
		return nil, fmt.Errorf("handle %w: it names %s, which does not claim it", ErrNotFound, did)
	}
	verified := *doc
	verified.Handle = handle
	return &verified, nil
}

func (d directory) Lookup(ctx context.Context, id syntax.AtIdentifier) (*identity.Identity, error) {
	if id.IsDID() {
		return d.LookupDID(ctx, id.DID())
	}
	return d.LookupHandle(ctx, id.Handle())
}

func (d directory) Purge(_ context.Context, id syntax.AtIdentifier) error {
	d.client.documents.purge(id.DID())
	return nil
}

// noSuchDID is the same answer in this package's terms and in indigo's.
type noSuchDID struct{ why error }

func (e noSuchDID) Error() string   { return "DID not found: " + e.why.Error() }
func (e noSuchDID) Unwrap() []error { return []error{ErrNotFound, identity.ErrDIDNotFound, e.why} }

var errPLCOff = errors.New("no PLC directory is configured")

// fetchDocument stands in for indigo's ResolveDID and ResolveDIDRaw. Both refuse a valid
// document that does not fit their struct, report the 410 of a tombstone as an outage,
// give the status only as text, and cannot reach a did:web on this machine.
func (c *Client) fetchDocument(ctx context.Context, did syntax.DID) (*identity.Identity, error) {
	req, err := c.documentRequest(did)
	if err != nil {
		return nil, err
	}
	body, err := c.get(ctx, req)
	refusal, refused := errors.AsType[*Refusal](err)
	switch {
	case refused && (refusal.Status == http.StatusNotFound || refusal.Status == http.StatusGone),
		!req.service && noSuchName(err):
		return nil, noSuchDID{err}
	case err != nil:
		return nil, fmt.Errorf("%w: %w", identity.ErrDIDResolutionFailed, err)
	}
	doc, err := readDocument(did, body)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", identity.ErrDIDResolutionFailed, err)
	}
	return doc, nil
}

func (c *Client) documentRequest(did syntax.DID) (request, error) {
	switch did.Method() {
	case "plc":
		if c.config.PLCURL == "" {
			return request{}, errPLCOff
		}
		return request{url: c.config.PLCURL + "/" + string(did), maxBody: smallBody, service: true}, nil
	case "web":
		origin, ok := webOrigin(did.Identifier())
		if !ok {
			return request{}, noSuchDID{errors.New("a did:web must be a hostname, without a path")}
		}
		return request{url: origin + "/.well-known/did.json", maxBody: smallBody}, nil
	}
	return request{}, noSuchDID{errors.New("only did:plc and did:web can be resolved")}
}

// webOrigin allows a port, and plain http, only on the machine itself.
func webOrigin(id string) (origin string, ok bool) {
	if _, err := syntax.ParseHandle(id); err == nil {
		return "https://" + id, true
	}
	host, port, _ := strings.Cut(strings.ToLower(id), "%3a")
	local := host == "localhost" || net.ParseIP(host).IsLoopback()
	return "http://" + net.JoinHostPort(host, port), local && strings.Trim(port, "0123456789") == ""
}

func documentSize(doc *identity.Identity) int {
	if doc == nil {
		return 0
	}
	const mapEntry = 400
	size := textSize(doc.AlsoKnownAs)
	for id, key := range doc.Keys {
		size += mapEntry + len(id) + len(key.Type) + len(key.PublicKeyMultibase)
	}
	for id, service := range doc.Services {
		size += mapEntry + len(id) + len(service.Type) + len(service.URL)
	}
	return size
}
