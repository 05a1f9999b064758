package bom_test

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"endorsed/internal/base/bom"
)

func TestOnlyTheMarkAndItsEncodingAreUndone(t *testing.T) {
	for saved, want := range map[string]string{
		"":                      "",
		"é":                     "é",
		"\ufeffé":               "é",
		"\xff\xfe\xe9\x00":      "é",
		"\xfe\xff\x00\xe9":      "é",
		"caf\xe9 au lait":       "caf\xe9 au lait",
		"\ufeffcaf\xe9 au lait": "caf\xe9 au lait",
	} {
		got, err := io.ReadAll(bom.NewReader(iotest.OneByteReader(strings.NewReader(saved))))
		if err != nil || string(got) != want {
			t.Errorf("%q: got %q, %v", saved, got, err)
		}
	}
}
