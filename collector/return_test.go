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
			start(t, returning(sink, useless.URL, good.URL).Run)
			await(t, []string{"a"}, sink.rkeys)
			useless.Refuse(false)
			enough := len(useless.Dials()) + 3
			await(t, true, func() bool { return len(useless.Dials()) > enough })
			equal(t, "only probes", []int64{recently - 5*second}, slices.Compact(cursors(useless)()[triesPerHost:]))
			equal(t, "gaps", 0, sink.gaps())
		})
	}
}

func TestAHostThatPassesOnlyProbesIsTriedEverMoreRarely(t *testing.T) {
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
	await(t, true, func() bool { return len(good.Dials()) > 4 })
	equal(t, "rounds without it", true, len(dead.Dials()) > len(fickle.Dials())+10)
	equal(t, "failures, none more on the dead host", true, j.Status().Reconnects <= int64(triesPerHost*(len(good.Dials())+2)))
}
