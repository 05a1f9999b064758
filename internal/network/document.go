package network

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"

	"endorsed/internal/base/bom"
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
	if status := refusalIn(err).Status; status == http.StatusNotFound || status == http.StatusGone || !req.service && noSuchName(err) {
		return nil, noSuchDID{err}
	}
	var doc *identity.Identity
	if err == nil {
		doc, err = readDocument(did, body)
	}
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

// The keys that we use, and the services with their types.
var (
	keyNames     = []string{"atproto", "atproto_label"}
	serviceTypes = map[string]string{"atproto_pds": "AtprotoPersonalDataServer", "atproto_labeler": "AtprotoLabeler"}
)

// A document is the JSON of a DID, of which only the parts that we use must be sound.
// indigo's DIDDocument refuses it whole over one list or map where it expects a string,
// and its ParseIdentity takes the first entry of a name even if that one is of no use.
type document struct {
	root gjson.Result
	did  syntax.DID
}

func readDocument(did syntax.DID, body []byte) (*identity.Identity, error) {
	text, err := io.ReadAll(bom.NewReader(bytes.NewReader(body))) // a did:web's may come from a text editor
	if err != nil || !gjson.ValidBytes(text) {
		return nil, errors.New("the document is not JSON")
	}
	doc := document{gjson.ParseBytes(text), did}
	if id := doc.root.Get("id").Str; id != string(did) {
		return nil, fmt.Errorf("the document is that of %.200q", id)
	}
	found := &identity.Identity{
		DID: did, Handle: syntax.HandleInvalid, AlsoKnownAs: texts(doc.root.Get("alsoKnownAs")),
		Keys: map[string]identity.VerificationMethod{}, Services: map[string]identity.ServiceEndpoint{},
	}
	for _, name := range keyNames {
		if key, ok := doc.key(name); ok {
			found.Keys[name] = key
		}
	}
	for name, kind := range serviceTypes {
		if url := doc.endpoint(name, kind); url != "" {
			found.Services[name] = identity.ServiceEndpoint{Type: kind, URL: url}
		}
	}
	return found, nil
}

// key returns the first key of a name that the DID controls and that can be decoded.
func (d document) key(name string) (identity.VerificationMethod, bool) {
	const longestKey = 128 // base58 takes quadratic time
	for _, entry := range d.entries("verificationMethod", name) {
		encoded := entry.Get("publicKeyMultibase").Str
		if len(encoded) > longestKey || !slices.Contains(texts(entry.Get("controller")), string(d.did)) {
			continue
		}
		for _, kind := range texts(entry.Get("type")) {
			key := identity.VerificationMethod{Type: kind, PublicKeyMultibase: strings.Clone(encoded)}
			holder := identity.Identity{Keys: map[string]identity.VerificationMethod{name: key}}
			if _, err := holder.GetPublicKey(name); err == nil {
				return key, true
			}
		}
	}
	return identity.VerificationMethod{}, false
}

// endpoint returns the first web address of a service. An entry of the wrong type is
// the last resort, since indigo, and so a relay, follows a PDS whatever its type.
func (d document) endpoint(name, kind string) (mistyped string) {
	for _, entry := range d.entries("service", name) {
		urls := texts(entry.Get("serviceEndpoint"))
		at := slices.IndexFunc(urls, func(url string) bool { return origin(url) != "" })
		if at < 0 {
			continue
		}
		if slices.Contains(texts(entry.Get("type")), kind) {
			return urls[at]
		}
		mistyped = cmp.Or(mistyped, urls[at])
	}
	return mistyped
}

// entries returns the items of a list whose id is a name within this DID.
func (d document) entries(list, name string) []gjson.Result {
	return slices.DeleteFunc(d.root.Get(list).Array(), func(entry gjson.Result) bool {
		return strings.TrimPrefix(entry.Get("id").Str, string(d.did)) != "#"+name
	})
}

// texts returns a string, or the strings in a list. They are copies, or the cache would keep whole documents.
func texts(value gjson.Result) (found []string) {
	for _, item := range value.Array() {
		if item.Str != "" {
			found = append(found, strings.Clone(item.Str))
		}
	}
	return found
}
