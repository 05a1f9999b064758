package collector

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"endorsed/internal/base/skip"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
)

// These follow the lexicon, and owe nothing to the stand-in.
const (
	v2Start  = `{"$type":"message","payload":{"$type":"network.bsky.jetstream.subscribeEvents`
	v2Fields = `"did":"` + someDID + `","seq":41,"time":"2026-01-01T12:00:00.000000Z"`
	v2Create = v2Start + `#commit","cid":"` + someCID + `","collection":"fund.at.endorse",` + v2Fields +
		`,"operation":"create","record":{},"rev":"` + someRev + `","rkey":"k1"}}`
	v2Account = v2Start + `#account","account":{"active":false,"seq":7,"time":"2026-01-01T11:59:59Z"},` + v2Fields + `}}`
	v2Sync    = v2Start + `#sync",` + v2Fields + `,"sync":{"blocks":{"$bytes":"AA"},"rev":"` + someRev + `","seq":7}}}`
)

func goodV2Frames() map[string]event {
	write, stamp := goodFrames()[swap(createFrame, "create", "update")].change, record.Stamp{At: noon - second, Seq: 7, Arrived: noon}
	return map[string]event{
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
	decoder, now := newDecoder(), time.UnixMicro(noon+second)
	for frame, want := range goodV2Frames() {
		got, err := decoder.read([]byte(frame), now)
		if err != nil || got.event != want || got.seq != 41 {
			t.Errorf("%s\n got %+v, %v\nwant %+v", frame, got, err, want)
		}
	}
	for frame, want := range badV2Frames {
		if _, err := decoder.read([]byte(frame), now); err == nil || causeOf(err) != want {
			t.Errorf("%s\n got %v, want %s", frame, err, want)
		}
	}
}

func TestBothWiresGiveTheSameEvents(t *testing.T) {
	decoder, now := newDecoder(), time.Now()
	for i, frame := range append(simnet.Generate(1, 500, 20), simnet.Account(noon, someDID, "takendown"), simnet.Identity(noon, someDID)) {
		want, _ := decoder.read(frame, now)
		got, err := decoder.read(simnet.V2(int64(i+1), frame), now)
		if err != nil || got.event != want.event {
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
		decoder, now := newDecoder(), time.UnixMicro(noon)
		var want envelope
		wantErr := json.Unmarshal(frame, &want, lenient)
		got, err := decoder.open(frame)
		if (err == nil) != (wantErr == nil) || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v; want %+v, %v", got, err, want, wantErr)
		}
		m, err := decoder.read(frame, now)
		badTime := m.timeUS < 0 || m.timeUS > now.Add(maxLead).UnixMicro()
		if err == nil && (wantErr != nil || m.change == nil || badTime || m.seq < 0 || m.seq >= leastTime) {
			t.Fatalf("accepted %+v", m)
		}
	})
}

func BenchmarkDecodeV2(b *testing.B) {
	frames, decoder, now := simnet.Generate(1, 10_000, 500), newDecoder(), time.Now()
	for i, frame := range frames {
		frames[i] = simnet.V2(int64(i+1), frame)
	}
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if _, err := decoder.read(frames[i%len(frames)], now); err != nil {
			b.Fatal(err)
		}
	}
}
