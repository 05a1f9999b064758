package collector

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/labeling"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/skip"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

const (
	labelerDID = "did:web:labeler.example"
	someRecord = "at://" + someDID + "/" + endorse + "/k1"
)

// A directory answers every DID with one document.
type directory struct {
	identity.Directory
	document func() identity.DIDDocument
	down     atomic.Bool
	lookups  atomic.Int64
}

func (*directory) Purge(context.Context, syntax.AtIdentifier) error { return nil }

func (d *directory) LookupDID(context.Context, syntax.DID) (*identity.Identity, error) {
	d.lookups.Add(1)
	if d.down.Load() {
		return nil, errors.New("the directory is down")
	}
	return new(identity.ParseIdentity(new(d.document()))), nil
}

func labelerTo(sink Sink, server *simnet.Labeler) (*Labeler, *directory) {
	dir := &directory{document: server.Document}
	return &Labeler{
		DID: syntax.DID(server.DID), Directory: dir, AllowHTTP: true, Sink: sink, Skips: &skip.Counter{}, pace: quick,
		Wanted: func(collection syntax.NSID) bool { return collection == endorse },
	}, dir
}

func (s *memorySink) values() (values []string) {
	for _, label := range taken[record.Label](s) {
		values = append(values, label.Val)
	}
	return values
}

func TestLabelsAreHandedOverAndResumed(t *testing.T) {
	const cts = "2026-01-01T13:00:00+01:00"
	sink, server := sinkAt(), simnet.StartLabeler(t, labelerDID)
	server.Emit(simnet.Label{URI: someDID, Val: "account", CTS: cts}, simnet.Label{URI: someRecord, Val: "undone", CTS: cts, Neg: true})
	server.Emit(simnet.Label{URI: someRecord, Val: "lapsed", CID: someCID, CTS: cts, Exp: "1970-01-01T00:00:00Z"})
	l, _ := labelerTo(sink, server)
	stop := start(t, l.Run)
	await(t, []record.Label{
		{Src: labelerDID, URI: someDID, Val: "account", CTS: cts, At: noon},
		{Src: labelerDID, URI: someRecord, Val: "undone", CTS: cts, At: noon, Neg: true},
		{Src: labelerDID, URI: someRecord, Val: "lapsed", CTS: cts, At: noon, CID: someCID, Exp: 1},
	}, func() []record.Label { return taken[record.Label](sink) })
	stop()
	equal[record.Change](t, "last change", record.Progress{Meta: record.Meta{Name: record.LabelCursor(labelerDID), Value: 2}, Lazy: true}, sink.changes[4])

	server.Emit(simnet.Label{URI: someDID, Val: "later"})
	start(t, l.Run)
	await(t, []string{"account", "undone", "lapsed", "later"}, sink.values)
	equal(t, "cursors", "0 2", server.Dials()[0].Get("cursor")+" "+server.Dials()[1].Get("cursor"))
}

func TestBadLabelsAreSkippedOnOneConnection(t *testing.T) {
	sink, server := sinkAt(), simnet.StartLabeler(t, labelerDID)
	forged := func(uri string) labeling.Label {
		label := server.Sign(simnet.Label{URI: uri, Val: "signed"})
		label.Val = "forged"
		return label
	}
	foreign := server.Sign(simnet.Label{URI: someDID, Val: "foreign"})
	foreign.SourceDID = someDID
	server.Append([]byte{0xff})
	server.Append(simnet.LabelFrame(1, "#labels", map[string]any{"seq": "one"}))
	server.Append(simnet.LabelFrame(1, "#labels", map[string]any{"labels": []int{1}}))
	server.Append(simnet.LabelFrame(1, "#novelty", map[string]any{"seq": 99}))
	server.Append(simnet.LabelFrame(1, "#info", map[string]any{"name": "OutdatedCursor"}))
	server.Publish(forged(someDID), forged(someRecord), foreign,
		forged("at://"+someDID+"/org.example.unwanted/k1"), forged("https://fern.example/"), forged("at://fern.example/"+endorse+"/k1"))
	seq := server.Emit(simnet.Label{URI: someDID, Val: strings.Repeat("x", 129)}, simnet.Label{URI: someDID, Val: "x", CTS: "today"},
		simnet.Label{URI: someDID, Val: "good"})

	l, dir := labelerTo(sink, server)
	start(t, l.Run)
	await(t, seq, func() int64 { return l.Status().Cursor })
	equal(t, "labels", []string{"good"}, sink.values())
	equal(t, "skips", map[skip.Cause]int64{malformedLabelFrame: 2, invalidLabel: 3, badLabelSignature: 2, foreignLabel: 1}, l.Skips.Counts())
	equal(t, "look-ups", 2, dir.lookups.Load())
	equal(t, "dials", 1, len(server.Dials()))
	equal(t, "noted", true, strings.HasPrefix(l.Status().Note, "OutdatedCursor"))
}

func TestNewKeyDuringAnOutageLosesNothing(t *testing.T) {
	sink, server := sinkAt(), simnet.StartLabeler(t, labelerDID)
	l, dir := labelerTo(sink, server)
	start(t, l.Run)
	await(t, Connected, func() State { return l.Status().State })
	server.Rotate()
	dir.down.Store(true)
	server.Emit(simnet.Label{URI: someDID, Val: "new"})
	await(t, true, func() bool { return strings.Contains(l.Status().LastError, "the directory is down") })
	dir.down.Store(false)
	await(t, []string{"new"}, sink.values)

	server.Rotate()
	server.Emit(simnet.Label{URI: someDID, Val: "newer"})
	await(t, []string{"new", "newer"}, sink.values)
	equal(t, "dials", 2, len(server.Dials()))
	equal(t, "skips", 0, len(l.Skips.Counts()))
}

func TestFutureCursorShowsAndRecovers(t *testing.T) {
	mark := record.LabelCursor(labelerDID)
	sink, server := sinkAt(record.Meta{Name: mark, Value: 500}), simnet.StartLabeler(t, labelerDID)
	seq := server.Emit(simnet.Label{URI: someDID, Val: "again"})
	l, _ := labelerTo(sink, server)
	start(t, l.Run)
	await(t, []string{"again"}, sink.values)
	equal(t, "cursor", seq, sink.Meta(mark))
	if status := l.Status(); status.State != Connected || status.Resets != 1 || !strings.HasPrefix(status.Note, "FutureCursor: seq 500") {
		t.Errorf("got %+v", status)
	}
}

func TestLabelerFailuresShow(t *testing.T) {
	for want, spoil := range map[string]func(*Labeler, *simnet.Labeler){
		"must be an https URL": func(l *Labeler, _ *simnet.Labeler) { l.AllowHTTP = false },
		"#atproto_label key": func(l *Labeler, _ *simnet.Labeler) {
			l.Directory = &directory{document: func() (none identity.DIDDocument) { return none }}
		},
		"not a public address": func(l *Labeler, _ *simnet.Labeler) {
			l.Dial = func(context.Context, string, string) (net.Conn, error) {
				return nil, errors.New("not a public address")
			}
		},
		"ConsumerTooSlow": func(_ *Labeler, server *simnet.Labeler) {
			server.Append(simnet.LabelFrame(-1, "", map[string]any{"error": "ConsumerTooSlow"}))
		},
	} {
		t.Run(want, func(t *testing.T) {
			server := simnet.StartLabeler(t, labelerDID)
			l, _ := labelerTo(sinkAt(), server)
			spoil(l, server)
			start(t, l.Run)
			await(t, true, func() bool { return strings.Contains(l.Status().LastError, want) })
		})
	}
}

func readVectors[T any](t *testing.T, name string) (vectors T) {
	data, err := os.ReadFile(testkit.Shared(t, "vectors/"+name))
	if err == nil {
		err = json.Unmarshal(data, &vectors)
	}
	if err != nil {
		t.Fatal(err)
	}
	return vectors
}

func TestPublishedVectorsVerify(t *testing.T) {
	frames := map[string][]byte{}
	for name, text := range readVectors[map[string]string](t, "subscribeLabels-frames.hex.json") {
		frames[name], _ = hex.DecodeString(text)
	}
	info, _ := decodeLabelFrame(frames["info"])
	failure, _ := decodeLabelFrame(frames["error"])
	equal(t, "frames", "OutdatedCursor FutureCursor", info.Info+" "+failure.Error)

	type vector struct {
		DIDKey string
		Label  labeling.Label
	}
	for i, v := range readVectors[[]vector](t, "signed-labels.json") {
		sink, server := sinkAt(), simnet.StartLabeler(t, v.Label.SourceDID)
		l, dir := labelerTo(sink, server)
		dir.document = func() identity.DIDDocument {
			document := server.Document()
			document.VerificationMethod[0].PublicKeyMultibase = strings.TrimPrefix(v.DIDKey, "did:key:")
			return document
		}
		want := []string{v.Label.Val}
		server.Publish(v.Label)
		if i == 0 { // the published frame holds the first label
			server.Append(frames["labels"])
			want = append(want, v.Label.Val)
		}
		start(t, l.Run)
		await(t, want, sink.values)
	}
}

func FuzzDecodeLabelFrame(f *testing.F) {
	label := labeling.Label{Version: 1, SourceDID: labelerDID, URI: someRecord, Val: "good", CreatedAt: "2026-01-01T12:00:00Z", Sig: []byte{1}}
	f.Add(simnet.LabelFrame(1, "#labels", map[string]any{"seq": 1, "labels": []any{label, nil, 7}}))
	f.Add(simnet.LabelFrame(1, "#info", map[string]any{"name": "OutdatedCursor"}))
	f.Add(simnet.LabelFrame(-1, "", map[string]any{"error": "FutureCursor"}))
	f.Fuzz(func(t *testing.T, data []byte) {
		frame, _ := decodeLabelFrame(data)
		for _, raw := range frame.Labels {
			_, label, err := decodeLabel(raw)
			if err != nil || !concerns(label.URI, func(syntax.NSID) bool { return true }) {
				continue
			}
			// A space would make the row's key ambiguous.
			if strings.Contains(string(label.Src)+label.URI, " ") || label.Val == "" || len(label.Val) > record.MaxLabelValue || label.Exp < 0 {
				t.Fatalf("accepted %+v", label)
			}
		}
	})
}
