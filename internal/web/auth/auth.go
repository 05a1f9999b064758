// Package auth verifies AT Protocol service tokens: short-lived JWTs that an
// account's PDS signs with the account's key, for one method of one service.
//
// A token is accepted once, in any process that shares the store. Nothing is
// resolved for a token whose claims are wrong, and nothing is stored for one
// whose signature is.
package auth

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
	_ "github.com/bluesky-social/indigo/atproto/auth" // teaches jwt both curves, with indigo's keys and high-S signatures
	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/golang-jwt/jwt/v5"

	"endorsed/internal/base/fair"
	"endorsed/internal/base/lru"
)

const (
	refreshEvery = time.Minute // how often bad signatures may refetch one DID's key
	remembered   = 4096
)

var (
	errSignature = errors.New("the token is not signed with its issuer's key")
	errReplayed  = errors.New("the token was used before")
)

// A Verifier is safe for concurrent use, and must not be copied.
type Verifier struct {
	ServiceDID syntax.DID
	// Directory must be authoritative. It may cache.
	Directory identity.Directory
	// Claim reports whether this is the first use of name within ttl, in any process.
	Claim func(ctx context.Context, name string, ttl time.Duration) (first bool, err error)
	// Charge, if set, may refuse an account the store command that a Claim costs.
	Charge func(syntax.DID) error
	// Now is time.Now if nil.
	Now func() time.Time

	mu       sync.Mutex
	prepared sync.Once
	// These go by hashes, as a DID may be 2 KiB. used spares an account the charge for others' replays of its tokens.
	refreshed, used *lru.Cache[[sha256.Size]byte, time.Time]
}

// An outage leaves a token neither accepted nor refused.
type outage struct{ error }

func (outage) Unavailable() bool { return true }
func (o outage) Unwrap() error   { return o.error }

// Verify uses up a token, given without "Bearer ", and returns the account that
// it speaks for. The token must name one of the methods lxm. If the store or the
// directory is down, the error has a method Unavailable() bool that returns true.
func (v *Verifier) Verify(ctx context.Context, bearer string, lxm ...syntax.NSID) (syntax.DID, error) {
	t, err := parseToken(bearer)
	if err != nil {
		return "", err
	}
	if err := t.check(v.ServiceDID, lxm, v.now()); err != nil {
		return "", err
	}
	v.prepared.Do(func() {
		v.refreshed, v.used = lru.New[[sha256.Size]byte, time.Time](remembered), lru.New[[sha256.Size]byte, time.Time](remembered)
	})
	signed := sha256.Sum256([]byte(t.signed))
	if _, replayed := v.used.Get(signed); replayed {
		return "", errReplayed
	}
	resolving, cancel := context.WithTimeout(ctx, fair.LookupTime)
	defer cancel()
	err = v.checkSignature(resolving, t)
	if errors.Is(err, errSignature) { // the key may have been rotated, or another request may be refetching it
		err = v.refresh(ctx, t.issuer)
		if err == nil {
			err = v.checkSignature(resolving, t)
		}
	}
	if err == nil && v.Charge != nil {
		err = v.Charge(t.issuer)
	}
	if err != nil {
		return "", err
	}
	first, err := v.Claim(ctx, t.name(), max(0, t.ExpiresAt.Sub(v.now()))+clockSkew)
	if err != nil {
		return "", outage{fmt.Errorf("cannot record the token's use: %w", err)}
	}
	v.used.Add(signed, v.now(), 1)
	switch {
	case !first:
		return "", errReplayed
	case !v.now().Before(t.ExpiresAt.Time): // a slow look-up or store may have outlasted an earlier use's claim
		return "", errExpired
	}
	return t.issuer, nil
}

func (v *Verifier) checkSignature(ctx context.Context, t *token) error {
	account, err := v.Directory.LookupDID(ctx, t.issuer)
	if errors.Is(err, identity.ErrDIDNotFound) {
		return fmt.Errorf("the token's issuer is unknown: %w", err)
	} else if err != nil {
		return outage{fmt.Errorf("cannot resolve the token's issuer: %w", err)}
	}
	key, err := account.PublicKey()
	if err != nil {
		return fmt.Errorf("%w: %w", errSignature, err)
	}
	if t.method.Alg() != algorithmOf(key) || t.method.Verify(t.signed, t.signature, key) != nil {
		return errSignature
	}
	return nil
}

func algorithmOf(key atcrypto.PublicKey) string {
	if _, ok := key.(*atcrypto.PublicKeyP256); ok {
		return es256
	}
	return es256K
}

// refresh drops the cached key of did, unless it did so lately.
func (v *Verifier) refresh(ctx context.Context, did syntax.DID) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	key, now := sha256.Sum256([]byte(did)), v.now()
	if last, ok := v.refreshed.Get(key); ok && now.Sub(last) < refreshEvery {
		return nil
	}
	v.refreshed.Add(key, now, 1)
	if err := v.Directory.Purge(ctx, did.AtIdentifier()); err != nil {
		return outage{fmt.Errorf("cannot refresh the issuer's key: %w", err)}
	}
	return nil
}

func (v *Verifier) now() time.Time {
	if v.Now == nil {
		return time.Now()
	}
	return v.Now()
}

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
	unique := "jti " + t.ID
	if t.ID == "" {
		unique = "signed " + t.signed
	}
	sum := sha256.Sum256([]byte(t.Issuer + " " + unique))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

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
