package lexicon

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"

	"endorsed/internal/base/jsontree"
	"endorsed/internal/testing/testkit"
)

// typeWith loads a record type with some properties, of which p may be required.
func typeWith(t *testing.T, required bool, properties string) *Type {
	t.Helper()
	text := recordWith("a.b.c", properties)
	if required {
		text = strings.Replace(text, `'properties'`, `'required':['p'],'properties'`, 1)
	}
	types, err := Resolve([]Folder{open(t, writeFiles(t, map[string]string{"c.json": text}))}, nil, nil)
	testkit.Must(t, err)
	return types[0]
}

func TestABrokenConstraintMakesAValueInvalid(t *testing.T) {
	blob := func(mimeType, size string) string {
		return `{'ref':'CID','mimeType':'` + mimeType + `','size':` + size + `}`
	}
	for _, c := range []struct{ schema, valid, invalid, rule string }{
		{`'integer','maximum':5`, `5`, `999`, "breaks the maximum of 5"},
		{`'integer','minimum':0`, `0`, `-1`, "breaks the minimum of 0"},
		{`'integer','maximum':9007199254740993`, `9007199254740993`, `9007199254740994`, "breaks the maximum of 9007199254740993"},
		{`'integer','enum':[1,2.0]`, `2`, `3`, "must be 1 or 2"},
		{`'integer','const':0`, `0`, `1`, "must be 0"},
		{`'boolean','const':false`, `false`, `true`, "must be false"},
		{`'string','enum':['é','b']`, `'é'`, `'B'`, "must be é or b"},
		{`'string','const':'a'`, `'a'`, `''`, "must be a"},
		{`'string','minLength':2`, `'é'`, `'e'`, "breaks the minLength of 2"},
		{`'string','minGraphemes':2`, `'ab'`, `'🇧🇷'`, "breaks the minGraphemes of 2"},
		{`'string','maxGraphemes':2,'maxLength':4`, `'🇧🇷🇵🇹'`, `'abc'`, "breaks the maxGraphemes of 2"},
		{`'string','maxLength':20`, `'This product is safe only if never eaten'`, `7`, "is not a string"},
		{`'string','knownValues':['a']`, `'b'`, `7`, "is not a string"},
		{`'array','items':{'type':'integer'},'minLength':1,'maxLength':2`, `[1,2,3]`, `[]`, "breaks the minLength of 1"},
		{`'bytes','maxLength':2`, `'aGk'`, `'aGkh'`, "breaks the maxLength of 2"},
		{`'bytes','minLength':3`, `'aGkh'`, `'aGk='`, "breaks the minLength of 3"},
		{`'blob','maxSize':9`, blob("a/b", "9"), blob("a/b", "10"), "breaks the maxSize of 9"},
		{`'blob','accept':['image/*','text/plain']`, blob("image/svg+xml", "1"), blob("text/html", "1"), "must have the media type image/* or text/plain"},
		{`'blob','accept':['text/plain']`, blob("Text/plain; charset=utf-8", "1"), blob("a/b", "1"), "must have the media type text/plain"},
	} {
		for required, want := range map[bool]string{false: "{}", true: ""} {
			record := typeWith(t, required, `'p':{'type':`+c.schema+`}`)
			valid := expand(`{'p':` + c.valid + `}`)
			if got, violations, _ := record.Inspect(scan(valid)); got != valid || violations != "" {
				t.Errorf("%s: %s became %s: %s", c.schema, c.valid, got, violations)
			}
			if got, violations, _ := record.Inspect(scan(expand(`{'p':` + c.invalid + `}`))); got != want || violations != `property "p" `+c.rule {
				t.Errorf("%s: %s became %s: %s", c.schema, c.invalid, got, violations)
			}
		}
	}
}

func TestADefaultStandsOnlyForAnAbsentProperty(t *testing.T) {
	record := typeWith(t, true, `'p':{'type':'string','default':'go\u0069ng'}, 'n':{'type':'integer','default':0,'maximum':5},
		'o':{'type':'object','properties':{'b':{'type':'boolean','default':false}}}, 'bad':{'type':'string','format':'did','default':''}`)
	for body, want := range map[string]string{
		`{}`:                  `{'n':0,'p':'going'}`,
		`{'p':'','o':{}}`:     `{'n':0,'o':{'b':false},'p':''}`,
		`{'n':null}`:          `{'p':'going'}`,
		`{'n':6}`:             `{'p':'going'}`,
		`{'p':null}`:          ``,
		`{'p':7,'o':{'b':1}}`: ``,
	} {
		got, _, _ := record.Inspect(scan(expand(body)))
		testkit.Equal(t, body, got, expand(want))
	}
}

func TestDefaultsCannotSwellARecordWithoutBound(t *testing.T) {
	record := typeWith(t, false, `'p':{'type':'array','items':{'type':'object','properties':{'d':{'type':'string','default':'a default'}}}}`)
	for items, want := range map[int]int64{100_000: 100_000, 300_000: 0} {
		got, violations, _ := record.Inspect(scan(`{"p":[` + strings.Repeat("{},", items-1) + `{}]}`))
		testkit.Equal(t, "items", gjson.Get(got, "p.#").Int(), want)
		testkit.Equal(t, "whether it is named", strings.Contains(violations, `"p" takes the record past 2 MiB`), want == 0)
	}
}

func TestAMissingDefinitionTakesAnyValue(t *testing.T) {
	record := typeWith(t, true, `'p':{'type':'ref','ref':'a.b.geo'}`)
	for _, body := range []string{`{"p":{"lat":"1"}}`, `{"p":[1]}`, `{"p":"x"}`, `{"p":7}`} {
		got, violations, _ := record.Inspect(scan(body))
		testkit.Equal(t, body, got+violations, body)
	}
}

func TestTokensAndKnownValuesAreNotProse(t *testing.T) {
	record := typeWith(t, false, `'any':{'type':'unknown'}, 'choice':{'type':'string','enum':['virtual']},
		'known':{'type':'array','items':{'type':'string','knownValues':['a.b.c#planned','draft']}}`)
	clean, err := record.Clean(expand(`{'any':['x.y.z#planned','#planned','C#','issue#7','see x.y.z#a'],'choice':'virtual',
		'known':['a.b.c#planned','#planned','a.b.c#later','draft','rough draft']}`))
	testkit.Must(t, err)
	var prose []string
	scanned := new(jsontree.Scanner).Scan(clean)
	record.Survey(scanned, func(leaf Leaf) {
		if leaf.IsProse() {
			prose = append(prose, leaf.Text)
		}
	})
	testkit.Equal(t, "prose", prose, []string{"#planned", "C#", "issue#7", "see x.y.z#a", "rough draft"})
}

func TestWhatIsBuiltInHasNoConstraintsEvenOnceItIsReplacedByThePublished(t *testing.T) {
	builtIn := load(t, "", nil)
	var compare func(path string, ours, theirs *Type)
	compare = func(path string, ours, theirs *Type) {
		if ours == nil || theirs == nil || ours.Kind != theirs.Kind || strings.Count(path, ".") > 12 {
			return
		}
		if got := theirs.constraints; got.Enum != nil || got.Accept != nil || got.Size != (span{}) || got.Graphemes != (span{}) {
			t.Errorf("%s has %+v", path, got)
		}
		compare(path, ours.Items, theirs.Items)
		for _, member := range theirs.Members {
			if i := slices.IndexFunc(ours.Members, func(own *Type) bool { return own.ID == member.ID }); i >= 0 {
				compare(path, ours.Members[i], member)
			}
		}
		for _, field := range theirs.Fields {
			if i := slices.IndexFunc(ours.Fields, func(own Field) bool { return own.Name == field.Name }); i >= 0 {
				compare(path+"."+field.Name, ours.Fields[i].Type, field.Type)
			}
		}
	}
	for nsid, record := range builtIn {
		compare(nsid, record, record)
	}
	for _, dir := range []string{"lexicons", "lexicons-more"} {
		for nsid, record := range load(t, testkit.Shared(t, dir), nil) {
			compare(nsid, builtIn[nsid], record)
		}
	}
}

func TestAReplacementKeepsItsEnumsAndTheLimitsOfItsOwnProperties(t *testing.T) {
	const plan = "fund.at.funding.plan"
	record := load(t, writeFiles(t, map[string]string{"plan.json": recordWith(plan,
		`'name':{'type':'string','maxGraphemes':1}, 'status':{'type':'string','enum':['on']}, 'own':{'type':'string','maxGraphemes':1}`)}), nil)[plan]
	got, _, _ := record.Inspect(scan(`{"name":"long","status":"off","own":"long"}`))
	testkit.Equal(t, "the plan", got, `{"name":"long"}`)
}

func TestFormats(t *testing.T) {
	for format, texts := range map[string][2]string{ // valid, invalid
		"at-identifier": {"alice.example", "alice"},
		"at-uri":        {someURI, "https://a.example"},
		"cid":           {someCID, "b"},
		"datetime":      {"2026-03-01T12:00:00", "2026-03-01"},
		"did":           {someDID, "alice.example"},
		"handle":        {"alice.example", someDID},
		"language":      {"pt-BR", "Portuguese"},
		"record-key":    {"self", "a/b"},
		"tid":           {"3kabcdefghij2", "self"},
		"nsid":          {"com.example.note", "com.example"},
		"uri":           {"https://a.example", "a.example"},
	} {
		text := &Type{Kind: String, Format: format}
		if got, err := text.Clean(`"` + texts[0] + `"`); got != `"`+texts[0]+`"` {
			t.Errorf("%s: %s became %s, %v", format, texts[0], got, err)
		}
		if got, err := text.Clean(`"` + texts[1] + `"`); err == nil {
			t.Errorf("%s: accepted %s", format, got)
		}
	}
}

func TestFormatsAgreeWithTheInteropVectors(t *testing.T) {
	for format, valid := range formats {
		for file, want := range map[string]bool{"_syntax_valid.txt": true, "_syntax_invalid.txt": false} {
			if format == "datetime" && !want { // apps leave out the zone, or spell it in other ways
				file = "_parse_invalid.txt"
			}
			text, err := os.ReadFile(testkit.Shared(t, "interop/syntax/"+strings.ReplaceAll(format, "-", "")+file))
			testkit.Must(t, err)
			for line := range strings.SplitSeq(string(text), "\n") {
				if line != "" && !strings.HasPrefix(line, "#") && valid(line) != want {
					t.Errorf("%s: %.80q is valid: %t", format, line, !want)
				}
			}
		}
	}
}

func TestURIsAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]bool{
		"https://wiki.example/日本":       true,
		"https://münchen.example":       true,
		"https://wiki.example/a\u200cb": true, // Persian spells words with this
		"HTTPS://a.example":             true,
		"s3://bucket/key":               true,
		"git+https://a.example":         true,
		"eip155:1:0xab":                 true,
		"content-type:text/plain":       true,
		"http:":                         false,
		"//a.example":                   false,
		"-http://a.example":             false,
		"127.0.0.1:80":                  false,
		"https://a.example/a b":         false,
		"https://a.example\n":           false,
		"https://a.example\u00a0":       false,

		"https://a.example/" + strings.Repeat("x", 8200): false,
	} {
		if got := formats["uri"](text); got != want {
			t.Errorf("%.40q is valid: %t", text, got)
		}
	}
}

func FuzzShortcutsAgreeWithIndigo(f *testing.F) {
	for _, usual := range []string{someCID, someURI} {
		for i := range usual {
			f.Add(usual[:i] + "!" + usual[i+1:])
		}
		f.Add(usual)
	}
	f.Add(strings.TrimPrefix(someURI, "at://"))
	for _, key := range []string{"", "self", "..", strings.Repeat("k", 512), strings.Repeat("k", 513)} {
		f.Add("at://" + someDID + "/com.example.note/" + key)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if IsCID(text) != parses(syntax.ParseCID)(text) || IsATURI(text) != parses(syntax.ParseATURI)(text) {
			t.Errorf("they disagree on %q", text)
		}
	})
}
