package bench

import (
	"testing"

	"endorsed/internal/testing/simnet"
)

// BenchmarkApps follows the same mixed stream with every app, and with at.fund's alone.
func BenchmarkApps(b *testing.B) {
	frames := ofEvents(*events).frames
	// The last event must pass any filter, to show that the stream is in.
	frames = append(frames, simnet.Identity(lastTime(frames)+1, simnet.DID(0)))
	table("One app or all, without labels", "Apps", "Result")
	for _, apps := range []string{"atfund,bsky,certified,semble", "atfund"} {
		r := newRig(b, nil)
		empty, billed := r.redisStat("Memory", "used_memory"), r.redis.Billed()
		r.start("--apps", apps)
		r.ingest(frames)
		row(apps, "%d records, peak RSS %.0f MB, %d commands, %.1f MB in Redis",
			r.records(), r.peakMB(), r.redis.Billed()-billed, float64(r.redisStat("Memory", "used_memory")-empty)/1e6)
		row(apps+", in a free database", "%d records", r.capacity(r.records()))
		r.Stop()
		billed = r.redis.Billed()
		r.start("--apps", apps)
		row(apps+", started again", "peak RSS %.0f MB, %d commands", r.peakMB(), r.redis.Billed()-billed)
		r.close()
	}
}
