package ingest_test

import (
	"runtime"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"

	"endorsed/internal/base/memory"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
)

// BenchmarkIngest is for profiles of the write path. scripts/bench has the figures.
func BenchmarkIngest(b *testing.B) {
	const events = 100_000
	for b.Loop() {
		n := nodetest.Start(b, node.Config{})
		n.Feed(simnet.Generate(1, events, 5000)...)
		runtime.GC()
		b.ReportMetric(float64(memory.Read().LiveBytes)/events, "live-B/event")
		b.Cleanup(func() { runtime.KeepAlive(n) })
	}
}

// BenchmarkFacts is the work on each body that ingest and a cold start share.
func BenchmarkFacts(b *testing.B) {
	var rows []record.Record
	for frame := range simnet.Stream(1, 10_000, 500) {
		commit := gjson.GetBytes(frame, "commit")
		ref := record.NewRef(syntax.DID(gjson.GetBytes(frame, "did").Str), syntax.NSID(commit.Get("collection").Str), "key")
		rows = append(rows, record.Record{Ref: ref, CID: syntax.CID(commit.Get("cid").Str), Body: commit.Get("record").Raw})
	}
	catalog := nodetest.Catalog()
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		row := rows[i%len(rows)]
		catalog.Get(row.Collection()).Facts(row)
	}
}
