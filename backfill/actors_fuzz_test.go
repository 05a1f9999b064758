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
