package network

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"

	"endorsed/internal/base/bom"
)

// The keys that we use, and the services with their types.
var (
	keyNames     = []string{"atproto", "atproto_label"}
	serviceTypes = map[string]string{"atproto_pds": "AtprotoPersonalDataServer", "atproto_labeler": "AtprotoLabeler"}
)

// A document is the JSON of a DID, of which only the parts that we use must be sound.
// indigo's DIDDocument refuses it whole over one list or map where it expects a string,
// and its ParseIdentity takes the first entry of a name even if that one is of no use.
type document struct {
	gjson.Result
	did syntax.DID
}

func readDocument(did syntax.DID, body []byte) (*identity.Identity, error) {
	text, err := io.ReadAll(bom.NewReader(bytes.NewReader(body))) // a did:web's may come from a text editor
	if err != nil || !gjson.ValidBytes(text) {
		return nil, errors.New("the document is not JSON")
	}
	doc := document{gjson.ParseBytes(text), did}
	if id := doc.Get("id").Str; id != string(did) {
		return nil, fmt.Errorf("the document is that of %.200q", id)
	}
	found := &identity.Identity{
		DID: did, Handle: syntax.HandleInvalid, AlsoKnownAs: texts(doc.Get("alsoKnownAs")),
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
	return slices.DeleteFunc(d.Get(list).Array(), func(entry gjson.Result) bool {
		return strings.TrimPrefix(entry.Get("id").Str, string(d.did)) != "#"+name
	})
}

// texts returns a string, or the strings in a list. They are copies, or the cache would hold whole documents.
func texts(value gjson.Result) (found []string) {
	for _, item := range value.Array() {
		if item.Str != "" {
			found = append(found, strings.Clone(item.Str))
		}
	}
	return found
}
