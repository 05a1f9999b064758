package collector

import (
	"context"
	"slices"
	"testing"
	"time"

	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
)

var named = record.Named(labelerDID)

// vouchers lists what was submitted for the labeler's record.Named.
func (s *memorySink) vouchers() []record.Progress {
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
		await(t, true, func() bool { return len(sink.vouchers()) > 3 })
		stop()
		got := sink.vouchers()[1:]
		equal(t, "lazy", []bool{lazy, true, true}, []bool{got[0].Lazy, got[1].Lazy, got[2].Lazy})
		equal(t, "by our clock", true, got[0].Value >= now && got[2].Value <= time.Now().UnixMicro())
	}
}

func TestALullDoesNotWaitForTheNextPing(t *testing.T) {
	sink := sinkAt()
	l, _ := labelerTo(sink, simnet.StartLabeler(t, labelerDID))
	l.pace.lull, l.pace.ping = time.Millisecond, time.Hour
	start(t, l.Run)
	await(t, 1, func() int { return len(sink.vouchers()) })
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
	equal(t, "vouchers", 1, len(sink.vouchers()))
	equal(t, "its place, behind three labels and their cursors", named, taken[record.Progress](sink)[3].Name)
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
	equal(t, "vouchers", 1, len(sink.vouchers()))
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
	await(t, true, func() bool { return len(sink.vouchers()) > 0 })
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
			equal(t, "mark", 0, sink.Meta(named))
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
	equal(t, "mark", 0, sink.Meta(named))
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
	equal(t, "mark", 0, sink.Meta(named))
}

func TestFutureCursorEndsBeingCurrent(t *testing.T) {
	sink := sinkAt(record.Meta{Name: record.LabelCursor(labelerDID), Value: 500}, record.Meta{Name: named, Value: time.Now().UnixMicro()})
	l, _ := labelerTo(sink, simnet.StartLabeler(t, labelerDID))
	start(t, l.Run)
	await(t, 1, func() int64 { return sink.Meta(named) })
}
