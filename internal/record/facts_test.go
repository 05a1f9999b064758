package record_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/tidwall/gjson"

	"endorsed/internal/lexicon"
	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
	"endorsed/normalize"
)

const noteLexicon = `{"lexicon":1, "id":"com.example.note", "defs":{"main":{"type":"record", "record":{
	"type":"object", "required":["title"], "properties":{
		"title":       {"type":"string"},
		"description": {"type":"string"},
		"createdAt":   {"type":"string", "format":"datetime"},
		"stars":       {"type":"integer"},
		"pinned":      {"type":"boolean"},
		"tags":        {"type":"array", "items":{"type":"string"}},
		"place":       {"type":"object", "properties":{"city":{"type":"string", "maxLength":6}}},
		"about":       {"type":"array", "items":{"type":"string", "format":"at-uri"}},
		"with":        {"type":"array", "items":{"type":"string", "format":"did"}}}}}}}`

func notes(t *testing.T, traits record.Traits) *record.Collection {
	t.Helper()
	folder, err := lexicon.Read(fstest.MapFS{"note.json": {Data: []byte(noteLexicon)}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	types, err := lexicon.Resolve([]lexicon.Folder{folder}, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return record.NewCollection(types[0], traits)
}

func note(body string) record.Record { return record.Record{Ref: someRef, CID: someCID, Body: body} }

func reading(body string) record.Body {
	return func(from, size int) string { return body[from:][:size] }
}

func linksAt(path record.Path, targets ...string) (links []record.Link) {
	for _, target := range targets {
		links = append(links, record.Link{Path: path, Target: target})
	}
	return links
}

func TestColumnsHoldTheScalarsAndTheDerivedValues(t *testing.T) {
	c := notes(t, record.Traits{Derived: []record.Derived{
		{Name: "#city", Read: record.At("place.city")},
		{Name: "#street", Read: record.At("place.street")},
	}})
	long := strings.Repeat("x", 20_000) // its length takes three bytes
	body := `{"title":"","description":"` + long + `","stars":-3,"pinned":false,"createdAt":"soon",
		"tags":["a"],"place":{"city":"Lisboa Norte","street":"undeclared"}}`
	facts := c.Facts(note(body))
	present := map[string]string{"title": "", "description": long, "stars": "-3", "pinned": "false", "#city": "Lisboa Norte"}
	for _, name := range []string{"title", "description", "stars", "pinned", "#city", "#street", "createdAt", "tags", "nothing"} {
		want, wantHeld := present[name]
		got, held := c.Value(facts.Values, c.Column(name), reading(body))
		testkit.Equal(t, name, got, want)
		testkit.Equal(t, "presence of "+name, held, wantHeld)
		testkit.Equal(t, "text of "+name, facts.Text(name), want)
	}
	testkit.Equal(t, "column of an array", c.Column("tags"), -1)
	testkit.Equal(t, "violations", c.Violations(facts.Values), `property "createdAt" is not a valid datetime`)
	testkit.Equal(t, "violations of a sound record", c.Violations(c.Facts(note(`{"title":""}`)).Values), "")
}

func TestCreatedAtIsZeroOnlyWhenItCannotBeRead(t *testing.T) {
	c := notes(t, record.Traits{})
	for text, want := range map[string]int64{"2026-01-01T01:00:00+01:00": 1_767_225_600_000_000, "1970-01-01T00:00:00Z": 1, "soon": 0} {
		testkit.Equal(t, text, c.Facts(note(`{"title":"t","createdAt":"`+text+`"}`)).CreatedAt, want)
	}
}

func TestARecordThatDoesNotFitHasAViolationAndNothingElse(t *testing.T) {
	c := notes(t, record.Traits{})
	for body, want := range map[string]string{
		``:   "the record is missing, too large or not a JSON object",
		`[]`: "the record is missing, too large or not a JSON object",
		`{"description":"reefs","with":["did:web:a.example"]}`: `property "title" is missing`,
	} {
		facts := c.Facts(note(body))
		testkit.Equal(t, "violation of "+body, fmt.Sprint(facts.Violation), want)
		testkit.Equal(t, "links", facts.Links, nil)
		testkit.Equal(t, "terms", facts.Terms, nil)
		testkit.Equal(t, "description", facts.Text("description"), "")
	}
}

func TestASubjectCountsDespiteAViolation(t *testing.T) {
	c := notes(t, record.Traits{Subject: func(raw string) (string, error) {
		if club := gjson.Get(raw, "club").Str; club != "" { // which cleaning would drop
			return club, nil
		}
		return "", errors.New("no club")
	}})
	for _, want := range []struct{ body, set, violation string }{
		{`{"club":"chess","title":"t"}`, "chess", "<nil>"},
		{`{"club":"chess"}`, "chess", `property "title" is missing`},
		{`{"title":"t"}`, "", "no club"},
		{`{"title":"t","stars":"3"}`, "", `no club; property "stars" is not an integer`},
	} {
		facts := c.Facts(note(want.body))
		testkit.Equal(t, "set of "+want.body, facts.Link(record.Subject), want.set)
		testkit.Equal(t, "violation of "+want.body, fmt.Sprint(facts.Violation), want.violation)
	}
}

func TestATombstoneKeepsOnlyTheLinkThatOutlastsIt(t *testing.T) {
	lasting, plain := notes(t, record.Traits{Outlasts: "about"}), notes(t, record.Traits{})
	tombstone := record.Record{Ref: someRef, Body: someRef.URI}
	testkit.Equal(t, "links", lasting.Facts(tombstone).Links, linksAt("about", someRef.URI))
	testkit.Equal(t, "violation", lasting.Facts(tombstone).Violation, nil)
	testkit.Equal(t, "links without the trait", plain.Facts(tombstone).Links, nil)
	testkit.Equal(t, "links without a target", lasting.Facts(record.Record{Ref: someRef}).Links, nil)
}

func TestLinksAreDistinctAndGoByPathAndThenByTheRecordsOrder(t *testing.T) {
	c := notes(t, record.Traits{Read: func(r *record.Reading) {
		r.Each("with", func(did string) { r.Add("#copy", did) })
		r.Add("#copy", "")
	}})
	// Past 32 links, repeats are found in another way. The long list comes twice,
	// since nothing of one reading may carry over to the next.
	for _, count := range []int{2, 31, 32, 33, 100, 100} {
		var dids []string
		for i := range count {
			dids = append(dids, fmt.Sprintf("did:web:n%d.example", count-i))
		}
		twice := strings.Join(slices.Repeat(dids, 2), `","`)
		facts := c.Facts(note(`{"title":"t","with":["` + twice + `"],"about":["` + someRef.URI + `"]}`))
		want := slices.Concat(linksAt("#copy", dids...), linksAt("about", someRef.URI), linksAt("with", dids...))
		testkit.Equal(t, fmt.Sprint("links to ", count), facts.Links, want)
		testkit.Equal(t, "first link", facts.Link("with"), dids[0])
	}
}

func TestOwnersAreTheAuthorsOfTheRecordsLinkedAtOnePath(t *testing.T) {
	c := notes(t, record.Traits{Read: func(r *record.Reading) { r.AddOwners("about") }})
	facts := c.Facts(note(`{"title":"t","with":["did:web:c.example"],"about":["at://did:web:b.example/a.b.c/1",
		"at://handle.example/a.b.c/1","at://did:web:a.example/a.b.c/1","at://did:web:b.example/a.b.c/2"]}`))
	owners := slices.DeleteFunc(facts.Links, func(link record.Link) bool { return link.Path != record.Owner })
	testkit.Equal(t, "owners", owners, linksAt(record.Owner, "did:web:b.example", "did:web:a.example"))
}

func TestSearchedTextGivesTermsOrWordsForTypeahead(t *testing.T) {
	row := note(`{"title":"The Cafés","description":"planting","tags":["reefs","the"]}`)
	testkit.Equal(t, "all terms", notes(t, record.Traits{}).Facts(row).Terms, normalize.Terms("planting", "reefs", "The Cafés"))
	testkit.Equal(t, "chosen terms", notes(t, record.Traits{Search: []string{"tags"}}).Facts(row).Terms, normalize.Terms("reefs"))

	facts := notes(t, record.Traits{Search: []string{"title", "tags"}, Typeahead: true}).Facts(row)
	testkit.Equal(t, "words", facts.Links, linksAt(record.Word, "the", "cafes", "reefs"))
	testkit.Equal(t, "terms beside words", facts.Terms, nil)
}

func TestFactsSurviveTheNextReading(t *testing.T) {
	c := notes(t, record.Traits{})
	first := c.Facts(note(`{"title":"first","with":["did:web:a.example"]}`))
	c.Facts(note(`{"title":"other","with":["did:web:b.example"]}`))
	testkit.Equal(t, "title", first.Text("title"), "first")
	testkit.Equal(t, "links", first.Links, linksAt("with", "did:web:a.example"))
}
