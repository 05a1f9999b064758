package graphql

import (
	"strings"
	"testing"

	"endorsed/internal/index"
)

func FuzzCursor(f *testing.F) {
	const uri = "at://did:web:a.example/com.example.thing/k"
	position := index.Cursor{Number: -5, Text: "a\nb\xff", URI: uri}
	f.Add(EncodeCursor("-", position), int64(0), "")
	f.Add(EncodeCursor("+", position), int64(-1<<63), "\n\n")
	f.Add("v1:feed-lw::", int64(1<<63-1), "\xc3")
	f.Fuzz(func(t *testing.T, cursor string, number int64, text string) {
		if got, _ := DecodeCursor(cursor, "-", IsRecordURI); got != nil && (EncodeCursor("-", *got) != cursor || len(got.URI) > maxCursorURI) {
			t.Errorf("%q was taken for %+v", cursor, got)
		}
		want := index.Cursor{Number: number, Text: text[:min(len(text), 128)], URI: uri}
		if got, err := DecodeCursor(EncodeCursor("+title", want), "+title", IsRecordURI); err != nil || *got != want {
			t.Errorf("%+v came back as %+v, %v", want, got, err)
		}
	})
}

func TestCursorURIIsBounded(t *testing.T) {
	for length, taken := range map[int]bool{maxCursorURI: true, maxCursorURI + 1: false, 1 << 16: false} {
		cursor := EncodeCursor("-", index.Cursor{URI: strings.Repeat("u", length)})
		if _, err := DecodeCursor(cursor, "-", func(string) bool { return true }); (err == nil) != taken {
			t.Errorf("a URI of %d bytes: %v", length, err)
		}
	}
}
