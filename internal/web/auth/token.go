package auth

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	_ "github.com/bluesky-social/indigo/atproto/auth" // teaches jwt both curves, with indigo's keys and high-S signatures
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/golang-jwt/jwt/v5"
)

const (
	es256, es256K = "ES256", "ES256K"

	maxTokenBytes = 8 << 10
	// maxLifetime is what some PDSes give every token. It is counted from now, as iat may be missing.
	maxLifetime = 5 * time.Minute
	// clockSkew is how far an issuer's clock may be ahead of ours, or another replica's behind.
	clockSkew = 30 * time.Second
)

var errExpired = errors.New("the token has expired")

// otherTypes are the tokens of sessions and of OAuth, which a PDS may sign with the same key.
var otherTypes = []string{"at+jwt", "refresh+jwt", "dpop+jwt"}

type claims struct {
	jwt.RegisteredClaims
	Method syntax.NSID `json:"lxm"`
}

// A token is well formed, but not yet verified.
type token struct {
	claims
	issuer    syntax.DID
	method    jwt.SigningMethod
	signed    string // the header and the payload
	signature []byte
}

func parseToken(text string) (*token, error) {
	if len(text) > maxTokenBytes {
		return nil, fmt.Errorf("the token is over %d bytes", maxTokenBytes)
	}
	var t token
	parsed, parts, err := jwt.NewParser().ParseUnverified(text, &t.claims)
	if err != nil {
		return nil, fmt.Errorf("the token is not a service JWT: %w", err)
	}
	t.method, t.signed, t.signature = parsed.Method, parts[0]+"."+parts[1], parsed.Signature
	if alg := t.method.Alg(); alg != es256 && alg != es256K {
		return nil, fmt.Errorf("the token's alg is %s, not %s or %s", alg, es256, es256K)
	}
	typ, _ := parsed.Header["typ"].(string)
	if slices.Contains(otherTypes, strings.TrimPrefix(strings.ToLower(typ), "application/")) {
		return nil, fmt.Errorf("the token's typ is %q, which is not for services", typ)
	}
	if kid, ok := parsed.Header["kid"]; ok && kid != "#atproto" {
		return nil, errors.New("the token's kid is not #atproto")
	}
	t.issuer, err = syntax.ParseDID(t.Issuer)
	if err != nil {
		return nil, fmt.Errorf("the token's iss is not a bare DID: %w", err)
	}
	return &t, nil
}

func (t *token) check(service syntax.DID, methods []syntax.NSID, now time.Time) error {
	ours := []string{string(service), string(service) + fragment}
	switch {
	case service == "" || len(t.Audience) != 1 || !slices.Contains(ours, t.Audience[0]):
		return fmt.Errorf("the token's aud is not %s", service)
	case !slices.Contains(methods, t.Method):
		return fmt.Errorf("the token's lxm is not among %v", methods)
	case t.ExpiresAt == nil:
		return errors.New("the token has no exp")
	case !now.Before(t.ExpiresAt.Time):
		return errExpired
	case t.ExpiresAt.After(now.Add(maxLifetime + clockSkew)):
		return fmt.Errorf("the token's exp is over %v ahead", maxLifetime)
	case t.IssuedAt != nil && t.IssuedAt.After(now.Add(clockSkew)):
		return errors.New("the token's iat is in the future")
	case t.NotBefore != nil && t.NotBefore.After(now.Add(clockSkew)):
		return errors.New("the token's nbf is in the future")
	case t.ID == "" && t.IssuedAt == nil:
		return errors.New("the token has neither jti nor iat")
	}
	return nil
}

// name is the same for every use of a token. It leaves out the signature, which
// anyone can turn into another valid one.
func (t *token) name() string {
	identity := "jti " + t.ID
	if t.ID == "" {
		identity = "signed " + t.signed
	}
	sum := sha256.Sum256([]byte(t.Issuer + " " + identity))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}
