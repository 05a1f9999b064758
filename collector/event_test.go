package collector

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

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

func goodFrames() map[string]event {
	ref := record.NewRef(someDID, endorse, "k1")
	write := func(body string) record.Write { return record.Write{Ref: ref, Rev: someRev, CID: someCID, Body: body} }
	account := func(status record.Status, at, arrived int64) record.Change {
		return record.AccountEvent{DID: someDID, Status: status, Stamp: record.Stamp{At: at, Seq: 7, Arrived: arrived}}
	}
	frames := map[string]event{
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
		frames[swap(createFrame, "{}", body)] = event{write(body), noon}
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
	swap(createFrame, someDID, "fern.example"): invalidEvent,
	swap(createFrame, `"commit"`, `"sync"`):    invalidEvent,
	swap(createFrame, endorse, "endorse"):      invalidEvent,
	swap(createFrame, "k1", "a/b"):             invalidEvent,
	swap(createFrame, "k1", ".."):              invalidEvent,
	swap(createFrame, someRev, "1"):            invalidEvent,
	swap(createFrame, someCID, ""):             invalidEvent,
	swap(createFrame, "create", "upsert"):      invalidEvent,
	swap(accountFrame, "false", "null"):        invalidEvent,
	swap(accountFrame, `"account":`, `"x":`):   invalidEvent,
}

func TestDecodeEvent(t *testing.T) {
	decoder, now := newDecoder(), time.UnixMicro(noon+second)
	for frame, want := range goodFrames() {
		data := []byte(frame)
		got, err := decoder.read(data, now)
		clear(data) // the socket reuses its buffer
		if err != nil || got.event != want {
			t.Errorf("%s\n got %+v, %v\nwant %+v", frame, got, err, want)
		}
	}
	for frame, want := range badFrames {
		if _, err := decoder.read([]byte(frame), now); err == nil || causeOf(err) != want {
			t.Errorf("%.300s\n got %v, want %s", frame, err, want)
		}
	}
}

func TestShortcutsAgreeWithIndigo(t *testing.T) {
	for _, usual := range []string{someRev, someCID} {
		for i := range 256 * len(usual) {
			changed := []byte(usual)
			changed[i/256] = byte(i)
			agree(t, string(changed), parseTID, syntax.ParseTID)
			agree(t, string(changed), parseRecordKey, syntax.ParseRecordKey)
			agree(t, string(changed), parseCID, syntax.ParseCID)
		}
	}
}

func agree[T ~string](t *testing.T, text string, ours, theirs func(string) (T, error)) {
	got, _ := ours(text)
	if want, _ := theirs(text); got != want {
		t.Errorf("%q as %T: got %q, want %q", text, got, got, want)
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
		decoder, now := newDecoder(), time.UnixMicro(noon)
		got, err := decoder.read(frame, now)
		if err != nil {
			return
		}
		if got.change == nil || got.timeUS < 0 || got.timeUS > now.Add(maxLead).UnixMicro() {
			t.Fatalf("accepted %+v", got)
		}
		if write, ok := got.change.(record.Write); ok {
			_, badRef := record.ParseRef(write.URI)
			_, badRev := syntax.ParseTID(string(write.Rev))
			_, badCID := syntax.ParseCID(string(write.CID))
			if badRef != nil || badRev != nil || badCID != nil && write.CID != "" || !strings.Contains(string(frame), write.Body) {
				t.Fatalf("accepted %+v: %v, %v, %v", write, badRef, badRev, badCID)
			}
		}
	})
}

func FuzzEnvelopeAgreesWithTheLibrary(f *testing.F) {
	for frame := range goodFrames() {
		f.Add([]byte(frame))
	}
	for frame := range badFrames {
		f.Add([]byte(frame))
	}
	f.Add([]byte(`{"did":"\u0061","commit":{"rev":"a","record":null},"commit":{"cid":"b"}}`))
	f.Add([]byte(`{"time_us":1e3,"kind":null}`))
	f.Fuzz(func(t *testing.T, frame []byte) {
		var want envelope
		wantErr := json.Unmarshal(frame, &want, lenient)
		got, err := newDecoder().open(frame)
		if (err == nil) != (wantErr == nil) || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v, %v", got, err, want, wantErr)
		}
	})
}

func BenchmarkDecodeEvent(b *testing.B) {
	frames, decoder, now := simnet.Generate(1, 10_000, 500), newDecoder(), time.Now()
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if _, err := decoder.read(frames[i%len(frames)], now); err != nil {
			b.Fatal(err)
		}
	}
}
