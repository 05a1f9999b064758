package collector

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
)

func creation(rkey string) simnet.Op {
	return simnet.Op{Action: "create", Path: endorse + "/" + rkey, Block: simnet.CBOR(map[string]any{"uri": "fern.example"})}
}

// create publishes a commit for each key.
func create(host *simnet.Firehose, at int64, rkeys ...string) {
	for _, rkey := range rkeys {
		host.Emit(at, "#commit", simnet.RepoCommit(at, someDID, creation(rkey)))
	}
}

// readUntil follows a host until the sink has the keys, and until the host has seen the connection end.
func readUntil(t *testing.T, sink *memorySink, host *simnet.Firehose, rkeys ...string) {
	t.Helper()
	stop := start(t, jetstreamTo(sink, host.URL).Run)
	await(t, rkeys, sink.rkeys)
	stop()
	await(t, 0, host.Connections)
}

func queries(host *simnet.Firehose) (dialled []string) {
	for _, query := range host.Dials() {
		dialled = append(dialled, query.Encode())
	}
	return dialled
}

func TestAFirehoseIsReadFromItsStartAndResumedByItsSeq(t *testing.T) {
	sink, host := sinkAt(), simnet.StartFirehose(t)
	host.URL += "/?cursor=2"
	create(host, recently, "a", "b", "c")
	readUntil(t, sink, host, "a", "b", "c")
	create(host, recently+second, "d")
	readUntil(t, sink, host, "a", "b", "c", "d")
	equal(t, "queries", []string{"cursor=0", "cursor=2"}, queries(host))
	equal(t, "cursor in milliseconds", (recently+second)/1000, sink.Meta(record.Cursor)/1000)
	equal(t, "gaps", 0, sink.gaps())
}

func TestAFirehoseThatKeepsDroppingLosesNothing(t *testing.T) {
	sink, host := sinkAt(), simnet.StartFirehose(t)
	keys := strings.Split("abcdefghij", "")
	create(host, recently, keys...)
	host.DropEvery(2)
	readUntil(t, sink, host, keys...)
	equal(t, "gaps", 0, sink.gaps())
}

func TestAWipedPDSIsAGapAndIsReadAgain(t *testing.T) {
	for name, anew := range map[string][]string{"with fewer events": {"v"}, "with as many": {"v", "w", "x"}, "with more": {"v", "w", "x", "y", "z"}} {
		t.Run(name, func(t *testing.T) {
			sink, host := sinkAt(), simnet.StartFirehose(t)
			create(host, recently, "a", "b", "c")
			readUntil(t, sink, host, "a", "b", "c")
			host.Wipe()
			create(host, recently+second, anew...)
			all := append([]string{"a", "b", "c"}, anew...)
			readUntil(t, sink, host, all...)
			equal(t, "queries", []string{"cursor=0", "cursor=2", "cursor=0"}, queries(host))

			create(host, recently+2*second, "zz")
			readUntil(t, sink, host, append(all, "zz")...)
			equal(t, "dials", 4, len(host.Dials()))
			equal(t, "gaps", 1, sink.gaps())
		})
	}
}

func TestAPDSThatIsSwappedForAnOlderOneIsReadAgain(t *testing.T) {
	sink, host := sinkAt(), simnet.StartFirehose(t)
	create(host, recently, "a", "b")
	readUntil(t, sink, host, "a", "b")
	host.Wipe()
	create(host, recently-second, "v", "w", "x")
	readUntil(t, sink, host, "a", "b", "v", "w", "x")
	equal(t, "gaps", 1, sink.gaps())
}

func TestAPDSThatWasWipedAndLacksOnlyOurLastSeqIsReadAgain(t *testing.T) {
	sink, host := sinkAt(), simnet.StartFirehose(t)
	create(host, recently, "a", "b")
	readUntil(t, sink, host, "a", "b")
	host.Wipe()
	create(host, recently+second, "c")
	j := jetstreamTo(sink, host.URL)
	j.pace.lull, j.pace.first = j.pace.ping, 5*j.pace.ping
	start(t, j.Run)
	await(t, []string{"a", "b", "c"}, sink.rkeys)
	equal(t, "gaps", 1, sink.gaps())
}

func TestAnOutdatedSeqIsOneGap(t *testing.T) {
	sink, host := sinkAt(), simnet.StartFirehose(t)
	create(host, recently, "a", "b")
	readUntil(t, sink, host, "a", "b")
	create(host, recently+second, "lost")
	host.Forget()
	create(host, recently+2*second, "c")
	readUntil(t, sink, host, "a", "b", "c")
	equal(t, "queries", []string{"cursor=0", "cursor=1"}, queries(host))
	equal(t, "gaps", 1, sink.gaps())
}

func TestNoSourceIsGivenAnothersSeq(t *testing.T) {
	sink, first, other := sinkAt(), simnet.StartFirehose(t), simnet.StartFirehose(t)
	create(first, recently, "a", "b", "c")
	create(other, recently-second, "d", "e", "f", "g")
	readUntil(t, sink, first, "a", "b", "c")
	readUntil(t, sink, other, "a", "b", "c", "d", "e", "f", "g")
	equal(t, "the other firehose", []string{"cursor=0"}, queries(other))
	equal(t, "gaps between firehoses", 1, sink.gaps())

	jetstream := simnet.StartJetstreamV2(t, endorsement(recently+second, "h"))
	followUntil(t, sink, jetstream, jetstream.URL, "a", "b", "c", "d", "e", "f", "g", "h")
	equal(t, "Jetstream is given a time", true, cursors(jetstream)()[0] > leastTime)
	equal(t, "gaps after a firehose", 2, sink.gaps())

	create(first, recently+2*second, "i")
	readUntil(t, sink, first, "a", "b", "c", "d", "e", "f", "g", "h", "i")
	equal(t, "the first again", []string{"cursor=0", "cursor=0"}, queries(first))
	equal(t, "gaps after Jetstream", 3, sink.gaps())
}

func TestAFirehoseHasNoFailover(t *testing.T) {
	err := jetstreamTo(sinkAt(), simnet.StartJetstream(t).URL, simnet.StartFirehose(t).URL).Run(t.Context())
	equal(t, "refused", true, errors.Is(err, ErrNotAlone))
}

func TestAQuietFirehoseKeepsTheCursorCurrent(t *testing.T) {
	sink, host := sinkAt(record.Meta{Name: record.CursorLag, Value: 20 * minute}), simnet.StartFirehose(t)
	create(host, recently, "a", "b")
	j, began := jetstreamTo(sink, host.URL), time.Now().UnixMicro()
	j.pace.lull = j.pace.ping
	stop := start(t, j.Run)
	await(t, true, func() bool { return j.Status().Events == 2 && j.Status().Cursor >= began-5*second })
	stop()
	equal(t, "stored cursor", true, sink.Meta(record.Cursor) >= began-5*second)
	equal(t, "lag", 0, sink.Meta(record.CursorLag))
	equal(t, "reconnects", 0, j.Status().Reconnects)

	create(host, time.Now().UnixMicro(), "c")
	readUntil(t, sink, host, "a", "b", "c")
	equal(t, "queries", []string{"cursor=0", "cursor=1"}, queries(host))
	equal(t, "gaps", 0, sink.gaps())
}

func TestLeavingAFirehoseThatSentNothingIsAGapToo(t *testing.T) {
	sink, jetstream := sinkAt(), simnet.StartJetstream(t, endorsement(recently, "a"))
	followUntil(t, sink, jetstream, jetstream.URL, "a")
	j := jetstreamTo(sink, simnet.StartFirehose(t).URL)
	j.pace.lull = j.pace.ping
	stop := start(t, j.Run)
	await(t, true, func() bool { return j.Status().Cursor > recently })
	stop()
	start(t, jetstreamTo(sink, jetstream.URL).Run)
	await(t, 2, sink.gaps)
}

func TestASocketOfAnotherKindIsNeverHealthy(t *testing.T) {
	const labels = "/xrpc/com.atproto.label.subscribeLabels"
	commit := simnet.LabelFrame(1, "#commit", simnet.RepoCommit(recently, someDID, creation("a")))
	for name, c := range map[string]struct {
		path  string
		frame []byte
	}{
		"a firehose as v1":         {"/subscribe", commit},
		"a firehose as v2":         {simnet.V2Path, commit},
		"a labeler as v1":          {labels, simnet.LabelFrame(1, "#labels", map[string]any{"seq": 1})},
		"a labeler as a firehose":  {FirehosePath, simnet.LabelFrame(1, "#labels", map[string]any{"seq": 1})},
		"Jetstream as a firehose":  {FirehosePath, endorsement(recently, "a")},
		"other CBOR as a firehose": {FirehosePath, simnet.CBOR(map[string]any{"hello": 1})},
		"a greeting":               {"/", []byte(`{"type":"connected"}`)},
		"other events with a DID":  {"/", []byte(`{"did":"` + someDID + `","type":"record"}`)},
		"other messages as v2":     {simnet.V2Path, simnet.Message("novelty", nil)},
		"a huge frame":             {"/", make([]byte, maxFrame+1)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := socketThat(t, func(conn *websocket.Conn) {
				_ = conn.WriteMessage(websocket.BinaryMessage, c.frame)
				_, _, _ = conn.NextReader()
			}) + c.path
			j := jetstreamTo(sinkAt(), url)
			start(t, j.Run)
			await(t, true, func() bool { return strings.HasPrefix(j.Status().Fault, errGarbled.Error()) })

			probe := jetstreamTo(nil, url)
			probe.pace.first = 300 * time.Millisecond
			await(t, true, func() bool {
				err := probe.Probe(t.Context())
				equal(t, "the probe passed", false, err == nil)
				return errors.Is(err, errGarbled)
			})
		})
	}
}

// socketThat serves a websocket on every path, and hangs up when talk returns.
func socketThat(t *testing.T, talk func(*websocket.Conn)) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, err := new(websocket.Upgrader).Upgrade(w, r, nil); err == nil {
			defer conn.Close()
			talk(conn)
		}
	}))
	t.Cleanup(server.Close)
	return swap(server.URL, "http", "ws")
}

func TestAFaultStopsTheCursorAndOutlastsItsConnection(t *testing.T) {
	host := simnet.StartFirehose(t)
	host.Append([]byte("junk"))
	j := jetstreamTo(sinkAt(), host.URL)
	j.pace.lull = j.pace.ping
	start(t, j.Run)
	await(t, true, func() bool { return j.Status().Fault != "" })
	cursor := j.Status().Cursor
	host.Forget()
	host.Drop()
	await(t, 2, func() int { return len(host.Dials()) })
	awaitPings(t, host, 10)
	equal(t, "a fault", true, j.Status().Fault != "")
	equal(t, "cursor", cursor, j.Status().Cursor)
	create(host, recently, "a")
	await(t, "", func() string { return j.Status().Fault })
}

func TestAProbePassesOnlyAHostThatShowsWhatItIs(t *testing.T) {
	host := simnet.StartFirehose(t)
	brief := jetstreamTo(nil, host.URL)
	brief.pace.first = 50 * time.Millisecond
	equal(t, "an empty firehose is in doubt", true, errors.Is(brief.Probe(t.Context()), ErrSilent))

	create(host, recently, "a")
	equal(t, "one with an old event", nil, jetstreamTo(nil, host.URL).Probe(t.Context()))
	host.Forget()
	await(t, "", func() string { return errorText(brief.Probe(t.Context())) })

	rude := jetstreamTo(nil, socketThat(t, func(*websocket.Conn) {})).Probe(t.Context())
	equal(t, "one that hangs up", true, strings.Contains(errorText(rude), "hung up"))
}
