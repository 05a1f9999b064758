package index_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	. "endorsed/internal/testing/world"
)

func TestSegmentsWithTooManyKeysToMergeStillLeaveTheHeap(t *testing.T) {
	t.Parallel()
	const records, tokens = 8, 300_000
	x, random := nodetest.NewIndex(t, nodetest.Catalog(), nil, time.Now), rand.New(rand.NewPCG(1, 1))
	refOf := func(n int) record.Ref { return record.NewRef(syntax.DID(simnet.DID(n)), Fund, "k") }
	for n := range records {
		put := x.Prepare(record.Record{
			Ref: refOf(n), CID: "bafyreiagygic2tqgrq6z32vc3ecbow4cwmoi2xxr27tdcdydhjokmgdksm",
			Body: fmt.Sprintf(`{"subject":"site%d.example","createdAt":"2026-01-01T00:00:00Z"}`, n),
		})
		for range tokens {
			put.Facts.Tokens = append(put.Facts.Tokens, record.Token(random.Uint64()))
		}
		x.Apply(nil, x.NewBatch([]index.Put{put}), index.Step{})
		x.Merge(t.Context(), index.Lightly)
	}
	testkit.Must(t, x.Checkpoint(func(index.Checkpoint) error { return nil }))
	for n := range records {
		testkit.Equal(t, "served", nodetest.Hold(t, x).Served(refOf(n).URI).Exists(), true)
	}
	testkit.Equal(t, "bytes on the heap", x.HeapBytes(), 0)
}
