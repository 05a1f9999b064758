package pdsnet

import (
	"encoding/json"
	"maps"
	"net/http"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// OddDocuments is a hook for PLC or a did:web host. It serves an account's current
// document among all that DID Core allows there and the reference PDS never writes.
func (a *Account) OddDocuments() Hook {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/"+string(a.DID) && r.URL.Path != "/.well-known/did.json" {
			return false
		}
		defer a.lock()()
		doc := a.document()
		keys := []any{"#elsewhere", object{"id": "#atproto", "type": "JsonWebKey2020", "controller": a.DID, "publicKeyJwk": object{"kty": "OKP"}}}
		for _, key := range doc["verificationMethod"].([]object) {
			key["controller"] = []string{"did:web:guardian.test", string(a.DID)}
			keys = append(keys, key)
		}
		services := []any{
			object{"id": "#domains", "type": "LinkedDomains", "serviceEndpoint": object{"origins": []string{"https://fern.test"}}},
			object{"id": "#inbox", "type": []string{"DIDCommMessaging"}, "serviceEndpoint": []object{{"uri": "https://inbox.test"}}},
		}
		for _, service := range doc["service"].([]object) {
			service["id"], service["type"] = string(a.DID)+service["id"].(string), []any{"Other", service["type"]}
			services = append(services, service)
		}
		maps.Copy(doc, object{
			"@context":    []any{"https://www.w3.org/ns/did/v1", object{"@base": a.DID}},
			"alsoKnownAs": []any{object{"id": "https://fern.test"}, "at://" + a.handle}, "verificationMethod": keys, "service": services,
		})
		_ = json.NewEncoder(w).Encode(doc) // the client may have left
		return true
	}
}

// NewOddWebAccount is NewWebAccount with such a document.
func (n *Net) NewOddWebAccount(pds *Server, handle string) *Account {
	host := n.serve(n.web)
	a := n.NewAccountWithDID(pds, handle, syntax.DID("did:web:"+strings.ReplaceAll(strings.TrimPrefix(host.URL, "http://"), ":", "%3A")))
	host.Intercept(a.OddDocuments())
	return a
}
