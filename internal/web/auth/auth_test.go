package auth

import (
	"context"
	"crypto/elliptic"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/network"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

const (
	service      = "did:web:indexer.test"
	alder, birch = "did:web:alder.test", "did:web:birch.test"
	query        = "com.hypergoat.notification.query"
	markSeen     = "com.hypergoat.notification.markSeen"
)

type object = map[string]any

// A rig is a verifier with a still clock, and a caching directory that counts its fetches.
type rig struct {
	*Verifier
	t       *testing.T
	clock   time.Time
	keys    map[syntax.DID]atcrypto.PrivateKey
	origin  *origin
	claimed map[string]time.Duration
	minted  int
}

type origin struct {
	*identity.MockDirectory
	fetches int
	before  func() error
}

func (o *origin) LookupDID(ctx context.Context, did syntax.DID) (*identity.Identity, error) {
	o.fetches++
	if err := o.before(); err != nil {
		return nil, err
	}
	return o.MockDirectory.LookupDID(ctx, did)
}

func newRig(t *testing.T) *rig {
	r := &rig{
		t: t, clock: time.Unix(1_800_000_000, 0),
		keys: map[syntax.DID]atcrypto.PrivateKey{}, claimed: map[string]time.Duration{},
		origin: &origin{MockDirectory: identity.NewMockDirectory(), before: func() error { return nil }},
	}
	r.Verifier = &Verifier{
		ServiceDID: service,
		Directory:  identity.NewCacheDirectory(r.origin, 100, 0, time.Hour, time.Hour),
		Now:        func() time.Time { return r.clock },
		Claim: func(_ context.Context, name string, ttl time.Duration) (bool, error) {
			_, used := r.claimed[name]
			r.claimed[name] = ttl
			return !used, nil
		},
	}
	r.rotate(alder, must(atcrypto.GeneratePrivateKeyK256()))
	r.rotate(birch, must(atcrypto.GeneratePrivateKeyP256()))
	return r
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *rig) rotate(did syntax.DID, key atcrypto.PrivateKey) {
	r.keys[did] = key
	r.publish(did, must(key.PublicKey()))
}

func (r *rig) publish(did syntax.DID, key atcrypto.PublicKey) {
	r.origin.Insert(identity.Identity{DID: did, Handle: syntax.HandleInvalid, Keys: map[string]identity.VerificationMethod{
		"atproto": {Type: "Multikey", PublicKeyMultibase: key.Multibase()},
	}})
}

func (r *rig) in(seconds int64) int64 { return r.clock.Unix() + seconds }

// mint signs a good token with changes laid over it, where nil removes a field.
func (r *rig) mint(signer syntax.DID, header, claims object) string {
	r.minted++
	segment := func(fields, changes object) string {
		maps.Copy(fields, changes)
		maps.DeleteFunc(fields, func(_ string, value any) bool { return value == nil })
		return base64.RawURLEncoding.EncodeToString(must(json.Marshal(fields)))
	}
	signed := segment(object{"typ": "JWT", "alg": algorithmOf(must(r.keys[signer].PublicKey()))}, header) + "." +
		segment(object{"iss": signer, "aud": service, "lxm": query, "iat": r.in(0), "exp": r.in(60), "jti": fmt.Sprint(r.minted)}, claims)
	return signed + "." + base64.RawURLEncoding.EncodeToString(must(r.keys[signer].HashAndSign([]byte(signed))))
}

func (r *rig) accepts(token string, want syntax.DID) {
	r.t.Helper()
	if got, err := r.Verify(r.t.Context(), token, query, markSeen); got != want || err != nil {
		r.t.Errorf("got %q, %v; want %s", got, err, want)
	}
}

func (r *rig) refuses(token, why string) {
	r.t.Helper()
	got, err := r.Verify(r.t.Context(), token, query, markSeen)
	if got != "" || err == nil || !strings.Contains(err.Error(), why) || unavailable(err) {
		r.t.Errorf("got %q, %v; want a refusal for %q", got, err, why)
	}
}

func (r *rig) fetched(want int) {
	r.t.Helper()
	if r.origin.fetches != want {
		r.t.Errorf("fetched %d documents, want %d", r.origin.fetches, want)
	}
}

func unavailable(err error) bool {
	var down interface{ Unavailable() bool }
	return errors.As(err, &down) && down.Unavailable()
}

// highS returns the other valid signature of a P-256 token.
func highS(token string) string {
	at := strings.LastIndex(token, ".") + 1
	signature := must(base64.RawURLEncoding.DecodeString(token[at:]))
	s := new(big.Int).SetBytes(signature[32:])
	s.Sub(elliptic.P256().Params().N, s).FillBytes(signature[32:])
	return token[:at] + base64.RawURLEncoding.EncodeToString(signature)
}

func TestGoodTokens(t *testing.T) {
	r := newRig(t)
	for _, did := range []syntax.DID{alder, birch} {
		for _, claims := range []object{
			nil, {"aud": service + fragment}, {"aud": []string{service}}, {"lxm": markSeen},
			{"exp": r.in(1)}, {"exp": r.in(300)}, {"iat": r.in(30)}, {"iat": nil}, {"jti": nil}, {"jti": nil, "exp": r.in(59)},
			{"jti": "both issuers use this"},
		} {
			r.accepts(r.mint(did, nil, claims), did)
		}
		r.accepts(r.mint(did, object{"kid": "#atproto", "typ": nil}, nil), did)
	}
	r.accepts(highS(r.mint(birch, nil, nil)), birch)
	r.fetched(2)
}

func TestWrongClaimsCostNothing(t *testing.T) {
	r := newRig(t)
	for why, headers := range map[string][]object{
		"alg": {{"alg": "none"}, {"alg": "HS256"}, {"alg": "ES384"}, {"alg": "es256k"}, {"alg": nil}},
		"typ": {{"typ": "at+jwt"}, {"typ": "refresh+jwt"}, {"typ": "dpop+jwt"}, {"typ": "application/AT+JWT"}},
		"kid": {{"kid": "#atproto_label"}, {"kid": ""}, {"kid": []string{"#atproto"}}},
	} {
		for _, header := range headers {
			r.refuses(r.mint(alder, header, nil), why)
		}
	}
	for why, changes := range map[string][]object{
		"iss": {{"iss": nil}, {"iss": "alder.test"}, {"iss": alder + "#atproto_labeler"}},
		"aud": {
			{"aud": nil}, {"aud": birch}, {"aud": service + "#other"}, {"aud": service + ".example"},
			{"aud": []string{service, birch}},
		},
		"lxm":                 {{"lxm": nil}, {"lxm": "com.atproto.repo.createRecord"}},
		"no exp":              {{"exp": nil}},
		"expired":             {{"exp": r.in(0)}, {"exp": r.in(-1)}},
		"exp is over":         {{"exp": r.in(331)}, {"exp": r.in(331), "iat": nil}, {"exp": r.in(331), "iat": r.in(30)}, {"exp": r.in(3600)}},
		"exp":                 {{"exp": 1e300}},
		"iat":                 {{"iat": r.in(31)}},
		"nbf":                 {{"nbf": r.in(31)}},
		"neither jti nor iat": {{"jti": nil, "iat": nil}, {"jti": "", "iat": nil}},
		"not a service JWT":   {{"exp": "soon"}, {"iss": 1}, {"lxm": "*"}},
		"over 8192 bytes":     {{"padding": strings.Repeat("x", maxTokenBytes)}},
	} {
		for _, claims := range changes {
			r.refuses(r.mint(alder, nil, claims), why)
		}
	}
	for _, text := range []string{"", "..", "a.b", "Bearer " + r.mint(alder, nil, nil), r.mint(alder, nil, nil) + ".x"} {
		r.refuses(text, "not a service JWT")
	}
	if _, err := r.Verify(t.Context(), r.mint(alder, nil, object{"lxm": markSeen}), query); err == nil {
		t.Error("a token for one method was accepted for another")
	}
	r.ServiceDID = ""
	r.refuses(r.mint(alder, nil, object{"aud": ""}), "aud")
	r.fetched(0)
	if len(r.claimed) > 0 {
		t.Errorf("stored %v", r.claimed)
	}
}

func TestWrongSignaturesStoreNothing(t *testing.T) {
	r := newRig(t)
	r.origin.Insert(identity.Identity{DID: "did:web:keyless.test", Handle: syntax.HandleInvalid})
	good, other := strings.Split(r.mint(alder, nil, nil), "."), strings.Split(r.mint(alder, nil, nil), ".")
	for _, token := range []string{
		r.mint(birch, nil, object{"iss": alder}),
		r.mint(alder, object{"alg": es256}, nil),
		r.mint(birch, object{"alg": es256K}, nil),
		r.mint(alder, nil, object{"iss": "did:web:keyless.test"}),
		good[0] + "." + other[1] + "." + good[2],
		good[0] + "." + good[1] + ".",
	} {
		r.refuses(token, "not signed")
	}
	r.refuses(r.mint(alder, nil, object{"iss": "did:web:nobody.test"}), "unknown")
	if len(r.claimed) > 0 {
		t.Errorf("stored %v", r.claimed)
	}
}

func TestATokenWorksOnce(t *testing.T) {
	r := newRig(t)
	for _, claims := range []object{{"jti": "once"}, {"jti": nil}} {
		token := r.mint(birch, nil, claims)
		r.accepts(token, birch)
		r.refuses(token, "used before")
		r.refuses(highS(token), "used before")
	}
	r.refuses(r.mint(birch, nil, object{"jti": "once", "exp": r.in(60), "lxm": markSeen}), "used before")
	for _, ttl := range r.claimed {
		if ttl != time.Minute+clockSkew {
			t.Errorf("a token with a minute left is remembered for %v", ttl)
		}
	}
	r.origin.before = func() error { r.clock = r.clock.Add(time.Minute); return nil }
	r.refuses(r.mint(alder, nil, nil), "expired")
}

// expireClaims gives the rig a store that forgets, and takes some time to answer.
func (r *rig) expireClaims(delay *time.Duration) {
	until := map[string]time.Time{}
	r.Claim = func(_ context.Context, name string, ttl time.Duration) (bool, error) {
		r.clock = r.clock.Add(*delay)
		if r.clock.Before(until[name]) {
			return false, nil
		}
		until[name] = r.clock.Add(ttl)
		return true, nil
	}
}

func TestAFiveMinuteTokenWorksOnceInAllItsLife(t *testing.T) {
	r := newRig(t)
	r.expireClaims(new(time.Duration))
	start := r.clock
	for name, claims := range map[string]object{
		"in step":       {"iat": r.in(0), "exp": r.in(300)},
		"a fast clock":  {"iat": r.in(30), "exp": r.in(330)},
		"a slow clock":  {"iat": r.in(-30), "exp": r.in(270)},
		"no iat":        {"iat": nil, "exp": r.in(330)},
		"no jti":        {"jti": nil, "exp": r.in(300)},
		"an hour's end": {"iat": r.in(-3300), "exp": r.in(300)},
	} {
		t.Run(name, func(t *testing.T) {
			r.t, r.clock = t, start
			token := r.mint(alder, nil, claims)
			r.accepts(token, alder)
			for r.in(0) < claims["exp"].(int64) {
				r.refuses(token, "used before")
				r.clock = r.clock.Add(time.Second)
			}
			r.refuses(token, "expired")
		})
	}
}

func TestAReplayCannotWaitOutItsClaim(t *testing.T) {
	r := newRig(t)
	var delay time.Duration
	r.expireClaims(&delay)
	token := r.mint(alder, nil, object{"exp": r.in(300)})
	r.accepts(token, alder)
	r.prepared = sync.Once{} // as in another process, which has not seen it
	r.clock, delay = r.clock.Add(299*time.Second), clockSkew+time.Second
	r.refuses(token, "expired")
}

func TestReplicasShareWhatWasUsed(t *testing.T) {
	r, redis := newRig(t), testkit.StartRedis(t)
	token := r.mint(alder, nil, nil)
	var accepted atomic.Int32
	var group sync.WaitGroup
	for range 2 {
		st := must(store.OpenRedis(redis.URL, "endorse:"))
		defer st.Close()
		replica := &Verifier{ServiceDID: service, Directory: r.origin.MockDirectory, Claim: st.Claim, Now: r.Now}
		for range 4 {
			group.Go(func() {
				if _, err := replica.Verify(t.Context(), token, query); err == nil {
					accepted.Add(1)
				} else if !errors.Is(err, errReplayed) {
					t.Error(err)
				}
			})
		}
	}
	group.Wait()
	keys := redis.Keys(t.Context(), "*").Val()
	if accepted.Load() != 1 || len(keys) != 1 || redis.TTL(t.Context(), keys[0]).Val() <= 0 {
		t.Errorf("accepted %d times and left keys %q; want once, and one key that expires", accepted.Load(), keys)
	}
}

func TestAnIssuerWithAnOddDocumentIsHeard(t *testing.T) {
	r, n := newRig(t), pdsnet.New(t)
	a := n.NewOddWebAccount(n.NewPDS(), "fern.test")
	r.keys[a.DID], r.Directory = a.Key(), network.New(network.Config{AllowPrivate: true, Resolver: n.Resolver}).Directory()
	r.accepts(r.mint(a.DID, nil, nil), a.DID)
	r.refuses(r.mint(alder, nil, object{"iss": a.DID}), "not signed")
}

func TestOutagesAreNotRefusals(t *testing.T) {
	r, down := newRig(t), errors.New("down")
	r.Claim = func(context.Context, string, time.Duration) (bool, error) { return false, down }
	for _, did := range []syntax.DID{alder, birch} { // the store, then the directory
		if got, err := r.Verify(t.Context(), r.mint(did, nil, nil), query); got != "" || !unavailable(err) || !errors.Is(err, down) {
			t.Errorf("got %q, %v; want an outage", got, err)
		}
		r.Claim, r.origin.before = nil, func() error { return down }
	}
}

func TestKeysRefreshOnceAMinute(t *testing.T) {
	r := newRig(t)
	r.accepts(r.mint(alder, nil, nil), alder)
	old := r.mint(alder, nil, nil)
	r.rotate(alder, must(atcrypto.GeneratePrivateKeyP256()))
	r.accepts(r.mint(alder, nil, nil), alder)
	for range 10 {
		r.refuses(old, "not signed")
	}
	r.fetched(2)

	r.rotate(alder, must(atcrypto.GeneratePrivateKeyK256()))
	r.refuses(r.mint(alder, nil, nil), "not signed")
	r.clock = r.clock.Add(refreshEvery)
	r.accepts(r.mint(alder, nil, nil), alder)
	r.fetched(3)

	for i := range 2 * remembered {
		if err := r.refresh(t.Context(), syntax.DID(fmt.Sprintf("did:web:%d.test", i))); err != nil {
			t.Fatal(err)
		}
	}
	if r.refreshed.Len() != remembered {
		t.Errorf("remembers %d refreshes", r.refreshed.Len())
	}
}

func TestDocument(t *testing.T) {
	const want = `{"@context":["https://www.w3.org/ns/did/v1"],"id":"did:web:indexer.test",` +
		`"service":[{"id":"#notifs","type":"NotificationService","serviceEndpoint":"https://indexer.test"}]}`
	if got := string(must(json.Marshal(Document(service, "https://indexer.test")))); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAnAccountIsChargedOnceForAToken(t *testing.T) {
	r, charged, over := newRig(t), 0, errors.New("over")
	r.Charge = func(syntax.DID) error {
		charged++
		if charged > 1 {
			return over
		}
		return nil
	}
	token := r.mint(alder, nil, nil)
	for _, want := range []error{nil, errReplayed, errReplayed} {
		if _, err := r.Verify(t.Context(), token, query); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	r.Claim = nil
	if _, err := r.Verify(t.Context(), r.mint(alder, nil, nil), query); !errors.Is(err, over) {
		t.Errorf("past the allowance, got %v", err)
	}
}
