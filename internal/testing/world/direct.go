package world

import (
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
)

// A Direct is an index without a store, for histories too large to be worth writing.
type Direct struct {
	*index.Index
	t testing.TB
}

func NewDirect(t testing.TB) Direct {
	return Direct{nodetest.NewIndex(t, nodetest.Catalog(), Labelers, func() time.Time { return Start }), t}
}

// Snapshot returns the index as it is now, which is held until the test ends.
func (x Direct) Snapshot() *index.Snapshot { return nodetest.Hold(x.t, x.Index) }

func (x Direct) Put(did, nsid, rkey string, fields Object) string {
	body := bodyOf(nsid, Start, fields)
	row := record.Record{
		Ref: record.Ref{URI: URIOf(did, nsid, rkey)}, Rev: syntax.TID(simnet.TID(1)), CID: syntax.CID(simnet.CID([]byte(body))),
		SortAt: Start.UnixMicro(), IndexedAt: Start.UnixMicro(), Body: body,
	}
	x.Apply(nil, x.NewBatch([]index.Put{x.Prepare(row)}), index.Step{})
	return row.URI
}
