package bench

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// BenchmarkLargeRecords takes in more bytes than the daemon has memory, and loads them again.
func BenchmarkLargeRecords(b *testing.B) {
	const count, size = 250, 900_000
	r := newRig(b, nil)
	defer r.close()
	r.limit = cmp.Or(*limit, deployedLimit(b))
	table(fmt.Sprintf("%d records of %d bytes, GOMEMLIMIT=%s", count, size, r.limit), phaseColumns...)
	const activity = `{"title":"t","shortDescription":"s","createdAt":"2026-01-01T00:00:00Z","extra":%q,
		"workScope":{"$type":"org.hypercerts.claim.activity#workScopeString","scope":"s"}}`
	var frames [][]byte
	for n := range count {
		body := fmt.Sprintf(activity, strings.Repeat("x", size))
		frames = append(frames, simnet.Create(int64(1_767_225_600_000_000+n), simnet.DID(n), "org.hypercerts.claim.activity", "k", body))
	}
	r.start()
	r.phase("Ingest", func() string {
		r.ingest(frames)
		return fmt.Sprintf("%d records", r.records())
	})
	r.Kill()
	r.dropCache()
	r.restart("Cold start")
	r.phase("The newest 100, with a nested field", func() string {
		var page struct {
			Data struct{ Page struct{ Edges []struct{} } }
		}
		const scope = "workScope { ... on OrgHypercertsClaimActivityWorkScopeString { scope } }"
		before := r.redis.Billed()
		testkit.Must(b, r.Post("/graphql", `{"query":"{ page: orgHypercertsClaimActivity(first: 100) { edges { node { `+scope+` } } } }"}`, &page))
		return fmt.Sprintf("%d edges, %d commands", len(page.Data.Page.Edges), r.redis.Billed()-before)
	})
}
