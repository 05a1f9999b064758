package backfill_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/text/encoding/unicode"

	"endorsed/backfill"
)

// lists has the same two accounts in many forms.
func lists() map[string]string {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("did:plc:a\r\nbob.test\r\n")
	return map[string]string{
		"plain":                 "did:plc:a\nbob.test",
		"byte order mark":       "\ufeffdid:plc:a\r\nbob.test\r\n",
		"several such marks":    "\ufeff\ufeffdid:plc:a\n\ufeffbob.test\n",
		"UTF-16":                utf16,
		"carriage returns":      "did:plc:a\rbob.test\r",
		"one line":              "did:plc:a, bob.test;",
		"spaces":                "  did:plc:a\u00a0 bob.test\t",
		"quotes":                "\"did:plc:a\"\n'bob.test'\n",
		"case and repeats":      "DID:PLC:A\nBob.Test\ndid:plc:a\n@bob.test\n",
		"links":                 "at://did:plc:a/fund.at.endorse/k\nhttps://bsky.app/profile/bob.test/post/3k?x=1\n",
		"comments":              "# mine, \"all\" of them\n\n  # carol.test\ndid:plc:a # was carol.test, dave.test\n,,\n// note\nbob.test\n",
		"comment block":         "#\n#2024 cohort\ndid:plc:a\n#\n#removed in May; see notes\nbob.test\n",
		"title":                 "People that Carol follows\nAccount\ndid:plc:a\nbob.test\n",
		"names":                 "1,Alice,alice.example,did:plc:a\n2,\"Bob, Jr\",bob.test,\n",
		"name after a space":    "did:plc:a Alice of alice.example\nbob.test (Bob)\n",
		"header":                "Export\n\nSite;Handle;DID\nalice.example;alice.test;did:plc:a\nbob.example;bob.test;\n",
		"commas in tabbed text": "name\tsite\thandle\nAl, Jr\tal.example\tdid:plc:a\n\t\tbob.test\n",
		"bullets":               "- did:plc:a\n  * @bob.test\n",
		"numbers":               "1) \"did:plc:a\"\n2. bob.test\n",
		"JSON":                  "[\"did:plc:a\",\n  \"@bob.test\"\n]\n",
		"JSON with repeats":     `["did:plc:a", "bob.test", "@Bob.test"]`,
		"code fence":            "```text\ndid:plc:a\nbob.test\n```\n",
		"header repeated":       "did\ndid:plc:a\ndid\nbob.test\n",
		"notes like headers":    "did,kind\ndid:plc:a,actor\nbob.test,handle\n",
		"notes on two lines":    "handle,bio\ndid:plc:a,\"see\ncarol.test\"\nbob.test,did:x\n",
		"exact heading":         "inviter_did,did\ndid:plc:x,did:plc:a\ndid:plc:x,bob.test\n",
		"exact handle":          "Inviter DID;Handle\ndid:plc:x;did:plc:a\ndid:plc:x;bob.test\n",
		"one person's headings": "member_handle,member_did,site\nal.test,did:plc:a,al.example\nbob.test,,bob.example\n",
		"name first":            "Alice Trust did:plc:a\nBob Trust (@bob.test)\n",
		"ranks":                 "#1 did:plc:a\n#2 @bob.test\n#carol.test\n",
		"a hash in a cell":      "channel,did\n#general,did:plc:a\n# Carol,carol.test\nTeam # 1,bob.test\n",
		"a hash in a note":      "handle,bio\ndid:plc:a,\"see\n# this\"\nbob.test,\"x\"\n",
		"copied from a page":    "did:plc:a\n\u202a@bob.test\u202c\n",
		"index column":          "#,site,did\n1,alice.example,did:plc:a\n2,,bob.test\n",
	}
}

func TestReadActors(t *testing.T) {
	for name, text := range lists() {
		if got, err := backfill.ReadActors(strings.NewReader(text)); err != nil || fmt.Sprint(got) != "[did:plc:a bob.test]" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestAFirstLineWithANameAndAHandleIsNoTitle(t *testing.T) {
	got, err := backfill.ReadActors(strings.NewReader("Fern Trust @fern.example\ndid:plc:a\n"))
	if err != nil || fmt.Sprint(got) != "[fern.example did:plc:a]" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestReadActorsNamesWhatItCannotRead(t *testing.T) {
	for text, want := range map[string]string{
		"did:plc:a\r\n\r\nalice\r\n":                     `line 3: no DID or handle in "alice"`,
		"alice\nbob\n":                                   `line 1: no DID or handle in "alice"`,
		"did:plc:\ndid:plc:a\n":                          `line 1: no DID or handle in "did:plc:"`,
		`["did:plc:a", "alice"]`:                         `"alice" is neither a DID nor a handle`,
		"@alice\n":                                       `line 1: no DID or handle in "@alice"`,
		"Fern Trust fern.example\ndid:plc:a\n":           `line 1: no DID or handle in "Fern Trust fern.example"; put @ before a handle`,
		"https://fern.example\ndid:plc:a\n":              `line 1: no DID or handle`,
		"@fern.example and moss.example\n":               `line 1: either fern.example or moss.example`,
		"Handles\nfern.example, moss.example\n":          `line 2: either fern.example or moss.example`,
		"inviter_did,member_handle\ndid:plc:x,al.test\n": `line 1: no heading is exact`,
		"inviter_did,did\ndid:plc:x,\n":                  `line 2: no DID or handle`,
		"did,did\ndid:plc:x,did:plc:a\n":                 `line 2: either did:plc:x or did:plc:a`,
		"inviter_did,account\ndid:plc:x,did:plc:a\n":     `line 2: no heading is exact, and did:plc:a could be`,
		"null":                         `line 1: no DID or handle in "null"`,
		"Al,al.test,al.example\n":      `line 1: either al.test or al.example could be the account`,
		"name,did\nAl,\n":              `line 2: no DID or handle in "Al,"`,
		"did:plc:a,\"Al\ndid:plc:b\n":  `line 1`,
		"did:plc:a\nhttps://x.example": `line 2: no DID or handle`,
	} {
		if _, err := backfill.ReadActors(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got error %v, want %q", text, err, want)
		}
	}
}

func FuzzReadActors(f *testing.F) {
	for _, text := range lists() {
		f.Add(text)
	}
	f.Add(`["did:web:localhost%3a80", "at://Bob.test/x", "bob.test"]`)
	f.Fuzz(func(t *testing.T, text string) {
		actors, err := backfill.ReadActors(strings.NewReader(text))
		same := func(how, text string) {
			t.Helper()
			again, errAgain := backfill.ReadActors(strings.NewReader(text))
			if !slices.Equal(again, actors) || (errAgain == nil) != (err == nil) {
				t.Fatalf("%s: got %q, %v; before, %q, %v", how, again, errAgain, actors, err)
			}
		}
		if utf8.ValidString(text) {
			wide, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
			same("in UTF-16", wide)
			same("with a byte order mark", "\ufeff"+text)
			same("with one more line end", text+"\n")
			same("after a blank line", "\n"+text)
			if !strings.Contains(text, "\r") {
				same("with CR LF", strings.ReplaceAll(text, "\n", "\r\n"))
				same("with CR", strings.ReplaceAll(text, "\n", "\r"))
			}
		}
		if err != nil {
			if actors != nil || len(err.Error()) > 5000 {
				t.Fatalf("got %q with an error of %d bytes", actors, len(err.Error()))
			}
			return
		}
		words := []string{}
		for _, actor := range actors {
			_, invalid := syntax.ParseAtIdentifier(string(actor))
			if invalid != nil || actor != actor.Normalize() || slices.Contains(words, string(actor)) {
				t.Fatalf("%q is invalid, not normal or repeated", actor)
			}
			words = append(words, string(actor))
		}
		for _, separator := range []string{"\n", ",", " ", "\t", ";", "\n- "} {
			same(fmt.Sprintf("joined by %q", separator), strings.Join(words, separator))
		}
		array, _ := json.Marshal(words)
		same("as JSON", string(array))
		same("under a header", strings.Join(append([]string{"site,did"}, words...), "\nfern.test,"))
	})
}
