package certified_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"endorsed/internal/app"
	"endorsed/internal/apps/certified"
	"endorsed/internal/graphql"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
	. "endorsed/internal/testing/world"
)

var (
	issuers = []string{Alder, Birch}
	named   = strings.NewReplacer("$a", Alder, "$b", Birch, "$c", Cedar).Replace
)

// restrict has Alder and Birch endorse Daisy with a badge of Cedar's. For "" it has no list.
func restrict(w *World, list string) {
	fields := Object{}
	if list != "" {
		fields["allowedIssuers"] = json.RawMessage(named(list))
	}
	badge := w.Put(Cedar, Definition, "1", fields).URI
	for _, issuer := range issuers {
		w.Put(issuer, Award, "1", Object{"badge": Ref(badge), "subject": Object{"did": Daisy}})
	}
}

// checkAllowed checks whose endorsements the closure and the feed have.
func checkAllowed(w *World, list, want string) {
	w.T.Helper()
	for _, issuer := range issuers {
		reached, _ := certified.Closure(w.Snapshot(), issuer, 1)
		events, _ := certified.Feed(w.Snapshot(), certified.FeedQuery{Order: certified.BySortAt, Authors: []string{issuer}, First: 5})
		allowed := slices.Contains(strings.Fields(named(want)), issuer)
		if (len(reached) == 1) != allowed || (len(events) == 1) != allowed {
			w.T.Errorf("%.80s: %s reaches %d and has %d events, want allowed %v", list, issuer, len(reached), len(events), allowed)
		}
	}
}

func ask(w *World, query string) gjson.Result {
	w.T.Helper()
	server, err := graphql.New(w.Index, app.Extensions(nodetest.Apps()))
	testkit.Must(w.T, err)
	answer := httptest.NewRecorder()
	server.ServeHTTP(answer, httptest.NewRequestWithContext(w.T.Context(), http.MethodGet, "/graphql?query="+url.QueryEscape(query), nil))
	reply := gjson.Parse(answer.Body.String())
	Same(w.T, "errors", reply.Get("errors").Raw, "")
	return reply.Get("data")
}

func TestABadgeAllowsTheIssuersThatItIsServedWith(t *testing.T) {
	t.Parallel()
	w := NewWorld(t, 0)
	for _, test := range []struct{ list, want string }{
		{``, "$a $b"},
		{`[]`, ""},
		{`[{"did":"$a"}]`, "$a"},
		{`null`, ""},
		{`["$b"]`, "$b"},
		{`"$a"`, ""},
		{`["$a",{"$type":"app.certified.defs#did","did":"$b"}]`, "$a $b"},
		{`{"did":"$a"}`, ""},
		{`[null,7,"fern.test",{"did":"junk"},["$a"],{"id":"$a"}," $a","$b"]`, "$b"},
		{`[7,{},""]`, ""},
		{`false`, ""},
		{"[" + strings.Repeat(`"$c",7,`, 99) + `"$a","$b"]`, strings.Repeat("$c ", 99) + "$a $b"},
		{"[" + strings.Repeat(`0,`, 9000) + `"$b"]`, "$b"},
	} {
		restrict(w, test.list)
		w.Flush()
		checkAllowed(w, test.list, test.want)
		w.Reboot()
		checkAllowed(w, test.list, test.want)

		page := ask(w, `{ page: appCertifiedBadgeDefinition { totalCount edges { node { allowedIssuers { did } } } } }`).Get("page")
		served, want := page.Get("edges.0.node.allowedIssuers"), strings.Fields(named(test.want))
		Same(t, "definitions", page.Get("totalCount").Int(), 1)
		Same(t, test.list+" is served as a list", served.IsArray(), test.list != "")
		if test.list != "" {
			Same(t, test.list, fmt.Sprint(served.Get("#.did").Array()), fmt.Sprint(want))
		}
	}
}

func TestNoReplacingLexiconOpensABadge(t *testing.T) {
	t.Parallel()
	for name, property := range map[string]string{
		"objects":    `,"allowedIssuers":{"type":"array","items":{"type":"ref","ref":"app.certified.defs#did"}}`,
		"plain DIDs": `,"allowedIssuers":{"type":"array","items":{"type":"string"}}`,
		"no list":    `,"allowedIssuers":{"type":"string"}`,
		"left out":   ``,
	} {
		t.Run(name, func(t *testing.T) {
			folder := testkit.Lexicons(t, `{"lexicon":1,"id":"`+Definition+`","defs":{"main":{"type":"record","record":
				{"type":"object","properties":{"badgeType":{"type":"string"}`+property+`}}}}}`)
			w := NewWorldOf(t, 0, nodetest.CatalogOf(app.Choice{Lexicons: []string{folder}}))
			for list, want := range map[string]string{``: "$a $b", `[]`: "", `null`: "", `"$a"`: "", `[7,"$b"]`: "$b"} {
				restrict(w, list)
				w.Flush()
				checkAllowed(w, list, want)
			}
		})
	}
}
