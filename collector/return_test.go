package collector

import (
	"testing"

	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
)

func TestV2IsResumedFromWhereV1TookOver(t *testing.T) {
	a, sync, b := endorsement(recently, "a"), simnet.Sync(recently+10*minute, someDID), endorsement(recently+30*minute, "b")
	for _, name := range []string{"the same host", "another host", "no longer kept"} {
		t.Run(name, func(t *testing.T) {
			sink, v2, v1 := sinkAt(), simnet.StartJetstreamV2(t, a), simnet.StartJetstream(t, a, b)
			followUntil(t, sink, v2, v2.URL, "a")
			followUntil(t, sink, v1, v1.URL, "a", "b")
			v2.Append(sync)
			gaps := 0
			switch name {
			case "another host":
				v2 = simnet.StartJetstreamV2(t, a, sync)
			case "no longer kept":
				v2.Expire()
				gaps = 1
			}
			v2.Append(b, endorsement(recently+31*minute, "c"))
			followUntil(t, sink, v2, v2.URL, "a", "b", "c")
			equal(t, "resyncs and gaps", []int{1 - gaps, gaps}, []int{len(taken[record.Resync](sink)), sink.gaps()})
			for _, p := range taken[record.Progress](sink) {
				equal(t, "the cursor went back", false, p.Name == record.Cursor && p.Reset)
			}

			next := simnet.StartJetstreamV2(t)
			start(t, jetstreamTo(sink, next.URL).Run)
			await(t, []int64{recently + 26*minute}, cursors(next))
		})
	}
}

func TestAReplayOfV2ThatBreaksOffGoesOnFromThere(t *testing.T) {
	a, b, c := endorsement(recently, "a"), endorsement(recently+20*minute, "b"), endorsement(recently+40*minute, "c")
	sink := sinkAt(record.Mark{Name: record.Began, Value: recently}) // no v2 host has answered yet
	v1, east, west := simnet.StartJetstream(t, a, c), simnet.StartJetstreamV2(t, a, b), simnet.StartJetstreamV2(t)
	followUntil(t, sink, v1, v1.URL, "a", "c")
	followUntil(t, sink, east, east.URL, "a", "b", "c")
	v1.Append(endorsement(recently+50*minute, "d"))
	followUntil(t, sink, v1, v1.URL, "a", "b", "c", "d")
	start(t, jetstreamTo(sink, west.URL).Run)
	await(t, []int64{recently + 15*minute}, cursors(west))
	equal(t, "cursors", []int64{recently - 5*minute}, cursors(east)())
}
