package index_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	"endorsed/store"
)

func (w *world) sweepAfter(d time.Duration) {
	w.t.Helper()
	w.pass(d)
	if err := w.Sweep(w.t.Context()); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) resolves(want index.Absence, docs ...*doc) {
	w.t.Helper()
	for _, d := range docs {
		if got, err := w.Resolve(d.uri, ""); err != nil || got.Reason != want {
			w.t.Errorf("%s is %q, %v; want %q", d.uri, got.Reason, err, want)
		}
	}
}

func TestOrphansAreShedAndRefusedWhileOrphaned(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, 0, record.SemblePrefix)
	collection := l.put(alder, l.shelf, "1", shelf("OPEN"))
	card, kept := l.put(birch, l.card, "1", urlCard("https://fern.example")), l.put(birch, l.card, "2", urlCard("https://moss.example"))
	orphans := []*doc{l.put(birch, l.card, "3", note(ref(card.uri))), l.put(birch, l.link, "1", link(card.uri, collection.uri))}
	removed := l.put(birch, l.link, "2", link(kept.uri, collection.uri))
	l.remove(l.put(alder, l.removal, "1", removal(removed.uri, collection.uri)).uri)
	l.pass(time.Hour)
	l.remove(card.uri)

	l.sweepAfter(record.Retention - time.Second)
	l.resolves(index.Deleted, card)
	same(t, "rows while a replay may need them", l.Footprint().Rows, 7)

	l.sweepAfter(time.Second)
	same(t, "rows after that", l.Footprint().Rows, 4)
	l.reboot()
	l.resolves(index.NeverSeen, card)
	l.resolves(index.Cascade, orphans...)
	l.resolves(index.Removed, removed)
	for _, d := range orphans {
		same(t, "an orphan is unwanted", l.Unwanted(l.listed(d)), true)
	}

	l.put(birch, l.card, "1", urlCard("https://fern.example"))
	l.flush()
	for _, d := range orphans {
		same(t, "it is unwanted though its card is back", l.Unwanted(l.listed(d)), false)
		l.MustCommit(l.listed(d))
	}
	l.resolves("", orphans...)
	actor, _ := l.Actor(record.Ref{URI: card.uri}.DID())
	same(t, "marks of shed records", len(actor.Shed), 0)
}

// stored returns the keys in Redis, and the bytes of their strings and log entries.
func (w *world) stored() (keys []string, bytes int) {
	ctx := w.t.Context()
	keys = w.Redis.Keys(ctx, "*").Val()
	for _, key := range keys {
		bytes += int(w.Redis.StrLen(ctx, key).Val())
		for _, entry := range w.Redis.XRange(ctx, key, "-", "+").Val() {
			bytes += len(fmt.Sprint(entry.Values))
		}
	}
	return slices.Sorted(slices.Values(keys)), bytes
}

func TestAllReturnsToItsFloorOnceDeleted(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, 4, record.SemblePrefix)
	l.remove(uriOf(alder, activity, "0"))
	l.sweepAfter(record.Retention)
	l.sweepAfter(record.Retention)
	floorKeys, floorBytes := l.stored()

	for range 100 {
		l.step()
	}
	l.churn(200, append(slices.Sorted(maps.Keys(keys)), profile, organization, bluesky)...)
	l.setHandle(alder, "alder.test")
	l.sweepAfter(record.Retention)
	if _, bytes := l.stored(); bytes < 50*floorBytes {
		t.Fatalf("a weak test: %d bytes stored, over a floor of %d", bytes, floorBytes)
	}
	l.setStatus(cedar, "deleted")
	for _, uri := range slices.Sorted(maps.Keys(l.docs)) {
		if l.docs[uri].nsid != bluesky { // it goes with its account
			l.remove(uri)
		}
	}
	l.sweepAfter(record.Retention)
	same(t, "the index", l.Footprint(), index.Footprint{})

	l.sweepAfter(record.Retention) // the log still told of the first sweep
	keys, bytes := l.stored()
	same(t, "the keys", keys, floorKeys)
	if log, err := l.Store.Log(t.Context(), store.Position{}, 10); err != nil || len(log) != 1 || bytes > floorBytes+32 {
		t.Errorf("%d bytes over a floor of %d, and %d log entries: %v", bytes, floorBytes, len(log), err)
	}
}

func TestRewritesLeaveNoWordsBehind(t *testing.T) {
	t.Parallel()
	const others, words = 300, 300
	x := newDirect()
	for n := range others {
		x.put(simnet.DID(n%3), activity, fmt.Sprint(n), nil)
	}
	for version := range 60 {
		var text strings.Builder
		for n := range words {
			fmt.Fprintf(&text, "w%dx%d ", version, n)
		}
		x.put(alder, activity, "busy", object{"description": text.String()})
		if f := x.Footprint(); f.Postings > 5*words {
			t.Fatalf("%d postings after %d rewrites of one record of %d words", f.Postings, version, words)
		}
	}
}
