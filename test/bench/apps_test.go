package bench

import (
	"fmt"
	"testing"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// BenchmarkApps follows the same mixed stream with every app, and with at.fund's alone.
func BenchmarkApps(b *testing.B) {
	if *peer != "" {
		b.Skip("a peer has no apps")
	}
	frames := simnet.Generate(seed, *events, actors)
	// The last event must pass any filter, to show that the stream is in.
	frames = append(frames, simnet.Identity(timeOf(frames[len(frames)-1])+1, simnet.DID(0)))
	fmt.Print("\n| Apps | Result |\n|---|---|\n")
	for _, apps := range []string{"atfund,bsky,certified,semble", "atfund"} {
		redis := testkit.StartRedis(b)
		empty := usedMemory(b, redis)
		r := start(b, redis.URL, "--apps", apps)
		r.ingest(frames)
		row(apps, "%d records, peak RSS %d MB, %d commands, %.1f MB in Redis",
			r.records(), r.peakMB(), redis.Billed(), float64(usedMemory(b, redis)-empty)/1e6)
		r.Stop()
		before := redis.Billed()
		r = start(b, redis.URL, "--apps", apps)
		row(apps+", started again", "peak RSS %d MB, %d commands", r.peakMB(), redis.Billed()-before)
		r.Stop()
		redis.Kill()
	}
}
