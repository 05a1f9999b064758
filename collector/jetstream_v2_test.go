package collector

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"endorsed/internal/base/skip"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
)

const minute = 60 * second

func v1URL(host *simnet.Jetstream) string { return swap(host.URL, simnet.V2Path, "/subscribe") }

func seqMark(host *simnet.Jetstream) record.MetaKey {
	return record.StreamSeq(strings.Split(host.URL, "/")[2])
}

// gaps counts the times that a gap was noted.
func (s *memorySink) gaps() int {
	return len(slices.DeleteFunc(taken[record.Progress](s), func(p record.Progress) bool { return p.Name != record.Gap }))
}

// followUntil runs until the sink has these records, and every connection has ended.
func followUntil(t *testing.T, sink *memorySink, host *simnet.Jetstream, url string, rkeys ...string) {
	t.Helper()
	j := jetstreamTo(sink, url)
	stop := start(t, j.Run)
	await(t, true, func() bool { return j.Status().Events > 0 })
	await(t, rkeys, sink.rkeys)
	stop()
	await(t, 0, host.Connections)
}

func TestV2HandsOverEachChangeWithItsTimeAndSeq(t *testing.T) {
	sink := sinkAt()
	host := simnet.StartJetstreamV2(t, endorsement(recently, "a"), simnet.Create(recently, someDID, "org.example.unwanted", "k", `{}`),
		simnet.Message("novelty", nil), simnet.Sync(recently+2, someDID), endorsement(recently+1, "b"))
	j := jetstreamTo(sink, host.URL+"?token=abc&wantedCollections=org.example.more&wantedDids="+someDID+"&compress=true&requireHello=true")
	stop := start(t, j.Run)
	await(t, []string{"a", "b"}, sink.rkeys)
	stop()
	writes := taken[record.Write](sink)
	equal(t, "changes", []record.Change{
		writes[0], record.Reset(record.CursorHost, sink.Meta(record.CursorHost)), lazily(record.Cursor, recently), record.Reset(seqMark(host), 1),
		record.Resync{DID: someDID}, lazily(record.Cursor, recently+2), lazily(seqMark(host), 4),
		writes[1], lazily(record.Cursor, recently+1), lazily(seqMark(host), 5),
	}, sink.changes[1:])
	equal(t, "query", "collections=fund.at.endorse&collections=org.example.more&dids=did%3Aweb%3Afern.example&token=abc", host.Dials()[0].Encode())
	equal(t, "skips", map[skip.Cause]int64{unknownMessage: 1}, j.Skips.Counts())
}

func TestV2ResumesBySeqWhateverTheTimesSay(t *testing.T) {
	sink, host := sinkAt(), simnet.StartJetstreamV2(t, endorsement(recently, "a"))
	host.AppendImported(noon, endorsement(recently+second, "b"))
	host.AppendImported(time.Now().UnixMicro()+50*minute, endorsement(recently+2*second, "c"))
	stop := start(t, jetstreamTo(sink, host.URL).Run)
	await(t, []string{"a", "b", "c"}, sink.rkeys)
	host.Drop()
	await(t, []int64{0, 3}, cursors(host))
	stop()
	host.Append(endorsement(recently+3*second, "d"))
	followUntil(t, sink, host, host.URL, "a", "b", "c", "d")
	equal(t, "cursors", []int64{0, 3, 3}, cursors(host)())
	equal(t, "cursor", recently+3*second, sink.Meta(record.Cursor))
	equal(t, "gaps", 0, sink.gaps())
}

func TestV2DropsLoseNothing(t *testing.T) {
	sink, host := sinkAt(), simnet.StartJetstreamV2(t)
	var want []string
	for i := range 100 {
		want = append(want, fmt.Sprintf("k%03d", i))
		host.Append(endorsement(recently, want[i])) // no time would get past these
	}
	host.DropEvery(10)
	start(t, jetstreamTo(sink, host.URL).Run)
	await(t, want, sink.rkeys)
}

func TestOtherHostsAndWiresAreResumedByTime(t *testing.T) {
	a, b, c, d := endorsement(recently, "a"), endorsement(recently+second, "b"), endorsement(recently+2*second, "c"), endorsement(recently+3*second, "d")
	sink, east, west := sinkAt(), simnet.StartJetstreamV2(t, a), simnet.StartJetstreamV2(t)
	west.Rebuild(500, a, b)
	followUntil(t, sink, east, east.URL, "a")
	followUntil(t, sink, west, west.URL, "a", "b")
	west.Append(c)
	followUntil(t, sink, west, v1URL(west), "a", "b", "c") // as a rollback would, too
	west.Append(d)
	followUntil(t, sink, west, west.URL, "a", "b", "c", "d")
	long := recently - 5*minute
	equal(t, "cursors", []int64{long, long + second, long + second}, cursors(west)())
	equal(t, "seq", 503, sink.Meta(seqMark(west)))
}

func TestAnotherInstanceUnderTheSameNameLosesNothing(t *testing.T) {
	a, b, c := endorsement(recently, "a"), endorsement(recently+second, "b"), endorsement(recently+2*second, "c")
	for name, first := range map[string]int64{"our seq is past its head": 1, "our seq is a later event there": 98} {
		t.Run(name, func(t *testing.T) {
			sink, host := sinkAt(), simnet.StartJetstreamV2(t)
			host.Rebuild(100, a)
			followUntil(t, sink, host, host.URL, "a")
			host.Rebuild(first, a, b, c)
			start(t, jetstreamTo(sink, host.URL).Run)
			await(t, true, func() bool { return host.Connections() > 0 })
			host.Append(endorsement(recently+3*second, "d"))
			await(t, []string{"a", "b", "c", "d"}, sink.rkeys)
			equal(t, "cursors", []int64{0, 100, recently - 5*minute}, cursors(host)())
			equal(t, "seq", host.Seq(), sink.Meta(seqMark(host)))
			equal(t, "gaps", 0, sink.gaps())
		})
	}
}

func TestCursorTooOldIsOneGap(t *testing.T) {
	sink, host := sinkAt(), simnet.StartJetstreamV2(t, endorsement(recently, "a"))
	followUntil(t, sink, host, host.URL, "a")
	host.Append(endorsement(recently+second, "lost"))
	host.Expire()
	j := jetstreamTo(sink, host.URL)
	start(t, j.Run)
	await(t, 1, sink.gaps)
	equal(t, "shown", true, strings.Contains(j.Status().LastError, `"CursorTooOld": "seq 1 is below the floor, 3"`))
	host.Drop() // and OutdatedCursor comes again
	await(t, []int64{0, 1, recently - 5*minute, recently - 5*minute}, cursors(host))
	host.Append(endorsement(recently+2*second, "b"))
	await(t, []string{"a", "b"}, sink.rkeys)
	equal(t, "gaps", 1, sink.gaps())

	host.Expire()
	host.Drop()
	await(t, 2, sink.gaps)
}

func TestOnlyAV2HostKnowsWhatItCanReplay(t *testing.T) {
	old := time.Now().Add(-30 * time.Hour).UnixMicro()
	for expired, want := range []int{0, 1} {
		sink, host := sinkAt(record.Meta{Name: record.Cursor, Value: old}), simnet.StartJetstreamV2(t, simnet.Identity(old, someDID))
		if expired == 1 {
			host.Expire()
		}
		host.Append(endorsement(recently, "a"))
		followUntil(t, sink, host, host.URL, "a")
		equal(t, "gaps", want, sink.gaps())
	}
}

func TestAHostThatRefusesEveryCursorIsFollowedLive(t *testing.T) {
	sink, host := sinkAt(record.Meta{Name: record.Cursor, Value: recently}), simnet.StartJetstreamV2(t, endorsement(recently, "a"))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("cursor") || r.Header.Get("Sec-WebSocket-Protocol") != "xrpc.v1.json" {
			http.Error(w, `{"error":"CursorTooOld"}`, http.StatusBadRequest)
			return
		}
		host.ServeHTTP(w, r)
	}))
	defer server.Close()
	followUntil(t, sink, host, swap(server.URL, "http", "ws")+simnet.V2Path, "a")
	equal(t, "gaps", 1, sink.gaps())
}

func TestAnErrorFrameEndsTheConnectionAndShows(t *testing.T) {
	sink, host := sinkAt(), simnet.StartJetstreamV2(t, endorsement(recently, "a"))
	j := jetstreamTo(sink, host.URL)
	start(t, j.Run)
	await(t, []string{"a"}, sink.rkeys)
	host.Fail("ConsumerTooSlow", "read faster")
	await(t, []int64{0, 1}, cursors(host))
	equal(t, "error", `the host sent the error "ConsumerTooSlow": "read faster"`, j.Status().LastError)
	equal(t, "gaps", 0, sink.gaps())
}

// recursored serves host with each cursor changed.
func recursored(t *testing.T, host *simnet.Jetstream, change func(cursor int64) int64) string {
	return v2Behind(t, func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if cursor, err := strconv.ParseInt(query.Get("cursor"), 10, 64); err == nil {
			query.Set("cursor", fmt.Sprint(change(cursor)))
		}
		r.URL.RawQuery = query.Encode()
		host.ServeHTTP(w, r)
	})
}

func TestAHostMayResumeAfterTheSeq(t *testing.T) {
	sink, host := sinkAt(), simnet.StartJetstreamV2(t, endorsement(recently, "a"))
	url := recursored(t, host, func(cursor int64) int64 { return cursor + 1 })
	followUntil(t, sink, host, url, "a")
	host.Append(endorsement(recently+second, "b"))
	followUntil(t, sink, host, url, "a", "b")
	equal(t, "dials", 2, len(host.Dials()))
}

func TestAHostThatReplaysNothingLeavesAGap(t *testing.T) {
	sink, host := sinkAt(), simnet.StartJetstreamV2(t, endorsement(recently, "a"))
	url := recursored(t, host, func(int64) int64 { return host.Seq() + 1 })
	followUntil(t, sink, host, url, "a")
	host.Append(endorsement(recently+second, "lost"))
	start(t, jetstreamTo(sink, url).Run)
	for i, rkey := range []string{"refused", "b"} {
		await(t, 2+i, func() int { return len(host.Dials()) })
		awaitPings(t, host, 1)
		host.Append(endorsement(recently+2*second, rkey))
	}
	await(t, []string{"a", "b"}, sink.rkeys)
	equal(t, "gaps", 1, sink.gaps())
}

func TestAReplayedEventDoesNotMakeOneGapMany(t *testing.T) {
	event := endorsement(recently, "a")
	sink, hosts := sinkAt(record.Meta{Name: record.Cursor, Value: recently}), []*simnet.Jetstream{}
	for range 2 {
		host := simnet.StartJetstreamV2(t, simnet.Identity(recently-second, someDID))
		host.Expire()
		host.Append(event)
		hosts = append(hosts, host)
	}
	j := jetstreamTo(sink, hosts[0].URL, hosts[1].URL)
	j.pace.quiet = 5 * j.pace.ping
	start(t, j.Run)
	await(t, true, func() bool { return j.Status().Events > 3 })
	equal(t, "gaps", 1, sink.gaps())
}
