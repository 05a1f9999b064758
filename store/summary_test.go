package store

import (
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"endorsed/internal/record"
)

func TestASummaryIsEncodedAsItsTagsSay(t *testing.T) {
	// Without names, so that a new field cannot be left out.
	full := record.Event(struct {
		Op record.Op
		record.Ref
		Rev              syntax.TID
		CID              syntax.CID
		Subject, Removed string
		Cause            record.Cause
		Status           record.Status
		Moved            bool
	}{record.Delete, record.Ref{URI: "at://did:web:a.example/a.b.c/1"}, "3kabcdefghijk", "bafyreigh2a", "é<\u2028", "{\"a\":\"\xff\\n\"}\n", record.Hidden, record.Takendown, true})
	for _, summary := range []wireSummary{
		{},
		{"1-2", 3, 4, []string{"a:did:web:a.example", "l:\xff\""}, []record.Event{full, {}}, []syntax.DID{"did:web:a.example"},
			[]record.Hiding{{DID: "did:web:b.example", Status: "\"odd\n"}}},
	} {
		want, err := json.Marshal(summary, lenient)
		if got := summary.encode(); err != nil || string(got) != string(want) {
			t.Errorf("got %s; want %s, %v", got, want, err)
		}
	}
}
