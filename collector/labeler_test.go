package collector

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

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
	server.Emit(simnet.Label{URI: someRecord, Val: "expired", CID: someCID, CTS: cts, Exp: "1970-01-01T00:00:00Z"})
	l, _ := labelerTo(sink, server)
	stop := start(t, l.Run)
	await(t, []record.Label{
		{Src: labelerDID, URI: someDID, Val: "account", CTS: cts, At: noon},
		{Src: labelerDID, URI: someRecord, Val: "undone", CTS: cts, At: noon, Neg: true},
		{Src: labelerDID, URI: someRecord, Val: "expired", CTS: cts, At: noon, CID: someCID, Exp: 1},
	}, func() []record.Label { return taken[record.Label](sink) })
	stop()
	equal[record.Change](t, "last change", record.Progress{Meta: record.Meta{Name: record.LabelCursor(labelerDID), Value: 2}, Lazy: true}, sink.changes[4])

	server.Emit(simnet.Label{URI: someDID, Val: "later"})
	start(t, l.Run)
	await(t, []string{"account", "undone", "expired", "later"}, sink.values)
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
	meta := record.LabelCursor(labelerDID)
	sink, server := sinkAt(record.Meta{Name: meta, Value: 500}), simnet.StartLabeler(t, labelerDID)
	seq := server.Emit(simnet.Label{URI: someDID, Val: "again"})
	l, _ := labelerTo(sink, server)
	start(t, l.Run)
	await(t, []string{"again"}, sink.values)
	equal(t, "cursor", seq, sink.Meta(meta))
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
	_, info := decodeLabelFrame(frames["info"])
	_, failure := decodeLabelFrame(frames["error"])
	said, _ := errors.AsType[hostError](failure)
	equal(t, "frames", "OutdatedCursor FutureCursor", errorText(info)+" "+said.name)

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

func TestALabelerWhoseLabelsAreAllRefusedShows(t *testing.T) {
	for cause, spoil := range map[string]func(*labeling.Label){
		"the source is another DID, " + someDID: func(label *labeling.Label) { label.SourceDID = someDID },
		"the signature does not match":          func(label *labeling.Label) { label.Val = "forged" },
	} {
		t.Run(cause, func(t *testing.T) {
			sink, server := sinkAt(), simnet.StartLabeler(t, labelerDID)
			l, _ := labelerTo(sink, server)
			l.pace.probe = 500 * time.Millisecond
			good := server.Sign(simnet.Label{URI: someDID, Val: "good"})
			bad := good
			spoil(&bad)
			faultAfter := func(labels ...labeling.Label) string {
				await(t, server.Publish(labels...), func() int64 { return l.Status().Cursor })
				return l.Status().Fault
			}
			start(t, l.Run)
			equal(t, "at first", true, strings.Contains(faultAfter(bad), cause))
			equal(t, "in a probe", true, strings.Contains(errorText(l.Probe(t.Context())), cause))
			equal(t, "the stored cursor", 0, sink.Meta(record.LabelCursor(labelerDID)))

			equal(t, "after a good one", "", faultAfter(good))
			equal(t, "after a stray one", "", faultAfter(bad))
			equal(t, "in a later probe", nil, l.Probe(t.Context()))
			equal(t, "after several", true, strings.Contains(faultAfter(bad, bad), cause))
			equal(t, "after a good one that is not for us", "", faultAfter(server.Sign(simnet.Label{URI: "https://fern.example/", Val: "good"})))
			equal(t, "the stored cursor", 5, sink.Meta(record.LabelCursor(labelerDID)))
		})
	}
}

var named = record.Named(labelerDID)

// currentNotes lists what was submitted for the labeler's record.Named.
func (s *memorySink) currentNotes() []record.Progress {
	return slices.DeleteFunc(taken[record.Progress](s), func(p record.Progress) bool { return p.Name != named })
}

func labelAt(fromNow time.Duration, uri string) simnet.Label {
	return simnet.Label{URI: uri, Val: "good", CTS: time.Now().Add(fromNow).UTC().Format(time.RFC3339)}
}

func TestASilentLabelerStaysCurrentForOneCommit(t *testing.T) {
	now := time.Now().UnixMicro()
	for stored, lazy := range map[int64]bool{0: false, 1: false, now - 7*minute: false, now - 4*minute: true} {
		sink, server := sinkAt(record.Meta{Name: named, Value: stored}), simnet.StartLabeler(t, labelerDID)
		l, _ := labelerTo(sink, server)
		l.pace.lull = l.pace.ping
		stop := start(t, l.Run)
		await(t, true, func() bool { return len(sink.currentNotes()) > 3 })
		stop()
		got := sink.currentNotes()[1:]
		equal(t, "lazy", []bool{lazy, true, true}, []bool{got[0].Lazy, got[1].Lazy, got[2].Lazy})
		equal(t, "by our clock", true, got[0].Value >= now && got[2].Value <= time.Now().UnixMicro())
	}
}

func TestALullDoesNotWaitForTheNextPing(t *testing.T) {
	sink := sinkAt()
	l, _ := labelerTo(sink, simnet.StartLabeler(t, labelerDID))
	l.pace.lull, l.pace.ping = time.Millisecond, time.Hour
	start(t, l.Run)
	await(t, 1, func() int { return len(sink.currentNotes()) })
}

func TestABusyLabelerIsCurrentByAFreshLabel(t *testing.T) {
	sink, server := sinkAt(), simnet.StartLabeler(t, labelerDID)
	l, _ := labelerTo(sink, server)
	l.pace.ping = time.Hour
	server.Emit(labelAt(-2*time.Minute, someDID))
	server.Emit(labelAt(time.Hour, someDID))
	server.Emit(labelAt(-time.Hour, someDID), labelAt(0, "https://fern.example/"))
	for range 20 {
		server.Emit(labelAt(0, someDID))
	}
	start(t, l.Run)
	await(t, 23, func() int64 { return l.Status().Cursor })
	equal(t, "notes", 1, len(sink.currentNotes()))
	equal(t, "its position, behind three labels and their cursors", named, taken[record.Progress](sink)[3].Name)
}

func TestALabelerThatFallsBehindIsNoLongerCurrent(t *testing.T) {
	sink, server := sinkAt(), simnet.StartLabeler(t, labelerDID)
	l, _ := labelerTo(sink, server)
	server.Emit(labelAt(0, someDID))
	start(t, l.Run)
	for range 3 {
		awaitPings(t, server, 2)
		await(t, server.Emit(labelAt(-time.Hour, someDID)), func() int64 { return l.Status().Cursor })
	}
	equal(t, "notes", 1, len(sink.currentNotes()))
}

func TestASlowSinkIsNoLull(t *testing.T) {
	t.Parallel()
	sink, server := sinkAt(), simnet.StartLabeler(t, labelerDID)
	l, _ := labelerTo(sink, server)
	l.pace.lull = 100 * l.pace.ping
	server.Emit(labelAt(-time.Hour, someDID))
	release := sink.stall()
	start(t, l.Run)
	awaitPings(t, server, 110)
	server.Emit(labelAt(-time.Hour, someDID)) // behind the pongs
	release()
	await(t, true, func() bool { return len(sink.currentNotes()) > 0 })
	equal(t, "the cursor comes first", lazily(record.LabelCursor(labelerDID), 2), taken[record.Progress](sink)[1])
}

func TestAFailingLabelerIsNeverCurrent(t *testing.T) {
	for name, spoil := range map[string]func(*simnet.Labeler, *directory){
		"it hangs up":   func(s *simnet.Labeler, _ *directory) { s.DropEvery(1); s.Append(simnet.LabelFrame(1, "#novelty", nil)) },
		"it has no DID": func(_ *simnet.Labeler, d *directory) { d.down.Store(true) },
		"it sends errors": func(s *simnet.Labeler, _ *directory) {
			s.Append(simnet.LabelFrame(-1, "", map[string]any{"error": "Busy"}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			sink, server := sinkAt(), simnet.StartLabeler(t, labelerDID)
			l, dir := labelerTo(sink, server)
			spoil(server, dir)
			start(t, l.Run)
			await(t, true, func() bool { return l.Status().Reconnects > 3 })
			equal(t, "meta", 0, sink.Meta(named))
		})
	}
}

func TestALabelerWithAFaultIsNotCurrent(t *testing.T) {
	sink, server := sinkAt(), simnet.StartLabeler(t, labelerDID)
	l, _ := labelerTo(sink, server)
	l.pace.lull = 50 * l.pace.ping
	server.SignAs(someDID)
	server.Emit(labelAt(0, someDID))
	start(t, l.Run)
	awaitPings(t, server, 60)
	equal(t, "meta", 0, sink.Meta(named))
	server.SignAs(labelerDID)
	server.Emit(labelAt(-time.Hour, someDID))
	await(t, true, func() bool { return sink.Meta(named) > 1 })
}

func TestADeadConnectionIsNoLull(t *testing.T) {
	t.Parallel()
	sink, server := sinkAt(), simnet.StartLabeler(t, labelerDID)
	l, _ := labelerTo(sink, server)
	l.pace.lull, l.pace.silence = 50*l.pace.ping, 100*l.pace.ping
	sink.before = func(context.Context) error {
		server.Refuse(true)
		server.Silence()
		return nil
	}
	server.Emit(labelAt(-time.Hour, someDID))
	start(t, l.Run)
	await(t, true, func() bool { return l.Status().Reconnects > 0 })
	equal(t, "meta", 0, sink.Meta(named))
}

func TestFutureCursorEndsBeingCurrent(t *testing.T) {
	sink := sinkAt(record.Meta{Name: record.LabelCursor(labelerDID), Value: 500}, record.Meta{Name: named, Value: time.Now().UnixMicro()})
	l, _ := labelerTo(sink, simnet.StartLabeler(t, labelerDID))
	start(t, l.Run)
	await(t, 1, func() int64 { return sink.Meta(named) })
}
