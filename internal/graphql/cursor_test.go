package graphql

import (
	"strings"
	"testing"

	"endorsed/internal/index"
)

func FuzzCursor(f *testing.F) {
	uri := "at://" + ana + "/" + activities + "/k"
	place := index.Cursor{Number: -5, Text: "a\nb\xff", URI: uri}
	f.Add(encodeCursor("-", place), int64(0), "")
	f.Add(encodeFeedCursor("feed-lw", place), int64(-1<<63), "\n\n")
	f.Add("v1:feed-lw::", int64(1<<63-1), "\xc3")
	f.Fuzz(func(t *testing.T, cursor string, number int64, text string) {
		if got, _ := decodeCursor(cursor, "-", isRecordURI); got != nil && (encodeCursor("-", *got) != cursor || len(got.URI) > maxCursorURI) {
			t.Errorf("%q was taken for %+v", cursor, got)
		}
		if got, _ := decodeFeedCursor(cursor, "feed-lw"); got != nil && encodeFeedCursor("feed-lw", *got) != cursor {
			t.Errorf("%q was taken for %+v", cursor, got)
		}
		want := index.Cursor{Number: number, Text: text[:min(len(text), 128)], URI: uri}
		if got, err := decodeCursor(encodeCursor("+title", want), "+title", isRecordURI); err != nil || *got != want {
			t.Errorf("%+v came back as %+v, %v", want, got, err)
		}
		if got, err := decodeFeedCursor(encodeFeedCursor("created_at", want), "created_at"); err != nil || *got != want {
			t.Errorf("%+v came back from the feed as %+v, %v", want, got, err)
		}
	})
}

func TestCursorURIIsBounded(t *testing.T) {
	for length, taken := range map[int]bool{maxCursorURI: true, maxCursorURI + 1: false, 1 << 16: false} {
		cursor := encodeCursor("-", index.Cursor{URI: strings.Repeat("u", length)})
		if _, err := decodeCursor(cursor, "-", func(string) bool { return true }); (err == nil) != taken {
			t.Errorf("a URI of %d bytes: %v", length, err)
		}
	}
}
