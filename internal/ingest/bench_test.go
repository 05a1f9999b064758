package ingest_test

import (
	"runtime"
	"testing"

	"endorsed/internal/base/memory"
	"endorsed/internal/node"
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
