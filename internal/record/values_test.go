package record_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"endorsed/internal/app"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
)

// crateLexicon has what the built-in lexicons lack, which have the allowlists and the lenient fields.
var crateLexicon = `{"lexicon":1, "id":"com.example.crate", "defs":{
	"main":{"type":"record", "record":{"type":"object", "nullable":["note"], "properties":{
		"note":   {"type":"string"},
		"motto":  {"type":"string", "default":"` + strings.Repeat(`a long default\n`, 6) + `"},
		"short":  {"type":"string", "maxLength":70, "default":"none"},
		"count":  {"type":"integer", "default":3},
		"open":   {"type":"boolean", "default":true},
		"any":    {"type":"unknown"},
		"raw":    {"type":"bytes"},
		"link":   {"type":"cid-link"},
		"photo":  {"type":"blob"},
		"inner":  {"type":"ref", "ref":"#box"},
		"boxes":  {"type":"array", "items":{"type":"ref", "ref":"#box"}},
		"either": {"type":"union", "refs":["#box", "#tag"]},
		"mixed":  {"type":"union", "refs":["#tag", "#word"]}}}},
	"box":{"type":"object", "properties":{"size":{"type":"integer", "default":1}, "name":{"type":"string"}, "inner":{"type":"ref", "ref":"#box"}}},
	"tag":{"type":"object", "required":["text"], "properties":{"text":{"type":"string"}}},
	"word":{"type":"string"}}}`

// An author writes JSON that is mostly of a type, in every way that JSON can be spelled.
type author struct {
	*rand.Rand
	tidy bool // writes as Clean would, for the most part
}

func (a author) pick(choices ...string) string { return choices[a.IntN(len(choices))] }

func (a author) slips(oneIn int) bool { return !a.tidy && a.IntN(oneIn) == 0 }

func (a author) space() string {
	if a.slips(4) {
		return a.pick(" ", "\n\t", "\r\n  ")
	}
	return ""
}

func (a author) letters() string {
	text := strings.Repeat("x", []int{0, 1, 30, 58, 62, 63, 64, 65, 66, 200, 5000}[a.IntN(11)])
	for range a.IntN(3) {
		odd := a.pick("é", "🌿", " ", `\n`, `\"`, `\\`)
		if a.slips(2) {
			odd = a.pick(`\/`, `\u0041`, `\u00e9`, `\u0000`, `\ud83c\udf3f`, `\ud800`, `\udc00`, `\ud800y`, `\ud800\u0041`, "\xff", "\xe2\x82", "\xed\xa0\x80", "\ufffd")
		}
		text = a.pick(odd+text, text+odd)
	}
	return text
}

func (a author) text(t *lexicon.Type) string {
	if len(t.Enum) > 0 {
		return `"` + t.Enum[a.IntN(len(t.Enum))] + `"`
	}
	switch t.Format {
	case "datetime":
		return a.pick(`"2026-01-01T00:00:00Z"`, `"2026-01-01T00:00:00.123+01:00"`, `"2026-01-01T00:00:00\u005a"`, `"2026-01-01T00:00:00Z"`, `"2026-01-01"`, `1767225600000`)
	case "did", "at-identifier":
		return `"did:web:` + a.pick("a", strings.Repeat("a", 70)) + `.example"`
	case "at-uri":
		return `"at://did:web:a.example` + a.pick("/", `\/`) + `com.example.crate/` + a.pick("k", strings.Repeat("k", 70)) + `"`
	case "cid":
		return `"` + string(someCID) + `"`
	case "uri":
		return `"https://fern.example/` + a.letters() + `"`
	}
	return `"` + a.letters() + `"`
}

func (a author) junk() string {
	switch a.IntN(30) {
	case 0:
		return "[" + strings.Repeat("0,", 8200) + "0]"
	case 1:
		return strings.Repeat(`{"inner":`, 70) + "{}" + strings.Repeat("}", 70)
	case 2, 3: // on either side of what Clean takes
		depth := 29 + a.IntN(5)
		return strings.Repeat(`{"inner":`, depth) + "{}" + strings.Repeat("}", depth)
	}
	return a.pick("null", "null", "7", "-0", "1.5e3", "true", "[]", "{}", `"did:web:a.example"`, `"`+a.letters()+`"`, `{"a":1, "a":["`+a.letters()+`"]}`)
}

func (a author) join(open string, parts []string, end string) string {
	for i := range parts {
		parts[i] = a.space() + parts[i] + a.space()
	}
	return open + strings.Join(parts, ",") + end
}

func (a author) object(t *lexicon.Type, depth int, members ...string) string {
	for _, field := range t.Fields {
		name := field.Name
		if a.slips(60) {
			name = fmt.Sprintf(`\u%04x%s`, name[0], name[1:])
		}
		for more := field.Required || a.IntN(depth+2) == 0; more; more = a.slips(8) {
			members = append(members, `"`+name+`"`+a.space()+":"+a.space()+a.value(field.Type, depth+1))
		}
	}
	if a.slips(3) {
		members = append(members, `"undeclared":`+a.junk())
	}
	if a.slips(2) {
		a.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	}
	return a.join("{", members, "}")
}

func (a author) value(t *lexicon.Type, depth int) string {
	if a.slips(12) || depth > 5 {
		return a.junk()
	}
	link := `{"$link":"` + string(someCID) + `"}`
	switch t.Kind {
	case lexicon.String:
		return a.text(t)
	case lexicon.Integer:
		return a.pick("0", "-3", "9007199254740993")
	case lexicon.Boolean:
		return a.pick("true", "false")
	case lexicon.Bytes:
		return `{"$bytes":"aGk"}`
	case lexicon.CIDLink:
		return link
	case lexicon.Blob:
		return a.pick(`{"$type":"blob","ref":`+link+`,"mimeType":"image/png","size":5}`, `{"cid":"`+string(someCID)+`","mimeType":"image/png"}`)
	case lexicon.Object:
		return a.object(t, depth)
	case lexicon.Array:
		items := make([]string, a.IntN(4))
		for i := range items {
			items[i] = a.value(t.Items, depth+1)
		}
		return a.join("[", items, "]")
	}
	members := t.Objects()
	if len(members) == 0 {
		return a.junk()
	}
	member := members[a.IntN(len(members))]
	if a.slips(3) {
		return a.object(member, depth)
	}
	return a.object(member, depth, `"$type":"`+member.ID+`"`)
}

// edit spoils JSON as someone may who edits an export.
func (a author) edit(body string) string {
	var marks []int
	for i := 1; i < len(body); i++ {
		if strings.IndexByte(`{}[]":,\`, body[i]) >= 0 {
			marks = append(marks, i)
		}
	}
	at := marks[a.IntN(len(marks))]
	return body[:at] + a.pick("", body[at+1:], a.pick(",", "}", "]", `"`, `\`, "\n", "x", "nope", "01")+body[at:])
}

// checkColumns returns how many columns were read from the body.
func checkColumns(t *testing.T, c *record.Collection, body string) (fromBody int) {
	facts := c.Facts(note(body))
	clean, err := c.Schema.Clean(body)
	if (err != nil) != (facts.Violation != nil) {
		t.Fatalf("%s: Clean says %v and Facts %v of %q", c.NSID, err, facts.Violation, body)
	}
	if err != nil {
		return 0
	}
	var properties map[string]json.RawMessage
	if err := json.Unmarshal([]byte(clean), &properties); err != nil {
		t.Fatalf("%s: %q was cleaned to %q: %v", c.NSID, body, clean, err)
	}
	for _, field := range c.Schema.Fields {
		raw, wantPresent := properties[field.Name]
		want, column := string(raw), c.Column(field.Name)
		if column < 0 {
			column, _ = c.Nested(field.Name)
		}
		if wantPresent && field.Type.Kind == lexicon.String {
			testkit.Must(t, json.Unmarshal(raw, &want))
		}
		got, present := c.Value(facts.Values, column, func(from, size int) string {
			fromBody++
			return body[from:][:size]
		})
		if got != want || present != wantPresent {
			t.Fatalf("%s of %s:\n got %v %.300q\nwant %v %.300q\n  in %.3000q", field.Name, c.NSID, present, got, wantPresent, want, body)
		}
	}
	return fromBody
}

func TestEveryColumnIsThatPropertyOfTheCleanedRecord(t *testing.T) {
	var collections []*record.Collection
	for _, c := range nodetest.CatalogOf(app.Choice{Lexicons: []string{testkit.Lexicons(t, crateLexicon)}}).All {
		plain := record.NewCollection(c.Schema, record.Traits{Derived: c.Derived})
		collections = append(collections, plain)
		if !c.BuiltIn {
			collections = append(collections, slices.Repeat([]*record.Collection{plain}, 15)...)
		}
	}
	random, seen := rand.New(rand.NewPCG(1, 0)), map[string]int{}
	for range 300 {
		for _, c := range collections {
			a := author{random, random.IntN(6) == 0}
			body := a.object(c.Schema, 0)
			if a.slips(4) {
				body = a.edit(body)
			}
			fromBody := checkColumns(t, c, body)
			for kind, is := range map[string]bool{
				"tidy": a.tidy, "not JSON": !json.Valid([]byte(body)), "large": strings.Count(body, "0,") > 8192, "deep": strings.Count(body, `{"inner":`) > 64,
			} {
				if is && fromBody > 0 {
					seen[kind]++
				}
			}
		}
	}
	for _, kind := range []string{"tidy", "not JSON", "large", "deep"} {
		if seen[kind] < 50 {
			t.Errorf("a weak test: %d bodies with a column in them were %s", seen[kind], kind)
		}
	}
}

func TestPaddingInANestedValueIsNotReadAgain(t *testing.T) {
	c := nodetest.CatalogOf(app.Choice{Lexicons: []string{testkit.Lexicons(t, crateLexicon)}}).Get("com.example.crate")
	name := strings.Repeat("n", 100)
	for padding, fromBody := range map[int]int{10: 1, 900_000: 0} {
		body := `{"inner":{"name":"` + name + `","undeclared":"` + strings.Repeat("x", padding) + `"}}`
		testkit.Equal(t, fmt.Sprint("columns read from a body with a padding of ", padding), checkColumns(t, c, body), fromBody)
	}
}
