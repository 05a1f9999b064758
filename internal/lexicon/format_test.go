package lexicon

import (
	"os"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/testing/testkit"
)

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
