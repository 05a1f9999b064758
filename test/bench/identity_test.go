package bench

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
	"github.com/bluesky-social/indigo/atproto/auth"
	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

const serviceDID = "did:web:index.example"

var labelerDID = simnet.Actor(seed, -1)

// A directory is a PLC directory with a quiet labeler, in which all other accounts share a key.
type directory struct {
	url string
	key atcrypto.PrivateKey

	// These leave out the labeler.
	lookups atomic.Int64
	hangs   atomic.Bool
}

func startDirectory(b *testing.B) *directory {
	// P-256 is the quicker curve, so tokens hide less of a query's cost.
	key, err := atcrypto.GeneratePrivateKeyP256()
	testkit.Must(b, err)
	public, err := key.PublicKey()
	testkit.Must(b, err)
	d, labeler := &directory{key: key}, simnet.StartLabeler(b, labelerDID)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		did, document := strings.TrimPrefix(r.URL.Path, "/"), labeler.Document()
		if did != labelerDID {
			d.lookups.Add(1)
			if d.hangs.Load() {
				<-r.Context().Done()
				return
			}
			method := identity.DocVerificationMethod{ID: did + "#atproto", Type: "Multikey", Controller: did, PublicKeyMultibase: public.Multibase()}
			document = identity.DIDDocument{DID: syntax.DID(did), VerificationMethod: []identity.DocVerificationMethod{method}}
		}
		_ = json.NewEncoder(w).Encode(document)
	}))
	b.Cleanup(server.Close)
	d.url = server.URL
	return d
}

func (d *directory) flags() []string {
	return []string{"--plc-url", d.url, "--allow-private-network", "--labeler", labelerDID, "--service-did", serviceDID}
}

// authorization returns a header that is good for one request.
func (d *directory) authorization(did string) string {
	method := syntax.NSID("com.hypergoat.notification.query")
	token, _ := auth.SignServiceAuth(syntax.DID(did), serviceDID, time.Minute, &method, d.key) // a bad one is refused
	return "Authorization: Bearer " + token + "\r\n"
}
