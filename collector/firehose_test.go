package collector

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/gorilla/websocket"

	"endorsed/internal/base/skip"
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
	equal(t, "an empty firehose is only silent", true, errors.Is(brief.Probe(t.Context()), ErrSilent))

	create(host, recently, "a")
	equal(t, "one with an old event", nil, jetstreamTo(nil, host.URL).Probe(t.Context()))
	host.Forget()
	await(t, "", func() string { return errorText(brief.Probe(t.Context())) })

	rude := jetstreamTo(nil, socketThat(t, func(*websocket.Conn) {})).Probe(t.Context())
	equal(t, "one that hangs up", true, strings.Contains(errorText(rude), "hung up"))
}

type fields = map[string]any

// changesOf returns what the events of emit come to, without the metadata. It sees to it that the stream goes on after them.
func changesOf(t *testing.T, emit func(*simnet.Firehose)) ([]record.Change, *memorySink, *Jetstream) {
	t.Helper()
	sink, host := sinkAt(), simnet.StartFirehose(t)
	create(host, noon, "first")
	emit(host)
	create(host, noon, "last")
	j := jetstreamTo(sink, host.URL)
	stop := start(t, j.Run)
	await(t, true, func() bool { return slices.Contains(sink.rkeys(), "last") })
	stop()
	equal(t, "reconnects", 0, j.Status().Reconnects)
	changes := slices.DeleteFunc(taken[record.Change](sink), func(change record.Change) bool {
		_, isProgress := change.(record.Progress)
		return isProgress
	})
	return changes[1 : len(changes)-1], sink, j
}

func written(op simnet.Op, body string) record.Write {
	ref, _ := record.ParseRef("at://" + someDID + "/" + op.Path)
	write := record.Write{Ref: ref, Rev: syntax.TID(simnet.TID(noon)), Body: body}
	if op.Block != nil {
		write.CID = syntax.CID(simnet.BlockCID(op.Block).String())
	}
	return write
}

func TestACommitGivesAWriteForEachWantedOperation(t *testing.T) {
	link := simnet.Link([]byte("picture"))
	edit := simnet.Op{Action: "update", Path: endorse + "/b", Block: simnet.CBOR(fields{
		"blob": fields{"$type": "blob", "ref": link, "mimeType": "image/png", "size": 7}, "bytes": []byte("ab"), "empty": []byte{},
		"link": link, "list": []any{nil, true, -1 << 53, "<é>", fields{}, []any{}},
	})}
	body := fmt.Sprintf(`{"blob":{"$type":"blob","ref":{"$link":%q},"mimeType":"image/png","size":7},"bytes":{"$bytes":"YWI"},"empty":{"$bytes":""},`+
		`"link":{"$link":%[1]q},"list":[null,true,-9007199254740992,"<é>",{},[]]}`, simnet.BlockCID([]byte("picture")))
	deletion, unwanted := simnet.Op{Action: "delete", Path: endorse + "/c"}, simnet.Op{Action: "create", Path: "org.example.other/a", Block: []byte("?")}
	got, sink, j := changesOf(t, func(host *simnet.Firehose) {
		host.Emit(noon, "#commit", simnet.RepoCommit(noon, someDID, creation("a"), unwanted, edit, deletion))
		host.Emit(noon, "#commit", simnet.RepoCommit(noon, someDID))
	})
	equal(t, "changes", []record.Change{written(creation("a"), `{"uri":"fern.example"}`), written(edit, body), written(deletion, "")}, got)
	equal(t, "skips", map[skip.Cause]int64{}, j.Skips.Counts())
	equal(t, "gaps", 0, sink.gaps())
}

func TestAFirehosesNoticesAreJetstreams(t *testing.T) {
	commitOf := func(tree fields) []byte {
		return simnet.CAR(simnet.CBOR(fields{"data": simnet.Link(simnet.CBOR(tree))}))
	}
	got, _, _ := changesOf(t, func(host *simnet.Firehose) {
		host.Emit(noon, "#identity", fields{"did": someDID, "handle": "Fern.example"})
		host.Emit(noon, "#identity", fields{"did": someDID})
		host.Emit(noon, "#account", fields{"did": someDID, "active": false, "status": "takendown"})
		host.Emit(noon, "#account", fields{"did": someDID, "active": true, "Active": false})
		host.Emit(noon, "#sync", fields{"did": someDID, "blocks": commitOf(fields{"e": []any{}, "l": nil})})
		host.Emit(noon, "#sync", fields{"did": someDID, "blocks": commitOf(fields{"e": []any{"a record"}, "l": nil})})
		host.Emit(noon, "#identity", fields{"did": someDID, "handle": "a\xff.test"})
	})
	stamp := func(seq int64) record.Stamp { return record.Stamp{At: noon, Seq: seq, Arrived: noon} }
	equal(t, "changes", []record.Change{
		record.IdentityEvent{DID: someDID, Handle: "fern.example", Stamp: stamp(2)},
		record.IdentityEvent{DID: someDID, Stamp: stamp(3)},
		record.AccountEvent{DID: someDID, Status: record.Takendown, Stamp: stamp(4)},
		record.AccountEvent{DID: someDID, Status: record.Active, Stamp: stamp(5)},
		record.Resync{DID: someDID},
		record.Enqueue{DID: someDID, Work: record.Work{Repo: record.Desynced}},
		record.IdentityEvent{DID: someDID, Stamp: stamp(8)},
	}, got)
}

func TestARecordThatACommitDoesNotGiveIsFetched(t *testing.T) {
	good := creation("a")
	file := simnet.CAR(good.Block)
	for name, c := range map[string]struct{ block, blocks []byte }{
		"no blocks":                  {good.Block, []byte{}},
		"a missing block":            {good.Block, simnet.CAR()},
		"a broken file":              {good.Block, file[:len(file)-1]},
		"blocks past indigo's limit": {good.Block, simnet.CAR(good.Block, make([]byte, 3<<20))},
		"a frame past ours":          {good.Block, simnet.CAR(good.Block, make([]byte, maxFrame))},
		"no CBOR":                    {block: []byte("\xff")},
		"no object":                  {block: simnet.CBOR("text")},
		"a fraction":                 {block: simnet.CBOR(fields{"n": 0.1})},
		"endless nesting":            {block: slices.Concat([]byte("\xa1\x61a"), bytes.Repeat([]byte{0x81}, 1_000_000), []byte{0})},
	} {
		t.Run(name, func(t *testing.T) {
			op := simnet.Op{Action: "create", Path: good.Path, Block: c.block}
			commit := simnet.RepoCommit(noon, someDID, op)
			if c.blocks != nil {
				commit["blocks"] = c.blocks
			}
			got, sink, _ := changesOf(t, func(host *simnet.Firehose) { host.Emit(noon, "#commit", commit) })
			equal(t, "changes", []record.Change{written(op, ""), record.Resync{DID: someDID}}, got)
			equal(t, "gaps", 0, sink.gaps())
		})
	}
}

func TestATooBigCommitHasItsRepoRead(t *testing.T) {
	commit := simnet.RepoCommit(noon, someDID)
	commit["tooBig"] = true
	got, _, _ := changesOf(t, func(host *simnet.Firehose) { host.Emit(noon, "#commit", commit) })
	equal(t, "changes", []record.Change{record.Enqueue{DID: someDID, Work: record.Work{Repo: record.Desynced}}}, got)
}

func TestABadOperationSpoilsNoOther(t *testing.T) {
	got, _, j := changesOf(t, func(host *simnet.Firehose) {
		host.Emit(noon, "#commit", simnet.RepoCommit(noon, someDID, creation("no/key"), simnet.Op{Action: "create", Path: endorse + "/no-cid"}, creation("a")))
	})
	equal(t, "changes", []record.Change{written(creation("a"), `{"uri":"fern.example"}`), record.Resync{DID: someDID}}, got)
	equal(t, "skips", map[skip.Cause]int64{invalidEvent: 2}, j.Skips.Counts())
}

func TestABadFrameIsAGapAndAnUnknownOneIsNot(t *testing.T) {
	for name, c := range map[string]struct {
		frame []byte
		cause skip.Cause
		gaps  int
	}{
		"no CBOR":          {[]byte("junk"), malformedFrame, 1},
		"no operations":    {simnet.LabelFrame(1, "#commit", fields{"repo": someDID, "ops": "none"}), malformedFrame, 1},
		"a null operation": {simnet.LabelFrame(1, "#commit", fields{"repo": someDID, "ops": []any{nil}}), malformedFrame, 1},
		"no account":       {simnet.LabelFrame(1, "#account", fields{"active": true}), invalidEvent, 1},
		"no status":        {simnet.LabelFrame(1, "#account", fields{"did": someDID, "seq": 1}), invalidEvent, 0},
		"an unknown type":  {simnet.LabelFrame(1, "#novelty", nil), unknownMessage, 0},
		"an unknown #info": {simnet.LabelFrame(1, "#info", fields{"name": "Hello"}), unknownMessage, 0},
	} {
		t.Run(name, func(t *testing.T) {
			got, sink, j := changesOf(t, func(host *simnet.Firehose) { host.Append(c.frame) })
			equal(t, "changes", 0, len(got))
			equal(t, "skips", map[skip.Cause]int64{c.cause: 1}, j.Skips.Counts())
			equal(t, "gaps", c.gaps, sink.gaps())
		})
	}
}

func TestTheBlocksOfAnUnwantedCommitAreNotDecoded(t *testing.T) {
	const blocks = 1000
	commit := simnet.RepoCommit(noon, someDID, simnet.Op{Action: "create", Path: "org.example.other/a", Block: creation("a").Block})
	commit["blocks"] = simnet.CAR(slices.Repeat([][]byte{creation("a").Block}, blocks)...)
	frame := simnet.LabelFrame(1, "#commit", commit)
	allocations := testing.AllocsPerRun(10, func() {
		_, err := decodeFirehose(frame, []syntax.NSID{endorse}, time.Now())
		equal(t, "error", true, err == nil)
	})
	equal(t, "fewer allocations than blocks", true, allocations < blocks)
}

func FuzzFirehoseRecord(f *testing.F) {
	f.Add(creation("a").Block)
	f.Add(simnet.CBOR(fields{"b": fields{"$type": "blob", "ref": simnet.Link(nil), "mimeType": "a/b", "size": 1}, "c": []any{[]byte("x"), 1.0}}))
	f.Fuzz(func(t *testing.T, block []byte) {
		op := simnet.Op{Action: "create", Path: endorse + "/a", Block: append([]byte{}, block...)}
		frame := simnet.LabelFrame(1, "#commit", simnet.RepoCommit(noon, someDID, op))
		m, err := decodeFirehose(frame, []syntax.NSID{endorse}, time.Now())
		if err != nil || len(m.changes) > 2 || (m.changes[0].(record.Write).Body == "") != (len(m.changes) == 2) {
			t.Errorf("got %+v, %v, want a record or else a resync", m, err)
		}
	})
}
