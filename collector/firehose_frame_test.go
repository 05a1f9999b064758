package collector

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/skip"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
)

type fields = map[string]any

// changesOf returns what the events of emit come to, without the marks. It sees to it that the stream goes on after them.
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
		_, isMark := change.(record.Progress)
		return isMark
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
		host.Emit(noon, "#account", fields{"did": someDID, "active": true})
		host.Emit(noon, "#sync", fields{"did": someDID, "blocks": commitOf(fields{"e": []any{}, "l": nil})})
		host.Emit(noon, "#sync", fields{"did": someDID, "blocks": commitOf(fields{"e": []any{"a record"}, "l": nil})})
	})
	stamp := func(seq int64) record.Stamp { return record.Stamp{At: noon, Seq: seq, Arrived: noon} }
	equal(t, "changes", []record.Change{
		record.IdentityEvent{DID: someDID, Handle: "fern.example", Stamp: stamp(2)},
		record.IdentityEvent{DID: someDID, Stamp: stamp(3)},
		record.AccountEvent{DID: someDID, Status: record.Takendown, Stamp: stamp(4)},
		record.AccountEvent{DID: someDID, Status: record.Active, Stamp: stamp(5)},
		record.Resync{DID: someDID},
		record.Enqueue{DID: someDID, Work: record.Work{Repo: record.Desynced}},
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
	frame, decoder, h := simnet.LabelFrame(1, "#commit", commit), newDecoder(), &host{dialect: firehose, wanted: []syntax.NSID{endorse}}
	allocations := testing.AllocsPerRun(10, func() {
		_, err := decoder.readFrom(h, frame, time.Now())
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
		m, err := newDecoder().readFrom(&host{dialect: firehose, wanted: []syntax.NSID{endorse}}, frame, time.Now())
		if err != nil || len(m.writes) != 1 || (m.writes[0].(record.Write).Body == "") != (m.change != nil) {
			t.Errorf("got %+v, %v, want a record or else a resync", m, err)
		}
	})
}
