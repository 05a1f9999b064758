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
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"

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
