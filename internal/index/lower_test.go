package index

import (
	"strings"
	"testing"
)

func FuzzLowerer(f *testing.F) {
	for _, seed := range []string{"", "@AZ[`az{ @AZ[`az{", "CAFÉ AÇAÍ İSTANBUL \u212a", "BROKEN\xff\xc3 TEXT\x7f\x00"} {
		f.Add(seed)
	}
	lower := lowerer()
	f.Fuzz(func(t *testing.T, text string) {
		if got, want := string(lower(text)), strings.ToLower(text); got != want {
			t.Fatalf("%q became %q, want %q", text, got, want)
		}
	})
}
