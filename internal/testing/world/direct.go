package world

import (
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
)

// A Direct is an index without a store, for histories too large to be worth writing.
type Direct struct{ *index.Index }

func NewDirect() Direct {
	return Direct{index.New(nodetest.Catalog(), Labelers, func() time.Time { return Start })}
}

func (x Direct) Put(did, nsid, rkey string, fields Object) string {
	body := bodyOf(nsid, Start, fields)
	row := record.Record{
		Ref: record.Ref{URI: URIOf(did, nsid, rkey)}, Rev: syntax.TID(simnet.TID(1)), CID: syntax.CID(simnet.CID([]byte(body))),
		SortAt: Start.UnixMicro(), IndexedAt: Start.UnixMicro(), Body: body,
	}
	x.Apply(nil, x.Stage([]index.Put{x.Prepare(row)}))
	return row.URI
}
