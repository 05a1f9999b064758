package record_test

import (
	"fmt"
	"strings"
	"testing"

	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

func TestARedactedRecordHasTheTypeTheReferencesAndTheTimes(t *testing.T) {
	const when = `"2026-01-01T00:00:00Z"`
	did, cid := simnet.DID(1), simnet.CID(nil)
	ref := fmt.Sprintf(`{"uri":"at://%s/a.b.c/1","cid":%q}`, did, cid)
	c := nodetest.Catalog().Get("org.hypercerts.claim.activity")
	contributor := `{"contributorIdentity":{"identity":"` + did + `"}}`
	for name, test := range map[string]struct{ body, want string }{
		"text":             {`{"$type":"secret","title":"secret","createdAt":` + when + `}`, `,"createdAt":` + when},
		"a strongRef":      {`{"rights":` + ref + `,"locations":[` + ref + `,"secret"]}`, `,"rights":` + ref + `,"locations":[` + ref + `]`},
		"a nested DID":     {`{"contributors":[{"contributorIdentity":{"identity":"` + did + `"},"contributionWeight":"7"}]}`, `,"contributors":[` + contributor + `]`},
		"a URL and a blob": {`{"image":{"uri":"https://fern.example","cid":"` + cid + `","image":{"ref":{"$link":"` + cid + `"}}}}`, ``},
		"text in a name":   {`{"a secret":` + when + `,"rights":{"a secret":` + when + `}}`, ``},
		"text after an ID": {`{"title":"` + did + ` is a secret","rights":{"uri":"at://` + did + ` is a secret"}}`, ``},
		"too many":         {`{"contributors":[` + strings.Repeat(contributor+",", 5000) + `1],"createdAt":` + when + `}`, `,"createdAt":` + when},
		"too deep":         {`{"rights":` + strings.Repeat("[", 9000) + when + strings.Repeat("]", 9000) + `}`, ``},
		"torn":             {`{"createdAt":` + when + `,"title":"sec`, `,"createdAt":` + when},
	} {
		want := `{"$type":"org.hypercerts.claim.activity"` + test.want + `}`
		testkit.Equal(t, name, c.Redact(test.body), want)
		testkit.Equal(t, name+", twice", c.Redact(want), want)
	}
	if got := c.Redact(`{` + strings.Repeat(`"createdAt":`+when+`,`, 5000) + `"title":""}`); len(got) > 2048 {
		t.Errorf("a repeated property leaves %d bytes", len(got))
	}
	testkit.Equal(t, "no object", c.Redact(`"secret"`), "")
}
