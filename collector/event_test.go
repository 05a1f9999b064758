package collector

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/skip"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
)

const (
	someDID = "did:web:fern.example"
	someRev = "3mbd3542k2222"
	someCID = "bafyreie5737gdxlw5i64vzichcalba3z2v5n6icifvx5xytvske7mr3hpm"
	noon    = 1_767_268_800_000_000 // 2026-01-01T12:00:00Z

	createFrame = `{"did":"` + someDID + `","time_us":1767268800000000,"kind":"commit","commit":{"rev":"` + someRev +
		`","operation":"create","collection":"fund.at.endorse","rkey":"k1","record":{},"cid":"` + someCID + `"}}`
	accountFrame = `{"did":"` + someDID + `","time_us":1767268800000000,"kind":"account","account":{"active":false,"seq":7,"time":"2026-01-01T11:59:59Z"}}`
)

func swap(frame, old, replacement string) string { return strings.Replace(frame, old, replacement, 1) }

// decoded is the part of an event that both versions of Jetstream share.
type decoded struct {
	change record.Change
	timeUS int64
}

func summary(e event) decoded {
	if len(e.changes) != 1 {
		return decoded{}
	}
	return decoded{e.changes[0], e.timeUS}
}

func goodFrames() map[string]decoded {
	ref := record.NewRef(someDID, endorse, "k1")
	write := func(body string) record.Write { return record.Write{Ref: ref, Rev: someRev, CID: someCID, Body: body} }
	account := func(status record.Status, at, arrived int64) record.Change {
		return record.AccountEvent{DID: someDID, Status: status, Stamp: record.Stamp{At: at, Seq: 7, Arrived: arrived}}
	}
	frames := map[string]decoded{
		swap(createFrame, `"record":{},`, ""):     {write(""), noon},
		swap(createFrame, "create", "update"):     {write("{}"), noon},
		swap(createFrame, "create", "delete"):     {record.Write{Ref: ref, Rev: someRev}, noon},
		swap(createFrame, "time_us", "unknown"):   {write("{}"), 0},
		swap(createFrame, `us":`, `us":-`):        {write("{}"), 0},
		swap(createFrame, "17672688", "17672788"): {write("{}"), 0},

		accountFrame:                        {account(record.Inactive, noon-second, noon), noon},
		swap(accountFrame, "false", "true"): {account(record.Active, noon-second, noon), noon},
		swap(accountFrame, "false", `false,"status":"deleted"`): {account(record.Deleted, noon-second, noon), noon},
		swap(accountFrame, "2026", "2999"):                      {account(record.Inactive, noon, noon), noon},
		swap(accountFrame, "2026-01-01T", "soon"):               {account(record.Inactive, noon, noon), noon},
		swap(accountFrame, "17672688", "97672688"):              {account(record.Inactive, noon-second, noon+second), 0},

		strings.ReplaceAll(accountFrame, "account", "identity"): {
			record.IdentityEvent{DID: someDID, Stamp: record.Stamp{At: noon - second, Seq: 7, Arrived: noon}}, noon,
		},
	}
	for _, body := range []string{`{ "a": [1e999] }`, `{"a":"` + "\xff" + `"}`, `{"a":"\ud800"}`, `{"a":1,"a":2}`, `"text"`, `[]`, `null`} {
		frames[swap(createFrame, "{}", body)] = decoded{write(body), noon}
	}
	return frames
}

var badFrames = map[string]skip.Cause{
	"":                               malformedFrame,
	"[]":                             malformedFrame,
	createFrame[:len(createFrame)-1]: malformedFrame,
	createFrame + "x":                malformedFrame,
	swap(createFrame, "{}", strings.Repeat("[", 20_000)): malformedFrame,
	swap(accountFrame, "false", `"no"`):                  malformedFrame,

	"null": invalidEvent,
	swap(createFrame, someDID, "fern.example"):         invalidEvent,
	swap(createFrame, `"commit"`, `"sync"`):            invalidEvent,
	swap(createFrame, endorse, "endorse"):              invalidEvent,
	swap(createFrame, "k1", "a/b"):                     invalidEvent,
	swap(createFrame, "k1", ".."):                      invalidEvent,
	swap(createFrame, `","rkey":"k1`, `/k1","rkey":"`): invalidEvent,
	swap(createFrame, endorse, endorse+"/k0"):          invalidEvent,
	swap(createFrame, someRev, "1"):                    invalidEvent,
	swap(createFrame, someCID, ""):                     invalidEvent,
	swap(createFrame, "create", "upsert"):              invalidEvent,
	swap(accountFrame, "false", "null"):                invalidEvent,
	swap(accountFrame, `"account":`, `"x":`):           invalidEvent,
}

func TestDecodeEvent(t *testing.T) {
	now := time.UnixMicro(noon + second)
	for frame, want := range goodFrames() {
		data := []byte(frame)
		got, err := decodeJetstream(data, now)
		clear(data) // the socket reuses its buffer
		if err != nil || summary(got) != want {
			t.Errorf("%s\n got %+v, %v\nwant %+v", frame, got, err, want)
		}
	}
	for frame, want := range badFrames {
		if _, err := decodeJetstream([]byte(frame), now); err == nil || causeOf(err) != want {
			t.Errorf("%.300s\n got %v, want %s", frame, err, want)
		}
	}
}

func FuzzDecodeEvent(f *testing.F) {
	for frame := range goodFrames() {
		f.Add([]byte(frame))
	}
	for frame := range badFrames {
		f.Add([]byte(frame))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		now := time.UnixMicro(noon)
		got, err := decodeJetstream(frame, now)
		if err != nil {
			return
		}
		if len(got.changes) != 1 || got.timeUS < 0 || got.timeUS > now.Add(maxLead).UnixMicro() {
			t.Fatalf("accepted %+v", got)
		}
		if write, ok := got.changes[0].(record.Write); ok {
			_, badRef := record.ParseRef(write.URI)
			_, badRev := syntax.ParseTID(string(write.Rev))
			_, badCID := syntax.ParseCID(string(write.CID))
			if badRef != nil || badRev != nil || badCID != nil && write.CID != "" || !strings.Contains(string(frame), write.Body) {
				t.Fatalf("accepted %+v: %v, %v, %v", write, badRef, badRev, badCID)
			}
		}
	})
}

func BenchmarkDecodeEvent(b *testing.B) {
	frames, now := simnet.Generate(1, 10_000, 500), time.Now()
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if _, err := decodeJetstream(frames[i%len(frames)], now); err != nil {
			b.Fatal(err)
		}
	}
}

// These follow the lexicon, and owe nothing to the stand-in.
const (
	v2Start  = `{"$type":"message","payload":{"$type":"network.bsky.jetstream.subscribeEvents`
	v2Fields = `"did":"` + someDID + `","seq":41,"time":"2026-01-01T12:00:00.000000Z"`
	v2Create = v2Start + `#commit","cid":"` + someCID + `","collection":"fund.at.endorse",` + v2Fields +
		`,"operation":"create","record":{},"rev":"` + someRev + `","rkey":"k1"}}`
	v2Account = v2Start + `#account","account":{"active":false,"seq":7,"time":"2026-01-01T11:59:59Z"},` + v2Fields + `}}`
	v2Sync    = v2Start + `#sync",` + v2Fields + `,"sync":{"blocks":{"$bytes":"AA"},"rev":"` + someRev + `","seq":7}}}`
)

func goodV2Frames() map[string]decoded {
	write, stamp := goodFrames()[swap(createFrame, "create", "update")].change, record.Stamp{At: noon - second, Seq: 7, Arrived: noon}
	return map[string]decoded{
		v2Create:                           {write, noon},
		swap(v2Create, "T12:00", "T12:50"): {write, 0},
		swap(v2Create, "2026-01-01T", ""):  {write, 0},
		swap(v2Create, "k1", `\u006b1`):    {write, noon},
		v2Account:                          {record.AccountEvent{DID: someDID, Status: record.Inactive, Stamp: stamp}, noon},
		strings.ReplaceAll(v2Account, "account", "identity"): {record.IdentityEvent{DID: someDID, Stamp: stamp}, noon},
		v2Sync: {record.Resync{DID: someDID}, noon},
	}
}

var badV2Frames = map[string]skip.Cause{
	v2Create[:len(v2Create)-1]:          malformedFrame,
	`{"$type":"message"}`:               malformedFrame,
	swap(v2Create, "41", `"41"`):        malformedFrame,
	swap(v2Create, "k1", ".."):          invalidEvent,
	swap(v2Create, someDID, ""):         invalidEvent,
	swap(v2Create, "message", "notice"): malformedFrame,
	swap(v2Create, "network.", "org."):  unknownMessage,
	v2Start + `#novelty","seq":[]}}`:    unknownMessage,
	v2Start + `#info","name":"Hello"}}`: unknownMessage,
}

func TestDecodeV2(t *testing.T) {
	now := time.UnixMicro(noon + second)
	for frame, want := range goodV2Frames() {
		got, err := decodeJetstream([]byte(frame), now)
		if err != nil || summary(got) != want || got.seq != 41 {
			t.Errorf("%s\n got %+v, %v\nwant %+v", frame, got, err, want)
		}
	}
	for frame, want := range badV2Frames {
		if _, err := decodeJetstream([]byte(frame), now); err == nil || causeOf(err) != want {
			t.Errorf("%s\n got %v, want %s", frame, err, want)
		}
	}
}

func TestBothVersionsGiveTheSameEvents(t *testing.T) {
	now := time.Now()
	for i, frame := range append(simnet.Generate(1, 500, 20), simnet.Account(noon, someDID, "takendown"), simnet.Identity(noon, someDID)) {
		want, _ := decodeJetstream(frame, now)
		got, err := decodeJetstream(simnet.V2(int64(i+1), frame), now)
		if err != nil || summary(got) != summary(want) {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestReplayTakesV2Frames(t *testing.T) {
	path, sink := filepath.Join(t.TempDir(), "stream.jsonl"), sinkAt()
	lines := []string{v2Start + `#info","name":"OutdatedCursor"}}`, v2Create, v2Sync, swap(createFrame, "k1", "k2"), `{"$type":"error","error":"Bye"}`}
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	equal(t, "error", nil, (&Replay{Path: path, Sink: sink, Skips: &skip.Counter{}}).Run(t.Context()))
	equal(t, "records", []string{"k1", "k2"}, sink.rkeys())
	equal(t, "resyncs", []record.Resync{{DID: someDID}}, taken[record.Resync](sink))
	equal(t, "cursor and gap", []int64{noon, 0}, []int64{sink.Meta(record.Cursor), sink.Meta(record.Gap)})
}

func FuzzDecodeV2(f *testing.F) {
	for frame := range goodV2Frames() {
		f.Add([]byte(frame))
	}
	for frame := range badV2Frames {
		f.Add([]byte(frame))
	}
	f.Add([]byte(`{"$type":"error","error":"ConsumerTooSlow","message":"m"}`))
	f.Add([]byte(`{"payload":{"seq":1,"record":null},"payload":{"rev":"a"},"$type":"message"}`))
	f.Fuzz(func(t *testing.T, frame []byte) {
		now := time.UnixMicro(noon)
		m, err := decodeJetstream(frame, now)
		badTime := m.timeUS < 0 || m.timeUS > now.Add(maxLead).UnixMicro()
		if err == nil && (len(m.changes) != 1 || badTime || m.seq < 0 || m.seq >= leastTime) {
			t.Fatalf("accepted %+v", m)
		}
	})
}

func BenchmarkDecodeV2(b *testing.B) {
	frames, now := simnet.Generate(1, 10_000, 500), time.Now()
	for i, frame := range frames {
		frames[i] = simnet.V2(int64(i+1), frame)
	}
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if _, err := decodeJetstream(frames[i%len(frames)], now); err != nil {
			b.Fatal(err)
		}
	}
}
