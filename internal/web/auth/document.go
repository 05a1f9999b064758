package auth

import (
	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
)

// fragment names the notification service in our DID document. A token's
// audience is the service DID, with or without it.
const fragment = "#notifs"

// A DIDDocument is ready to be served as JSON.
type DIDDocument struct {
	Context []string `json:"@context"`
	identity.DIDDocument
}

// Document returns the /.well-known/did.json of a did:web service whose origin
// is endpoint. It lists no key, as the service signs nothing.
func Document(service syntax.DID, endpoint string) DIDDocument {
	return DIDDocument{
		Context: []string{"https://www.w3.org/ns/did/v1"},
		DIDDocument: identity.DIDDocument{
			DID:     service,
			Service: []identity.DocService{{ID: fragment, Type: "NotificationService", ServiceEndpoint: endpoint}},
		},
	}
}
