package network

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

func TestAnOddDocumentGivesThePDSTheHandleAndBothKeys(t *testing.T) {
	c, n, pds := setup(t, noSlingshot)
	plc := n.NewAccount(pds, "plc.test")
	n.PLC.Intercept(plc.OddDocuments())
	for handle, a := range map[syntax.Handle]*pdsnet.Account{"plc.test": plc, "web.test": n.NewOddWebAccount(pds, "web.test")} {
		a.SetLabeler("https://labels.test/base")
		testkit.Equal(t, "the account", resolved(t, c, a), accountAt(a, handle, pds))
		doc, err := c.Directory().LookupDID(t.Context(), a.DID)
		testkit.Must(t, err)
		testkit.Equal(t, "the labeler", doc.GetServiceEndpoint("atproto_labeler"), "https://labels.test/base")
		want, _ := a.Key().PublicKey()
		for _, name := range []string{"atproto", "atproto_label"} {
			got, err := doc.GetPublicKey(name)
			if err != nil || !want.Equal(got) {
				t.Errorf("#%s of %s: got %v, %v", name, handle, got, err)
			}
		}
	}
}

// withList reads a document that has one property, in which $did is its DID.
func withList(t *testing.T, name, value string) *identity.Identity {
	t.Helper()
	const did = "did:web:a.test"
	doc, err := readDocument(did, fmt.Appendf(nil, `{"id":%q,%q:%s}`, did, name, strings.ReplaceAll(value, "$did", did)))
	testkit.Must(t, err)
	return doc
}

func TestTheFirstUsableServiceWins(t *testing.T) {
	const kind, good = `"AtprotoPersonalDataServer"`, "https://good.test"
	entry := func(id, kind, endpoint string) string {
		return fmt.Sprintf(`{"id":%q,"type":%s,"serviceEndpoint":%s}`, id, kind, endpoint)
	}
	sound, other := entry("#atproto_pds", kind, `"`+good+`"`), entry("#atproto_pds", kind, `"https://other.test"`)
	check := func(list, want string) {
		t.Helper()
		testkit.Equal(t, list, withList(t, "service", list).PDSEndpoint(), want)
	}
	for _, usable := range []string{
		sound, entry("$did#atproto_pds", kind, `"`+good+`"`), entry("#atproto_pds", `[7,`+kind+`]`, `"`+good+`"`),
		entry("#atproto_pds", kind, `[{"uri":"https://map.test"},"urn:x","`+good+`","https://later.test"]`),
	} {
		check("["+usable+","+other+"]", good)
		check(usable, good)
	}
	for _, useless := range []string{
		`null`, `1e999`, `"#atproto_pds"`, `[]`, `{"id":7}`, `{"id":"#atproto_pds"}`,
		entry("#atproto_pds", kind, `{"uri":"https://map.test"}`), entry("#atproto_pds", kind, `"pds.test"`),
		entry("did:web:b.test#atproto_pds", kind, `"https://b.test"`), entry("$did.b#atproto_pds", kind, `"https://b.test"`),
	} {
		check("["+useless+","+sound+"]", good)
		check("["+useless+"]", "")
		check(useless, "")
	}
	mistyped := entry("#atproto_pds", `"Other"`, `"https://mistyped.test"`)
	check("["+mistyped+","+sound+"]", good)
	check("["+mistyped+"]", "https://mistyped.test")
}

func TestTheFirstUsableKeyWins(t *testing.T) {
	_, n, pds := setup(t)
	newKey := func(handle string) string {
		key, _ := n.NewAccount(pds, handle).Key().PublicKey()
		return key.Multibase()
	}
	good, other := newKey("a.test"), newKey("b.test")
	entry := func(id, kind, controller, key string) string {
		return fmt.Sprintf(`{"id":%q,"type":%s,"controller":%s,"publicKeyMultibase":%q}`, id, kind, controller, key)
	}
	check := func(want string, entries ...string) {
		t.Helper()
		list := "[" + strings.Join(entries, ",") + "]"
		testkit.Equal(t, list, withList(t, "verificationMethod", list).Keys["atproto"].PublicKeyMultibase, want)
	}
	const kind, self = `"Multikey"`, `"$did"`
	sound := entry("#atproto", kind, self, good)
	for _, usable := range []string{
		sound, entry("$did#atproto", kind, self, good), entry("#atproto", `["Other","Multikey"]`, `["did:web:b.test","$did"]`, good),
	} {
		check(good, usable, entry("#atproto", kind, self, other))
	}
	for _, useless := range []string{
		`null`, `"$did#atproto"`, `{"id":"#atproto","type":"JsonWebKey2020","controller":"$did","publicKeyJwk":{"kty":"EC"}}`,
		entry("#atproto", kind, self, "zNotAKey"), entry("#atproto", kind, self, ""), entry("#atproto", `"Ed25519VerificationKey2020"`, self, other),
		entry("#atproto", kind, `"did:web:b.test"`, other), entry("#atproto", kind, `["did:web:b.test"]`, other), entry("#atproto", kind, `null`, other),
		entry("did:web:b.test#atproto", kind, self, other), entry("#atproto_label", kind, self, other),
	} {
		check(good, useless, sound)
		check("", useless)
	}
}

func TestTheFirstValidHandleWins(t *testing.T) {
	for names, want := range map[string]syntax.Handle{
		`[null,7,{"id":"at://b.test"},["at://b.test"],"https://b.test","at://$did","at://A.test","at://b.test"]`: "a.test",
		`"at://a.test"`: "a.test", `{"handle":"at://a.test"}`: "", `null`: "",
	} {
		got, _ := withList(t, "alsoKnownAs", names).DeclaredHandle()
		testkit.Equal(t, names, got, want)
	}
}

func TestOnlyA404OrA410SaysThatADIDIsGone(t *testing.T) {
	for _, test := range []struct {
		status int
		body   string
		want   error
	}{
		{200, "\ufeff" + `{"@context":7,"id":"did:plc:a"}`, nil},
		{404, `{"message":"DID not registered"}`, identity.ErrDIDNotFound},
		{410, `{"message":"DID not available"}`, identity.ErrDIDNotFound},
		{403, ``, identity.ErrDIDResolutionFailed},
		{200, `<html>`, identity.ErrDIDResolutionFailed},
		{200, `{"id":"did:plc:a","service":[`, identity.ErrDIDResolutionFailed},
		{200, `{"id":["did:plc:a"]}`, identity.ErrDIDResolutionFailed},
		{200, `{"id":"did:plc:a"}` + strings.Repeat(" ", smallBody), errTooLarge},
	} {
		c, n, _ := setup(t)
		n.PLC.Intercept(pdsnet.Reply("", test.status, test.body))
		_, err := c.Directory().LookupDID(t.Context(), "did:plc:a")
		gone := errors.Is(test.want, identity.ErrDIDNotFound)
		if !errors.Is(err, test.want) || errors.Is(err, ErrNotFound) != gone {
			t.Errorf("%d %.50s: got %v, want %v", test.status, test.body, err, test.want)
		}
		refusal, refused := errors.AsType[*Refusal](err)
		if test.status != http.StatusOK && (!refused || refusal.Status != test.status) {
			t.Errorf("%d: the reply is lost from %v", test.status, err)
		}
	}
}
