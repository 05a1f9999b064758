package app_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"endorsed/internal/app"
	"endorsed/internal/apps"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
)

var words = strings.Fields

func recordType(nsid, properties string) string {
	return fmt.Sprintf(`{"lexicon":1,"id":%q,"defs":{"main":{"type":"record","record":{"type":"object","properties":{%s}}}}}`, nsid, properties)
}

func choose(t *testing.T, choice app.Choice) app.Selection {
	t.Helper()
	selection, err := choice.Select(nodetest.Apps())
	if err != nil {
		t.Fatal(err)
	}
	return selection
}

func same(t *testing.T, what string, got any, want string) {
	t.Helper()
	if diff := cmp.Diff(want, fmt.Sprint(got)); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestAnAppBringsItsCollectionsAndTheAppsThatItNeeds(t *testing.T) {
	for typed, want := range map[string]struct {
		names       string
		collections int
	}{
		"atfund": {"[atfund]", 9}, "Semble ATFUND": {"[atfund semble]", 19}, "certified": {"[bsky certified]", 18},
		"atfund bsky": {"[atfund bsky]", 10}, "none": {"[]", 0},
	} {
		selection := choose(t, app.Choice{Apps: words(typed)})
		same(t, typed, app.Names(selection.Apps), want.names)
		same(t, typed+", collections", len(selection.Catalog.All), fmt.Sprint(want.collections))
	}
}

func TestCollectionsNarrowTheFoldersAndNotTheApps(t *testing.T) {
	first := testkit.Lexicons(t, recordType("com.example.post", ""), recordType("com.example.like", ""), recordType("com.examples.post", ""))
	second := testkit.Lexicons(t, recordType("org.example.a", ""), recordType("org.example.b", ""), recordType("fund.at.endorse", `"own":{"type":"string"}`))
	catalog := choose(t, app.Choice{
		Apps: words("atfund"), Lexicons: []string{first, second},
		Collections: words("com.example.* org.example.b"), KnownOnly: words("com.example.like"),
	}).Catalog
	own := choose(t, app.Choice{Apps: words("atfund")}).Catalog.Signals()
	same(t, "signals", catalog.Signals(), "[com.example.post "+strings.Trim(fmt.Sprint(own), "[]")+" org.example.b]")
	same(t, "known only", catalog.KnownOnly(), "[com.example.like]")
	same(t, "the replaced lexicon's column", catalog.Get("fund.at.endorse").Column("own"), "0")

	_, err := app.Choice{Apps: words("atfund"), Lexicons: []string{first}, Collections: words("com.example.post fund.at.*")}.Select(nodetest.Apps())
	same(t, "a pattern that matches nothing", err,
		`--collections: "fund.at.*" matches no record type in a --lexicons folder; choose from com.example.like, com.example.post, com.examples.post`)
}

func TestAPatternMayNameARenamedCollectionAsItsFolderDoes(t *testing.T) {
	dir := testkit.Lexicons(t, recordType("network.cosmik.follow", ""), recordType("network.cosmik.card", ""))
	choice := app.Choice{Apps: words("none"), Lexicons: []string{dir}, Collections: words("network.cosmik.follow")}
	same(t, "collections", nodetest.CatalogOf(choice, apps.All("network.cosmik.dev")...).Streamed(), "[network.cosmik.dev.follow]")
}

func TestAFolderMayUseTheLexiconsOfAnAppThatIsOff(t *testing.T) {
	dir := testkit.Lexicons(t, recordType("com.example.vote", `"for":{"type":"ref","ref":"app.certified.defs#did"}`), recordType("fund.at.endorse", ""))
	catalog := choose(t, app.Choice{Apps: words("none"), Lexicons: []string{dir}}).Catalog
	same(t, "collections", catalog.Streamed(), "[com.example.vote fund.at.endorse]")
	same(t, "the reference", catalog.Get("com.example.vote").Schema.Fields[0].Type.ID, "app.certified.defs#did")
	same(t, "public keys without their app", catalog.Kept, "[]")
}

func TestEachChoiceHasAScopeOfItsOwn(t *testing.T) {
	seen := map[int64]app.Choice{}
	for _, choice := range []app.Choice{
		{Apps: words("atfund")}, {Apps: words("atfund bsky")}, {Apps: words("atfund semble")}, {Apps: words("none")}, {Apps: words("bsky")},
		{Apps: words("atfund semble"), KnownOnly: words("network.*")},
	} {
		scope := choose(t, choice).Catalog.ID
		if other, taken := seen[scope]; taken {
			t.Errorf("%v has the scope of %v", choice, other)
		}
		seen[scope] = choice
	}
}

func TestVendoredLexiconsAreDefinitionsOnlyUnlessTheyAreNamed(t *testing.T) {
	const profile = "app.bsky.actor.profile"
	dir := testkit.Lexicons(t,
		recordType("app.example.post", `"about":{"type":"ref","ref":"com.atproto.repo.strongRef"},"quote":{"type":"ref","ref":"app.bsky.feed.post"}`),
		recordType("app.bsky.feed.post", `"text":{"type":"string"}`), recordType(profile, `"theirs":{"type":"string"}`),
		recordType("chat.bsky.actor.declaration", ""), recordType("com.atproto.lexicon.schema", ""),
		`{"lexicon":1,"id":"com.atproto.repo.strongRef","defs":{"main":{"type":"object"}}}`)
	for _, c := range []struct {
		collections, knownOnly, want string
		replaced                     bool
	}{
		{"", "", "[app.bsky.actor.profile app.example.post]", false},
		{"app.*", "", "[app.bsky.actor.profile app.example.post]", false},
		{"app.* app.bsky.feed.post com.atproto.*", "", "[app.bsky.actor.profile app.bsky.feed.post app.example.post com.atproto.lexicon.schema]", false},
		{"app.example.* app.bsky.*", "", "[app.bsky.actor.profile app.bsky.feed.post app.example.post]", true},
		{"", "app.bsky.feed.post", "[app.bsky.actor.profile app.bsky.feed.post app.example.post]", false},
	} {
		selection := choose(t, app.Choice{Apps: words("bsky"), Lexicons: []string{dir}, Collections: words(c.collections), KnownOnly: words(c.knownOnly)})
		same(t, c.collections, selection.Catalog.Streamed(), c.want)
		same(t, c.collections+", replaced", selection.Catalog.Get(profile).Column("theirs") >= 0, fmt.Sprint(c.replaced))
		same(t, c.collections+", warns", selection.Warnings != nil, fmt.Sprint(c.replaced))
		post := selection.Catalog.Get("app.example.post").Schema
		same(t, "the built-in strongRef, and the vendored post", []int{len(post.At("about.uri")), len(post.At("quote.text"))}, "[1 1]")
	}
}

func TestAConstraintIsPartOfTheDigest(t *testing.T) {
	seen := map[[32]byte]bool{}
	for _, rule := range []string{``, `,"maximum":5`, `,"maximum":6`, `,"minimum":5`, `,"enum":[5]`, `,"default":5`} {
		dir := testkit.Lexicons(t, recordType("com.example.review", `"stars":{"type":"integer"`+rule+`}`))
		seen[choose(t, app.Choice{Apps: words("none"), Lexicons: []string{dir}}).Catalog.Digest] = true
	}
	same(t, "digests", len(seen), "6")
}

func TestWarnings(t *testing.T) {
	own := recordType("app.example.post", "")
	bundle := []string{testkit.Lexicons(t, own, "["+own+"]")}
	retyping := []string{testkit.Lexicons(t, recordType("fund.at.graph.endorse", `"subject":{"type":"integer"}`))}
	placeholder := []string{testkit.Lexicons(t, `{"lexicon":1,"id":"fund.at.endorse","defs":{}}`)}
	versions := []string{testkit.Lexicons(t, own), testkit.Lexicons(t, recordType("app.example.post", `"text":{"type":"string"}`))}
	lacking := []string{testkit.Lexicons(t, own, recordType("app.example.place", `"at":{"type":"array","items":{"type":"ref","ref":"app.example.geo#point"}}`))}
	atfund := words("atfund")
	for _, c := range []struct {
		name   string
		choice app.Choice
		want   string // in the only warning; empty for none
	}{
		{"an app alone", app.Choice{Apps: atfund}, ""},
		{"nothing", app.Choice{Apps: words("none")}, "nothing is indexed"},
		{"nobody to know", app.Choice{Apps: words("bsky")}, "no new author can become known"},
		{"a list of lexicons", app.Choice{Apps: atfund, Lexicons: bundle}, "is passed over, though it has a lexicon within it"},
		{"retyped", app.Choice{Apps: atfund, Lexicons: retyping}, "FundAtGraphEndorse.createdAt is gone; FundAtGraphEndorse.subject goes from String! to Int64"},
		{"retyped, of an app that is off", app.Choice{Apps: words("semble"), Lexicons: retyping}, ""},
		{"empty defs replace nothing", app.Choice{Apps: atfund, Lexicons: placeholder}, ""},
		{"two versions", app.Choice{Apps: atfund, Lexicons: versions}, "replaces other versions, in " + versions[0] + ", of app.example.post"},
		{"a missing definition", app.Choice{Apps: atfund, Lexicons: lacking}, "refers to app.example.geo#point, which it does not define"},
		{"missing from what is not indexed", app.Choice{Apps: atfund, Lexicons: lacking, Collections: words("app.example.post")}, ""},
		{"two copies", app.Choice{Apps: atfund, Lexicons: []string{versions[0], testkit.Lexicons(t, own)}}, ""},
	} {
		got := choose(t, c.choice).Warnings
		if len(got) != min(len(c.want), 1) || !strings.Contains(strings.Join(got, ""), c.want) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestTheRealAppsFoldersLoadTogether(t *testing.T) {
	folders := []string{testkit.Shared(t, "lexicons"), testkit.Shared(t, "lexicons-more")}
	selection := choose(t, app.Choice{Apps: app.Names(nodetest.Apps()), Lexicons: folders})
	if selection.Catalog.Get("fund.at.funding.plan") == nil || selection.Catalog.Get("app.certified.location") == nil {
		t.Errorf("got %v", selection.Catalog.Streamed())
	}
	if got := selection.Warnings; len(got) != 1 || !strings.Contains(got[0], "PubLeafletPagesLinearDocumentBlock.block goes from JSON!") {
		t.Errorf("got %q", got)
	}
}

func TestAFolderThatCannotBeReadIsNamed(t *testing.T) {
	good, empty := testkit.Lexicons(t, recordType("com.example.post", "")), testkit.Lexicons(t)
	for dir, cause := range map[string]string{empty: "no .json file is a lexicon", empty + "/absent": "no such file"} {
		_, err := app.Choice{Apps: words("none"), Lexicons: []string{good, dir}}.Select(nodetest.Apps())
		if message := fmt.Sprint(err); !strings.HasPrefix(message, "--lexicons: lexicons in "+dir+": ") || !strings.Contains(message, cause) {
			t.Errorf("%s: got %v; want %s", dir, err, cause)
		}
	}
}
