package collector

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
)

type starter func(testing.TB, ...[]byte) *simnet.Jetstream

func onBothVersions(t *testing.T, test func(*testing.T, starter)) {
	t.Run("v1", func(t *testing.T) { test(t, simnet.StartJetstream) })
	t.Run("v2", func(t *testing.T) { test(t, simnet.StartJetstreamV2) })
}

// awaitPings returns once a connection has been open for that many more pings.
func awaitPings(t *testing.T, host interface{ Pings() int64 }, more int64) {
	t.Helper()
	enough := host.Pings() + more
	await(t, true, func() bool { return host.Pings() > enough })
}

// outlastPatience returns once a connection has been open for longer than patience.
func outlastPatience(t *testing.T, host *simnet.Jetstream) {
	t.Helper()
	awaitPings(t, host, int64(patience/quick.ping)+10)
}

func TestAHostWithoutEventsIsLeftForAnother(t *testing.T) {
	onBothVersions(t, func(t *testing.T, serve starter) {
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
	t.Parallel()
	a := endorsement(recently, "a")
	sink, mute, other := sinkAt(), simnet.StartJetstreamV2(t, a), simnet.StartJetstream(t, a, endorsement(recently+second, "b"))
	j := jetstreamTo(sink, mute.URL, other.URL)
	j.pace.healthy, j.pace.quiet = time.Nanosecond, patience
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
	j.pace.quiet = patience
	start(t, j.Run)
	outlastPatience(t, host)
	release()
	for began := time.Now(); time.Since(began) < patience*11/10; {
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
	onBothVersions(t, func(t *testing.T, serve starter) {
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
	onBothVersions(t, func(t *testing.T, serve starter) {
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
		"one slow PDS":       {slices.Concat(onTime, slices.Repeat([][]byte{late(4, at-hour, at)}, 2*lagSamples)), 0},
		"one ancient rev":    {[][]byte{late(1, at, at), late(2, at-100*hour, at)}, 0},
		"only ancient revs":  {[][]byte{late(1, at-100*hour, at), late(2, at-100*hour, at)}, 0},
		"beyond a replay":    {[][]byte{late(1, at-30*hour, at), late(2, at-30*hour, at)}, 30 * hour},
	} {
		t.Run(name, func(t *testing.T) {
			onBothVersions(t, func(t *testing.T, serve starter) {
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
			onBothVersions(t, func(t *testing.T, serve starter) {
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
		onBothVersions(t, func(t *testing.T, serve starter) {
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
	sink := sinkAt(record.Meta{Name: record.Began, Value: recently}) // no v2 host has answered yet
	v1, east, west := simnet.StartJetstream(t, a, c), simnet.StartJetstreamV2(t, a, b), simnet.StartJetstreamV2(t)
	followUntil(t, sink, v1, v1.URL, "a", "c")
	followUntil(t, sink, east, east.URL, "a", "b", "c")
	v1.Append(endorsement(recently+50*minute, "d"))
	followUntil(t, sink, v1, v1.URL, "a", "b", "c", "d")
	start(t, jetstreamTo(sink, west.URL).Run)
	await(t, []int64{recently + 15*minute}, cursors(west))
	equal(t, "cursors", []int64{recently - 5*minute}, cursors(east)())
}

// returning probes the earlier hosts without a wait.
func returning(sink Sink, urls ...string) *Jetstream {
	j := jetstreamTo(sink, urls...)
	j.pace.round = time.Millisecond
	return j
}

func awaitHost(t *testing.T, j *Jetstream, url string) {
	t.Helper()
	await(t, strings.Split(url, "/")[2]+" connected", func() string {
		status := j.Status()
		return status.Host + " " + string(status.State)
	})
}

// v2Behind serves a v2 URL that the test's handler answers.
func v2Behind(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return swap(server.URL, "http", "ws") + simnet.V2Path
}

func TestTheEarliestHostThatAnswersIsTakenAgain(t *testing.T) {
	a, b := endorsement(recently, "a"), endorsement(recently+30*minute, "b")
	sink := sinkAt(record.Meta{Name: record.Cursor, Value: recently})
	east, west, v1 := simnet.StartJetstreamV2(t, a), simnet.StartJetstreamV2(t, a), simnet.StartJetstream(t, a, b)
	var dials atomic.Int64
	hanging := v2Behind(t, func(_ http.ResponseWriter, r *http.Request) {
		if dials.Add(1) > triesPerHost {
			<-r.Context().Done()
		}
	})
	j := returning(sink, hanging, east.URL, west.URL, v1.URL)
	j.pace.silence = time.Hour
	start(t, j.Run)
	await(t, []string{"a"}, sink.rkeys)
	west.Refuse(true)
	east.Refuse(true)
	east.Drop()
	await(t, []string{"a", "b"}, sink.rkeys)
	failures := j.Status().Reconnects

	for _, host := range []*simnet.Jetstream{west, east} {
		host.Append(simnet.Sync(recently+10*minute, someDID), b)
		host.Refuse(false)
		awaitHost(t, j, host.URL)
		await(t, true, func() bool { return len(taken[record.Resync](sink)) > 0 })
	}
	await(t, 0, func() int { return v1.Connections() + west.Connections() })
	equal(t, "failures", failures, j.Status().Reconnects)
	equal(t, "gaps", 0, sink.gaps())
}

func TestAUselessHostIsNotTakenAgain(t *testing.T) {
	a := endorsement(recently, "a")
	for name, spoil := range map[string]func(*simnet.Jetstream){
		"quiet":    func(*simnet.Jetstream) {},
		"garbled":  func(h *simnet.Jetstream) { h.Append([]byte("{"), a) },
		"hangs up": func(h *simnet.Jetstream) { h.Append(a); h.DropEvery(1) },
		"outdated": func(h *simnet.Jetstream) { h.Append(a); h.Expire(); h.Append(a) },
		"stuck":    func(h *simnet.Jetstream) { h.AppendImported(recently-30*second, a) },
		"lagging":  func(h *simnet.Jetstream) { h.Append(late(1, recently-20*minute, recently)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sink := sinkAt(record.Meta{Name: record.Cursor, Value: recently})
			useless, good := simnet.StartJetstreamV2(t), simnet.StartJetstream(t, a)
			spoil(useless)
			useless.Refuse(true)
			j := returning(sink, useless.URL, good.URL)
			if name == "hangs up" { // its probe ends by itself, and a late end must not pass for a whole trial
				j.pace.trial = time.Minute
			}
			start(t, j.Run)
			await(t, []string{"a"}, sink.rkeys)
			useless.Refuse(false)
			enough := len(useless.Dials()) + 3
			await(t, true, func() bool { return len(useless.Dials()) > enough })
			equal(t, "only probes", []int64{recently - 5*second}, slices.Compact(cursors(useless)()[triesPerHost:]))
			equal(t, "gaps", 0, sink.gaps())
		})
	}
}

func TestEachReturnThatFailsMakesThePauseFourTimesAsLong(t *testing.T) {
	r := &jetstreamRun{hosts: make([]host, 2), dialer: dialer{pace: quick}, fallback: 1}
	var pauses []time.Duration
	for range 4 {
		r.current, r.returned = 0, time.Now()
		r.leave()
		pauses = append(pauses, r.hosts[0].pause)
	}
	equal(t, "pauses", []time.Duration{quick.round, 4 * quick.round, 16 * quick.round, longestPause}, pauses)
}

func TestAHostThatPassesOnlyProbesIsPassedOverInSomeRounds(t *testing.T) {
	a := endorsement(recently, "a")
	sink := sinkAt(record.Meta{Name: record.Cursor, Value: recently})
	fickle, dead, good := simnet.StartJetstreamV2(t, a), simnet.StartJetstream(t), simnet.StartJetstream(t, a)
	dead.Refuse(true)
	url := v2Behind(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("cursor") == fmt.Sprint(recently-5*second) {
			fickle.ServeHTTP(w, r)
		}
	})
	j := returning(sink, url, dead.URL, good.URL)
	j.pace.round = 20 * time.Millisecond
	start(t, j.Run)
	// Without the pauses, every round would probe both.
	await(t, true, func() bool { return len(good.Dials()) > 4 && len(dead.Dials()) > len(fickle.Dials())+10 })
	equal(t, "failures, none more on the dead host", true, j.Status().Reconnects <= int64(triesPerHost*(len(good.Dials())+2)))
}
