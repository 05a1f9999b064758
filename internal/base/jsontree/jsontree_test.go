package jsontree

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// texts says of each text whether a scan notes its values.
var texts = map[string]bool{
	` {"a" : [1, -2.5e3, true, null, {}, [ ]], "b":{"c":"d"}, "a":"again"} `: true,
	`["more than eight bytes: é\n\"\\\u00e9\ud800", "\/", ""]`:               true,
	"\"\xff\"":                 true,
	`0`:                        true,
	`["\x", "\u12", "\u1g34"]`: true, // as gjson reads them

	``: false, `{`: false, `[1,]`: false, `{"a":1,}`: false, `{"a" 1}`: false, `{a:1}`: false, `[1}`: false, `{} x`: false,
	`[01]`: false, `[tru]`: false, `[1"a"]`: false, `"a`: false, `"\`: false,
	"\"a tab\tin a long string\"": false,

	`{"\u0061":{"b":1}}`: false,
	strings.Repeat("[", maxDepth+1) + strings.Repeat("]", maxDepth+1): false,
	"[" + strings.Repeat("1,", maxNodes) + "1]":                       false,
}

func TestOnlyJSONOfAUsualSizeIsNoted(t *testing.T) {
	var scanner Scanner
	for text, want := range texts {
		if noted := scanner.Scan(text).scanner != nil; noted != want {
			t.Errorf("%.60q is noted: %t", text, noted)
		}
	}
}

func FuzzScanAgreesWithGJSON(f *testing.F) {
	for text := range texts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v := new(Scanner).Scan(text)
		compare(t, v, gjson.Parse(text))
	})
}

func compare(t *testing.T, got Value, want gjson.Result) {
	if strings.TrimSpace(got.Raw) != strings.TrimSpace(want.Raw) || got.Str() != want.Str || got.Result().Type != want.Type {
		t.Fatalf("got %q; want %q", got.Raw, want.Raw)
	}
	var parts []Value
	for _, part := range got.All {
		parts = append(parts, part)
	}
	last := map[string]string{}
	if want.Type == gjson.JSON {
		for name, part := range want.ForEach {
			compare(t, parts[0], part)
			parts, last[name.Str] = parts[1:], part.Raw
		}
	}
	if len(parts) > 0 {
		t.Fatalf("%q has too many parts", got.Raw)
	}
	for name, raw := range last {
		if want.IsObject() && got.Get(name).Raw != raw {
			t.Fatalf("%q of %q is %q", name, got.Raw, got.Get(name).Raw)
		}
	}
}

func FuzzQuotingAgreesWithJSONText(f *testing.F) {
	for _, odd := range []string{"", "é", "\xff", "\xc3", `"`, `\`, "\n", "\x7f", "\u2028"} {
		for before := range 18 {
			f.Add(strings.Repeat("a", before) + odd + "z")
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		if want, _ := jsontext.AppendQuote(nil, text); string(AppendQuoted(nil, text)) != string(want) {
			t.Errorf("%q became %s", text, AppendQuoted(nil, text))
		}
	})
}
