package auth

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/testing/testkit"
)

type vector struct {
	Token, DIDKey string
	Claims        struct {
		Iss, Aud syntax.DID
		Exp      int64
	}
}

func readVectors(t *testing.T, name string, into any) {
	if err := json.Unmarshal(must(os.ReadFile(testkit.Shared(t, "vectors/"+name))), into); err != nil {
		t.Fatal(err)
	}
}

func TestTokensOfTheReferencePDS(t *testing.T) {
	var file struct {
		DIDDocument identity.DIDDocument
		Tokens      []struct {
			Token  string
			Claims struct{ Iat int64 }
		}
	}
	readVectors(t, "reference-pds-service-auth.json", &file)
	bare, withFragment, noMethod := file.Tokens[0], file.Tokens[1], file.Tokens[2]
	r := newRig(t)
	r.origin.Insert(identity.ParseIdentity(&file.DIDDocument))
	r.clock = time.Unix(bare.Claims.Iat, 0)
	r.accepts(bare.Token, file.DIDDocument.DID)
	r.accepts(withFragment.Token, file.DIDDocument.DID)
	r.refuses(noMethod.Token, "lxm")
	r.refuses(bare.Token, "used before")
	r.clock = r.clock.Add(time.Minute)
	r.refuses(bare.Token, "expired")
}

// These tokens are older than lxm and jti, so only their signatures pass. One is high-S.
func TestSignaturesOfOtherLibraries(t *testing.T) {
	var vectors []vector
	readVectors(t, "service-auth-vectors.json", &vectors)
	if len(vectors) == 0 {
		t.Fatal("no vectors")
	}
	for _, v := range vectors {
		r := newRig(t)
		r.publish(v.Claims.Iss, must(atcrypto.ParsePublicDIDKey(v.DIDKey)))
		r.ServiceDID, r.clock = v.Claims.Aud, time.Unix(v.Claims.Exp-30, 0)
		r.refuses(v.Token, "lxm")
		if err := r.checkSignature(t.Context(), must(parseToken(v.Token))); err != nil {
			t.Errorf("%s: %v", v.DIDKey, err)
		}
	}
}
