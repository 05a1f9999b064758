package collector

import (
	"slices"
	"strings"
	"testing"
	"time"

	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
)

type starter func(testing.TB, ...[]byte) *simnet.Jetstream

func onBothWires(t *testing.T, test func(*testing.T, starter)) {
	t.Run("v1", func(t *testing.T) { test(t, simnet.StartJetstream) })
	t.Run("v2", func(t *testing.T) { test(t, simnet.StartJetstreamV2) })
}

// awaitPings returns once a connection has been open for that many more pings.
func awaitPings(t *testing.T, host interface{ Pings() int64 }, more int64) {
	t.Helper()
	enough := host.Pings() + more
	await(t, true, func() bool { return host.Pings() > enough })
}

func TestAHostWithoutEventsIsLeftForAnother(t *testing.T) {
	onBothWires(t, func(t *testing.T, serve starter) {
		a := endorsement(recently, "a")
		sink, mute, other := sinkAt(), serve(t, a), serve(t, a, endorsement(recently+second, "b"))
		j := jetstreamTo(sink, mute.URL, other.URL)
		j.pace.quiet = 10 * j.pace.ping
		start(t, j.Run)
		await(t, []string{"a", "b"}, sink.rkeys)
		equal(t, "error", errQuiet.Error(), j.Status().LastError)
	})
}

func TestAHostWithoutEventsIsLeftThoughItKeepsHangingUp(t *testing.T) {
	a := endorsement(recently, "a")
	sink, mute, other := sinkAt(), simnet.StartJetstreamV2(t, a), simnet.StartJetstream(t, a, endorsement(recently+second, "b"))
	j := jetstreamTo(sink, mute.URL, other.URL)
	j.pace.healthy, j.pace.quiet = time.Nanosecond, 100*j.pace.ping
	start(t, j.Run)
	await(t, []string{"a", "b"}, func() []string {
		if mute.Pings() >= 3*int64(len(mute.Dials())) {
			mute.Drop()
		}
		return sink.rkeys()
	})
	equal(t, "it was dialled again", true, len(mute.Dials()) > 1)
}

func TestTheOnlyHostMayBeQuiet(t *testing.T) {
	host := simnet.StartJetstreamV2(t)
	j := jetstreamTo(sinkAt(), host.URL)
	j.pace.quiet = j.pace.ping
	start(t, j.Run)
	awaitPings(t, host, 10)
	equal(t, "status", Status{State: Connected, Host: j.Status().Host}, j.Status())
}

func TestNeitherASlowSinkNorASteadyStreamIsQuiet(t *testing.T) {
	t.Parallel()
	sink, host, other := sinkAt(), simnet.StartJetstream(t, endorsement(recently, "a")), simnet.StartJetstream(t)
	release := sink.stall()
	j := jetstreamTo(sink, host.URL, other.URL)
	j.pace.quiet = 100 * j.pace.ping
	start(t, j.Run)
	awaitPings(t, host, 110)
	release()
	for range 22 {
		host.Append(simnet.Identity(recently, someDID))
		awaitPings(t, host, 5)
	}
	equal(t, "reconnects", 0, j.Status().Reconnects)
}

func TestAHostThatCannotBeDecodedIsLeft(t *testing.T) {
	frames := slices.Repeat([][]byte{endorsement(recently, "bad")}, maxGarbled)
	for name, c := range map[string]struct {
		spoil func(*simnet.Jetstream) string
		why   string
	}{
		"binary frames": {func(h *simnet.Jetstream) string { h.Garbled = true; h.Append(frames...); return h.URL }, "invalid"},
		"other JSON": {func(h *simnet.Jetstream) string {
			h.Append(slices.Repeat([][]byte{[]byte(`{"repo":1}`)}, maxGarbled)...)
			return h.URL
		}, "names no account"},
		"another envelope": {func(h *simnet.Jetstream) string {
			h.Append(slices.Repeat([][]byte{[]byte(`{"$type":"event"}`)}, maxGarbled)...)
			return h.URL
		}, "a frame of the type"},
		"commits of another shape": {func(h *simnet.Jetstream) string {
			h.Append(slices.Repeat([][]byte{simnet.Message("commit", map[string]any{"did": someDID})}, maxGarbled)...)
			return h.URL
		}, "has no operation"},
		"v1 behind a v2 URL": {func(*simnet.Jetstream) string {
			return swap(simnet.StartJetstream(t, frames[0]).URL, "/subscribe", simnet.V2Path)
		}, "another Jetstream version"},
		"v2 behind a v1 URL": {func(h *simnet.Jetstream) string { h.Crossed = true; h.Append(frames[0]); return v1URL(h) }, "another Jetstream version"},
	} {
		t.Run(name, func(t *testing.T) {
			bad, good := c.spoil(simnet.StartJetstreamV2(t)), simnet.StartJetstream(t, endorsement(time.Now().UnixMicro(), "good"))
			sink := sinkAt()
			j := jetstreamTo(sink, bad, good.URL)
			start(t, j.Run)
			await(t, []string{"good"}, sink.rkeys)
			probe := jetstreamTo(nil, bad)
			probe.pace.first = 500 * time.Millisecond
			for _, said := range []string{j.Status().LastError, errorText(probe.Probe(t.Context()))} {
				if !strings.HasPrefix(said, errGarbled.Error()) || !strings.Contains(said, c.why) {
					t.Errorf("got %q", said)
				}
			}
			equal(t, "reconnects", 1, j.Status().Reconnects)
			equal(t, "the good host's probe", nil, jetstreamTo(nil, good.URL).Probe(t.Context()))
		})
	}
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func TestBadFramesThatEveryHostHasAreReadThrough(t *testing.T) {
	onBothWires(t, func(t *testing.T, serve starter) {
		frames := append([][]byte{endorsement(recently, "a")}, slices.Repeat([][]byte{[]byte("{")}, 3*maxGarbled)...)
		sink, east, west := sinkAt(), serve(t, frames...), serve(t, frames...)
		j := jetstreamTo(sink, east.URL, west.URL)
		start(t, j.Run)
		await(t, true, func() bool { return strings.HasPrefix(j.Status().Fault, errGarbled.Error()) })
		east.Append(endorsement(recently+second, "b"))
		await(t, recently+second, func() int64 { return j.Status().Cursor })
		equal(t, "fault", "", j.Status().Fault)
		equal(t, "reconnects", 2, j.Status().Reconnects)
		equal(t, "gaps", 1, sink.gaps())
	})
}

func TestBadRecordsAndAFewBadFramesFailNoHost(t *testing.T) {
	onBothWires(t, func(t *testing.T, serve starter) {
		deep := []byte(swap(string(endorsement(recently, "deep")), `"fern.example"`, strings.Repeat("[", 20_000)+strings.Repeat("]", 20_000)))
		sink, host := sinkAt(), serve(t)
		host.Append(slices.Repeat([][]byte{deep, endorsement(recently, "a/b"), simnet.Message("novelty", nil)}, 2*maxGarbled)...)
		for _, rkey := range []string{"a", "b"} {
			host.Append(slices.Repeat([][]byte{[]byte("{")}, maxGarbled-1)...)
			host.Append(endorsement(recently, rkey))
		}
		followUntil(t, sink, host, host.URL, "a", "b")
		equal(t, "dials", 1, len(host.Dials()))
	})
}

// late is an endorsement that happened at a time and arrived at another.
func late(account int, happened, arrived int64) []byte {
	return simnet.Arriving(arrived, simnet.Create(happened, simnet.DID(account), endorse, "a", `{}`))
}

func TestFailoverRewindsByTheHostsLag(t *testing.T) {
	const hour = 60 * minute
	at, behind := recently, recently-20*minute
	onTime := [][]byte{late(1, at, at), late(2, at, at), late(3, at, at)}
	for name, c := range map[string]struct {
		frames [][]byte
		lag    int64
	}{
		"one commit":         {[][]byte{late(1, behind, at)}, 20 * minute},
		"one identity event": {[][]byte{simnet.Arriving(at, simnet.Identity(behind, someDID))}, 20 * minute},
		"one account event":  {[][]byte{simnet.Arriving(at, simnet.Account(behind, someDID, ""))}, 20 * minute},
		"after a stall":      {[][]byte{late(1, behind, behind), late(2, behind, behind), late(3, behind, at)}, 20 * minute},
		"with odd revs":      {[][]byte{late(1, behind, at), late(2, behind, at), late(3, 7, at), late(4, at+hour, at), late(5, at, at)}, 20 * minute},
		"caught up":          {append([][]byte{late(4, behind, at)}, onTime...), 0},
		"a thin stream":      {[][]byte{late(1, behind, behind), late(2, behind, behind), late(3, at, at)}, 0},
		"counter revs":       {[][]byte{late(1, 7, at), late(2, 8, at)}, 0},
		"one slow PDS":       {slices.Concat(onTime, slices.Repeat([][]byte{late(4, at-hour, at)}, 2*witnesses)), 0},
		"one ancient rev":    {[][]byte{late(1, at, at), late(2, at-100*hour, at)}, 0},
		"only ancient revs":  {[][]byte{late(1, at-100*hour, at), late(2, at-100*hour, at)}, 0},
		"beyond a replay":    {[][]byte{late(1, at-30*hour, at), late(2, at-30*hour, at)}, 30 * hour},
	} {
		t.Run(name, func(t *testing.T) {
			onBothWires(t, func(t *testing.T, serve starter) {
				sink, east, west := sinkAt(), serve(t, c.frames...), simnet.StartJetstream(t)
				j := jetstreamTo(sink, east.URL, west.URL)
				stop := start(t, j.Run)
				await(t, int64(len(c.frames)), func() int64 { return j.Status().Events })
				east.Refuse(true)
				east.Drop()
				awaitPings(t, west, 0)
				stop()
				equal(t, "a gap", c.lag > 24*hour, sink.gaps() == 1)

				start(t, jetstreamTo(sink, west.URL).Run)
				from := at - c.lag - 5*minute
				await(t, []int64{from, from}, cursors(west))
			})
		})
	}
}

func TestAReplayOnTheNextHostKeepsTheLag(t *testing.T) {
	behind := recently - 20*minute
	sink, east := sinkAt(), simnet.StartJetstream(t, late(1, behind, recently))
	west := simnet.StartJetstreamV2(t, late(2, behind, behind), late(3, behind, behind), endorsement(behind+minute, "b"))
	followUntil(t, sink, east, east.URL, "a")
	followUntil(t, sink, west, west.URL, "a", "b")
	equal(t, "lag", 20*minute, sink.Meta(record.CursorLag))
	west.Append(late(2, recently+1, recently+1), late(3, recently+2, recently+2), endorsement(recently+3, "c"))
	followUntil(t, sink, west, west.URL, "a", "b", "c")
	equal(t, "lag", 0, sink.Meta(record.CursorLag))
}

func TestOneTimeAheadDoesNotHoldTheCursor(t *testing.T) {
	now := time.Now().UnixMicro()
	for name, frames := range map[string][][]byte{
		"of our clock by 50 minutes": {endorsement(recently+second, "b"), endorsement(now+50*minute, "odd")},
		"of our clock by a minute":   {endorsement(recently+second, "b"), simnet.Arriving(now+minute, endorsement(now, "odd"))},
		"of our clock, with its rev": {endorsement(now+minute, "odd"), endorsement(recently+second, "b")},
		"of an old stream":           {endorsement(recently+50*minute, "odd"), endorsement(recently+second, "b")},
	} {
		t.Run(name, func(t *testing.T) {
			onBothWires(t, func(t *testing.T, serve starter) {
				sink, host := sinkAt(), serve(t, append([][]byte{endorsement(recently, "a")}, frames...)...)
				followUntil(t, sink, host, host.URL, "a", "b", "odd")
				equal(t, "cursor", recently+second, sink.Meta(record.Cursor))
				host.Append(endorsement(recently+2*second, "during"))
				followUntil(t, sink, host, host.URL, "a", "b", "during", "odd")
			})
		})
	}
}

func TestALeapIsTakenBackByAnEventThatIsOutOfOrder(t *testing.T) {
	sink := sinkAt()
	host := simnet.StartJetstream(t, endorsement(recently+second, "b"), endorsement(recently+50*minute, "odd"), endorsement(recently, "a"))
	followUntil(t, sink, host, host.URL, "a", "b", "odd")
	equal(t, "cursor", recently+second, sink.Meta(record.Cursor))
}

func TestAHostWhoseClockIsAheadMovesTheCursorByOurs(t *testing.T) {
	before := time.Now().UnixMicro()
	sink, host := sinkAt(), simnet.StartJetstream(t, slices.Repeat([][]byte{simnet.Identity(before+10*minute, someDID)}, skewedAfter)...)
	host.Append(endorsement(before+10*minute, "a"))
	followUntil(t, sink, host, host.URL, "a")
	if cursor := sink.Meta(record.Cursor); cursor < before || cursor > time.Now().UnixMicro() {
		t.Errorf("the cursor is %d µs from the start", cursor-before)
	}
}

func TestACursorThatTwoClocksPutAheadResumesByOurs(t *testing.T) {
	ahead := time.Now().UnixMicro() + 4*minute
	sink, host := sinkAt(), simnet.StartJetstream(t, endorsement(ahead, "a"))
	start(t, jetstreamTo(sink, host.URL).Run)
	await(t, ahead, func() int64 { return sink.Meta(record.Cursor) })
	host.Silence()
	host.Append(endorsement(time.Now().UnixMicro(), "b"))
	host.Drop()
	await(t, []string{"a", "b"}, sink.rkeys)
}

func TestASlowClockOfOursCostsNoReplay(t *testing.T) {
	ahead := time.Now().UnixMicro() + 4*minute
	sink, host := sinkAt(), simnet.StartJetstream(t, endorsement(ahead, "a"), endorsement(ahead+second, "b"))
	followUntil(t, sink, host, host.URL, "a", "b")
	followUntil(t, sink, host, host.URL, "a", "b")
	equal(t, "cursors", []int64{0, ahead - 4*second}, cursors(host)())
}

func TestAStoredFutureCursorIsPutBack(t *testing.T) {
	now := time.Now().UnixMicro()
	for _, lead := range []int64{4 * minute, 50 * minute, 500 * minute} {
		onBothWires(t, func(t *testing.T, serve starter) {
			sink, host := sinkAt(record.Meta{Name: record.Cursor, Value: now + lead}), serve(t, endorsement(now-10*minute, "a"))
			followUntil(t, sink, host, host.URL, "a")
			equal(t, "cursor", now-10*minute, sink.Meta(record.Cursor))
			equal(t, "gaps", 1, sink.gaps())
		})
	}
}

func TestAnOldCursorIsOneGapHoweverOftenItIsDialled(t *testing.T) {
	sink, host := sinkAt(record.Meta{Name: record.Cursor, Value: noon}), simnet.StartJetstream(t, endorsement(noon+second, "a"))
	host.DropEvery(1)
	j := jetstreamTo(sink, host.URL)
	start(t, j.Run)
	await(t, true, func() bool { return j.Status().Events > 3 })
	equal(t, "gaps", 1, sink.gaps())
}
