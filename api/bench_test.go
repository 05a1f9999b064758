package api_test

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"endorsed/api"
)

// BenchmarkRefusingALongList fails if a refusal allocates over eight times the body.
// The race detector more than doubles what reading a body allocates, so run it without.
func BenchmarkRefusingALongList(b *testing.B) {
	for _, c := range []struct{ path, name, item string }{
		{"/records/resolve", "records", "{}"}, {"/endorsements/counts", "subjects", `""`}, {"/endorsements/counts", "follows", `""`},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := newRig(b, api.Config{})
			body := fmt.Sprintf(`{%q:[%s%s]}`, c.name, strings.Repeat(c.item+",", 690_000), c.item)
			b.ReportAllocs()
			for b.Loop() {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				r.ask("POST "+c.path, body).says(http.StatusBadRequest, c.name)
				runtime.ReadMemStats(&after)
				if after.TotalAlloc-before.TotalAlloc > uint64(8*len(body)) {
					b.Fatalf("%d bytes of %s took %d", len(body), c.name, after.TotalAlloc-before.TotalAlloc)
				}
			}
		})
	}
}
