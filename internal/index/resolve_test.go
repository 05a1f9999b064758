package index_test

import (
	"fmt"
	"strings"
	"testing"

	"endorsed/internal/apps/semble"
	. "endorsed/internal/testing/world"
)

func TestResolveRefusesWhatItCannotKnow(t *testing.T) {
	t.Parallel()
	l := NewLibrary(t, 0, semble.Prefix+".dev")
	production := l.Put(Alder, semble.Prefix+".card", "1", URLCard("https://fern.example"))
	l.Flush()
	Same(t, "rows of another environment", l.Index.Footprint().Records, 0)
	for uri, why := range map[string]string{
		production.URI: semble.Prefix + ".card is not indexed", "fern": `"fern"`,
		"at://" + Alder + "/" + l.Card: "record key", URIOf("alder.test", l.Card, "1"): "must be a DID",
	} {
		if _, err := l.Snapshot().Resolve(uri, ""); !strings.Contains(fmt.Sprint(err), why) {
			t.Errorf("%s: got %v, want %q", uri, err, why)
		}
	}
}
