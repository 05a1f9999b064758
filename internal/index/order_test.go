package index_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	. "endorsed/internal/testing/world"
)

func TestByKeyAgreesWithASortFromAnyPosition(t *testing.T) {
	t.Parallel()
	x, random := NewDirect(t), rand.New(rand.NewPCG(11, 0))
	// Some of each are the beginnings of others, and go on with a byte on either side of a slash.
	var refs []record.Ref
	for _, did := range []syntax.DID{"did:web:a.example", "did:web:a.example.org", "did:web:a.examples"} {
		for _, nsid := range []syntax.NSID{"network.cosmik.collection", "network.cosmik.collectionLink", Activity} {
			for _, rkey := range []syntax.RecordKey{"1", "10", "2", "k", "k-", "k.", "k0", "self", "~"} {
				refs = append(refs, record.NewRef(did, nsid, rkey))
			}
		}
	}
	order := func(a, b record.Ref) int { return cmp.Or(cmp.Compare(a.RKey(), b.RKey()), cmp.Compare(a.URI, b.URI)) }
	stored := map[record.Ref]string{} // bodies
	for step := range 40 {
		dropped := refs[random.IntN(len(refs))]
		delete(stored, dropped)
		var puts []index.Put
		for n := range random.IntN(16) {
			row := record.Record{Ref: refs[random.IntN(len(refs))]}
			if random.IntN(5) > 0 { // else a tombstone
				row.CID, row.Body = syntax.CID(simnet.CID(nil)), fmt.Sprintf(`{"version":"%d.%d"}`, step, n)
			}
			puts, stored[row.Ref] = append(puts, x.Prepare(row)), row.Body
		}
		x.Apply([]record.Key{{Space: record.Records, ID: dropped.URI}}, x.NewBatch(puts), index.Step{})
		if random.IntN(5) == 0 {
			x.Merge(t.Context(), index.Thoroughly)
		}

		s, sorted := x.Snapshot(), slices.SortedFunc(maps.Keys(stored), order)
		collections := slices.DeleteFunc(slices.Clone(x.Catalog.All), func(*record.Collection) bool { return random.IntN(4) == 0 })
		for _, after := range append(refs, record.Ref{}) {
			var got, want []string
			for e := range s.ByKey(collections, after.URI) {
				got = append(got, e.URI()+e.Body())
			}
			for _, ref := range sorted {
				if slices.Contains(collections, x.Catalog.Get(ref.Collection())) && (after.URI == "" || order(ref, after) > 0) {
					want = append(want, ref.URI+stored[ref])
				}
			}
			Same(t, fmt.Sprintf("step %d, after %q", step, after.URI), got, want)
		}
	}
}
