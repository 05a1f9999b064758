package certified

import (
	"testing"

	"endorsed/internal/index"
)

func FuzzFeedCursor(f *testing.F) {
	const uri = "at://did:web:a.example/org.hypercerts.claim.activity/k"
	position := index.Cursor{Number: -5, Text: "a\nb\xff", URI: uri}
	f.Add(encodeFeedCursor("feed-lw", position), int64(-1<<63), "\n\n")
	f.Add("v1:feed-lw::", int64(1<<63-1), "\xc3")
	f.Fuzz(func(t *testing.T, cursor string, number int64, text string) {
		if got, _ := decodeFeedCursor(cursor, "feed-lw"); got != nil && encodeFeedCursor("feed-lw", *got) != cursor {
			t.Errorf("%q was taken for %+v", cursor, got)
		}
		want := index.Cursor{Number: number, Text: text[:min(len(text), 128)], URI: uri}
		if got, err := decodeFeedCursor(encodeFeedCursor("created_at", want), "created_at"); err != nil || *got != want {
			t.Errorf("%+v came back from the feed as %+v, %v", want, got, err)
		}
	})
}
