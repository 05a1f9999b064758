package collector

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/skip"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
)

func jetstreamTo(sink Sink, urls ...string) *Jetstream {
	return &Jetstream{URLs: urls, Collections: []syntax.NSID{endorse}, Sink: sink, Skips: &skip.Counter{}, pace: quick}
}

// cursors reports the cursors that a host was dialled with, 0 for none.
func cursors(host *simnet.Jetstream) func() []int64 {
	return func() (dialled []int64) {
		for _, query := range host.Dials() {
			cursor, _ := strconv.ParseInt(query.Get("cursor"), 10, 64)
			dialled = append(dialled, cursor)
		}
		return dialled
	}
}

func TestAnotherConsumersOptionsAreNotPassedOn(t *testing.T) {
	const copied = "?token=abc&compress=true&zstdDictionary=1&requireHello=true&maxMessageSizeBytes=10&kinds=commit&cursor=7"
	for filter, host := range map[string]*simnet.Jetstream{
		"wantedCollections": simnet.StartJetstream(t, endorsement(recently, "a")),
		"collections":       simnet.StartJetstreamV2(t, endorsement(recently, "a")),
	} {
		sink := sinkAt()
		stop := start(t, jetstreamTo(sink, host.URL+copied).Run)
		await(t, []string{"a"}, sink.rkeys)
		stop()
		equal(t, "query", url.Values{"token": {"abc"}, filter: {endorse}}, host.Dials()[0])
	}
}

func TestEachChangeComesBeforeItsCursor(t *testing.T) {
	did, sink := simnet.DID(1), sinkAt()
	host := simnet.StartJetstream(t,
		endorsement(recently, "k1"),
		simnet.Create(recently+1, did, "org.example.unwanted", "k1", `{}`),
		simnet.Delete(recently+2, did, endorse, "k1"))
	j := jetstreamTo(sink, host.URL+"?token=abc")
	stop := start(t, j.Run)
	await(t, 2, func() int64 { return j.Status().Events })
	status := j.Status()
	equal(t, "status", Status{State: Connected, Host: strings.Split(host.URL, "/")[2], Cursor: recently + 2, Events: 2, LastFrame: status.LastFrame}, status)
	stop()

	ref, body := record.NewRef(syntax.DID(did), endorse, "k1"), `{"uri":"fern.example"}`
	equal(t, "changes", []record.Change{
		record.Progress{Meta: record.Meta{Name: record.Began, Value: sink.Meta(record.Began)}},
		record.Write{Ref: ref, Rev: syntax.TID(simnet.TID(recently)), CID: syntax.CID(simnet.CID([]byte(body))), Body: body},
		lazily(record.V2Cursor, sink.Meta(record.Began)),
		record.Progress{Meta: record.Meta{Name: record.CursorHost, Value: sink.Meta(record.CursorHost)}, Reset: true},
		record.Progress{Meta: record.Meta{Name: record.Cursor, Value: recently}, Lazy: true},
		record.Write{Ref: ref, Rev: syntax.TID(simnet.TID(recently + 2))},
		record.Progress{Meta: record.Meta{Name: record.Cursor, Value: recently + 2}, Lazy: true},
	}, sink.changes)
	equal(t, "query", "token=abc&wantedCollections="+endorse, host.Dials()[0].Encode())
	equal(t, "state", Stopped, j.Status().State)
}

func TestFirstStartLeavesNoHole(t *testing.T) {
	sink, host := sinkAt(), &simnet.Jetstream{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sink.Meta(record.Began) == 0 {
			t.Error("dialled before storing where it began")
		}
		host.ServeHTTP(w, r)
	}))
	defer server.Close()
	j := jetstreamTo(sink, swap(server.URL, "http", "ws"))
	stop := start(t, j.Run)
	await(t, Connected, func() State { return j.Status().State })
	from := sink.Meta(record.Began) - 5*second
	host.Drop()
	await(t, []int64{0, from}, cursors(host))
	stop()
	start(t, j.Run)
	await(t, []int64{0, from, from}, cursors(host))
	equal(t, "commits", 1, sink.commits)
}

func TestArrivalTimeOrdersNothing(t *testing.T) {
	sink := sinkAt()
	host := simnet.StartJetstream(t,
		endorsement(recently+3*second, "a"), endorsement(recently+second, "b"), endorsement(recently+2*second, "c"),
		endorsement(time.Now().Add(2*time.Hour).UnixMicro(), "future"))
	start(t, jetstreamTo(sink, host.URL).Run)
	await(t, []string{"a", "b", "c", "future"}, sink.rkeys)
	host.Drop()
	await(t, []int64{0, recently - 2*second}, cursors(host))
	equal(t, "cursor", recently+3*second, sink.Meta(record.Cursor))
}

func TestDroppedConnectionsLoseNothing(t *testing.T) {
	sink, host := sinkAt(), simnet.StartJetstream(t)
	var want []string
	for i := range int64(200) {
		want = append(want, fmt.Sprintf("k%03d", i))
		host.Append(endorsement(recently+i*second, want[i]))
	}
	host.DropEvery(30)
	j := jetstreamTo(sink, host.URL)
	start(t, j.Run)
	await(t, want, sink.rkeys)
	if status := j.Status(); status.Reconnects < 6 || status.LastError == "" {
		t.Errorf("the drops do not show in %+v", status)
	}
}

func TestRunAgainResumesFromTheStore(t *testing.T) {
	full := errors.New("full")
	sink, host := sinkAt(), simnet.StartJetstream(t, endorsement(recently, "a"), endorsement(recently+60*second, "b"))
	sink.before = func(context.Context) error {
		if sink.Meta(record.Cursor) != 0 {
			return full
		}
		return nil
	}
	j := jetstreamTo(sink, host.URL)
	if err := j.Run(t.Context()); !errors.Is(err, full) {
		t.Fatalf("got %v, want the sink's error", err)
	}
	sink.before = nil
	start(t, j.Run)
	await(t, []string{"a", "b"}, sink.rkeys)
	equal(t, "cursors", []int64{0, recently - 5*second}, cursors(host)())
}

func TestFailoverRewindsUntilTheOldCursorIsPassed(t *testing.T) {
	sink := sinkAt()
	east := simnet.StartJetstream(t, endorsement(recently, "a"))
	west := simnet.StartJetstream(t, endorsement(recently-60*second, "missed"))
	stop := start(t, jetstreamTo(sink, east.URL, west.URL).Run)
	await(t, []string{"a"}, sink.rkeys)
	east.Refuse(true)
	east.Drop()
	await(t, []string{"a", "missed"}, sink.rkeys)
	stop()

	long := recently - 300*second
	stop = start(t, jetstreamTo(sink, west.URL).Run)
	await(t, []int64{long, long}, cursors(west))
	west.Append(endorsement(recently+second, "b"))
	await(t, []string{"a", "b", "missed"}, sink.rkeys)
	stop()

	start(t, jetstreamTo(sink, west.URL).Run)
	await(t, []int64{long, long, recently - 4*second}, cursors(west))
}

func TestOldCursorMarksAGapFirst(t *testing.T) {
	for age, gap := range map[time.Duration]bool{23 * time.Hour: false, 25 * time.Hour: true} {
		sink := sinkAt(record.Meta{Name: record.Cursor, Value: time.Now().Add(-age).UnixMicro()}, record.Meta{Name: record.Began, Value: 1})
		stop := start(t, jetstreamTo(sink, simnet.StartJetstream(t, endorsement(recently, "a")).URL).Run)
		await(t, []string{"a"}, sink.rkeys)
		stop()
		first, _ := sink.changes[2].(record.Progress)
		equal(t, "gap after "+age.String(), gap, first.Name == record.Gap && first.Value > recently && !first.Lazy)
	}
}

func TestBadFramesAreSkippedOnOneConnection(t *testing.T) {
	padded := func(rkey string, size int) []byte {
		frame := endorsement(recently, rkey)
		return append(frame, strings.Repeat(" ", size-len(frame))...)
	}
	sink := sinkAt()
	host := simnet.StartJetstream(t, []byte("{"), padded("over", maxFrame+1), padded("limit", maxFrame), padded("far", 2*maxFrame),
		endorsement(recently, "a/b"), endorsement(recently, "last"))
	j := jetstreamTo(sink, host.URL)
	start(t, j.Run)
	await(t, []string{"last", "limit"}, sink.rkeys)
	equal(t, "skips", map[skip.Cause]int64{malformedFrame: 1, oversizedFrame: 2, invalidEvent: 1}, j.Skips.Counts())
	equal(t, "dials", 1, len(host.Dials()))
}

func TestDeadSocketIsToldFromQuietAndBackpressure(t *testing.T) {
	t.Parallel()
	sink, host := sinkAt(), simnet.StartJetstream(t)
	j := jetstreamTo(sink, host.URL)
	j.pace.silence = patience
	release := sink.stall()
	start(t, j.Run)
	outlastPatience(t, host)
	host.Append(endorsement(recently, "a"))
	outlastPatience(t, host)
	release()
	host.Append(endorsement(recently, "b"))
	await(t, []string{"a", "b"}, sink.rkeys)
	equal(t, "dials", 1, len(host.Dials()))

	host.Silence()
	host.Append(endorsement(recently, "c"))
	await(t, []string{"a", "b", "c"}, sink.rkeys)
	if status := j.Status(); !strings.Contains(status.LastError, "timeout") {
		t.Errorf("the silence does not show in %+v", status)
	}
}

func TestHealthySpellForgetsFailures(t *testing.T) {
	east, west := simnet.StartJetstream(t), simnet.StartJetstream(t)
	j := jetstreamTo(sinkAt(), east.URL, west.URL)
	j.pace.healthy = time.Nanosecond
	start(t, j.Run)
	for i := range int64(2 * triesPerHost) {
		await(t, Status{State: Connected, Reconnects: i}, func() Status {
			status := j.Status()
			return Status{State: status.State, Reconnects: status.Reconnects}
		})
		east.Append(endorsement(recently+(i+1)*60*second, "a"))
		await(t, recently+(i+1)*60*second, func() int64 { return j.Status().Cursor })
		east.Drop()
	}
	equal(t, "failovers", 0, len(west.Dials()))
}

func TestStalledHandshakeEnds(t *testing.T) {
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer mute.Close()
	j := jetstreamTo(sinkAt(), "ws://"+mute.Addr().String())
	j.pace.silence = 10 * time.Millisecond
	start(t, j.Run)
	await(t, true, func() bool { return j.Status().Reconnects > 0 })
}

func TestCredentialsAreSentButNeverShown(t *testing.T) {
	var got atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		got.Store(user + " " + password + " " + r.UserAgent())
		w.WriteHeader(http.StatusForbidden)
	}))
	defer server.Close()
	j := jetstreamTo(sinkAt(), swap(server.URL, "http://", "ws://me:secret@")+"/subscribe?key=secret")
	j.UserAgent = "endorsed/test"
	start(t, j.Run)
	await(t, true, func() bool { return strings.Contains(j.Status().LastError, "HTTP 403") })
	equal[any](t, "request", "me secret endorsed/test", got.Load())
	shown := fmt.Sprint(j.Status())
	for _, urls := range [][]string{nil, {"ws://me:secret@127.0.0.1:port"}, {"ftp://me:secret@127.0.0.1"}} {
		err := jetstreamTo(sinkAt(), urls...).Run(t.Context())
		if err == nil {
			t.Errorf("%q was accepted", urls)
		}
		shown += fmt.Sprint(err)
	}
	if strings.Contains(shown, "secret") {
		t.Errorf("a password shows in %s", shown)
	}
}

func TestFitFilters(t *testing.T) {
	many := func(n int, format string) (filters []string) {
		for i := range n {
			filters = append(filters, fmt.Sprintf(format, 100+i))
		}
		return filters
	}
	equal(t, "at the limit", many(100, "org.example.c%d"), fitFilters(slices.Repeat(many(100, "org.example.c%d"), 2)))
	equal(t, "one family", []string{"app.bsky.actor.profile", "org.example.a", "org.example.deep.*"},
		fitFilters(append(many(99, "org.example.deep.c%d"), "app.bsky.actor.profile", "org.example.a")))
	equal(t, "cousins", []string{"org.example.*"}, fitFilters(many(101, "org.example.g%d.c")))
	equal(t, "strangers", nil, fitFilters(many(101, "org.example%d.c")))
}

// A countingSink keeps nothing, so that a benchmark measures only the collector.
type countingSink struct {
	memorySink
	left int
	done func()
}

func (s *countingSink) Submit(context.Context, ...record.Change) error {
	s.left--
	if s.left == 0 {
		s.done()
	}
	return nil
}

func BenchmarkJetstream(b *testing.B) { benchmarkJetstream(b, simnet.StartJetstream) }

func BenchmarkJetstreamV2(b *testing.B) { benchmarkJetstream(b, simnet.StartJetstreamV2) }

func benchmarkJetstream(b *testing.B, serve starter) {
	frames := slices.Repeat(simnet.Generate(1, 10_000, 500), 10)
	host := serve(b, frames...)
	for b.Loop() {
		ctx, cancel := context.WithCancel(b.Context())
		j := Jetstream{URLs: []string{host.URL}, Sink: &countingSink{left: len(frames), done: cancel}, Skips: &skip.Counter{}}
		if err := j.Run(ctx); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N*len(frames))/b.Elapsed().Seconds(), "events/s")
}
