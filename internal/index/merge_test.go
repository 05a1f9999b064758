package index_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/index/segment"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	. "endorsed/internal/testing/world"
)

// A shelf remembers which segments it has made.
type shelf map[*segment.Segment]bool

func (shelf) Usable() bool { return true }

func (s shelf) Put(ctx context.Context, merge *segment.Merge) *segment.Segment {
	made, _ := merge.InMemory(ctx)
	s[made] = true
	return made
}

func TestSegmentsWithTooManyKeysToMergeStillLeaveTheHeap(t *testing.T) {
	t.Parallel()
	const records, tokens = 8, 300_000
	x, shelved, random := index.New(nodetest.Catalog(), nil, time.Now), shelf{}, rand.New(rand.NewPCG(1, 1))
	x.Shelf = shelved
	refOf := func(n int) record.Ref { return record.NewRef(syntax.DID(simnet.DID(n)), Fund, "k") }
	for n := range records {
		put := x.Prepare(record.Record{
			Ref: refOf(n), CID: "bafyreiagygic2tqgrq6z32vc3ecbow4cwmoi2xxr27tdcdydhjokmgdksm",
			Body: fmt.Sprintf(`{"subject":"site%d.example","createdAt":"2026-01-01T00:00:00Z"}`, n),
		})
		for range tokens {
			put.Facts.Tokens = append(put.Facts.Tokens, record.Token(random.Uint64()))
		}
		x.Apply(nil, x.Stage([]index.Put{put}))
		x.Merge(t.Context(), index.Lightly)
	}
	for n := range records {
		testkit.Equal(t, "served", x.Snapshot().Served(refOf(n).URI).Exists(), true)
	}
	onHeap := 0
	for _, s := range slices.Concat(x.Snapshot().Segments()...) {
		if !shelved[s] {
			onHeap += len(s.Bytes())
		}
	}
	if onHeap > 24<<20 {
		t.Errorf("%d bytes are on the heap", onHeap)
	}
}
